/* SPDX-License-Identifier: MIT */
/* The helpers that a probe may call. */
#ifndef BPF_HELPER_H
#define BPF_HELPER_H

#include "object.h"

#define HELPER_RESERVE 131
#define HELPER_FIND 615 /* the lookups of gpu_map_entry() */
#define HELPER_LOOP 181 /* link.c turns it into instructions */
#define MERGE_ADVICE \
	"\nif clang has made one call of two in an if and its else, put asm volatile(\"\") after one"
#define CALLBACK_ADVICE "bpf_loop needs to be given a function by its name" MERGE_ADVICE

/* Helpers of one shape differ only in their row of the table. */
enum shape {
	SHAPE_LOOKUP, /* (map, key) */
	SHAPE_UPDATE, /* (map, key, value, flags) */
	SHAPE_DELETE, /* (map, key) */
	SHAPE_PERF_OUTPUT, /* (context, ring, flags, data, size) */
	SHAPE_RING_OUTPUT, /* (ring, data, size, flags) */
	SHAPE_RESERVE, /* (ring, size, flags) */
	SHAPE_SUBMIT, /* (record, flags) */
	SHAPE_DISCARD, /* (record, flags) */
	SHAPE_PRINTK, /* (format, its size, three arguments) */
	SHAPE_VPRINTK, /* (format, its size, array, its size) */
	SHAPE_PUTS, /* (string) */
	SHAPE_READ, /* (to, size, the target's address) */
	SHAPE_PID, /* () */
	SHAPE_KTIME, /* (), or (timer) if it @takes_number */
	SHAPE_RANDOM, /* () */
	SHAPE_SCALAR, /* (), or (number) if it @takes_number: returns what @cpu and @snippet give */
	SHAPE_XYZ, /* (x, y, z): stores what they give for each axis */
	SHAPE_EXIT, /* (): ends the target's thread */
};

struct helper {
	int32_t id;
	const char *name;
	enum shape shape;
	const char *snippet;
	uint64_t (*cpu)(uint64_t arg);
	bool takes_number;
	bool spans_warp; /* its result depends on the lanes that call with it */
	bool is_boolean;
	const char *danger; /* why it needs --unsafe */
};

/* NULL if it is not supported. */
const struct helper *helper_find(int64_t id);
/* How many registers the helper @id may read. */
unsigned int helper_arg_count(int64_t id);
/* Linux's name for @id, or NULL. */
const char *helper_linux_name(int64_t id);

/* Which arguments of the two helpers that output an event are what, and their error when full. */
struct output_args {
	unsigned int ring, data, size;
	int full;
};

struct output_args helper_output_args(const struct helper *helper);

#endif
