// SPDX-License-Identifier: MIT
/* Translates arithmetic and jumps. */
#include <inttypes.h>

#include "emitter.h"

#define BY_OP(op) [(op) >> 4]

/* The operands in the instruction's own width, and a spare register of that width. */
struct operands {
	unsigned int bits;
	const char *a, *b, *spare;
};

static const char *const mnemonics[16] = {
	BY_OP(BPF_ADD) = "add.u", BY_OP(BPF_SUB) = "sub.u", BY_OP(BPF_MUL) = "mul.lo.u",
	BY_OP(BPF_OR) = "or.b",	  BY_OP(BPF_AND) = "and.b", BY_OP(BPF_XOR) = "xor.b",
	BY_OP(BPF_LSH) = "shl.b", BY_OP(BPF_RSH) = "shr.u", BY_OP(BPF_ARSH) = "shr.s",
};

static const char *const conditions[16] = {
	BY_OP(BPF_JEQ) = "eq.u",  BY_OP(BPF_JNE) = "ne.u",  BY_OP(BPF_JGT) = "gt.u",
	BY_OP(BPF_JGE) = "ge.u",  BY_OP(BPF_JLT) = "lt.u",  BY_OP(BPF_JLE) = "le.u",
	BY_OP(BPF_JSGT) = "gt.s", BY_OP(BPF_JSGE) = "ge.s", BY_OP(BPF_JSLT) = "lt.s",
	BY_OP(BPF_JSLE) = "le.s",
};

static struct operands fetch_operands(struct emitter *e, const struct insn *insn)
{
	put(e, "mov.b64 #t0, #r%u;", insn->dst);
	if (insn_has_src(insn))
		put(e, "mov.b64 #t2, #r%u;", insn->src);
	else
		put_constant(e, "#t2", insn->imm);
	if (insn_is_wide(insn))
		return (struct operands){ 64, "#t0", "#t2", "#t3" };
	put(e, "cvt.u32.u64 #w0, #t0; cvt.u32.u64 #w1, #t2;");
	return (struct operands){ 32, "#w0", "#w1", "#w2" };
}

/* PTX leaves division by zero and signed overflow open; BPF defines both. */
static void emit_divide(struct emitter *e, const struct insn *insn, const struct operands *o)
{
	bool remainder = BPF_OP(insn->code) == BPF_MOD;

	put(e, "%s.%c%u %s, %s, %s;", remainder ? "rem" : "div", insn->off ? 's' : 'u', o->bits,
	    o->spare, o->a, o->b);
	if (insn->off) {
		put(e, "setp.eq.s%u #p, %s, -1;", o->bits, o->b);
		if (remainder)
			put(e, "@#p mov.b%u %s, 0;", o->bits, o->spare);
		else
			put(e, "@#p neg.s%u %s, %s;", o->bits, o->spare, o->a);
	}
	put(e, "setp.eq.u%u #p, %s, 0;", o->bits, o->b);
	put(e, "selp.b%u %s, %s, %s, #p;", o->bits, o->a, remainder ? o->a : "0", o->spare);
}

/* The JIT would call a routine of 50 instructions. This is Granlund and Montgomery's multiplication. */
static void emit_divide_by(struct emitter *e, const struct insn *insn, uint64_t divisor)
{
	unsigned int shift = 63 - __builtin_clzll(divisor - 1);
	uint64_t excess = (2ULL << shift) - divisor;
	uint64_t factor = ((unsigned __int128)excess << 64) / divisor + 1;

	put(e, "mul.hi.u64 #t2, #r%u, %#" PRIx64 "; sub.u64 #t0, #r%u, #t2;", insn->dst, factor,
	    insn->dst);
	put(e, "shr.u64 #t0, #t0, 1; add.u64 #t0, #t0, #t2; shr.u64 #t0, #t0, %u;", shift);
	if (BPF_OP(insn->code) == BPF_MOD)
		put(e, "mul.lo.u64 #t0, #t0, %#" PRIx64 "; sub.u64 #t0, #r%u, #t0;", divisor,
		    insn->dst);
	put(e, "mov.b64 #r%u, #t0;", insn->dst);
}

/* Of an unsigned 64-bit division or remainder, if it is known; else 0. */
static uint64_t known_divisor(const struct insn *insn, const struct site *site)
{
	if (!insn_is_wide(insn) || insn->off ||
	    (BPF_OP(insn->code) != BPF_DIV && BPF_OP(insn->code) != BPF_MOD))
		return 0;
	if (!insn_has_src(insn))
		return insn->imm;
	return site->src.kinds == KIND_NUMBER && site->src.known ? site->src.bits : 0;
}

