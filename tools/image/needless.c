// SPDX-License-Identifier: MIT
#include <ctype.h>
#include <string.h>

#include "needless.h"

static bool same(struct token a, struct token b)
{
	return a.length == b.length && !memcmp(a.at, b.at, a.length);
}

static bool is_ordered(const char *opcode)
{
	return strstr(opcode, ".volatile") || strstr(opcode, ".relaxed") ||
	       strstr(opcode, ".acquire") || strstr(opcode, ".mmio") || strstr(opcode, ".cv");
}

/* Is the word before @at, which lies after @start, the opcode of a mov? */
static bool follows_mov(const char *start, const char *at)
{
	while (at > start && isspace((unsigned char)at[-1]))
		at--;
	while (at > start && (isalnum((unsigned char)at[-1]) || at[-1] == '.'))
		at--;
	return !strncmp(at, "mov.", 4);
}

static bool is_read_in(const char *start, const char *end, struct token name)
{
	for (const char *at = start; (at = memmem(at, end - at, name.at, name.length)); at++)
		if (!isdigit((unsigned char)at[name.length]) && !follows_mov(start, at))
			return true;
	return false;
}

static bool is_unread(const struct ptx_function *function, struct token result)
{
	for_each_item(item, result)
		if (memchr(item.at, '.', item.length) ||
		    is_read_in(result.at + result.length, function->end, item) ||
		    is_read_in(function->start, result.at, item))
			return false;
	return true;
}

/* Adds it to the run if it is new. */
static bool is_repeat(struct load_run *run, const struct statement *s)
{
	for (size_t i = 0; i < run->count; i++)
		if (same(run->loads[i].address, s->operands[1]) &&
		    !strcmp(run->loads[i].opcode, s->opcode))
			return true;
	if (run->count < ARRAY_SIZE(run->loads)) {
		memcpy(run->loads[run->count].opcode, s->opcode, sizeof(s->opcode));
		run->loads[run->count++].address = s->operands[1];
	}
	return false;
}

static bool changes_an_address(const struct load_run *run, struct token result)
{
	for_each_item(item, result)
		for (size_t i = 0; i < run->count; i++)
			if (same(item, ptx_next((struct token){ run->loads[i].address.at, 1 })))
				return true;
	return false;
}

bool is_needless_load(struct load_run *run, const struct ptx_function *function, struct token token,
		      bool is_guarded)
{
	bool is_load = !strncmp(token.at, "ld.", 3), is_needless;
	bool may_lie_between =
		!strncmp(token.at, "mov.", 4) || !strncmp(token.at, "createpolicy.", 13);
	struct statement s;

	if ((!is_load && !may_lie_between) || !ptx_statement(token, &s) || s.count < 2 ||
	    is_ordered(s.opcode)) {
		run->count = 0;
		return false;
	}
	is_needless = is_load &&
		      (is_unread(function, s.operands[0]) || (!is_guarded && is_repeat(run, &s)));
	if (changes_an_address(run, s.operands[0]))
		run->count = 0;
	return is_needless;
}
