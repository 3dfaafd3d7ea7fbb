// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <string.h>

#include "cells.h"
#include "trampoline/hash.h"

#define FEWEST_CELLS 64
#define MOST_CELLS 4096
#define FEWEST_SHARDS 16
#define MOST_SHARDS 256
#define CELL_BYTES (6 << 20) /* of all shards, which are published ten times a second */
#define LINE 128

static struct hash hash_of(const struct cells *cells)
{
	return (struct hash){ .key_size = cells->key_size, .slots = cells->count };
}

struct cells *cells_make(const struct map_def *map)
{
	struct hash hash = { NULL,	 map->key_size, map->value_size, map->max_entries,
			     map->slots, false };
	uint64_t slots_end = sizeof(*hash.header) + hash.slots * hash_slot_size(&hash);
	uint64_t size = 8ULL * hash_words(map->value_size);
	uint32_t count = FEWEST_CELLS, shards = FEWEST_SHARDS;
	struct cells *cells;

	/* The offset in an instruction has 31 bits. */
	if (size * count * shards > CELL_BYTES || slots_end > INT32_MAX / 2)
		return NULL;
	while (count < MOST_CELLS && count < map->max_entries &&
	       2 * size * count * shards <= CELL_BYTES)
		count *= 2;
	while (shards < MOST_SHARDS && 2 * size * count * shards <= CELL_BYTES)
		shards *= 2;

	cells = xcalloc(1, sizeof(*cells));
	*cells = (struct cells){ count, shards, map->key_size, size, .stride = size * count };
	cells->marks = (slots_end + LINE - 1) / LINE * LINE;
	cells->values = cells->marks + (count < LINE ? LINE : count);
	cells->end = cell_value(cells, 0, shards);
	cells->room = count < map->max_entries ? count : map->max_entries;
	cells->keys = xcalloc(count, sizeof(void *));
	return cells;
}

void cells_free(struct cells *cells)
{
	if (!cells)
		return;
	for (uint32_t i = 0; i < cells->count; i++)
		free(cells->keys[i]);
	free(cells->keys);
	free(cells);
}

/*
 * The cell that has @key, or else the one that is to, or -1. A key's hash chooses it, so that a module
 * seldom gets other cells when it is loaded in another order, and can still come from the cache.
 */
static int search(const struct cells *cells, const void *key)
{
	struct hash hash = hash_of(cells);
	struct hash_key bytes = { word_of(key, cells->key_size, 0), key };
	uint32_t home = hash_home(&hash, hash_tag(&hash, bytes));

	for (uint32_t i = 0; i < cells->count; i++) {
		uint32_t cell = (home + i) % cells->count;

		if (!cells->keys[cell] || !memcmp(cells->keys[cell], key, cells->key_size))
			return cell;
	}
	return -1;
}

int cells_find(const struct cells *cells, const void *key)
{
	int cell = search(cells, key);

	return cell >= 0 && cells->keys[cell] ? cell : -1;
}

int cells_place(struct cells *cells, const void *key)
{
	int cell = search(cells, key);

	if (cell < 0 || cells->keys[cell])
		return cell;
	if (!cells->room)
		return -1;
	cells->room--;
	cells->keys[cell] = memcpy(xcalloc(hash_words(cells->key_size), 8), key, cells->key_size);
	return cell;
}
