// SPDX-License-Identifier: MIT
/*
 * A device function cannot tell what kernel it runs in. So a kernel gets copies of its own of those
 * that need code, each with the context's home as a new first parameter, and the originals stay as
 * they are for the other kernels.
 */
#include <stdlib.h>
#include <string.h>

#include "context.h"
#include "patch.h"

#define EXIT_LABEL "$gm_exit"
#define TRAITS_THAT_MAY_END (TRAIT_EXITS | TRAIT_INDIRECT_CALL | TRAIT_FOREIGN_CALL)
#define COPY_SUFFIX "$gm%zu"

struct patcher {
	const struct ptx *ptx;
	const struct survey *surveys;
	unsigned int foreign;

	/* The work on one kernel. */
	size_t kernel;
	struct insert *insert;
	unsigned int wanted; /* the traits that call for a copy */
	struct site_writer *sites;
};

/* Copies text, with changes. */
struct editor {
	FILE *out;
	const char *copied;
	struct edits planned; /* made as the copying comes to them */
	size_t made;
};

static void copy_to(struct editor *editor, const char *end)
{
	if (end <= editor->copied)
		return;
	fwrite(editor->copied, 1, end - editor->copied, editor->out);
	editor->copied = end;
}

static void copy_through(struct editor *editor, struct token token)
{
	copy_to(editor, token.at + token.length);
}

static void replace(struct editor *editor, struct token token, const char *with)
{
	copy_to(editor, token.at);
	fputs(with, editor->out);
	editor->copied = token.at + token.length;
}

static void make_edits(struct editor *editor, const char *up_to)
{
	for (; editor->made < editor->planned.all.count; editor->made++) {
		struct edit *edit = &editor->planned.all.at[editor->made];

		if (edit->old.at > up_to)
			break;
		replace(editor, edit->old, edit->text);
		free(edit->text);
	}
}

static bool is_copied(const struct patcher *p, const struct ptx_function *function)
{
	return function && !function->is_kernel &&
	       p->surveys[function - p->ptx->functions.at].all & p->wanted;
}

/* After a function's name: puts @item first in the list that follows, or makes one. */
static void extend_list(const struct patcher *p, struct editor *editor, struct token name,
			const char *separator, const char *item)
{
	struct token next = ptx_next(name);

	copy_through(editor, name);
	fprintf(editor->out, COPY_SUFFIX, p->kernel);
	if (*separator && *next.at == *separator)
		next = ptx_next(next);
	if (*next.at != '(') {
		fprintf(editor->out, "%s (%s)", separator, item);
		return;
	}
	copy_through(editor, next);
	fprintf(editor->out, "%s%s", item, *ptx_next(next).at == ')' ? "" : ",");
}

/* Where the memory probes are all in line, the JIT keeps the lanes together as it does without them. */
static bool accesses_part_lanes(const struct patcher *p, const struct ptx_function *function)
{
	return p->insert->access &&
	       (p->sites->calls || !function->is_kernel || p->surveys[p->kernel].callees.count ||
		may_yield(p->insert->entry) || may_yield(p->insert->exit));
}

/* Takes both over. Where they have an edit at the same place, that of @first comes first. */
static struct edits merge_edits(struct edits first, struct edits second)
{
	struct edits both = { 0 };

	for (size_t a = 0, b = 0; a < first.all.count || b < second.all.count;) {
		bool is_first =
			b == second.all.count ||
			(a < first.all.count && first.all.at[a].old.at <= second.all.at[b].old.at);

		*vec_push(both.all) = is_first ? first.all.at[a++] : second.all.at[b++];
	}
	free(first.all.at);
	free(second.all.at);
	return both;
}

/* Is there code for the threads that end in @function? It is known once its accesses are planned. */
static bool has_exit(const struct patcher *p, const struct ptx_function *function)
{
	return p->insert->exit || (function->is_kernel && p->sites->tallies.count);
}

static struct edits plan_edits(const struct patcher *p, const struct ptx_function *function)
{
	struct edits sites = { 0 };
	unsigned int wanted;

