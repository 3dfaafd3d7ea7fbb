/* SPDX-License-Identifier: MIT */
/* What single instructions mean (RFC 9669). The checker and both executors go by this. */
#ifndef BPF_INSN_H
#define BPF_INSN_H

#include "object.h"

/* Why @insn is no valid instruction, or NULL. */
const char *insn_invalid(const struct insn *insn);

uint64_t alu_result(const struct insn *insn, uint64_t dst, uint64_t src);
bool jump_taken(const struct insn *insn, uint64_t dst, uint64_t src);
/* What an atomic leaves in memory. @expected is r0. */
uint64_t atomic_result(const struct insn *insn, uint64_t old, uint64_t src, uint64_t expected);

static inline bool insn_is_alu(const struct insn *insn)
{
	return BPF_CLASS(insn->code) == BPF_ALU || BPF_CLASS(insn->code) == BPF_ALU64;
}

/* Calls and exits are not jumps. */
static inline bool insn_is_jump(const struct insn *insn)
{
	return (BPF_CLASS(insn->code) == BPF_JMP || BPF_CLASS(insn->code) == BPF_JMP32) &&
	       BPF_OP(insn->code) != BPF_CALL && BPF_OP(insn->code) != BPF_EXIT;
}

static inline bool insn_tests_null(const struct insn *insn)
{
	return (insn->code == (BPF_JMP | BPF_JEQ) || insn->code == (BPF_JMP | BPF_JNE)) &&
	       !insn->imm;
}

static inline bool insn_falls_through(const struct insn *insn)
{
	return insn->code != OP_EXIT && !(insn_is_jump(insn) && BPF_OP(insn->code) == BPF_JA);
}

static inline bool insn_is_atomic(const struct insn *insn)
{
	return BPF_CLASS(insn->code) == BPF_STX && BPF_MODE(insn->code) == BPF_ATOMIC;
}

/* Of arithmetic and jumps. */
static inline bool insn_is_wide(const struct insn *insn)
{
	return BPF_CLASS(insn->code) == BPF_ALU64 || BPF_CLASS(insn->code) == BPF_JMP;
}

/* Likewise: is the second operand a register, and not the immediate? */
static inline bool insn_has_src(const struct insn *insn)
{
	return BPF_SRC(insn->code) == BPF_X &&
	       !(insn_is_alu(insn) && BPF_OP(insn->code) == BPF_END);
}

/* Of loads, stores and atomics, in bytes. */
static inline unsigned int insn_size(const struct insn *insn)
{
	static const uint8_t sizes[] = { 4, 2, 1, 8 };

	return sizes[BPF_SIZE(insn->code) >> 3];
}

static inline uint64_t low_bytes(unsigned int size)
{
	return UINT64_MAX >> (-8 * size & 63);
}

static inline uint64_t sign_extend(uint64_t value, unsigned int bits)
{
	return (int64_t)(value << (64 - bits)) >> (64 - bits);
}

/* The register that an atomic returns the old value in, or -1. */
static inline int atomic_fetch_reg(const struct insn *insn)
{
	return insn->imm == BPF_CMPXCHG ? BPF_REG_0 : insn->imm & BPF_FETCH ? insn->src : -1;
}

#endif
