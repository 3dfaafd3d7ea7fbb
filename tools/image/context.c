// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "context.h"

#define WORDS (sizeof(struct gpu_ctx) / 8)

struct param {
	struct token name;
	size_t size;
	size_t align;
};

/* ".u32" gives 4. Anything that is no plain type gives 0. */
static size_t type_size(struct token token)
{
	char *end;
	long bits;

	if (token.length < 3 || token.at[0] != '.' || !strchr("busf", token.at[1]))
		return 0;
	bits = strtol(token.at + 2, &end, 10);
	return end == token.at + token.length && bits > 0 && bits <= 128 ? bits / 8 : 0;
}

/* From .param to the comma or the bracket after it. An .align after the type is the pointee's. */
static struct param scan_param(struct token *token, const char *end)
{
	struct param param = { 0 };

	while ((*token = ptx_next(*token)).at < end && !strchr(",)", *token->at)) {
		if (token_is(*token, ".align") && !param.size) {
			param.align = strtoul(ptx_next(*token).at, NULL, 0);
		} else if (type_size(*token)) {
			param.size = type_size(*token);
			param.align = param.align ? param.align : param.size;
		} else if (*token->at == '[') {
			param.size *= (uint32_t)strtoul(ptx_next(*token).at, NULL, 0);
		} else if (!strchr(".]0123456789", *token->at)) {
			param.name = *token;
		}
	}
	return param;
}

/* In pieces as wide as the parameter's alignment and its end allow. */
static void put_word(FILE *out, const struct param *param, size_t offset, size_t word)
{
	for (size_t at = offset, width; at < param->size && at < offset + 8; at += width) {
		for (width = 8; width > 1 && (width > param->align || width > param->size - at);)
			width /= 2;
		fprintf(out, "\tld.param.u%zu %%gm_piece, [%.*s+%zu];", 8 * width,
			(int)param->name.length, param->name.at, at);
		fprintf(out, " shl.b64 %%gm_piece, %%gm_piece, %zu;", 8 * (at - offset));
		fprintf(out, " or.b64 %%gm_ctx%zu, %%gm_ctx%zu, %%gm_piece;\n", word, word);
	}
}

static void put_args(FILE *out, const struct ptx_function *kernel)
{
	size_t word = WORD_OF(args), last = word + GPU_ARG_WORDS;
	struct token token = { kernel->start, 0 };

	while ((token = ptx_next(token)).at < kernel->body && word < last) {
		struct param param;

		if (!token_is(token, ".param"))
			continue;
		param = scan_param(&token, kernel->body);
		/* A texture or a surface has no bytes to read, and stays zero. */
		word += !param.size;
		for (size_t offset = 0; param.name.at && offset < param.size && word < last;
		     offset += 8)
			put_word(out, &param, offset, word++);
	}
}

void context_put_word(FILE *out, size_t word, uint64_t value)
{
	fprintf(out, "\tmov.b64 %%gm_ctx%zu, %#" PRIx64 ";\n", word, value);
}

void context_put_shape(FILE *out, uint64_t id)
{
	static const char *const shape[] = { "nctaid.x", "nctaid.y", "nctaid.z",
					     "ntid.x",	 "ntid.y",   "ntid.z" };

	fprintf(out, "\t.reg .b64 %%gm_ctx<%zu>, %%gm_piece;\n\t.reg .b32 %%gm_half<2>;\n", WORDS);
	for (size_t word = 0; word < WORDS; word++)
		context_put_word(out, word, word == WORD_OF(kernel) ? id : 0);
	for (size_t i = 0; i < ARRAY_SIZE(shape); i += 2)
		fprintf(out,
			"\tmov.u32 %%gm_half0, %%%s; mov.u32 %%gm_half1, %%%s; mov.b64 %%gm_ctx%zu, {%%gm_half0, %%gm_half1};\n",
			shape[i], shape[i + 1], WORD_OF(grid) + i / 2);
}

void context_put(FILE *out, const struct ptx_function *kernel, uint64_t id)
{
	context_put_shape(out, id);
	put_args(out, kernel);
}

void context_put_moves(FILE *out, uint64_t words, bool to_home)
{
	for_each_bit(word, words & HOME_WORDS) {
		if (to_home)
			fprintf(out,
				"\tst.local.b64 [%%gm_home+%" PRIu64 "], %%gm_ctx%" PRIu64 ";\n",
				8 * word, word);
		else
			fprintf(out,
				"\tld.local.b64 %%gm_ctx%" PRIu64 ", [%%gm_home+%" PRIu64 "];\n",
				word, 8 * word);
	}
}

void context_put_home(FILE *out, uint64_t words)
{
	fputs("\t.reg .b64 %gm_home;\n", out);
	if (words)
		fprintf(out, "\t.local .align 16 .b8 __gpumap_home[%d];\n",
			8 * (64 - __builtin_clzll(words)));
	fprintf(out, "\tmov.u64 %%gm_home, %s;\n", words ? "__gpumap_home" : "0");
	context_put_moves(out, words, true);
}

void context_put_fetch(FILE *out, uint64_t words)
{
	fprintf(out, "\t.reg .b64 %%gm_ctx<%zu>;\n", WORDS);
	for (size_t word = 0; word < WORDS; word++)
		context_put_word(out, word, 0);
	context_put_moves(out, words, false);
}
