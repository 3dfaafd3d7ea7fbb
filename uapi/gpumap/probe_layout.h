/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note OR MIT */
/* What a translated probe shares with its runner, beside maps and the mailbox. */
#ifndef _UAPI_GPUMAP_PROBE_LAYOUT_H
#define _UAPI_GPUMAP_PROBE_LAYOUT_H

#include <stdint.h>

/* The name carries the version of all layouts in this file. */
#define GPUMAP_TABLE_SYMBOL "__gpumap_table_v1"
#define GPUMAP_MAX_MAPS 64

/*
 * A variable of each patched module, filled for each context. All addresses reach a probe
 * through it, so the PTX is the same from run to run. While it is zero, probes return at once.
 */
struct gpumap_table {
	uint64_t counters; /* struct gpumap_counters */
	uint64_t caller; /* struct gpumap_caller, or 0 if no probe calls the host */
	uint64_t pid_tgid;
	uint64_t clock_offset; /* from %globaltimer to the host's CLOCK_MONOTONIC */
	struct {
		uint64_t data; /* an array's values, a hash, or a ring's shared half */
		uint64_t state; /* a ring's producer half */
	} maps[GPUMAP_MAX_MAPS];
};

/* What the variable is if a probe reads the host's clock on a GPU, or kernels are timed. */
struct gpumap_timed_table {
	struct gpumap_table table;
	/* GPUMAP_CLOCK_SEGMENTS of them. The two clocks drift, so @clock_offset will not do. */
	uint64_t segments;
	uint64_t notes; /* where kernels note their start and their end */
};

#define GPUMAP_CLOCK_SHIFT 24
#define GPUMAP_CLOCK_SEGMENTS 256

/* For 2^GPUMAP_CLOCK_SHIFT ns of %globaltimer. trampoline/clock.h has the rules. */
struct gpumap_clock_segment {
	uint64_t number; /* %globaltimer >> GPUMAP_CLOCK_SHIFT */
	int64_t offset; /* to CLOCK_MONOTONIC, at its start */
	int64_t change; /* in that, by its end */
	uint64_t unused[13]; /* so that no two share a cache line */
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
	uint64_t clock; /* a reading of %globaltimer */
	uint64_t publishes; /* unused */
	uint64_t flushed; /* by the host: nothing has been launched since an exact copy */
	uint64_t stops[][GPUMAP_STOP_KINDS]; /* for each instruction of the object */
};

/* Mailbox operations. */
enum gpumap_probe_op {
	GPUMAP_OP_PRINTK = 1,
	GPUMAP_OP_PUTS,
};

#define GPUMAP_PRINT_ARGS 12
#define GPUMAP_PRINT_TEXT 512

/* The request of both. It is sent as far as it is used. */
struct gpumap_print {
	uint32_t count; /* of arguments */
	uint32_t strings; /* mask of those that are pointers */
	/* The arguments; then the format and a string for each pointer, all ending in NUL. */
	uint64_t words[GPUMAP_PRINT_ARGS + GPUMAP_PRINT_TEXT / 8];
};

/* A hash is this header, then a power of two of slots. trampoline/hash.h has the rules. */
struct gpumap_hash_header {
	uint64_t count;
	uint64_t unused[15];
};

#define GPUMAP_HASH_TAKEN 1ULL
#define GPUMAP_HASH_LIVE 2
#define GPUMAP_HASH_LOCKED 1
#define GPUMAP_HASH_REACH 2

struct gpumap_hash_slot {
	/* 0 if free, or the key's hash | LIVE. It has TAKEN while the value is being written. */
	uint64_t tag;
	/* Of the keys whose home this is: their reach * GPUMAP_HASH_REACH | LOCKED. */
	uint64_t home;
	uint64_t words[]; /* the key, then the value, each padded to whole words */
};

/*
 * A ring of events has a power of two of units, and a mark for each. A record's data starts at a
 * unit, and runs on into spare room rather than wrap. Its producer then releases that unit's mark.
 * The consumer clears the mark, and releases the tail. Positions count units and never wrap.
 */
#define GPUMAP_RING_UNIT 16
#define GPUMAP_RING_MAX_RECORD 32768
#define GPUMAP_RING_UNITS(size) ((size) ? ((size) + GPUMAP_RING_UNIT - 1) / GPUMAP_RING_UNIT : 1)
#define GPUMAP_RING_DATA(units) (sizeof(struct gpumap_ring) + (uint64_t)(units) * sizeof(uint32_t))
/* A mark is the record's size and one of these. */
#define GPUMAP_RING_SUBMITTED (1U << 30)
#define GPUMAP_RING_DISCARDED (1U << 31)

/* In pinned memory. */
struct gpumap_ring {
	uint64_t tail;
	uint64_t unused[63];
	uint32_t marks[];
};

/* In the context's own memory. */
struct gpumap_ring_state {
	uint64_t claimed;
	uint64_t head;
	uint64_t dropped; /* records */
	uint64_t whole_launches; /* set by the host at first: the ring stops at its first drop */
	uint64_t
		ends_dropped; /* in such a ring, the records of one unit, which @dropped leaves out */
	uint64_t unused[11];
	uint64_t tail; /* as last seen */
	uint64_t looks; /* at the host's tail, times two; odd while one is under way */
};

#endif
