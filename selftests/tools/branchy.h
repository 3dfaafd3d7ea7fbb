/* SPDX-License-Identifier: MIT */
#ifndef SELFTESTS_BRANCHY_H
#define SELFTESTS_BRANCHY_H

#include "synthetic.h"

/* About @length instructions of small loops with a branch and a store in each: 2^(length/5) paths. */
static struct function branchy(size_t length)
{
	struct function function = { 0 };

	*vec_push(function.insns) = INSN(BPF_ALU64 | BPF_MOV, 0, 0, 0, 0);
	for (int i = 0; function.insns.count + 5 < length; i++) {
		*vec_push(function.insns) = INSN(BPF_ALU64 | BPF_MOV, 3, 0, 0, 0);
		*vec_push(function.insns) = INSN(BPF_JMP | BPF_JSET, 2, 0, 1, i);
		*vec_push(function.insns) =
			INSN(BPF_STX | BPF_MEM | BPF_DW, 10, 3, -8 - 8 * (i % 64), 0);
		*vec_push(function.insns) = INSN(BPF_ALU64 | BPF_ADD, 3, 0, 0, 1);
		*vec_push(function.insns) = INSN(BPF_JMP | BPF_JLT, 3, 0, -4, 2);
	}
	*vec_push(function.insns) = INSN(OP_EXIT, 0, 0, 0, 0);
	return function;
}

#endif
