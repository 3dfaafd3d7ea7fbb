/* SPDX-License-Identifier: MIT */
/*
 * The values of a hash whose keys are known when a kernel is patched, as a site is.
 *
 * If probes only add to a hash, and reach it only by gpu_map_entry(), none can tell where a value is
 * kept. So such a key is given a cell, whose place goes into the code as a constant, and the probe
 * makes no search. Cells lie after the hash's slots: first a mark for each, and then their values,
 * in shards. The reader adds them to what the slots have. A key is in the map once a probe has asked
 * for it, which shows in its mark or in a sum that is not zero.
 */
#ifndef BPF_CELLS_H
#define BPF_CELLS_H

#include "object.h"

struct cells {
	uint32_t count; /* a power of two */
	uint32_t shards; /* likewise */
	uint32_t key_size, value_size;
	uint64_t marks, values, end; /* offsets from the start of the hash */
	uint64_t stride; /* of a shard */

	uint32_t room; /* for further keys */
	void **keys; /* of each cell; NULL while it is free */
};

/* NULL if the map's values are too large. */
struct cells *cells_make(const struct map_def *map);
void cells_free(struct cells *cells);

/* The cell of @key, or -1. The second gives it one if there is room. */
int cells_find(const struct cells *cells, const void *key);
int cells_place(struct cells *cells, const void *key);

static inline uint64_t cell_mark(const struct cells *cells, uint32_t cell)
{
	return cells->marks + cell;
}

static inline uint64_t cell_value(const struct cells *cells, uint32_t cell, uint32_t shard)
{
	return cells->values + shard * cells->stride + (uint64_t)cell * cells->value_size;
}

#endif
