/* SPDX-License-Identifier: MIT */
/* A probe's argument. Fields are only ever added at the end, so a built probe stays right. */
#ifndef GPUMAP_PROBE_CONTEXT_H
#define GPUMAP_PROBE_CONTEXT_H

/* Stands for a kernel. gpumap prints a key, a value or a field of this type as the kernel's name. */
typedef unsigned long long gpu_kernel_t;

/*
 * Stands for a line of one compiled kernel, and is printed as "file:line". With no line information
 * it stands for one instruction, and is printed as the kernel and that instruction.
 */
typedef unsigned long long gpu_site_t;

/* Stands for a stack, and is printed as its frames from the outermost on, with `;` between them. */
typedef unsigned long long gpu_stack_t;
/* Stands for the name of an NVTX range, and is printed as that. 0 is no range. */
typedef unsigned long long gpu_range_t;
/* A stream's handle. 0 is the default stream, and a thread's own is its tid << 32 | 2. */
typedef unsigned long long gpu_stream_t;

#define GPU_KEEP_WORDS 4
#define GPU_VALUE_WORDS 4
#define GPU_ARG_WORDS 32

enum gpu_access {
	GPU_LOAD = 1,
	GPU_STORE,
	GPU_ATOMIC,
};

enum gpu_space {
	GPU_GLOBAL = 1,
	GPU_SHARED,
};

/* What the numbers are in the value of an access. */
enum gpu_type {
	GPU_UNTYPED, /* the PTX does not show it, as when a kernel only copies them */
	GPU_INTEGER,
	GPU_HALF,
	GPU_BFLOAT16,
	GPU_FLOAT,
	GPU_DOUBLE,
};

enum gpu_instruction {
	GPU_PLAIN = 1, /* ld, st, atom or red */
	GPU_ASYNC_COPY, /* either half of a cp.async */
	GPU_MATRIX_ROW, /* of an ldmatrix or an stmatrix */
	GPU_NEEDLESS, /* an ld that the compiler would drop: a repeat, or one whose result is unused */
};

/* How a finished kernel's time was taken. */
enum gpu_timing {
	GPU_TIMED_INSIDE = 1, /* from its first block's start to its last thread's end */
	GPU_TIMED_AROUND, /* between two kernels, as for launchret/, which adds a few microseconds */
	GPU_NOT_TIMED, /* it ran again before its time had been collected; gpu_ns is 0 */
};

/* What a host probe runs for. */
enum gpu_call {
	GPU_COPY = 1,
	GPU_MEMSET,
	GPU_ALLOC,
	GPU_FREE,
	GPU_ALLOC_PINNED,
	GPU_FREE_PINNED,
	GPU_SYNC_STREAM,
	GPU_SYNC_EVENT,
	GPU_SYNC_CONTEXT,
	GPU_RANGE, /* an NVTX range has ended */
};

enum gpu_direction {
	GPU_HOST_TO_DEVICE = 1,
	GPU_DEVICE_TO_HOST,
	GPU_DEVICE_TO_DEVICE,
	GPU_HOST_TO_HOST,
};

/* A field that is for another kind of probe reads as zero. */
struct gpu_ctx {
	gpu_kernel_t kernel;
	unsigned int grid[3];
	unsigned int block[3];
	/* Zero at first. What a thread's probes store here, its later probes find. */
	unsigned long long keep[GPU_KEEP_WORDS];
	/* Each of the kernel's parameters starts a word, and takes as many as it needs. */
	unsigned long long args[GPU_ARG_WORDS];

	/*
	 * Launch probes. When the program asked for the launch, on the clock of bpf_ktime_get_ns();
	 * 0 in a graph. And, once the kernel has ended, the time that it took on the GPU.
	 */
	unsigned long long queued_ns;
	unsigned long long gpu_ns;

	/* Memory probes. In shared memory, the address is an offset into the block's. */
	unsigned long long address;
	unsigned int width; /* in bytes */
	unsigned short access; /* enum gpu_access */
	unsigned short space; /* enum gpu_space */

	/* kernel/ probes, which also get kernel, grid, block and gpu_ns. */
	unsigned long long started; /* on the clock of bpf_get_globaltimer() */
	unsigned int launch; /* the low half of its gpu_launch_id(); 0 unless it is timed inside */
	unsigned int timing; /* enum gpu_timing */

	/* Memory probes again. */
	gpu_site_t site;
	unsigned short instruction; /* enum gpu_instruction */
	unsigned short type; /* enum gpu_type */
	unsigned int value_size; /* the width, or 0 if there is no value */
	/*
	 * The bytes that a GPU_PLAIN store or atomic is given, as they would lie in memory. In
	 * kretprobe.memory/, a load or an atomic has those that it read.
	 */
	unsigned long long value[GPU_VALUE_WORDS];

	/*
	 * Launch, kernel/ and host probes: where the launch or the call came from. A kernel/ probe that
	 * reads any member from here on runs on the CPU, as host probes do, and also gets queued_ns.
	 */
	gpu_stack_t stack;
	gpu_range_t range; /* the innermost */
	gpu_stream_t stream;
	unsigned int pid, tid;
	/*
	 * kernel/ probes. What this kernel adds to the time in which its context ran none, since its first.
	 * Below zero if it fills a gap that was counted before: kernels come in any order.
	 */
	long long idle_ns;

	/* Host probes, which also get address, and queued_ns for when the call began. */
	unsigned int call; /* enum gpu_call */
	unsigned int direction; /* enum gpu_direction, of a copy */
	unsigned long long bytes;
	unsigned long long host_ns; /* until the call returned */
};

/* As a ring's map_extra: its events are delivered a whole launch at a time. See <gpumap/probe.h>. */
#define GPU_WHOLE_LAUNCHES 1

/* Starts each record in such a ring. One that has nothing after it marks a launch's end. */
struct gpu_launch_tag {
	gpu_kernel_t kernel;
	unsigned int events; /* that the launch sends in all */
	union {
		unsigned int launch; /* of an event: from gpu_launch_id() */
		unsigned int wanted; /* of an end: 0 to have the launch's events dropped */
	};
};

#endif
