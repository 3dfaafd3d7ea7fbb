// SPDX-License-Identifier: MIT
/*
 * At an access, most adds are of a known step to a known word, so one lane counts those that add.
 * The general snippet would fold to the same, but its many branches make the JIT slow.
 *
 * In a loop the count goes to one of the thread's tallies. An atomic costs a branch, for the one lane
 * that makes it, and the JIT moves nothing across that.
 */
#include <inttypes.h>

#include "cells.h"
#include "emitter.h"

/* Starts the code that settles a tally of the map @index, whose address is then in %gm_ret. */
static struct emitter open_settling(const struct emitter *e, struct text *text, unsigned int index)
{
	struct emitter settling = { text_open(text), e->obj, .at_site = true };

	put(&settling, ".reg .b64 #ret, #t<5>; .reg .b32 #w<3>; .reg .pred #p;");
	put_table_load(&settling, "#ret", offsetof(struct gpumap_table, maps[index].data));
	put(&settling, "setp.eq.u64 #p, #ret, 0; @#p bra $gm_settled;");
	return settling;
}

/* It is read through the SM's cache, so only the first warps to come store it. */
static void put_mark(struct emitter *e, uint64_t mark)
{
	put(e, "ld.global.nc.u8 #w0, [#ret+%" PRIu64 "]; setp.eq.u32 #p, #w0, 0;", mark);
	put(e, "@#p st.global.u8 [#ret+%" PRIu64 "], 1;", mark);
}

void emit_mark(struct emitter *e, unsigned int index, uint64_t mark)
{
	int tally = -1;

	if (e->tallies) {
		struct text text;
		struct emitter settling = open_settling(e, &text, index);

		put_mark(&settling, mark);
		tally = tallies_add(e->tallies, text_close(&text));
	}
	if (tally < 0)
		put_mark(e, mark);
	else
		put(e, "mov.b32 " TALLY ", 1;", tally);
}

/* Where %gm_p is set, adds %gm_w1 steps to the word at %gm_t1. */
static void put_add(struct emitter *e, const struct access *access, uint64_t step)
{
	put_constant(e, "#t0", step);
	put(e, "cvt.u64.u32 #t2, #w1; mul.lo.u64 #t0, #t0, #t2; cvt.u32.u64 #w0, #t0;");
	put(e, "@#p red.relaxed.gpu.global.add.u%u [#t1], %s;", 8 * access->size,
	    access->size == 8 ? "#t0" : "#w0");
}

static char *settle_add(const struct emitter *e, const struct access *access, uint64_t step)
{
	unsigned int index = fact_only_map(access->fact);
	unsigned int entry = access->fact->entry ? access->fact->entry - 1 : 0;
	const struct map_def *map = &e->obj->maps.at[index];
	uint64_t value =
		map->cells ? cell_value(map->cells, entry, 0) : (uint64_t)entry * map->value_size;
	struct text text;
	struct emitter settling = open_settling(e, &text, index);

	if (map->cells)
		put_shard(&settling, "#ret", map->cells->shards, map->cells->stride);
	else
		put_map_address(&settling, "#ret", index);
	put(&settling, "add.u64 #t1, #ret, %" PRIu64 "; mov.b32 #w1, #word; mov.pred #p, 1;",
	    value + access->fact->bits + access->off);
	put_add(&settling, access, step);
	return text_close(&text);
}

void emit_count(struct emitter *e, const struct insn *insn, const struct site *site,
		const struct access *access)
{
	uint64_t step = fact_step(&site->src);
	int tally = e->tallies ? tallies_add(e->tallies, settle_add(e, access, step)) : -1;

	put(e, "activemask.b32 #w0; mov.b32 #w1, #w0;");
	if (!fact_is_constant(&site->src))
		put(e, "setp.ne.u64 #p, #r%u, 0; vote.sync.ballot.b32 #w1, #p, #w0;", insn->src);
	put(e, "popc.b32 #w1, #w1; and.b32 #w0, #w0, #below; setp.eq.u32 #p, #w0, 0;");
	if (tally >= 0)
		return put(e, "@#p add.u32 " TALLY ", " TALLY ", #w1;", tally, tally);
	if (!fact_is_constant(&site->src))
		put(e, "setp.ne.and.u32 #p, #w1, 0, #p;");
	put_add(e, access, step);
}