	if (p->insert->access)
		sites = sites_plan(p->sites, function,
				   p->surveys[function - p->ptx->functions.at].own);
	wanted = has_exit(p, function) && function->is_kernel ? FOR_RETURNS : 0;
	wanted |= accesses_part_lanes(p, function) ? FOR_ACCESSES : 0;
	return merge_edits(rejoin_plan(p->ptx, p->surveys, function, wanted), sites);
}

/* Every way out branches to a single copy of the exit code. Its predicate, if any, still applies. */
static void put_statements(const struct patcher *p, FILE *out, const struct ptx_function *function)
{
	unsigned int endings = function->is_kernel ? PTX_RET | PTX_EXIT : PTX_EXIT;
	struct editor editor = { out, function->body, .planned = plan_edits(p, function) };
	struct token last = { function->body - 1, 1 }, token;

	for (; (token = ptx_next(last)).at < function->end; last = token) {
		struct token callee = call_target(token);

		make_edits(&editor, token.at);
		if (has_exit(p, function) && ptx_ending(last, token) & endings)
			replace(&editor, token, "bra " EXIT_LABEL);
		else if (callee.length && is_copied(p, ptx_find(p->ptx, callee.at, callee.length)))
			extend_list(p, &editor, callee, ",", "%gm_home");
	}
	make_edits(&editor, function->end);
	copy_to(&editor, function->end);
	free(editor.planned.all.at);
}

static void put_copy_heading(const struct patcher *p, FILE *out,
			     const struct ptx_function *function)
{
	struct editor editor = { .out = out, .copied = function->start };

	fputc('\n', out);
	extend_list(p, &editor, (struct token){ function->name_at, strlen(function->name) }, "",
		    ".param .b64 __gpumap_home");
	copy_to(&editor, function->body - 1);
}

static void put_copy(const struct patcher *p, FILE *out, const struct ptx_function *function)
{
	put_copy_heading(p, out, function);
	fputs("{\n\t.reg .b64 %gm_home;\n\tld.param.b64 %gm_home, [__gpumap_home];\n", out);
	put_statements(p, out, function);
	if (p->insert->exit && function->endings & PTX_EXIT) {
		fputs("\n\tbra $gm_end;\n" EXIT_LABEL ":\n", out);
		context_put_fetch(out, HOME_WORDS);
		context_put_word(out, WORD_OF(kernel), p->insert->id);
		fprintf(out, "%s\texit;\n$gm_end:\n\tret;\n", p->insert->exit);
	}
	fputs("}\n", out);
}

/* Declarations go to the module's top, and definitions to its end, past all that they refer to. */
static void put_copies(const struct patcher *p, FILE *top, FILE *end)
{
	bool *listed = xcalloc(p->ptx->functions.count, sizeof(*listed));
	vec(size_t) list = { 0 };

	*vec_push(list) = p->kernel;
	for (size_t next = 0; next < list.count && ftell(end) <= MAX_PATCHED_SIZE; next++) {
		vec_for_each(callee, p->surveys[list.at[next]].callees) {
			const struct ptx_function *function = &p->ptx->functions.at[*callee];

			if (listed[*callee] || !is_copied(p, function))
				continue;
			listed[*callee] = true;
			*vec_push(list) = *callee;
			put_copy_heading(p, top, function);
			fputs(";\n", top);
			put_copy(p, end, function);
		}
	}
	free(list.at);
	free(listed);
}

static bool is_debug(const struct ptx *ptx)
{
	struct token comma = ptx_next(ptx->target);

	return *comma.at == ',' && token_is(ptx_next(comma), "debug");
}

/* In a debug build the sync that ends the probe has its convergence barrier already. */
static void put_entry(const struct patcher *p, FILE *out)
{
	if (is_debug(p->ptx))
		fputs(p->insert->entry, out);
	else
		put_with_meetings(out, p->insert->entry, true);
}

