/* SPDX-License-Identifier: MIT */
/*
 * What the agent records for the probes that run in the runner: host probes, and kernel/ probes that
 * ask where a launch came from. The journal is a ring for each process, in plain shared memory.
 *
 * A kernel cannot see who launched it. All that it has is its %gridid, which the driver counts up
 * with each launch in a context, its own hidden ones too. So the agent makes launches that are alike
 * one at a time, and writes each into the journal first. Now and then it launches a mark, a kernel
 * that tells its own %gridid. The GPU sends finished kernels and marks to the runner in a second
 * ring, and tools/runner/join.c pairs the two by their order between marks.
 */
#ifndef WIRE_JOURNAL_H
#define WIRE_JOURNAL_H

#include <stdbool.h>
#include <stdint.h>

#include <gpumap/probe_context.h>

/* Is set if the agent is to follow NVTX ranges. Its value is the tool that gets them next, if any. */
#define NVTX_VARIABLE "GPUMAP_NVTX"

#define JOURNAL_ENTRIES 32768
#define FINISHED_RECORDS 32768

#define MAX_STACK_DEPTH 1024 /* native frames, and as many of Python's */
#define MAX_STACKS 32768
#define MAX_RANGE_NAMES 32768
#define MAX_NAME 1024 /* bytes of a range's, or of a frame's function or file */

/* As struct gpu_ctx has it, from `stack` on. */
struct origin {
	gpu_stack_t stack;
	gpu_range_t range;
	gpu_stream_t stream;
	uint32_t pid, tid;
};

/* As struct gpu_ctx starts. */
struct launch_kind {
	gpu_kernel_t kernel;
	uint32_t grid[3], block[3];
};

struct host_call {
	uint32_t call; /* enum gpu_call */
	uint32_t direction; /* enum gpu_direction, or 0 */
	uint64_t address, bytes, ns;
};

struct mark_entry {
	uint64_t number; /* from 1, in each context */
	uint64_t replayed; /* the number of the graph that is launched next, or 0 */
	uint64_t made; /* that of the graph whose nodes got their ids since the last mark, or 0 */
	bool is_ordered; /* no launch was under way, so that it ends a span */
};

enum journal_type {
	JOURNAL_CALL,
	JOURNAL_LAUNCH,
	JOURNAL_LAUNCH_OUT_OF_TURN,
	JOURNAL_LAUNCH_FAILED, /* the thread's last */
	JOURNAL_MARK,
};

struct journal_entry {
	uint32_t type; /* enum journal_type */
	uint32_t context; /* the runner's number for it, unless this is a call */
	uint64_t queued_ns;
	struct origin origin;
	union {
		struct host_call call;
		struct launch_kind launch;
		struct mark_entry mark;
	};
};

struct journal {
	uint64_t head, lost; /* the agent's */
	_Alignas(128) uint64_t tail; /* the runner's */
	_Alignas(128) struct journal_entry entries[JOURNAL_ENTRIES];
};

/* From the GPU. A mark has only its number, @id and @started. */
struct finished {
	uint64_t sequence; /* 1 + the number of records before it; written last */
	uint64_t mark;
	struct launch_kind launch;
	uint64_t keep[GPU_KEEP_WORDS];
	uint64_t id; /* %gridid */
	uint64_t programs; /* as in struct kernel_probes */
	uint64_t started, gpu_ns;
	uint32_t low_id, timing; /* `launch` and `timing` in struct gpu_ctx */
	/* Of a kernel that is timed around, which needs no pairing. */
	uint64_t queued_ns;
	struct origin origin;
};

/* The mark's kernel, and its one parameter. */
#define MARK_KERNEL "__gpumap_mark"
#define REPLAY_CELLS 4096

struct mark_block {
	uint64_t records; /* the address of the ring of struct finished, or 0 */
	uint64_t number;
	/* For the launch probes in a graph, which find @origin in a cell of device memory. */
	uint64_t replayed;
	struct origin origin;
};

/*
 * A REQUEST_STACK's file has frames from the innermost on, first the native ones and then Python's.
 * Each is this header and two strings with their NULs: a file, and a function if it is Python's.
 */
struct frame_header {
	uint64_t kind; /* enum frame_kind */
	uint64_t place; /* an address as the file has it, or a line */
};

enum frame_kind {
	FRAME_NATIVE,
	FRAME_INTERPRETER, /* a native frame that runs Python's, up to a FRAME_PYTHON_ENTRY */
	FRAME_PYTHON,
	FRAME_PYTHON_ENTRY, /* was called from native code */
	/* These say why the outer frames are missing. */
	FRAME_UNREADABLE,
	FRAME_TOO_DEEP,
	FRAME_OTHER_PYTHON, /* its file is the version */
};

#endif
