// SPDX-License-Identifier: MIT
/* Translates calls on maps. A map's shape goes into its snippet as constants, for the JIT to fold. */
#include <errno.h>
#include <inttypes.h>

#include "cells.h"
#include "emitter.h"

typedef void (*on_map_fn)(struct emitter *e, const struct helper *helper, const struct site *site,
			  unsigned int index);

void put_shard(struct emitter *e, const char *reg, uint32_t shards, uint64_t stride)
{
	if (e->at_site)
		put(e, "mov.b32 #w0, #spread;");
	else
		put(e, "%s", SPREAD("#w0", "#w1"));
	put(e, "and.b32 #w0, #w0, %u; mad.wide.u32 %s, #w0, %" PRIu64 ", %s;", shards - 1, reg,
	    stride, reg);
}

void put_map_address(struct emitter *e, const char *reg, unsigned int index)
{
	const struct map_def *map = &e->obj->maps.at[index];

	put_table_load(e, reg, offsetof(struct gpumap_table, maps[index].data));
	if (map->shards > 1)
		put_shard(e, reg, map->shards, GPUMAP_SHARD_STRIDE(array_size(map)));
}

static void emit_cell(struct emitter *e, unsigned int index, const struct fact *result)
{
	unsigned int cell = result->entry - 1;
	const struct map_def *map = &e->obj->maps.at[index];

	put_map_address(e, "#ret", index);
	emit_mark(e, index, cell_mark(map->cells, cell));
	put_shard(e, "#ret", map->cells->shards, map->cells->stride);
	put(e, "add.u64 #ret, #ret, %" PRIu64 "; mov.b64 #b0, #ret; mov.b64 #n0, %u;",
	    cell_value(map->cells, cell, 0), map->value_size);
}

/* Its first word goes in %gm_a6, and its address, unless that word is all, in %gm_a9. */
static void emit_key(struct emitter *e, const struct site *site, const struct map_def *map)
{
	struct access key = key_access(site, map);

	if (key_is_word(map)) {
		emit_load(e, &key);
		return put(e, "mov.b64 #a6, #t0; mov.b64 #a9, 0;");
	}
	emit_address(e, &key);
	emit_spill(e, &key);
	put(e, "mov.b64 #a9, #t1; mov.b64 #a6, 0;");
	for (unsigned int i = 0; i < 8 && i < map->key_size; i++)
		put(e, "ld.volatile.u8 #t2, [#t1+%u]; shl.b64 #t2, #t2, %u; or.b64 #a6, #a6, #t2;",
		    i, 8 * i);
}

/* The commonest call of all, in a form that the JIT can merge with the probe's test for NULL. */
static void emit_array_lookup(struct emitter *e, const struct map_def *map)
{
	put(e, "cvt.u32.u64 #w0, #a6; mad.wide.u32 #ret, #w0, %u, #a0;", map->value_size);
	put(e, "setp.lt.u32 #p, #w0, %u; selp.b64 #ret, #ret, 0, #p;", map->max_entries);
	put(e, "selp.b64 #n0, %u, 0, #p; mov.b64 #b0, #ret;", map->value_size);
}

static const char *lookup_snippet(const struct map_def *map)
{
	if (map->storage != STORAGE_HASH)
		return "array_lookup";
	return map->combined && !(map->uses & USE_DELETE) ? "hash_lookup_to_add" : "hash_lookup";
}

static void emit_on_map(struct emitter *e, const struct helper *helper, const struct site *site,
			unsigned int index)
{
	const struct map_def *map = &e->obj->maps.at[index];
	struct access value = arg_access(site, 2, map->value_size);
	bool is_hash = map->storage == STORAGE_HASH;

	if (helper->shape == SHAPE_LOOKUP && is_hash && site->args[4].entry)
		return emit_cell(e, index, &site->args[4]);
	emit_key(e, site, map);
	if (helper->shape == SHAPE_DELETE && !is_hash)
		return put(e, "mov.b64 #ret, %d;", -EINVAL);

	put_map_address(e, "#a0", index);
	if (helper->shape == SHAPE_LOOKUP && !is_hash && !map->per_thread)
		return emit_array_lookup(e, map);
	put_counters(e, "#a5");
	if (is_hash)
		put(e,
		    "mov.b64 #a1, %u; mov.b64 #a2, %u; mov.b64 #a3, %u; mov.b64 #a4, %u; mov.b64 #a5, %d;",
		    map->key_size, map->value_size, map->max_entries, map->slots,
		    !!(map->uses & USE_DELETE));
	else
		put(e, "mov.b64 #a1, %u; mov.b64 #a2, %u; mov.b64 #a3, %u; mov.b64 #a4, %u;",
		    map->value_size, map->max_entries, map->threads, array_type(map));
	if (helper->shape == SHAPE_LOOKUP) {
		put_snippet(e->out, lookup_snippet(map));
		return put(e,
			   "setp.ne.u64 #p, #ret, 0; selp.b64 #n0, %u, 0, #p; mov.b64 #b0, #ret;",
			   map->value_size);
	}
	if (helper->shape == SHAPE_UPDATE) {
		emit_address(e, &value);
		emit_spill(e, &value);
		put(e, "mov.b64 #a7, #t1; mov.b64 #a8, #r4;");
	} else {
		put(e, "mov.b64 #a7, 0; mov.b64 #a8, 0;");
	}
	put_snippet(e->out, is_hash ? "hash_change" : "array_update");
}

