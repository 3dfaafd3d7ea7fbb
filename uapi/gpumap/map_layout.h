/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note OR MIT */
/* How a map lies in a buffer. There are no pointers: each side maps it at its own address. */
#ifndef _UAPI_GPUMAP_MAP_LAYOUT_H
#define _UAPI_GPUMAP_MAP_LAYOUT_H

#include <stdint.h>

#define GPUMAP_MAP_MAGIC 0x50414d47 /* "GMAP" */
#define GPUMAP_MAP_VERSION 1

/* The numbers are those that existing GPU probes declare. */
enum gpumap_map_type {
	GPUMAP_MAP_PER_THREAD_ARRAY = 1512, /* a value for each key and GPU thread */
	GPUMAP_MAP_ARRAY = 1513, /* a value for each key */
};

/*
 * What kernels do to the values. A CPU atomic and a GPU atomic on one word lose each other's
 * updates, as do those of two GPUs, so a word that is read-modified-written has a single owner.
 */
enum gpumap_map_access {
	/* Loads and stores. Everyone uses the map itself, and the last writer wins. */
	GPUMAP_ACCESS_PLAIN,
	/* Atomic adds whose result is unused. A value is the host's base plus each context's copy. */
	GPUMAP_ACCESS_ADD32,
	GPUMAP_ACCESS_ADD64,
	/* Any other atomics. Each context works on a copy, which the host only reads. */
	GPUMAP_ACCESS_EXCLUSIVE,
};

/* Flags of an update, as in Linux. */
#define GPUMAP_ANY 0
#define GPUMAP_NOEXIST 1
#define GPUMAP_EXIST 2

/*
 * At the start of the buffer; never changes. The value of a key and a thread is at
 * values_offset + (key * threads + thread) * value_size.
 */
struct gpumap_map_header {
	uint32_t magic;
	uint32_t version;
	uint32_t type; /* enum gpumap_map_type */
	uint32_t access; /* enum gpumap_map_access */
	uint32_t key_size;
	uint32_t value_size;
	uint32_t max_entries;
	uint32_t threads; /* 1 unless the map is per thread */
	uint64_t values_offset;
	/* A context's copy of an add-only map may hold its values several times over, to be summed. */
	uint32_t shards;
	uint32_t reserved[21]; /* zero */
};

/* From one shard to the next, so that no two share a cache line. */
#define GPUMAP_SHARD_STRIDE(values_size) (((values_size) + 127) & ~(uint64_t)127)
#define GPUMAP_MAX_SHARDS 1024

/* What a kernel needs to reach an array; passed to it by value. */
struct gpumap_array {
	uint64_t values; /* an address on the side that uses it */
	uint32_t value_size;
	uint32_t max_entries;
	uint32_t threads;
	uint32_t type;
};

#endif
