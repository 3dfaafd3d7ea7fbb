/* SPDX-License-Identifier: MIT */
/* Finds the functions in PTX text, and the places where they end. */
#ifndef IMAGE_PTX_H
#define IMAGE_PTX_H

#include "tools/util.h"

/* What the translator and the patcher agree on. */
#define DEFER_LABEL "$gm_defer"
/*
 * Sets @to to a number by which a warp chooses among the shards of a map. Adds to one line are made in
 * turn, so even the warps of one SM are spread out: 137 is odd, and about a large GPU's number of SMs.
 */
#define SPREAD(to, spare)                                                              \
	"mov.u32 " to ", %smid; mov.u32 " spare ", %warpid; mad.lo.u32 " to ", " spare \
	", 137, " to ";"
/* See tallies.h. */
#define TALLY "%%gm_tally%d"
struct tallies;
/* The number of the tally that is settled by @code, which it takes over. -1 if there are too many. */
int tallies_add(struct tallies *tallies, char *code);

enum ptx_ending {
	PTX_RET = 1 << 0,
	PTX_EXIT = 1 << 1,
};

/* A piece of the text. At the text's end it has no length. */
struct token {
	const char *at;
	size_t length;
};

/* For "%.*s". */
#define TOKEN(token) (int)(token).length, (token).at

struct statement {
	char opcode[160]; /* with no blanks */
	struct token operands[12]; /* each whole, with its brackets or braces */
	size_t count;
	struct token end; /* its semicolon */
};

struct ptx_file {
	unsigned long number;
	char *path;
};

struct ptx_function {
	char *name;
	bool is_kernel;
	unsigned int endings; /* enum ptx_ending: those that the body has */
	const char *start; /* its .entry or .func */
	const char *name_at;
	const char *body; /* after the opening brace */
	const char *end; /* the closing brace */
};

struct ptx {
	const char *text;
	struct token version; /* the operand of each directive */
	struct token target;
	struct token address_size;
	vec(struct ptx_function) functions; /* those that have a body, in order */
	const struct ptx_function **by_name;
	vec(struct ptx_file) files; /* of the source, as .file gives them */
};

/* @text must outlive @ptx, which is to be freed whatever the result. */
int ptx_scan(struct ptx *ptx, const char *text);
void ptx_free(struct ptx *ptx);

const struct ptx_function *ptx_find(const struct ptx *ptx, const char *name, size_t length);

/* The path of the source file that a .loc calls @number, or NULL. */
const char *ptx_file(const struct ptx *ptx, unsigned long number);

/* The word, string or punctuation mark after @last, past any comments. */
struct token ptx_next(struct token last);
bool token_is(struct token token, const char *text);

/* Reads the instruction whose opcode starts at @token. False if only the opcode could be read. */
bool ptx_statement(struct token token, struct statement *statement);
/* The item of "{a, b}" after @last, or the first if that has no length. Any other @operand is one item. */
struct token ptx_item(struct token operand, struct token last);

#define for_each_item(item, operand) \
	for (struct token item = { 0 }; ((item) = ptx_item(operand, item)).length;)

/* The enum ptx_ending that @token is, or 0. @last is the token before it. */
unsigned int ptx_ending(struct token last, struct token token);

/* Writes a function's body with each of @endings turned into a branch to @label. */
void ptx_put_body(FILE *out, const struct ptx_function *function, unsigned int endings,
		  const char *label);

#endif
