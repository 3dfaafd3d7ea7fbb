/* SPDX-License-Identifier: MIT */
/* The launcher is the module that launch probes run in. The runner writes it; the agent launches it. */
#ifndef WIRE_LAUNCHER_H
#define WIRE_LAUNCHER_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#include "journal.h"

/* A kernel's launch probes, with a bit for each program of the kind. */
struct kernel_probes {
	uint64_t kernel;
	uint64_t before, after;
	bool named; /* by a program of any kind */
	bool is_journaled; /* it is timed inside, for a probe that runs in the runner */
};

static inline bool has_probes(const struct kernel_probes *probes)
{
	return probes->before || probes->after;
}

/* The launcher's two kernels, and the one parameter of each. */
#define LAUNCH_BEFORE "__gpumap_before_launch"
#define LAUNCH_AFTER "__gpumap_after_launch"

struct launch_block {
	struct gpu_ctx ctx;
	uint64_t before, after; /* the programs to run */
	uint64_t tag; /* pairs the two kernels, if the first was given an @after */
	/* Each of these is the address of a word in struct context_status, or 0. */
	uint64_t gate; /* reaches @tag once the second is queued */
	uint64_t running; /* has the kernel from the first until the second */
	uint64_t off; /* while it is set, both do nothing: a graph's nodes follow --skip by it */
	uint64_t graph; /* the number of the one that it is a node of, if its origin is wanted */
	uint64_t records; /* as in struct mark_block */
};

/* The second kernel waits in its queue for the program's to end, and so does all that is behind it. */
#define ONE_CONNECTION_PROBLEM                                                                                              \
	"CUDA_DEVICE_MAX_CONNECTIONS=1 puts all streams in one queue, where launch probes make kernels run one at a time\n" \
	"a kernel that waits for a later one will not see it: raise the setting, or leave that kernel out with -k"

static inline bool has_one_connection(void)
{
	const char *connections = getenv("CUDA_DEVICE_MAX_CONNECTIONS");

	return connections && strtol(connections, NULL, 10) == 1;
}

#endif
