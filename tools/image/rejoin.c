// SPDX-License-Identifier: MIT
/*
 * Lanes that part at a branch wait for each other where their paths meet, but not for a lane that
 * yields. The JIT makes lanes yield in any function that reads what other threads write, as a hash
 * lookup does. So with a memory probe in a loop, the lanes that finish first would run on alone.
 * An exit probe does the same to a loop that has a return in it: that used to end a lane on the spot,
 * and now is one more path, which meets the others only at the kernel's end.
 *
 * The meeting is therefore spelled out. A region is the blocks between a fork and the place where
 * its paths meet. The fork notes which lanes enter, and every edge that leaves the region goes
 * through a bar.warp.sync of those lanes. That cannot hang, since
 *
 *  1. no lane in a region waits for another thread, at a barrier or by polling in a loop;
 *  2. regions nest, so all lanes sync in the same order.
 */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "blocks.h"
#include "rejoin.h"

#define TRAITS_THAT_BLOCK \
	(TRAIT_WAITS | TRAIT_EXITS | TRAIT_INDIRECT_CALL | TRAIT_FOREIGN_CALL | TRAIT_SYSTEM_CALL)

struct region {
	struct block *fork;
	const struct block *meeting;
	bool is_turn; /* its paths meet at a loop's head, by the edges that lead back */
	size_t last_rank; /* of the blocks that those paths come from */

	struct region *parent;
	size_t depth; /* from 1; it numbers the register of the lanes */
	const struct block *written; /* the last block that it was given a way out to */
};

/* What is kept for each block. */
struct place {
	unsigned int traits;
	bool only_returns; /* it does nothing else, and nor does any block after it */
	const struct block *last_exit; /* of a loop's head: the last of its blocks that can leave */
	const struct region *seen_by;
	struct region *inside; /* the innermost region at its start */
	struct region *leaving; /* and at its end, with those that it is the fork of */
};

struct planner {
	unsigned int wanted; /* enum rejoin_for */
	struct blocks blocks;
	struct place *places;
	vec(struct region) regions;
	size_t depth;
	struct edits edits;
};

static struct place *place_of(const struct planner *p, const struct block *block)
{
	return &p->places[block - p->blocks.all.at];
}

/* nvcc writes atom for every atomicAdd(), and leaves it to the JIT to see that it reads nothing. */
static bool is_unread_atomic(const struct ptx_function *function, struct token token)
{
	struct token result = ptx_next(token);

	if (strncmp(token.at, "atom.", 5) != 0 || *result.at != '%')
		return false;
	for (const char *at = function->body;
	     (at = memmem(at, function->end - at, result.at, result.length)); at++)
		if (at != result.at && !isdigit((unsigned char)at[result.length]))
			return false;
	return true;
}

static unsigned int block_traits(const struct ptx *ptx, const struct survey *surveys,
				 const struct ptx_function *function, const struct block *block)
{
	unsigned int traits = block->returns ? TRAIT_EXITS : 0;

	for (struct token token = { block->start, 0 }; (token = ptx_next(token)).at < block->end;) {
		const struct ptx_function *callee;

		traits |= traits_of(ptx, token, &callee) &
			  ~(is_unread_atomic(function, token) ? TRAIT_POLLS : 0);
		if (!callee)
			continue;
		traits |= surveys[callee - ptx->functions.at].all;
		/* It may well do so in a loop. */
		if (surveys[callee - ptx->functions.at].all & TRAIT_POLLS)
			traits |= TRAIT_WAITS;
	}
	return traits;
}

static bool only_returns(const struct planner *p, const struct block *block)
{
	struct token token = ptx_next((struct token){ block->start, 0 });

	/* Past a label, and line information, which ends with its line. */
	while (token.at < block->last && (token_is(token, ".loc") || *ptx_next(token).at == ':'))
		token = ptx_next(*token.at == '.' ? (struct token){ strchrnul(token.at, '\n'), 0 } :
						    ptx_next(token));
	return token.at >= block->last &&
	       (!block->target || place_of(p, block->target)->only_returns) &&
	       (!block->falls || place_of(p, block + 1)->only_returns);
}

