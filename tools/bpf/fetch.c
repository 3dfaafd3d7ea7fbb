// SPDX-License-Identifier: MIT
/*
 * Turns atomic adds whose result is never read into ones that return none. Newer clangs leave that
 * undone, and only an add that returns nothing can be combined, sharded and summed.
 */
#include <stdlib.h>

#include "helper.h"
#include "insn.h"

/* A round carries what is read over one more backward jump. Past this, nothing is changed. */
#define MOST_ROUNDS 32

static uint64_t bit(unsigned int reg)
{
	unsigned int own = reg - BPF_REG_6;

	return 1ULL << (reg < BPF_REG_6 ? reg :
					  BPF_REG_6 + own / FRAME_REGS * 5 + own % FRAME_REGS);
}

/* The registers that may be read from @insn on, given those that may be after it. */
static uint64_t live_before(const struct insn *insn, uint64_t live)
{
	uint64_t dst = bit(insn->dst), src = bit(insn->src);

	if (insn->code == OP_CALL)
		return (live & -bit(BPF_REG_6)) |
		       (bit(BPF_REG_1) * ((1 << helper_arg_count(insn->imm)) - 1));
	if (!insn_falls_through(insn))
		return live;
	if (insn->code == OP_LOAD_IMM64)
		return live & ~dst;
	if (BPF_CLASS(insn->code) == BPF_LDX)
		return (live & ~dst) | src;
	if (!insn_is_alu(insn) && !insn_is_jump(insn))
		return live | dst | (BPF_CLASS(insn->code) == BPF_STX ? src : 0) |
		       (insn_is_atomic(insn) && insn->imm == BPF_CMPXCHG ? bit(BPF_REG_0) : 0);
	live = insn_is_alu(insn) && BPF_OP(insn->code) == BPF_MOV ? live & ~dst : live | dst;
	return live | (insn_has_src(insn) ? src : 0);
}

static bool find_live(const struct program *prog, uint64_t *live)
{
	bool grew = true;

	for (int round = 0; grew && round < MOST_ROUNDS; round++) {
		grew = false;
		for (size_t pc = prog->insns.count; pc--;) {
			const struct insn *insn = &prog->insns.at[pc];
			uint64_t before = live_before(
				insn, (insn_falls_through(insn) ? live[pc + 1] : 0) |
					      (insn_is_jump(insn) ? live[insn->target] : 0));

			grew |= before != live[pc];
			live[pc] = before;
		}
	}
	return !grew;
}

void program_drop_fetches(struct program *prog)
{
	uint64_t *live = xcalloc(prog->insns.count + 1, sizeof(*live));
	bool found = find_live(prog, live);

	for (size_t pc = 0; found && pc < prog->insns.count; pc++) {
		struct insn *insn = &prog->insns.at[pc];

		if (insn_is_atomic(insn) && insn->imm == (BPF_ADD | BPF_FETCH) &&
		    !(live[pc + 1] & bit(insn->src)))
			insn->imm = BPF_ADD;
	}
	free(live);
}
