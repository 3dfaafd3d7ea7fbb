/* SPDX-License-Identifier: MIT */
/* The buffers that the runner makes for a context, and where their addresses go in its table. */
#ifndef WIRE_LAYOUT_H
#define WIRE_LAYOUT_H

#include <gpumap/probe_layout.h>

/* How old the host's view of device memory may be while the target runs. */
#define PUBLISH_INTERVAL_MS 100

#define RECENT_KERNELS 4
#define RUNNING_KERNELS 64
#define GATES 512

/* In pinned memory, so that the runner can read it whatever has become of the process. */
struct context_status {
	/* The agent writes these. */
	uint64_t published_ns; /* the maps' buffers have all that ended before this time */
	uint32_t tick_ns; /* of %globaltimer; 0 until it has been measured */
	uint32_t ended; /* the context is gone, and nothing more will change */
	uint64_t recent[RECENT_KERNELS]; /* the kernels launched last, newest first */
	uint64_t graphs_off; /* see struct launch_block for this and the next */
	uint64_t gates[GATES];

	/* The GPU writes these. */
	uint64_t running[RUNNING_KERNELS]; /* kernels between their launch probes, or 0 */
	uint64_t timer_step;
	uint64_t launches_lost; /* see struct collection */
};

enum region_kind {
	REGION_PINNED, /* kernels work on the buffer itself */
	REGION_MIRRORED, /* they work on device memory, which starts as the buffer and is copied back */
	REGION_MAILBOX,
	REGION_STATUS, /* a struct context_status, which is not in the table */
	REGION_CLOCK, /* the segments of the clock, which are copied to device memory */
	REGION_FINISHED, /* a ring of struct finished, which is not in the table */
};

/* A part of a buffer, whose address for kernels goes @slot bytes into the table. */
struct region {
	uint32_t kind;
	uint32_t slot;
	uint64_t offset;
	uint64_t size;
};

#define MAX_REGIONS (5 + 2 * GPUMAP_MAX_MAPS)

/* What a context is made of. The first region holds its struct gpumap_counters. */
struct layout {
	uint32_t count;
	uint32_t context; /* the runner's number for it */
	uint32_t uses_timer; /* results come from the GPU's timer, so its tick matters */
	uint32_t has_notes; /* kernels are timed from inside */
	struct region regions[MAX_REGIONS];
};

#endif
