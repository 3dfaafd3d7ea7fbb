/* SPDX-License-Identifier: MIT */
/* Finds the functions in PTX text, and the places where they end. */
#ifndef IMAGE_PTX_H
#define IMAGE_PTX_H

#include "tools/util.h"

enum ptx_ending {
	PTX_RET = 1 << 0,
	PTX_EXIT = 1 << 1,
};

/* A piece of the text. At the text's end it has no length. */
struct token {
	const char *at;
	size_t length;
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
};

/* @text must outlive @ptx, which is to be freed whatever the result. */
int ptx_scan(struct ptx *ptx, const char *text);
void ptx_free(struct ptx *ptx);

const struct ptx_function *ptx_find(const struct ptx *ptx, const char *name, size_t length);

/* The word, string or punctuation mark after @last, past any comments. */
struct token ptx_next(struct token last);
bool token_is(struct token token, const char *text);

/* The enum ptx_ending that @token is, or 0. @last is the token before it. */
unsigned int ptx_ending(struct token last, struct token token);

/* Writes a function's body with each of @endings turned into a branch to @label. */
void ptx_put_body(FILE *out, const struct ptx_function *function, unsigned int endings,
		  const char *label);

#endif
