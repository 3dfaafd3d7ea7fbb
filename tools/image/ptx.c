// SPDX-License-Identifier: MIT
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "ptx.h"

static bool is_word(char c)
{
	return isalnum((unsigned char)c) || c == '_' || c == '$' || c == '%' || c == '.';
}

static const char *skip_blanks(const char *at)
{
	for (;;) {
		if (isspace((unsigned char)*at)) {
			at++;
		} else if (at[0] == '/' && at[1] == '/') {
			at = strchrnul(at, '\n');
		} else if (at[0] == '/' && at[1] == '*') {
			for (at += 2; *at && !(at[0] == '*' && at[1] == '/');)
				at++;
			at += *at ? 2 : 0;
		} else {
			return at;
		}
	}
}

struct token ptx_next(struct token last)
{
	const char *at = skip_blanks(last.at + last.length), *end = at;

	if (is_word(*at)) {
		while (is_word(*end))
			end++;
	} else if (*at == '"') {
		for (end++; *end && *end != '"' && *end != '\n'; end++)
			end += end[0] == '\\' && end[1];
		end += *end == '"';
	} else if (*at) {
		end++;
	}
	return (struct token){ at, end - at };
}

bool token_is(struct token token, const char *text)
{
	return token.length == strlen(text) && !memcmp(token.at, text, token.length);
}

/* To the tokenizer "ld.shared::cta.u32" is four tokens. Returns the last. */
static struct token read_opcode(struct token token, struct statement *statement)
{
	for (size_t used = 0;;) {
		struct token next = ptx_next(token);

		if (used < sizeof(statement->opcode))
			used += snprintf(statement->opcode + used, sizeof(statement->opcode) - used,
					 "%.*s", TOKEN(token));
		if (*next.at != '.' && (next.at != token.at + token.length ||
					(*next.at != ':' && (*token.at != ':' || !next.length))))
			return token;
		token = next;
	}
}

bool ptx_statement(struct token token, struct statement *statement)
{
	struct token *operand = NULL;

	statement->count = 0;
	token = read_opcode(token, statement);
	for (long depth = 0; *(token = ptx_next(token)).at != ';';) {
		if (!token.length || depth < 0 ||
		    (!operand && statement->count == ARRAY_SIZE(statement->operands)))
			return false;
		if (!depth && *token.at == ',') {
			operand = NULL;
			continue;
		}
		if (!operand)
			*(operand = &statement->operands[statement->count++]) = token;
		operand->length = token.at + token.length - operand->at;
		depth += !!strchr("([{", *token.at) - !!strchr(")]}", *token.at);
	}
	statement->end = token;
	return true;
}

struct token ptx_item(struct token operand, struct token last)
{
	const char *end = operand.at + operand.length;
	struct token token, item;

	if (*operand.at != '{')
		return last.length ? (struct token){ end, 0 } : operand;
	token = ptx_next(last.length ? ptx_next(last) : (struct token){ operand.at, 1 });
	for (item = (struct token){ token.at, 0 }; token.at < end && !strchr(",}", *token.at);
	     token = ptx_next(token))
		item.length = token.at + token.length - item.at;
	return item;
}

/* An instruction, and not an operand that has the same name. */
unsigned int ptx_ending(struct token last, struct token token)
{
	unsigned int ending = token_is(token, "ret") || token_is(token, "ret.uni") ? PTX_RET :
			      token_is(token, "exit")				   ? PTX_EXIT :
										     0;

	if (!ending || !token_is(ptx_next(token), ";") || *last.at == ',' || *last.at == '.' ||
	    !strncmp(last.at, "bra", 3) || !strncmp(last.at, "call", 4))
		return 0;
	return ending;
}

/* From the opening brace to the closing one. */
static int scan_body(struct ptx_function *function, struct token *token)
{
	function->body = token->at + 1;
	for (size_t depth = 1; depth;) {
		struct token last = *token;

		*token = ptx_next(last);
		if (!token->length)
			return gpumap_fail(EINVAL, "the PTX ends inside %s", function->name);
		depth += (*token->at == '{') - (*token->at == '}');
		function->endings |= ptx_ending(last, *token);
	}
	function->end = token->at;
	return 0;
}

