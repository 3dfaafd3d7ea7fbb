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

#endif
