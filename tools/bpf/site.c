// SPDX-License-Identifier: MIT
/*
 * Translates a memory probe for one access. There its width, its kind and its site are constants, so
 * flow.c is run again, and little of the probe is left.
 *
 * What is left goes in line, if it is only arithmetic, votes and adds. A search, a loop or an event is
 * long, and makes the JIT have lanes yield, so a probe with one of those stays a function. Then only
 * its start goes in line, up to the first thing that could not be done twice. Most lanes of a probe
 * that looks for something rare get no further, and never make the call.
 */
#include <stdlib.h>
#include <string.h>

#include "emitter.h"

enum weight {
	PURE,
	OF_WARP, /* it changes nothing, but the lanes that get to it must all do so in one place */
	LIGHT,
	HEAVY,
};

static enum weight weigh_lookup(const struct object *obj, const struct site *site)
{
	int index = site->args[0].kinds == KIND_HANDLE ? fact_only_map(&site->args[0]) : -1;

	if (index < 0)
		return HEAVY;
	return obj->maps.at[index].storage == STORAGE_ARRAY || site->args[4].entry ? LIGHT : HEAVY;
}

static enum weight weigh_call(const struct object *obj, const struct insn *insn,
			      const struct site *site)
{
	const struct helper *helper = helper_find(insn->imm);

	switch (helper->shape) {
	case SHAPE_LOOKUP:
		return weigh_lookup(obj, site);
	case SHAPE_SCALAR:
		return helper->spans_warp		? OF_WARP :
		       strcmp(helper->snippet, "fence") ? PURE :
							  HEAVY;
	case SHAPE_PID:
		return PURE;
	case SHAPE_XYZ:
	case SHAPE_RANDOM:
		return LIGHT;
	default:
		return HEAVY;
	}
}

static enum weight weigh_memory(const struct object *obj, const struct program *prog,
				const struct insn *insn, const struct site *site)
{
	struct access access = insn_access(insn, site);
	bool is_load = BPF_CLASS(insn->code) == BPF_LDX;
	unsigned int frame, offset;
	uint64_t bits = 0;

	if (access_is_fixed(&access, &frame, &offset))
		return is_load || frame < prog->context_frame ? PURE : LIGHT;
	if (is_load)
		return access_constant(obj, &access, &bits) ? PURE : HEAVY;
	return insn_is_atomic(insn) && atomic_fetch_reg(insn) >= 0 ? HEAVY : LIGHT;
}

static enum weight weigh(const struct object *obj, const struct program *prog, size_t pc)
{
	const struct insn *insn = &prog->insns.at[pc];
	const struct site *site = &prog->sites[pc];

	if (insn_is_alu(insn) || insn_is_jump(insn) || insn->code == OP_EXIT ||
	    insn->code == OP_LOAD_IMM64)
		return PURE;
	return insn->code == OP_CALL ? weigh_call(obj, insn, site) :
				       weigh_memory(obj, prog, insn, site);
}

/* Returns how many of the two it has set. */
static size_t find_next(const struct program *prog, size_t pc, size_t *next)
{
	const struct insn *insn = &prog->insns.at[pc];
	const struct site *site = &prog->sites[pc];
	size_t count = 0;

	if (site->reached && insn_is_jump(insn) && jump_may(insn, site, true))
		next[count++] = insn->target;
	if (site->reached && insn_falls_through(insn) &&
	    (!insn_is_jump(insn) || jump_may(insn, site, false)))
		next[count++] = pc + 1;
	return count;
}

/*
 * Returns the weight of each instruction, to be freed. clang also jumps back where there is no loop.
 * So one is weighed once all that lead to it have been, and what is left is in a loop, or after one.
 */
static enum weight *weigh_all(const struct object *obj, const struct program *prog)
{
	size_t count = prog->insns.count, *unweighed = xcalloc(count + 1, sizeof(size_t)), next[2];
	enum weight *weights = xcalloc(count, sizeof(*weights));
	vec(size_t) ready = { 0 };

	for (size_t pc = 0; pc < count; pc++) {
		weights[pc] = prog->sites[pc].reached ? HEAVY : PURE;
		for (size_t i = find_next(prog, pc, next); i--;)
			unweighed[next[i]]++;
	}
	if (!unweighed[0])
		*vec_push(ready) = 0;
	while (ready.count) {
		size_t pc = ready.at[--ready.count];

		weights[pc] = weigh(obj, prog, pc);
		for (size_t i = find_next(prog, pc, next); i--;)
			if (!--unweighed[next[i]] && next[i] < count &&
			    prog->sites[next[i]].reached)
				*vec_push(ready) = next[i];
	}
	free(ready.at);
	free(unweighed);
	return weights;
}

/* Marks where the code in line ends, and takes what lies beyond as never reached. */
static void cut_short(struct program *prog, const enum weight *weights, bool *deferred)
{
	bool *entered = xcalloc(prog->insns.count + 1, sizeof(*entered));
	vec(size_t) ready = { 0 };

	*vec_push(ready) = 0;
	while (ready.count) {
		size_t pc = ready.at[--ready.count], next[2];

		if (pc == prog->insns.count || entered[pc])
			continue;
		entered[pc] = true;
		deferred[pc] = weights[pc] != PURE;
		for (size_t i = deferred[pc] ? 0 : find_next(prog, pc, next); i--;)
			*vec_push(ready) = next[i];
	}
	for (size_t pc = 0; pc < prog->insns.count; pc++)
		prog->sites[pc].reached &= entered[pc];
	free(ready.at);
	free(entered);
}

/* Each copy of such a probe would have local memory of its own. */
static bool needs_memory(const struct program *prog)
{
	for (unsigned int frame = 0; frame < prog->frames; frame++)
		if (prog->frame[frame].in_memory)
			return true;
	return false;
}

char *emit_site(const struct object *obj, const struct program *general,
		const struct givens *givens, bool *defers)
{
	struct program prog = *general;
	struct emitter e = { .obj = obj,
			     .prog = &prog,
			     .index = general - obj->programs.at,
			     .at_site = true,
			     .tallies = givens->tallies };
	bool *deferred = xcalloc(prog.insns.count, sizeof(*deferred));
	bool is_known = !program_flow(obj, &prog, givens);
	enum weight *weights = is_known ? weigh_all(obj, &prog) : NULL;
	enum weight heaviest = is_known ? PURE : HEAVY;
	char *code = NULL;

	for (size_t pc = 0; is_known && pc < prog.insns.count; pc++)
		if (weights[pc] > heaviest)
			heaviest = weights[pc];
	*defers = heaviest == HEAVY;
	if (heaviest >= LIGHT && (!is_known || !givens->place || needs_memory(&prog))) {
		*defers = true;
		code = xasprintf("\tbra " DEFER_LABEL ";\n");
	} else if (heaviest >= LIGHT) {
		if (*defers)
			cut_short(&prog, weights, deferred);
		code = emit_block(&e, deferred);
	}
	free(weights);
	free(deferred);
	free(prog.sites);
	return code;
}