/* From .entry or .func to the end of the declaration or the definition. */
static int scan_function(struct ptx *ptx, struct token *token)
{
	struct token keyword = *token, name = { 0 };
	struct ptx_function *function;
	long parens = 0;

	for (*token = ptx_next(*token); *token->at != '{'; *token = ptx_next(*token)) {
		if (!token->length)
			return gpumap_fail(EINVAL, "the PTX ends inside a function's heading");
		if (*token->at == ';')
			return 0;
		/* The one directive of a heading that ends in a semicolon. */
		if (token_is(*token, ".pragma"))
			while (token->length && *token->at != ';')
				*token = ptx_next(*token);
		parens += (*token->at == '(') - (*token->at == ')');
		if (!name.at && !parens && is_word(*token->at) && *token->at != '.')
			name = *token;
	}
	if (!name.at)
		return gpumap_fail(EINVAL, "a function in the PTX has no name");

	function = vec_push(ptx->functions);
	function->name = must(strndup(name.at, name.length));
	function->is_kernel = token_is(keyword, ".entry");
	function->start = keyword.at;
	function->name_at = name.at;
	return scan_body(function, token);
}

/* The path is a string of C's. */
static void scan_file(struct ptx *ptx, struct token token)
{
	struct token number = ptx_next(token), text = ptx_next(number);
	char *to;

	if (*text.at != '"' || text.length < 2)
		return;
	to = xcalloc(text.length, 1);
	*vec_push(ptx->files) = (struct ptx_file){ strtoul(number.at, NULL, 10), to };
	for (const char *at = text.at + 1; at < text.at + text.length - 1; at++) {
		if (*at == '\\' && strspn(++at, "01234567") >= 3) {
			*to++ = (char)strtoul((char[]){ at[0], at[1], at[2], 0 }, NULL, 8);
			at += 2;
		} else {
			*to++ = *at;
		}
	}
}

const char *ptx_file(const struct ptx *ptx, unsigned long number)
{
	vec_for_each(file, ptx->files)
		if (file->number == number)
			return file->path;
	return NULL;
}

static int compare_functions(const void *a, const void *b)
{
	return strcmp((*(const struct ptx_function *const *)a)->name,
		      (*(const struct ptx_function *const *)b)->name);
}

int ptx_scan(struct ptx *ptx, const char *text)
{
	struct token token = { text, 0 };

	*ptx = (struct ptx){ .text = text };
	while ((token = ptx_next(token)).length) {
		if (token_is(token, ".version") && !ptx->version.at)
			ptx->version = ptx_next(token);
		else if (token_is(token, ".target") && !ptx->target.at)
			ptx->target = ptx_next(token);
		else if (token_is(token, ".address_size") && !ptx->address_size.at)
			ptx->address_size = ptx_next(token);
		else if (token_is(token, ".file"))
			scan_file(ptx, token);
		else if ((token_is(token, ".entry") || token_is(token, ".func")) &&
			 scan_function(ptx, &token))
			return -EINVAL;
	}
	if (!ptx->version.at || !ptx->target.at)
		return gpumap_fail(EINVAL, "the PTX lacks .version or .target");

	ptx->by_name = xcalloc(ptx->functions.count, sizeof(void *));
	for (size_t i = 0; i < ptx->functions.count; i++)
		ptx->by_name[i] = &ptx->functions.at[i];
	qsort(ptx->by_name, ptx->functions.count, sizeof(void *), compare_functions);
	return 0;
}

void ptx_free(struct ptx *ptx)
{
	vec_for_each(function, ptx->functions)
		free(function->name);
	vec_for_each(file, ptx->files)
		free(file->path);
	free(ptx->files.at);
	free(ptx->functions.at);
	free(ptx->by_name);
}

static int compare_name(const void *key, const void *item)
{
	const char *name = (*(const struct ptx_function *const *)item)->name;
	const struct token *token = key;
	int order = strncmp(token->at, name, token->length);

	return order ? order : -(name[token->length] != 0);
}

const struct ptx_function *ptx_find(const struct ptx *ptx, const char *name, size_t length)
{
	struct token key = { name, length };
	const struct ptx_function **found =
		bsearch(&key, ptx->by_name, ptx->functions.count, sizeof(void *), compare_name);

	return found ? *found : NULL;
}

void ptx_put_body(FILE *out, const struct ptx_function *function, unsigned int endings,
		  const char *label)
{
	struct token last = { function->body - 1, 1 }, token;
	const char *copied = function->body;

	/* Only the opcode is replaced, so a predicate in front of it still applies. */
	for (; (token = ptx_next(last)).at < function->end; last = token) {
		if (!(ptx_ending(last, token) & endings))
			continue;
		fwrite(copied, 1, token.at - copied, out);
		fprintf(out, "bra %s", label);
		copied = token.at + token.length;
	}
	fwrite(copied, 1, function->end - copied, out);
}