/* clang merges calls on different maps into one, so the handle may have to be looked at. */
static void emit_on_handle(struct emitter *e, const struct helper *helper, const struct site *site,
			   unsigned int arg, on_map_fn fn)
{
	const struct fact *handle = &site->args[arg];
	unsigned int done = e->labels++;

	if (handle->kinds == KIND_HANDLE && fact_only_map(handle) >= 0)
		return fn(e, helper, site, fact_only_map(handle));

	for_each_bit(i, handle->maps) {
		unsigned int other = e->labels++;

		put(e, "setp.ne.u64 #p, #r%u, %#llx; @#p bra $gm_map%u;", BPF_REG_1 + arg,
		    MAP_HANDLE(i), other);
		fn(e, helper, site, i);
		put(e, "bra $gm_map%u;", done);
		put(e, "$gm_map%u:", other);
	}
	put_stop_if(e, GPUMAP_STOP_NULL);
	put(e, "$gm_map%u:", done);
}

void emit_map_call(struct emitter *e, const struct helper *helper, const struct site *site)
{
	emit_on_handle(e, helper, site, 0, emit_on_map);
}

static void put_ring(struct emitter *e, unsigned int index)
{
	put_table_load(e, "#a0", offsetof(struct gpumap_table, maps[index].data));
	put_table_load(e, "#a1", offsetof(struct gpumap_table, maps[index].state));
	put(e, "mov.b64 #a2, %u;", e->obj->maps.at[index].slots);
}

static void emit_on_ring(struct emitter *e, const struct helper *helper, const struct site *site,
			 unsigned int index)
{
	struct output_args args = helper_output_args(helper);
	struct access data = arg_access(site, args.data, 1);

	emit_bytes(e, &data, BPF_REG_1 + args.size);
	emit_spill(e, &data);
	put(e, "mov.b64 #a7, #t1; mov.b64 #a6, #r%u;", BPF_REG_1 + args.size);
	put_ring(e, index);
	put(e, "mov.b64 #a3, %u; mov.b64 #a4, %d;", largest_record(&e->obj->maps.at[index]),
	    args.full);
	put_snippet(e->out, "ring_output");
}

void emit_output(struct emitter *e, const struct helper *helper, const struct site *site)
{
	emit_on_handle(e, helper, site, helper_output_args(helper).ring, emit_on_ring);
}

/*
 * A probe fills a reserved record in a frame of its own, and only a submit copies it to the ring.
 * So it cannot reach another's record, or its own once that has gone. %gm_place<frame> is where the
 * record is due, or -1.
 */
static void emit_commit(struct emitter *e, unsigned int frame, bool submit)
{
	const struct frame_use *record = &e->prog->frame[frame];

	put_ring(e, record->ring);
	put(e, "mov.b64 #a6, %u; mov.b64 #a7, 0; mov.b64 #a8, #place%u; mov.b64 #place%u, -1;",
	    record->size, frame, frame);
	if (submit) {
		emit_spill_frame(e, frame, record->floor);
		put(e, "mov.b64 #a7, #b%u;", REG(BPF_REG_10, frame));
	}
	put_snippet(e->out, "ring_commit");
}

void emit_abandon(struct emitter *e, unsigned int frame)
{
	unsigned int done = e->labels++;

	put(e, "setp.eq.s64 #p, #place%u, -1; @#p bra $gm_record%u;", frame, done);
	emit_commit(e, frame, false);
	put_counters(e, "#a0");
	put(e, "add.u64 #a0, #a0, %zu;",
	    stop_offset(e, e->prog->frame[frame].pc, GPUMAP_STOP_LIMIT));
	put_snippet(e->out, "count");
	put(e, "$gm_record%u:", done);
}

void emit_reserve(struct emitter *e, unsigned int frame)
{
	const struct frame_use *record = &e->prog->frame[frame];
	unsigned int top = REG(BPF_REG_10, frame);

	emit_abandon(e, frame);
	emit_clear_frame(e, frame);
	put_ring(e, record->ring);
	put(e, "mov.b64 #a6, %u;", record->size);
	put_snippet(e->out, "ring_reserve");
	put(e, "mov.b64 #place%u, #ret; setp.ne.s64 #p, #ret, -1;", frame);
	put(e, "selp.b64 #ret, #b%u, 0, #p; selp.b64 #n0, #n%u, 0, #p; mov.b64 #b0, #ret;", top,
	    top);
}

void emit_finish_record(struct emitter *e, const struct site *site, bool submit)
{
	unsigned int done = e->labels++;

	for_each_bit(frame, site->args[0].frames & ~1U << e->prog->context_frame) {
		unsigned int other = e->labels++;

		put(e, "setp.ne.u64 #p, #r1, #b%u; setp.eq.or.s64 #p, #place%u, -1, #p;",
		    (unsigned int)REG(BPF_REG_10, frame), (unsigned int)frame);
		put(e, "@#p bra $gm_record%u;", other);
		emit_commit(e, frame, submit);
		put(e, "bra $gm_record%u;", done);
		put(e, "$gm_record%u:", other);
	}
	put_stop_if(e, GPUMAP_STOP_NULL);
	put(e, "$gm_record%u:", done);
}
