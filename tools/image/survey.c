// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <string.h>

#include "access.h"
#include "fatbin.h"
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

static bool has(struct token token, const char *part)
{
	return memmem(token.at, token.length, part, strlen(part));
}

static unsigned int sync_traits(struct token token)
{
	static const char *const waits[] = { "bar.", "barrier.", "griddepcontrol.", "tcgen05." };
	static const char *const polls[] = { "atom.",	"mbarrier.", "multimem.", "fence.",
					     "membar.", "suld.",     "nanosleep." };
	static const char *const fresh[] = { ".volatile", ".relaxed", ".acquire", ".cv.", ".cg." };

	if (has(token, ".sync"))
		return TRAIT_WAITS;
	for (size_t i = 0; i < ARRAY_SIZE(waits); i++)
		if (starts(token, waits[i]))
			return TRAIT_WAITS;
	for (size_t i = 0; i < ARRAY_SIZE(polls); i++)
		if (starts(token, polls[i]))
			return TRAIT_POLLS;
	if (starts(token, "st.") || starts(token, "red.") || starts(token, "cp."))
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(fresh); i++)
		if (has(token, fresh[i]))
			return TRAIT_POLLS;
	return 0;
}

/* Every opcode that matters here has a dot, and no name of a variable or a label has one. */
static unsigned int opcode_traits(struct token token)
{
	static const unsigned int of_access[] = {
		[ACCESS_SEEN] = TRAIT_ACCESS, [ACCESS_UNSEEN] = TRAIT_UNSEEN_ACCESS
	};
	struct instruction insn;

	/* Where the driver leaves the address of a cooperative launch's barrier. */
	if (token_is(token, "%envreg1") || token_is(token, "%envreg2"))
		return TRAIT_GRID_SYNC;
	if (strchr("%\"", *token.at) || !memchr(token.at, '.', token.length))
		return 0;
	if (starts(token, ".callprototype") || starts(token, ".calltargets"))
		return TRAIT_INDIRECT_CALL;
	if (starts(token, "addc.") || starts(token, "subc.") || starts(token, "madc."))
		return TRAIT_CARRY;
	if ((starts(token, "shfl.") || starts(token, "vote.")) && !has(token, ".sync"))
		return TRAIT_OLD_WARP_CODE;
	/* A member of a vector, as in "_v.x", has one letter. */
	if (*token.at == '_' && token.at[token.length - 2] != '.')
		return TRAIT_PRIVATE_OPCODE;
	return of_access[access_decode(token, &insn)] | sync_traits(token);
}

unsigned int traits_of(const struct ptx *ptx, struct token token,
		       const struct ptx_function **callee)
{
	struct token name = call_target(token);

	*callee = name.length ? ptx_find(ptx, name.at, name.length) : NULL;
	if (!name.length)
		return opcode_traits(token);
	if (*callee && !(*callee)->is_kernel)
		return 0;
	*callee = NULL;
	if (*name.at == '%')
		return TRAIT_INDIRECT_CALL;
	if (!is_system_call(name))
		return TRAIT_FOREIGN_CALL;
	return TRAIT_SYSTEM_CALL | (has(name, DEVICE_LAUNCH) ? TRAIT_LAUNCHES : 0);
}

static void survey_function(const struct ptx *ptx, size_t index, struct survey *surveys)
{
	const struct ptx_function *function = &ptx->functions.at[index], *callee;
	struct survey *survey = &surveys[index];
	struct token token = { function->body, 0 };

	if (!function->is_kernel && function->endings & PTX_EXIT)
		survey->own |= TRAIT_EXITS;
	while ((token = ptx_next(token)).at < function->end) {
		survey->own |= traits_of(ptx, token, &callee);
		if (!callee)
			continue;
		*vec_push(survey->callees) = callee - ptx->functions.at;
		*vec_push(surveys[callee - ptx->functions.at].callers) = index;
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

unsigned int survey_device_traits(const struct ptx *ptx, const struct survey *surveys)
{
	unsigned int traits = 0;

	for (size_t i = 0; i < ptx->functions.count; i++)
		traits |= ptx->functions.at[i].is_kernel ? 0 : surveys[i].own;
	return traits;
}
