/* SPDX-License-Identifier: MIT */
/* Turns a context's regions into the table that its probes read. `gpumap exec` uses this too. */
#ifndef WIRE_BINDING_H
#define WIRE_BINDING_H

#include "clock.h"
#include "layout.h"
#include "userlib/cuda/driver.h"

struct binding {
	/* Filled in by the caller, who keeps the buffers. */
	struct layout layout;
	struct gpumap_buf *bufs[MAX_REGIONS];
	int (*load)(const char *ptx, void **module); /* NULL for load_ptx() */

	struct gpumap_timed_table table;
	struct gpumap_counters *counters;
	struct context_status *status;
	uint64_t status_address;
	uint64_t records; /* the address of its REGION_FINISHED, or 0 */
	struct gpumap_context context; /* no handle on the CPU's side */
	struct gpumap_client *client;
	uint64_t mirrors[MAX_REGIONS]; /* in device memory */
	void *stream;
	struct gpu_clock clock;
	void *collector, *collector_stream; /* from notes_open(), or NULL */
	uint32_t
		uncollected; /* launches since the collector last ran on a stream of the program's */
	/*
	 * On Xavier and Orin, the CPU faults on managed memory while the GPU is at work. There, work
	 * of ours starts only within the program's own calls, and maps stay in pinned memory.
	 */
	bool works_unasked;
	bool faulted; /* a kernel has, which is why the last call failed */
};

#define STATUS_ADDRESS(binding, member) \
	((binding)->status_address + offsetof(struct context_status, member))

/*
 * For the current context, whose kernels it may wait for, or for the CPU executor. To be closed
 * whatever the result.
 */
int binding_open(struct binding *binding, enum gpumap_side side);
/* Copies what lives in device memory to its buffers, without waiting for any kernel. */
int binding_publish(struct binding *binding);
/* Waits for the context's kernels first, and so leaves the buffers exact. */
int binding_flush(struct binding *binding);
void binding_close(struct binding *binding);

/* The address at which @side reaches @buf. */
int buf_address(struct gpumap_buf *buf, enum gpumap_side side, uint64_t *address);

/* Loads PTX into the current context. The error has the JIT's own words. */
int load_ptx(const char *ptx, void **module);

#endif
