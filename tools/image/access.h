/* SPDX-License-Identifier: MIT */
/* Finds the instructions that touch global or shared memory. */
#ifndef IMAGE_ACCESS_H
#define IMAGE_ACCESS_H

#include <gpumap/probe_context.h>

#include "ptx.h"

enum sighting {
	NO_ACCESS,
	ACCESS_SEEN,
	ACCESS_UNSEEN, /* it has no address for each thread, as a bulk copy or a texture has none */
};

struct instruction {
	struct statement statement;
	enum gpu_instruction form;
	enum gpu_access access; /* 0 for a copy, which makes two */
	unsigned int space; /* enum gpu_space, or 0 if it is told from the address */
	unsigned int element, count; /* its width is their product */
	enum gpu_type type; /* as the opcode has it */
	size_t address; /* which operand that is */
	bool is_private, is_8x8, has_policy;
};

/* What the instruction is that @token starts, if it starts one. @insn is set for an ACCESS_SEEN. */
enum sighting access_decode(struct token token, struct instruction *insn);

#endif
