// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <string.h>

#include "patch.h"

/* What the trampoline needs. CUDA 11 and 12 still default to sm_52. */
#define LEAST_SM 70
#define LEAST_VERSION 6.4

#define EXIT_LABEL "$gm_exit"

static bool exits_thread(const struct ptx_function *function)
{
	return !function->is_kernel && function->endings & PTX_EXIT;
}

/* Marks the functions that @kernel may get to: all of them, if it makes an indirect call. */
static void mark_reachable(const struct ptx *ptx, size_t kernel, bool *reached)
{
	size_t *pending = xcalloc(ptx->functions.count + 1, sizeof(*pending)), count = 0;

	memset(reached, 0, ptx->functions.count);
	for (pending[count++] = kernel; count;) {
		const struct ptx_function *caller = &ptx->functions.at[pending[--count]];
		struct token token = { caller->body, 0 };

		while ((token = ptx_next(token)).at < caller->end) {
			const struct ptx_function *callee = ptx_find(ptx, token.at, token.length);

			if (token_is(token, ".callprototype") || token_is(token, ".calltargets"))
				memset(reached, true, ptx->functions.count);
			if (!callee || callee->is_kernel || reached[callee - ptx->functions.at])
				continue;
			reached[callee - ptx->functions.at] = true;
			pending[count++] = callee - ptx->functions.at;
		}
	}
	free(pending);
}

static bool same_code(const char *a, const char *b)
{
	return a == b || (a && b && !strcmp(a, b));
}

/*
 * A thread can also end in a device function, which cannot tell what kernel it runs in. It gets the
 * exit code if all the kernels that reach it have the same, and that needs nothing of theirs.
 */
static void plan_device_exits(const struct ptx *ptx, struct insert *inserts)
{
	size_t count = ptx->functions.count;
	bool *reached = xcalloc(count, 1), *seen = xcalloc(count, 1), *disputed = xcalloc(count, 1);

	for (int pass = 0; pass < 2; pass++) {
		for (size_t k = 0; k < count; k++) {
			if (!ptx->functions.at[k].is_kernel)
				continue;
			mark_reachable(ptx, k, reached);
			for (size_t f = 0; f < count; f++) {
				if (!reached[f] || !exits_thread(&ptx->functions.at[f]))
					continue;
				disputed[f] |=
					inserts[k].exit_needs_kernel ||
					(seen[f] && !same_code(inserts[f].exit, inserts[k].exit));
				seen[f] = true;
				inserts[f].exit = disputed[f] ? NULL : inserts[k].exit;
				/* By the second pass, every dispute is known. */
				if (disputed[f] && inserts[k].exit)
					inserts[k].missed_in = ptx->functions.at[f].name;
			}
		}
	}
	free(reached);
	free(seen);
	free(disputed);
}

static void copy_to(FILE *out, const char **copied, const char *end)
{
	fwrite(*copied, 1, end - *copied, out);
	*copied = end;
}

static void replace(FILE *out, const char **copied, struct token token, const char *with)
{
	copy_to(out, copied, token.at);
	fputs(with, out);
	*copied += token.length;
}

static int check_heading(const struct ptx *ptx)
{
	if (!ptx->address_size.at || !token_is(ptx->address_size, "64"))
		return fail("its PTX is not for 64-bit addresses");
	if (ptx->version.at > ptx->target.at || ptx->target.at > ptx->address_size.at ||
	    (ptx->functions.count && ptx->address_size.at >= ptx->functions.at[0].start) ||
	    strncmp(ptx->target.at, "sm_", 3) != 0)
		return fail("its PTX does not start with .version, .target and .address_size");
	return 0;
}

static void put_heading(FILE *out, const struct ptx *ptx, const char **copied, const char *prelude)
{
	if (strtod(ptx->version.at, NULL) < LEAST_VERSION)
		replace(out, copied, ptx->version, "6.4");
	if (strtol(ptx->target.at + 3, NULL, 10) < LEAST_SM)
		replace(out, copied, ptx->target, "sm_70");
	copy_to(out, copied, ptx->address_size.at + ptx->address_size.length);
	fprintf(out, "\n\n%s", prelude);
}

/* Every way out branches to a single copy of the exit code, at the function's end. */
static void put_body(FILE *out, const struct ptx_function *function, const struct insert *insert)
{
	unsigned int endings = function->is_kernel ? PTX_RET | PTX_EXIT : PTX_EXIT;

	if (insert->entry)
		fprintf(out, "\n%s", insert->entry);
	ptx_put_body(out, function, insert->exit ? endings : 0, EXIT_LABEL);
	if (!insert->exit)
		return;
	if (function->is_kernel)
		fprintf(out, "\n" EXIT_LABEL ":\n%s\tret;\n", insert->exit);
	else
		fprintf(out, "\n\tbra $gm_end;\n" EXIT_LABEL ":\n%s\texit;\n$gm_end:\n",
			insert->exit);
}

char *ptx_patch(const struct ptx *ptx, const char *prelude, struct insert *inserts)
{
	const char *copied = ptx->text;
	struct text text;
	FILE *out;

	if (check_heading(ptx))
		return NULL;
	vec_for_each(function, ptx->functions) {
		if (exits_thread(function)) {
			plan_device_exits(ptx, inserts);
			break;
		}
	}

	out = text_open(&text);
	put_heading(out, ptx, &copied, prelude);
	for (size_t i = 0; i < ptx->functions.count; i++) {
		if (!inserts[i].entry && !inserts[i].exit)
			continue;
		copy_to(out, &copied, ptx->functions.at[i].body);
		put_body(out, &ptx->functions.at[i], &inserts[i]);
		copied = ptx->functions.at[i].end;
	}
	fputs(copied, out);
	return text_close(&text);
}
