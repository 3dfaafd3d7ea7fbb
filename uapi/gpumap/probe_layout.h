/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note OR MIT */
/* What a translated probe shares with its runner, beside maps and the mailbox. */
#ifndef _UAPI_GPUMAP_PROBE_LAYOUT_H
#define _UAPI_GPUMAP_PROBE_LAYOUT_H

#include <stdint.h>

/* The name carries the version of all layouts in this file. */
#define GPUMAP_TABLE_SYMBOL "__gpumap_table_v1"
#define GPUMAP_MAX_MAPS 64

/*
 * A constant variable of each patched module, filled for each context. All addresses reach a probe
 * through it, so the PTX is the same from run to run. While it is zero, probes return at once.
 */
struct gpumap_table {
	uint64_t counters; /* struct gpumap_counters */
	uint64_t caller; /* struct gpumap_caller, or 0 if no probe calls the host */
	uint64_t pid_tgid;
	uint64_t maps[GPUMAP_MAX_MAPS]; /* the first value of each */
};

/* Why a probe call was ended early. */
enum gpumap_stop {
	GPUMAP_STOP_NULL, /* what should be a pointer is none */
	GPUMAP_STOP_LIMIT, /* outside the pointer's object, or too many turns of a loop */
	GPUMAP_STOP_KINDS,
};

/* In pinned memory, so that it outlives the target. Only its context writes it. */
struct gpumap_counters {
	uint64_t thread_misses; /* uses of a per-thread map by a thread that it has no room for */
	uint64_t threads_needed; /* the largest launch that missed */
	uint64_t stops[][GPUMAP_STOP_KINDS]; /* for each instruction of the object */
};

/* Mailbox operations. */
enum gpumap_probe_op {
	GPUMAP_OP_PRINTK = 1,
	GPUMAP_OP_PUTS,
};

#define GPUMAP_PRINT_ARGS 3
#define GPUMAP_PRINT_TEXT 736

/* The request of both. It is sent as far as the text is used. */
struct gpumap_print {
	uint64_t args[GPUMAP_PRINT_ARGS];
	uint64_t strings; /* mask of the arguments that are pointers */
	char text[GPUMAP_PRINT_TEXT]; /* the format, then a string for each of those; all end in NUL */
};

#endif