static bool needs(const struct planner *p, const struct region *region, const struct block *member)
{
	if (p->wanted & FOR_ACCESSES && place_of(p, member)->traits & TRAIT_ACCESS)
		return true;
	return p->wanted & FOR_RETURNS && !place_of(p, region->meeting)->only_returns &&
	       ((member->target && place_of(p, member->target)->only_returns) ||
		(member->falls && place_of(p, member + 1)->only_returns));
}

static bool ends_region(const struct region *region, const struct block *source)
{
	return (source->rank >= region->meeting->rank) == region->is_turn;
}

/* Paths meet where several edges lead, and where a loop's lanes come out one after another. */
static void propose(struct planner *p, const struct block *meeting, bool is_turn)
{
	struct region region = { .meeting = meeting, .is_turn = is_turn };
	size_t paths = 0;

	vec_for_each(at, meeting->sources) {
		struct block *source = *at;

		if (!ends_region(&region, source))
			continue;
		paths += 1 + (source->loop && place_of(p, source->loop)->last_exit == source &&
			      !loop_has(source->loop, meeting));
		region.fork = common_dominator(region.fork, source);
		region.last_rank =
			source->rank > region.last_rank ? source->rank : region.last_rank;
	}
	if (paths < 2)
		return;
	while (region.fork->loop && !loop_has(region.fork->loop, meeting))
		region.fork = region.fork->loop->dominator;
	*vec_push(p->regions) = region;
}

/* Outer ones first. */
static int compare_regions(const void *left, const void *right)
{
	const struct region *a = left, *b = right;

	if (a->fork != b->fork)
		return a->fork->rank < b->fork->rank ? -1 : 1;
	return (a->last_rank < b->last_rank) - (a->last_rank > b->last_rank);
}

static void propose_all(struct planner *p)
{
	vec_for_each(at, p->blocks.ranked) {
		const struct block *block = *at;

		if (block->loop && ((block->falls && !loop_has(block->loop, block + 1)) ||
				    (block->target && !loop_has(block->loop, block->target))))
			place_of(p, block->loop)->last_exit = block;
	}
	vec_for_each(at, p->blocks.ranked) {
		propose(p, *at, false);
		propose(p, *at, true);
	}
	if (p->regions.count)
		qsort(p->regions.at, p->regions.count, sizeof(struct region), compare_regions);
}

/* Takes @region if the probes need it, and it keeps both rules. */
static void consider(struct planner *p, struct region *region)
{
	struct region *parent = place_of(p, region->fork)->leaving;
	vec(const struct block *) members = { 0 };
	bool fits = !region->fork->returns, loops = false, needed = false;
	unsigned int traits = 0;

	place_of(p, region->fork)->seen_by = region;
	for (size_t next = 0; fits && next <= members.count; next++) {
		const struct block *block = next ? members.at[next - 1] : region->meeting;

		vec_for_each(source, block->sources) {
			struct place *place = place_of(p, *source);

			loops |= next && (*source)->rank >= block->rank;
			if (place->seen_by == region || (!next && !ends_region(region, *source)))
				continue;
			place->seen_by = region;
			traits |= place->traits;
			needed |= needs(p, region, *source);
			fits &= place->inside == parent && !(traits & TRAITS_THAT_BLOCK);
			*vec_push(members) = *source;
		}
	}
	if (fits && needed && !(loops && traits & TRAIT_POLLS)) {
		region->parent = parent;
		region->depth = parent ? parent->depth + 1 : 1;
		p->depth = region->depth > p->depth ? region->depth : p->depth;
		place_of(p, region->fork)->leaving = region;
		vec_for_each(member, members)
			place_of(p, *member)->inside = place_of(p, *member)->leaving = region;
	}
	free(members.at);
}

static void add_edit(struct planner *p, struct token old, char *text)
{
	if (*text)
		*vec_push(p->edits.all) = (struct edit){ old, text };
	else
		free(text);
}

/* Where a lane that is in @region goes next on its way to @block. */
static void put_way(const struct planner *p, FILE *out, const struct region *region,
		    const struct block *block)
{
	fprintf(out, "$gm_to%zu", block->rank);
	if (region != place_of(p, block)->inside)
		fprintf(out, "_from%td", region - p->regions.at);
}