static uint64_t home_words(const struct patcher *p)
{
	uint64_t words = p->surveys[p->kernel].all & p->wanted & TRAIT_EXITS ? HOME_WORDS : 0;

	for (struct access_probe **probe = p->insert->access; probe && *probe; probe++)
		words |= (*probe)->words & HOME_WORDS;
	return words;
}

static void put_kernel(const struct patcher *p, struct editor *editor)
{
	const struct ptx_function *kernel = &p->ptx->functions.at[p->kernel];
	const struct insert *insert = p->insert;
	uint64_t home = home_words(p);
	FILE *out = editor->out;
	char *settle;

	copy_to(editor, kernel->body - 1);
	if (insert->max_registers &&
	    !memmem(kernel->start, kernel->body - kernel->start, ".maxnreg", 8))
		fprintf(out, "\n.maxnreg %u\n", insert->max_registers);
	fputs("{\n", out);
	if (insert->uses_context || home)
		context_put(out, kernel, insert->id);
	if (insert->entry)
		put_entry(p, out);
	if (insert->access || home)
		context_put_home(out, home);
	put_statements(p, out, kernel);
	editor->copied = kernel->end;
	if (!has_exit(p, kernel))
		return;
	fputs("\n" EXIT_LABEL ":\n", out);
	context_put_moves(out, home & KEEP_WORDS, false);
	settle = tallies_settle(&p->sites->tallies);
	fprintf(out, "%s%s\tret;\n", insert->exit ?: "", settle);
	free(settle);
}

/* @anywhere has the traits of all device functions, any of which a pointer may lead to. */
static const char *what_is_missed(const struct patcher *p, unsigned int anywhere)
{
	unsigned int traits = p->surveys[p->kernel].all;

	if (traits & TRAIT_INDIRECT_CALL && anywhere & p->wanted)
		return anywhere & p->wanted & TRAIT_EXITS ?
			       "threads that end in a function called through a pointer miss the exit probes" :
			       "memory probes miss the functions that it calls through pointers";
	if (traits & TRAIT_FOREIGN_CALL && p->foreign & p->wanted & TRAIT_EXITS)
		return "threads that end in a function of another translation unit miss the exit probes";
	if (p->insert->access && traits & TRAIT_FOREIGN_CALL)
		return "memory probes miss the functions that it calls in other translation units";
	if (p->insert->access && traits & TRAIT_UNSEEN_ACCESS)
		return "memory probes miss its bulk copies, matrix instructions or textures";
	return NULL;
}

static bool version_is_old(struct token version)
{
	char *dot;
	long major = strtol(version.at, &dot, 10);

	return major < LEAST_MAJOR ||
	       (major == LEAST_MAJOR && *dot == '.' && strtol(dot + 1, NULL, 10) < LEAST_MINOR);
}

bool ptx_is_raised(const struct ptx *ptx)
{
	return strtol(ptx->target.at + 3, NULL, 10) < LEAST_SM;
}

static int check_module(const struct ptx *ptx, const struct survey *surveys)
{
	if (!ptx->address_size.at || !token_is(ptx->address_size, "64"))
		return gpumap_fail(EINVAL, "its PTX is not for 64-bit addresses");
	if (ptx->version.at >= ptx->target.at || ptx->target.at >= ptx->address_size.at ||
	    (ptx->functions.count && ptx->address_size.at >= ptx->functions.at[0].start) ||
	    strncmp(ptx->target.at, "sm_", 3) != 0)
		return gpumap_fail(
			EINVAL, "its PTX does not start with .version, .target and .address_size");
	for (size_t i = 0; i < ptx->functions.count; i++) {
		if (surveys[i].own & TRAIT_PRIVATE_OPCODE)
			return gpumap_fail(
				EINVAL,
				"its module has instructions that are private to NVIDIA's libraries, and the driver does not compile that PTX");
		if (surveys[i].own & TRAIT_OLD_WARP_CODE)
			return gpumap_fail(
				EINVAL,
				"probes need sm_70, and its module has a shfl or a vote without .sync, which sm_70 lacks");
	}
	return 0;
}

