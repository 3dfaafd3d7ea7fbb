// SPDX-License-Identifier: MIT
#include <ctype.h>
#include <string.h>

#include "access.h"
#include "registers.h"

enum form {
	PLAIN = GPU_PLAIN,
	COPY = GPU_ASYNC_COPY,
	MATRIX = GPU_MATRIX_ROW,
	OTHER,
	NOTHING,
};

/* The first match wins. */
static const struct opcode {
	const char *prefix;
	enum form form;
	enum gpu_access access;
} opcodes[] = {
	{ "st.async.", OTHER, 0 },
	{ "st.bulk", OTHER, 0 },
	{ "red.async.", OTHER, 0 },
	{ "ld.", PLAIN, GPU_LOAD },
	{ "ldu.", PLAIN, GPU_LOAD },
	{ "st.", PLAIN, GPU_STORE },
	{ "atom.", PLAIN, GPU_ATOMIC },
	{ "red.", PLAIN, GPU_ATOMIC },
	{ "ldmatrix.", MATRIX, GPU_LOAD },
	{ "stmatrix.", MATRIX, GPU_STORE },
	{ "cp.async.ca.", COPY, 0 },
	{ "cp.async.cg.", COPY, 0 },
	{ "cp.async.bulk.commit_group", NOTHING, 0 },
	{ "cp.async.bulk.wait_group", NOTHING, 0 },
	{ "cp.async.bulk.", OTHER, 0 },
	{ "cp.reduce.", OTHER, 0 },
	{ "wmma.load.", OTHER, 0 },
	{ "wmma.store.", OTHER, 0 },
	{ "wgmma.mma_async.", OTHER, 0 },
	{ "tcgen05.mma.", OTHER, 0 },
	{ "tcgen05.cp.", OTHER, 0 },
	{ "multimem.", OTHER, 0 },
	{ "tex.", OTHER, 0 },
	{ "tld4.", OTHER, 0 },
	{ "suld.", OTHER, 0 },
	{ "sust.", OTHER, 0 },
	{ "sured.", OTHER, 0 },
};

static void read_qualifier(struct instruction *insn, const char *word)
{
	if (!strcmp(word, "global"))
		insn->space = GPU_GLOBAL;
	else if (!strncmp(word, "shared", 6))
		insn->space = GPU_SHARED;
	else if (!strncmp(word, "param", 5) || !strcmp(word, "local") || !strcmp(word, "const"))
		insn->is_private = true;
	else if (strchr("vx", word[0]) && isdigit((unsigned char)word[1]) && !word[2])
		insn->count = word[1] - '0';
	else if (!strcmp(word, "m8n8"))
		insn->is_8x8 = true;
	else if (!strcmp(word, "L2::cache_hint"))
		insn->has_policy = true;
	else if (type_bits(word))
		insn->element = type_bits(word) / 8;
	if (type_bits(word))
		insn->type = type_named(word);
}

static void read_qualifiers(struct instruction *insn)
{
	char text[sizeof(insn->statement.opcode)], *rest = text, *word;

	memcpy(text, insn->statement.opcode, sizeof(text));
	while ((word = strsep(&rest, ".")))
		if (*word)
			read_qualifier(insn, word);
}

enum sighting access_decode(struct token token, struct instruction *insn)
{
	const struct statement *s = &insn->statement;
	const struct opcode *opcode = opcodes;
	bool is_whole;

	if (!token.length || !strchr("lsarcwtm", *token.at))
		return NO_ACCESS;
	while (strncmp(token.at, opcode->prefix, strlen(opcode->prefix)) != 0)
		if (++opcode == opcodes + ARRAY_SIZE(opcodes))
			return NO_ACCESS;
	if (opcode->form == OTHER || opcode->form == NOTHING)
		return opcode->form == OTHER ? ACCESS_UNSEEN : NO_ACCESS;

	*insn = (struct instruction){ .form = (enum gpu_instruction)opcode->form,
				      .access = opcode->access,
				      .count = 1 };
	is_whole = ptx_statement(token, &insn->statement);
	read_qualifiers(insn);
	/* With no type, it is a member of a vector register that has an opcode's name. */
	if (insn->is_private || (opcode->form == PLAIN && !insn->element))
		return NO_ACCESS;
	while (insn->address < s->count && *s->operands[insn->address].at != '[')
		insn->address++;
	if (!is_whole || insn->address == s->count || (opcode->form == MATRIX && !insn->is_8x8) ||
	    (opcode->form == COPY && (s->count < 3 || insn->address || *s->operands[1].at != '[')))
		return ACCESS_UNSEEN;
	return ACCESS_SEEN;
}