/* Lanes that leave a region for the same block share one sync, and that brings them together. */
static char *ways_into(const struct planner *p, const struct block *block)
{
	const struct region *inside = place_of(p, block)->inside;
	struct text text;
	FILE *out = text_open(&text);

	vec_for_each(source, block->sources) {
		for (struct region *region = place_of(p, *source)->leaving;
		     region != inside && region->written != block; region = region->parent) {
			if (!ftell(out) && block[-1].falls && block[-1].rank) {
				fputs("\n\tbra ", out);
				put_way(p, out, place_of(p, block - 1)->leaving, block);
				fputc(';', out);
			}
			region->written = block;
			fputc('\n', out);
			put_way(p, out, region, block);
			fprintf(out, ":\n\tbar.warp.sync %%gm_entered%zu; ", region->depth);
			if (p->wanted & FOR_ACCESSES)
				fprintf(out, "call " MEET ", (%%gm_entered%zu); ", region->depth);
			fputs("bra ", out);
			put_way(p, out, region->parent, block);
			fputc(';', out);
		}
	}
	if (ftell(out))
		fprintf(out, "\n$gm_to%zu:\n", block->rank);
	return text_close(&text);
}

static void edit_block(struct planner *p, const struct block *block)
{
	const struct place *place = place_of(p, block);
	struct text text;

	add_edit(p, (struct token){ block->start, 0 }, ways_into(p, block));
	for (const struct region *r = place->leaving; r != place->inside; r = r->parent)
		add_edit(p, (struct token){ block->last, 0 },
			 xasprintf("\n\tactivemask.b32 %%gm_entered%zu;\n\t", r->depth));
	if (!block->target || place->leaving == place_of(p, block->target)->inside)
		return;
	put_way(p, text_open(&text), place->leaving, block->target);
	add_edit(p, block->label, text_close(&text));
}

struct edits rejoin_plan(const struct ptx *ptx, const struct survey *surveys,
			 const struct ptx_function *function, unsigned int wanted)
{
	struct planner p = { .wanted = wanted };

	if (wanted && blocks_find(&p.blocks, function)) {
		p.places = xcalloc(p.blocks.all.count, sizeof(*p.places));
		for (size_t i = p.blocks.ranked.count; i--;) {
			const struct block *block = p.blocks.ranked.at[i];

			place_of(&p, block)->traits = block_traits(ptx, surveys, function, block);
			place_of(&p, block)->only_returns = only_returns(&p, block);
		}
		propose_all(&p);
		vec_for_each(region, p.regions)
			consider(&p, region);
	}
	if (p.depth)
		add_edit(&p, (struct token){ function->body, 0 },
			 xasprintf("\t.reg .b32 %%gm_entered<%zu>;\n", p.depth + 1));
	vec_for_each(block, p.blocks.all)
		if (p.depth && block->rank)
			edit_block(&p, block);
	blocks_free(&p.blocks);
	free(p.places);
	free(p.regions.at);
	return p.edits;
}

bool may_yield(const char *code)
{
	/* A probe calls none of the module's functions. */
	const struct ptx_function *callee = NULL;
	const struct ptx no_functions = { .by_name = &callee };
	struct token token = { code ?: "", 0 };
	unsigned int traits = 0;

	while ((token = ptx_next(token)).length)
		traits |= traits_of(&no_functions, token, &callee);
	return traits & (TRAIT_POLLS | TRAIT_FOREIGN_CALL);
}

/* Just past the brace that closes the first one in @code, or else the end of @code. */
static const char *end_of_probe(const char *code)
{
	struct token token = { code, 0 };
	int depth = 0;

	while ((token = ptx_next(token)).length && (*token.at != '}' || --depth))
		depth += *token.at == '{';
	return token.at + token.length;
}

void put_with_meetings(FILE *out, const char *code, bool after_last)
{
	bool may_part = may_yield(code);

	for (const char *end; *code; code = end) {
		bool meets;

		end = end_of_probe(code);
		end += strspn(end, "\n");
		meets = may_part && (*end || after_last);
		if (meets)
			fputs("\t{ .reg .b32 %gm_started; activemask.b32 %gm_started;\n", out);
		fwrite(code, 1, end - code, out);
		if (meets)
			fputs("\tcall " MEET ", (%gm_started); }\n", out);
	}
}