static void put_heading(FILE *out, const struct ptx *ptx, const char *prelude)
{
	struct editor editor = { .out = out, .copied = ptx->text };
	char least[16];

	snprintf(least, sizeof(least), "%d.%d", LEAST_MAJOR, LEAST_MINOR);
	if (version_is_old(ptx->version))
		replace(&editor, ptx->version, least);
	snprintf(least, sizeof(least), "sm_%d", LEAST_SM);
	if (ptx_is_raised(ptx))
		replace(&editor, ptx->target, least);
	copy_through(&editor, ptx->address_size);
	fprintf(out, "\n\n%s%s", MEET_FUNCTION, prelude);
}

static void put_module(struct patcher *p, struct insert *inserts, FILE *top, FILE *middle,
		       FILE *end)
{
	const struct ptx *ptx = p->ptx;
	struct editor editor = { .out = middle,
				 .copied = ptx->address_size.at + ptx->address_size.length };
	unsigned int anywhere = survey_device_traits(ptx, p->surveys) | p->foreign;
	struct site_writer sites;

	p->sites = &sites;
	for (size_t i = 0; i < ptx->functions.count; i++) {
		if (inserts[i].hollow) {
			copy_to(&editor, ptx->functions.at[i].body);
			fputs("\n\tret;\n", middle);
			editor.copied = ptx->functions.at[i].end;
		}
		if (insert_is_empty(&inserts[i]) || ftell(middle) + ftell(end) > MAX_PATCHED_SIZE)
			continue;
		p->kernel = i;
		p->insert = &inserts[i];
		p->wanted = (inserts[i].exit ? TRAIT_EXITS : 0) |
			    (inserts[i].access ? TRAIT_ACCESS : 0);
		sites = (struct site_writer){ ptx, &ptx->functions.at[i], inserts[i].id,
					      .probes = inserts[i].access };
		sites.may_tally = !(p->surveys[i].all & TRAITS_THAT_MAY_END);
		put_kernel(p, &editor);
		tallies_free(&sites.tallies);
		if (p->surveys[i].all & p->wanted)
			put_copies(p, top, end);
		inserts[i].missed = what_is_missed(p, anywhere);
		inserts[i].syncs_grid = p->surveys[i].all & TRAIT_GRID_SYNC;
	}
	fputs(editor.copied, middle);
	p->sites = NULL;
}

static void put_probe_functions(FILE *out, const struct ptx *ptx, const struct insert *inserts)
{
	for (size_t i = 0; i < ptx->functions.count; i++) {
		for (struct access_probe **probe = inserts[i].access; probe && *probe; probe++) {
			if ((*probe)->is_called)
				sites_put_function(out, ptx, *probe);
			(*probe)->is_called = false;
		}
	}
}

static char *assemble(struct patcher *p, const char *prelude, struct insert *inserts)
{
	struct text top, middle, end;

	put_heading(text_open(&top), p->ptx, prelude);
	put_module(p, inserts, top.out, text_open(&middle), text_open(&end));
	put_probe_functions(top.out, p->ptx, inserts);
	fputs(text_close(&middle), top.out);
	fputs(text_close(&end), top.out);
	free(middle.data);
	free(end.data);
	text_close(&top);
	if (top.size <= MAX_PATCHED_SIZE)
		return top.data;
	free(top.data);
	gpumap_fail(EINVAL, "with probes, its PTX is over the limit of %d MiB",
		    MAX_PATCHED_SIZE >> 20);
	return NULL;
}

int ptx_check(const struct ptx *ptx)
{
	struct survey *surveys = survey_make(ptx);
	int err = check_module(ptx, surveys);

	survey_free(ptx, surveys);
	return err;
}

char *ptx_patch(const struct ptx *ptx, const char *prelude, unsigned int foreign,
		struct insert *inserts)
{
	struct survey *surveys = survey_make(ptx);
	struct patcher p = { .ptx = ptx, .surveys = surveys, .foreign = foreign };
	char *text = check_module(ptx, surveys) ? NULL : assemble(&p, prelude, inserts);

	survey_free(ptx, surveys);
	return text;
}
