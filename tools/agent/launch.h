/* SPDX-License-Identifier: MIT */
/* Launch probes: a kernel of one thread before the program's, and one after it. */
#ifndef AGENT_LAUNCH_H
#define AGENT_LAUNCH_H

#include "context.h"

struct in_flight;

/* What a function's launches need to know of it. */
struct description {
	struct kernel_probes probes;
	unsigned int param_count;
	struct {
		uint16_t offset, size;
	} params[GPU_ARG_WORDS];
};

/* A launch, whichever call or graph node it comes from. */
struct launch {
	void *function; /* a CUfunction or a CUkernel */
	struct cuda_shape shape;
	void **params;
	void **extra;
	struct context *context; /* that it will run in; NULL if probes cannot */
	const struct description *description; /* NULL unless a visit has it ready */
};

/* Where the program launches. */
struct queue {
	struct context *context;
	void *handle; /* of the context, as the driver gives it */
	void *stream;
};

/* launch.c. Launches one thread of ours, with @block as its parameter. With no @function, the collector. */
int launch_beside(const struct queue *queue, void *function, void *block);

static inline size_t hash_of(const void *handle, unsigned int bits)
{
	return (uintptr_t)handle * 0x9e3779b97f4a7c15 >> (64 - bits);
}

/* Of the word in which the GPU notes what a stream, or a graph's node, is running. */
static inline uint64_t running_address(const struct context *context, const void *owner)
{
	return STATUS_ADDRESS(&context->binding,
			      running[hash_of(owner, __builtin_ctz(RUNNING_KERNELS))]);
}

/*
 * function.c. Returns the kernel's probes, and fills @block in if it has launch probes. The first
 * time in each context, the runner is told of the kernel, and its library gets its table.
 */
struct kernel_probes launch_describe(const struct launch *launch, struct launch_block *block);
/* Has this thread found it to have no launch or host probe? Then *@kernel is its key. */
bool function_is_unprobed(void *handle, const struct context *context, uint64_t *kernel);
/* The two halves of a description, for a visit. False if the runner is to be asked again. */
bool function_ask(const char *name, struct kernel_request about, struct kernel_probes *probes);
void function_read_params(void *handle, bool is_kernel, struct description *description);
/* Has some kernel had them yet? Those that are timed inside need none. */
bool any_launch_probes(void);

/* window.c. Counts a launch for --skip and --count, and returns whether it is to be probed. */
bool window_enter(struct context *context, bool reads_tables, struct in_flight **launch);
/* Once it has been made on @stream. */
void window_leave(struct in_flight *launch, void *stream);

#endif