static void emit_operation(struct emitter *e, const struct insn *insn, const struct operands *o)
{
	const char *mnemonic = mnemonics[BPF_OP(insn->code) >> 4];

	switch (BPF_OP(insn->code)) {
	case BPF_DIV:
	case BPF_MOD:
		return emit_divide(e, insn, o);
	case BPF_NEG:
		return put(e, "neg.s%u %s, %s;", o->bits, o->a, o->a);
	case BPF_MOV:
		if (insn->off)
			return put(e, "cvt.s%u.s%d %s, %s;", o->bits, insn->off, o->a, o->b);
		return put(e, "mov.b%u %s, %s;", o->bits, o->a, o->b);
	case BPF_LSH:
	case BPF_RSH:
	case BPF_ARSH:
		/* PTX clamps the count, where BPF wraps it. */
		put(e, "cvt.u32.u64 #w1, #t2; and.b32 #w1, #w1, %u;", o->bits - 1);
		return put(e, "%s%u %s, %s, #w1;", mnemonic, o->bits, o->a, o->a);
	default:
		return put(e, "%s%u %s, %s, %s;", mnemonic, o->bits, o->a, o->a, o->b);
	}
}

static void emit_byte_order(struct emitter *e, const struct insn *insn)
{
	if (insn->code == (BPF_ALU | BPF_END | BPF_TO_LE))
		return put(e, "and.b64 #r%u, #r%u, %#" PRIx64 ";", insn->dst, insn->dst,
			   low_bytes(insn->imm / 8));
	put(e, "mov.b64 {#w0, #w1}, #r%u;", insn->dst);
	put(e, "prmt.b32 #w0, #w0, 0, 0x0123; prmt.b32 #w1, #w1, 0, 0x0123;");
	put(e, "mov.b64 #t0, {#w1, #w0}; shr.u64 #r%u, #t0, %d;", insn->dst, 64 - (int)insn->imm);
}

void emit_alu(struct emitter *e, const struct insn *insn, const struct site *site)
{
	struct fact result = alu_fact(insn, site);

	/* Proofs rest on these, so they are not left to the JIT to work out again. */
	if (fact_is_constant(&result)) {
		put_constant(e, "#t0", result.bits);
		put(e, "mov.b64 #r%u, #t0;", insn->dst);
	} else if (BPF_OP(insn->code) == BPF_END) {
		emit_byte_order(e, insn);
	} else if (known_divisor(insn, site) > 1) {
		emit_divide_by(e, insn, known_divisor(insn, site));
	} else {
		struct operands o = fetch_operands(e, insn);

		emit_operation(e, insn, &o);
		put(e, "%s #r%u, %s;", o.bits == 64 ? "mov.b64" : "cvt.u64.u32", insn->dst, o.a);
	}
	put_bounds(e, insn->dst, alu_bounds_from(insn, site));
}

static void emit_turn(struct emitter *e)
{
	put(e, "and.b32 #w0, #turns, %d; add.u32 #turns, #turns, 1; and.b32 #w0, #w0, #turns;",
	    TURNS_PER_CLOCK - 1);
	put(e, "setp.ne.u32 #p, #w0, 0; @#p bra $gm_turn%zu;", e->pc);
	put(e, "mov.u64 #t0, %%globaltimer; setp.eq.u32 #p, #turns, 1; @#p mov.b64 #since, #t0;");
	put(e, "sub.u64 #t0, #t0, #since; setp.gt.u64 #p, #t0, %llu;", MAX_LOOP_NS);
	put(e, "setp.gt.or.u32 #p, #turns, %d, #p;", MAX_LOOP_TURNS);
	put_stop_if(e, GPUMAP_STOP_LIMIT);
	put(e, "$gm_turn%zu:", e->pc);
}

/* A lookup's result is NULL just when it has no size, which the JIT can see through. */
static bool tests_lookup(const struct insn *insn, const struct site *site)
{
	return insn_tests_null(insn) && site->dst.kinds == (KIND_ZERO | KIND_VALUE) &&
	       site->dst.known && !site->dst.bits;
}

void emit_jump(struct emitter *e, const struct insn *insn, const struct site *site)
{
	struct operands o;

	/* No loop goes in line. */
	if (insn->target <= e->pc && !e->at_site)
		emit_turn(e);
	if (!jump_may(insn, site, true))
		return;
	if (!jump_may(insn, site, false))
		return put(e, "bra $gm_pc%u;", insn->target);

	o = fetch_operands(e, insn);
	if (tests_lookup(insn, site))
		put(e, "mov.b64 %s, #n%u;", o.a, insn->dst);
	if (BPF_OP(insn->code) == BPF_JSET)
		put(e, "and.b%u %s, %s, %s; setp.ne.u%u #p, %s, 0;", o.bits, o.a, o.a, o.b, o.bits,
		    o.a);
	else
		put(e, "setp.%s%u #p, %s, %s;", conditions[BPF_OP(insn->code) >> 4], o.bits, o.a,
		    o.b);
	put(e, "@#p bra $gm_pc%u;", insn->target);
}
