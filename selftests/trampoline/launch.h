/* SPDX-License-Identifier: MIT */
/* Runs a kernel of kernels.h: on the GPU if the rig has one, and otherwise in host threads. */
#ifndef SELFTESTS_LAUNCH_H
#define SELFTESTS_LAUNCH_H

#include "selftests/userlib/rig.h"

#include "kernels.h"

struct shape {
	uint32_t grid[3];
	uint32_t block[3];
};

#define LINEAR(blocks, threads) ((struct shape){ { blocks, 1, 1 }, { threads, 1, 1 } })

/* The sums of all threads' outcomes. */
struct totals {
	uint64_t threads;
	uint64_t right;
	uint64_t wrong;
	uint64_t failed;
};

/* Each thread's outcome in the last launch. */
extern struct outcome *outcomes;
extern struct totals totals;

/* rig_start(), and on a GPU the kernels too. */
const char *launch_start(unsigned int flags);
enum gpumap_side launch_side(void);

/* Waits for the kernel. Returns 0 or any error. */
int launch(const char *name, void (*on_cpu)(struct job job), struct shape shape, struct job job);
#define LAUNCH(kernel, shape, ...) launch(#kernel, kernel, shape, (struct job){ __VA_ARGS__ })

/* The handler of OP_ANSWER and the two after it. */
int answer(void *arg, const struct gpumap_calls *calls);

#endif
