// SPDX-License-Identifier: MIT
#include "insn.h"

/* Later than RFC 9669. */
#define LOAD_ACQUIRE 0x100
#define STORE_RELEASE 0x110

static const char unknown[] = "unknown instruction";

static const char *alu_invalid(const struct insn *insn)
{
	switch (BPF_OP(insn->code)) {
	case BPF_DIV:
	case BPF_MOD:
		return insn->off == 0 || insn->off == 1 ? NULL : unknown;
	case BPF_MOV:
		if (!insn->off)
			return NULL;
		if (!insn_has_src(insn))
			return unknown;
		return insn->off == 8 || insn->off == 16 ||
				       (insn->off == 32 && insn_is_wide(insn)) ?
			       NULL :
			       unknown;
	case BPF_NEG:
		return insn_has_src(insn) || insn->off ? unknown : NULL;
	case BPF_END:
		if (insn->off || (insn_is_wide(insn) && BPF_SRC(insn->code)))
			return unknown;
		return insn->imm == 16 || insn->imm == 32 || insn->imm == 64 ? NULL : unknown;
	default:
		return BPF_OP(insn->code) > BPF_END || insn->off ? unknown : NULL;
	}
}

static const char *jump_invalid(const struct insn *insn)
{
	switch (BPF_OP(insn->code)) {
	case BPF_CALL:
		if (insn->code == (OP_CALL | BPF_X))
			return "a call through a pointer: make the helper's pointer static const, and build with -O2";
		return insn->code == OP_CALL && insn->src <= BPF_PSEUDO_CALL ? NULL : unknown;
	case BPF_EXIT:
		return insn->code == OP_EXIT ? NULL : unknown;
	case BPF_JA:
		return insn_has_src(insn) ? unknown : NULL;
	default:
		return BPF_OP(insn->code) > BPF_JSLE ? unknown : NULL;
	}
}

static const char *atomic_invalid(const struct insn *insn)
{
	int64_t op = insn->imm & ~BPF_FETCH;

	if (insn->imm == LOAD_ACQUIRE || insn->imm == STORE_RELEASE)
		return "a load-acquire or a store-release: use a volatile access and bpf_gpu_membar()";
	if (insn_size(insn) < 4)
		return unknown;
	if (insn->imm == BPF_XCHG || insn->imm == BPF_CMPXCHG)
		return NULL;
	return op == BPF_ADD || op == BPF_OR || op == BPF_AND || op == BPF_XOR ? NULL : unknown;
}

static bool writes_frame_pointer(const struct insn *insn)
{
	if (insn_is_atomic(insn))
		return atomic_fetch_reg(insn) == BPF_REG_10;
	return insn->dst == BPF_REG_10 && (insn_is_alu(insn) || BPF_CLASS(insn->code) <= BPF_LDX);
}

const char *insn_invalid(const struct insn *insn)
{
	unsigned int mode = BPF_MODE(insn->code);

	if (insn->dst > BPF_REG_10 || insn->src > BPF_REG_10)
		return "there is no such register";
	if (writes_frame_pointer(insn))
		return "the frame pointer r10 cannot be written";

	switch (BPF_CLASS(insn->code)) {
	case BPF_ALU:
	case BPF_ALU64:
		return alu_invalid(insn);
	case BPF_JMP:
	case BPF_JMP32:
		return jump_invalid(insn);
	case BPF_LD:
		if (mode == BPF_ABS || mode == BPF_IND)
			return "a packet load, and a kernel has no packet";
		return insn->code == OP_LOAD_IMM64 && !insn->src ? NULL : unknown;
	case BPF_LDX:
		return mode == BPF_MEM || (mode == BPF_MEMSX && insn_size(insn) < 8) ? NULL :
										       unknown;
	default:
		if (insn_is_atomic(insn))
			return atomic_invalid(insn);
		return mode == BPF_MEM ? NULL : unknown;
	}
}

/* Signed operands arrive sign-extended. Neither division by zero nor overflow traps. */
static uint64_t divide(bool is_signed, bool remainder, uint64_t a, uint64_t b)
{
	if (!b)
		return remainder ? a : 0;
	if (!is_signed)
		return remainder ? a % b : a / b;
	if ((int64_t)b == -1)
		return remainder ? 0 : -a;
	return remainder ? (int64_t)a % (int64_t)b : (int64_t)a / (int64_t)b;
}

static uint64_t operate(const struct insn *insn, uint64_t a, uint64_t b, unsigned int bits)
{
	unsigned int op = BPF_OP(insn->code), shift = b & (bits - 1);

	switch (op) {
	case BPF_ADD:
		return a + b;
	case BPF_SUB:
		return a - b;
	case BPF_MUL:
		return a * b;
	case BPF_DIV:
	case BPF_MOD:
		if (insn->off)
			return divide(true, op == BPF_MOD, sign_extend(a, bits),
				      sign_extend(b, bits));
		return divide(false, op == BPF_MOD, a, b);
	case BPF_OR:
		return a | b;
	case BPF_AND:
		return a & b;
	case BPF_XOR:
		return a ^ b;
	case BPF_LSH:
		return a << shift;
	case BPF_RSH:
		return a >> shift;
	case BPF_ARSH:
		return (int64_t)sign_extend(a, bits) >> shift;
	case BPF_NEG:
		return -a;
	default:
		return insn->off ? sign_extend(b, insn->off) : b;
	}
}

uint64_t alu_result(const struct insn *insn, uint64_t dst, uint64_t src)
{
	unsigned int size = insn_is_wide(insn) ? 8 : 4;
	uint64_t mask = low_bytes(size);

	if (BPF_OP(insn->code) != BPF_END)
		return operate(insn, dst & mask, src & mask, 8 * size) & mask;
	if (insn->code == (BPF_ALU | BPF_END | BPF_TO_LE))
		return dst & low_bytes(insn->imm / 8);
	return __builtin_bswap64(dst) >> (64 - insn->imm);
}

bool jump_taken(const struct insn *insn, uint64_t dst, uint64_t src)
{
	unsigned int size = insn_is_wide(insn) ? 8 : 4;
	uint64_t a = dst & low_bytes(size), b = src & low_bytes(size);
	int64_t sa = sign_extend(a, 8 * size), sb = sign_extend(b, 8 * size);

	switch (BPF_OP(insn->code)) {
	case BPF_JEQ:
		return a == b;
	case BPF_JNE:
		return a != b;
	case BPF_JSET:
		return a & b;
	case BPF_JGT:
		return a > b;
	case BPF_JGE:
		return a >= b;
	case BPF_JLT:
		return a < b;
	case BPF_JLE:
		return a <= b;
	case BPF_JSGT:
		return sa > sb;
	case BPF_JSGE:
		return sa >= sb;
	case BPF_JSLT:
		return sa < sb;
	case BPF_JSLE:
		return sa <= sb;
	default:
		return true;
	}
}

uint64_t atomic_result(const struct insn *insn, uint64_t old, uint64_t src, uint64_t expected)
{
	struct insn alu = { .code = BPF_ALU64 | (insn->imm & ~BPF_FETCH) };

	if (insn->imm == BPF_CMPXCHG)
		return old == (expected & low_bytes(insn_size(insn))) ? src : old;
	return insn->imm == BPF_XCHG ? src : alu_result(&alu, old, src);
}
