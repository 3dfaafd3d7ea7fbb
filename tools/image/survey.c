// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <string.h>

#include "access.h"
#include "survey.h"

static bool starts(struct token token, const char *prefix)
{
	return *token.at == *prefix && !strncmp(token.at, prefix, strlen(prefix));
}

struct token call_target(struct token token)
{
	if (!token_is(token, "call") && !token_is(token, "call.uni"))
		return (struct token){ token.at, 0 };
	token = ptx_next(token);
	if (*token.at == '(') {
		while (token.length && !strchr(");{}", *token.at))
			token = ptx_next(token);
		token = *token.at == ')' ? ptx_next(token) : token;
		token = *token.at == ',' ? ptx_next(token) : token;
	}
	return strchr(",;(){}", *token.at) ? (struct token){ token.at, 0 } : token;
}

/* What the driver links in by itself. */
static bool is_system_call(struct token name)
{
	return token_is(name, "vprintf") || token_is(name, "malloc") || token_is(name, "free") ||
	       token_is(name, "__assertfail") || starts(name, "cuda") || starts(name, "__cuda");
}

static unsigned int traits_of(struct token token)
{
	static const unsigned int of_access[] = {
		[ACCESS_SEEN] = TRAIT_ACCESS, [ACCESS_UNSEEN] = TRAIT_UNSEEN_ACCESS
	};

	if (starts(token, ".callprototype") || starts(token, ".calltargets"))
		return TRAIT_INDIRECT_CALL;
	if (starts(token, "addc.") || starts(token, "subc.") || starts(token, "madc."))
		return TRAIT_CARRY;
	/* Where the driver leaves the address of a cooperative launch's barrier. */
	if (token_is(token, "%envreg1") || token_is(token, "%envreg2"))
		return TRAIT_GRID_SYNC;
	if (starts(token, "shfl.") || starts(token, "vote."))
		return memmem(token.at, token.length, ".sync", 5) ? 0 : TRAIT_OLD_WARP_CODE;
	return of_access[access_at(token)];
}

static void survey_function(const struct ptx *ptx, size_t index, struct survey *surveys)
{
	const struct ptx_function *function = &ptx->functions.at[index];
	struct survey *survey = &surveys[index];
	struct token token = { function->body, 0 };

	if (!function->is_kernel && function->endings & PTX_EXIT)
		survey->own |= TRAIT_EXITS;
	while ((token = ptx_next(token)).at < function->end) {
		struct token name = call_target(token);
		const struct ptx_function *callee =
			name.length ? ptx_find(ptx, name.at, name.length) : NULL;

		survey->own |= traits_of(token);
		if (callee && !callee->is_kernel) {
			*vec_push(survey->callees) = callee - ptx->functions.at;
			*vec_push(surveys[callee - ptx->functions.at].callers) = index;
		} else if (name.length && *name.at == '%') {
			survey->own |= TRAIT_INDIRECT_CALL;
		} else if (name.length && !is_system_call(name)) {
			survey->own |= TRAIT_FOREIGN_CALL;
		}
	}
}

struct survey *survey_make(const struct ptx *ptx)
{
	struct survey *surveys = xcalloc(ptx->functions.count, sizeof(*surveys));
	vec(size_t) changed = { 0 };

	for (size_t i = 0; i < ptx->functions.count; i++) {
		survey_function(ptx, i, surveys);
		surveys[i].all = surveys[i].own;
		*vec_push(changed) = i;
	}
	/* A function comes up again only when it has gained a trait. */
	for (size_t next = 0; next < changed.count; next++) {
		const struct survey *callee = &surveys[changed.at[next]];

		vec_for_each(caller, callee->callers) {
			if (!(callee->all & ~surveys[*caller].all))
				continue;
			surveys[*caller].all |= callee->all;
			*vec_push(changed) = *caller;
		}
	}
	free(changed.at);
	return surveys;
}

void survey_free(const struct ptx *ptx, struct survey *surveys)
{
	for (size_t i = 0; i < ptx->functions.count; i++) {
		free(surveys[i].callees.at);
		free(surveys[i].callers.at);
	}
	free(surveys);
}
