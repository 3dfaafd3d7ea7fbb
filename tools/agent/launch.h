/* SPDX-License-Identifier: MIT */
/* Launch probes: a kernel of one thread before the program's, and one after it. */
#ifndef AGENT_LAUNCH_H
#define AGENT_LAUNCH_H

#include "agent.h"

/* A launch, whichever call or graph node it comes from. */
struct launch {
	void *function; /* a CUfunction or a CUkernel */
	struct cuda_shape shape;
	void **params;
	void **extra;
};

/*
 * function.c. Describes @launch for its probes, and returns whether it has any. The runner is told
 * of each kernel the first time.
 */
bool launch_describe(const struct launch *launch, struct launch_block *block);
/* Does any probe name the kernel? */
bool function_is_named(void *handle);

/*
 * window.c. Counts a launch of @function, or with NULL of a graph. Once it has been made, the result
 * goes to window_leave(), which returns @result.
 */
bool window_enter(void *function, void *stream);
int window_leave(bool entered, int result);

#endif
