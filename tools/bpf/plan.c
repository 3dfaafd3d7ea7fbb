// SPDX-License-Identifier: MIT
#include "cells.h"

/* By default a per-thread map takes about this much, within these numbers of threads. */
#define PER_THREAD_BYTES (8 << 20)
#define FEWEST_THREADS 1024
#define MOST_THREADS (1 << 20)

/* Of all of a map's shards, so that they are quick to publish and to sum. */
#define SHARDED_BYTES (1 << 20)

/* A launch takes as long as its longest search, so a hash this small is kept emptier. */
#define ROOMY_ENTRIES 4096

/* Of a ring that does not give its size in bytes. */
#define DEFAULT_RING_BYTES (16 << 20)
#define SMALLEST_RING_BYTES 4096
#define LARGEST_RING_BYTES (1U << 31)

static uint64_t clamp(uint64_t value, uint64_t least, uint64_t most)
{
	return value < least ? least : value > most ? most : value;
}

static uint32_t power_of_two(uint64_t least)
{
	uint32_t power = 1;

	while (power < least)
		power *= 2;
	return power;
}

static enum gpumap_map_access access_for(const struct map_def *map)
{
	/* Which keys a context has does not stop their values being summed. */
	unsigned int uses = map->uses & ~(USE_INSERT | USE_DELETE);

	if (uses == USE_ADD32 && map->value_size % 4 == 0)
		return GPUMAP_ACCESS_ADD32;
	if (uses == USE_ADD64 && map->value_size % 8 == 0)
		return GPUMAP_ACCESS_ADD64;
	if (uses & USE_ATOMICS || uses != map->uses ||
	    (uses & USE_WRITE && (map->in_device || map->storage == STORAGE_HASH)))
		return GPUMAP_ACCESS_EXCLUSIVE;
	return GPUMAP_ACCESS_PLAIN;
}

/* An atomic across the link takes a thousand times as long as one in device memory. */
static void place(struct map_def *map, const struct plan *plan, uint64_t size)
{
	map->access = access_for(map);
	map->in_device = map->access != GPUMAP_ACCESS_PLAIN &&
			 (map->in_device || map->storage == STORAGE_HASH || !plan->direct);
	map->combined = map->in_device && !plan->direct && !map->per_thread && size <= UINT32_MAX &&
			!(map->uses & (USE_READ | USE_WRITE | USE_ATOMIC));
}

static void plan_hash(const struct object *obj, struct map_def *map, const struct plan *plan)
{
	map->slots =
		power_of_two((map->max_entries <= ROOMY_ENTRIES ? 4ULL : 2ULL) * map->max_entries);
	place(map, plan, map->slots * (32ULL + map->key_size + map->value_size));
	for_each_bit(i, map->sources)
		map->inserts_data |= !!(obj->maps.at[i].uses & USE_CHANGES);
	/* There is no telling what counts from what describes. */
	if (map->adds_anywhere && map->inserts_data)
		map->access = GPUMAP_ACCESS_EXCLUSIVE;
	if (map->has_sites && !map->is_searched && !map->inserts_data && map->combined &&
	    map->access != GPUMAP_ACCESS_EXCLUSIVE && !map->cells)
		map->cells = cells_make(map);
}

static void plan_array(struct map_def *map, const struct plan *plan)
{
	if (map->per_thread && (plan->threads || plan->launch_threads))
		map->threads = plan->threads ? plan->threads : plan->launch_threads;
	else if (map->per_thread)
		map->threads =
			clamp(PER_THREAD_BYTES / array_size(map), FEWEST_THREADS, MOST_THREADS);
	place(map, plan, array_size(map));
	if (!map->combined || map->access == GPUMAP_ACCESS_EXCLUSIVE)
		return;
	while (map->shards < GPUMAP_MAX_SHARDS &&
	       2 * map->shards * GPUMAP_SHARD_STRIDE(array_size(map)) <= SHARDED_BYTES)
		map->shards *= 2;
}

static void plan_ring(struct map_def *map, const struct plan *plan)
{
	uint64_t bytes = DEFAULT_RING_BYTES;

	if (plan->ring_size)
		bytes = plan->ring_size;
	else if (map->declared_type == BPF_MAP_TYPE_RINGBUF && map->max_entries)
		bytes = map->max_entries;
	else if (map->declared_type == GPU_RINGBUF_MAP)
		bytes = clamp(clamp((uint64_t)map->max_entries *
					    GPUMAP_RING_UNITS(map->value_size) * GPUMAP_RING_UNIT,
				    0, DEFAULT_RING_BYTES) *
				      (plan->threads ? plan->threads : FEWEST_THREADS),
			      DEFAULT_RING_BYTES, 4ULL * DEFAULT_RING_BYTES);
	map->slots = power_of_two(clamp(bytes, SMALLEST_RING_BYTES, LARGEST_RING_BYTES)) /
		     GPUMAP_RING_UNIT;
	map->in_device = true;
}

/* `gpumap exec` runs every program in its one kernel. */
static void plan_program(struct object *obj, struct program *prog, const struct plan *plan)
{
	prog->on_host =
		!plan->launch_threads &&
		(prog->attach == ATTACH_HOST ||
		 (prog->attach == ATTACH_KERNEL && prog->context_words >= CONTEXT_BIT(stack)));
	/* The runner has to move it from the GPU's clock to its own. */
	obj->reads_clock |= prog->on_host && prog->context_words & CONTEXT_BIT(started);
	vec_for_each(insn, prog->insns) {
		struct map_def *map = insn->ref == REF_HANDLE || insn->ref == REF_VALUE ?
					      &obj->maps.at[insn->target] :
					      NULL;

		if (!map)
			continue;
		*(prog->on_host ? &map->on_host : &map->on_gpu) = true;
		map->counts_calls |= prog->attach == ATTACH_HOST;
	}
}

void object_plan(struct object *obj, const struct plan *plan)
{
	vec_for_each(prog, obj->programs)
		plan_program(obj, prog, plan);
	vec_for_each(map, obj->maps) {
		map->on_gpu |= !map->on_host;
		map->shards = 1;
		if (map->storage == STORAGE_ARRAY) {
			plan_array(map, plan);
		} else if (map->storage == STORAGE_RING) {
			plan_ring(map, plan);
		} else if (map->storage == STORAGE_HASH) {
			plan_hash(obj, map, plan);
		}
	}
}

bool object_uses_device(const struct object *obj)
{
	vec_for_each(map, obj->maps)
		if (map->in_device)
			return true;
	return false;
}
