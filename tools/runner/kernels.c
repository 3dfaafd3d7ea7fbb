// SPDX-License-Identifier: MIT
#include <fnmatch.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "demangle.h"
#include "kernels.h"

#define NEAREST 3
#define COMPARED_LENGTH 128
#define BRIEF_LENGTH 100

/* FNV-1a. It depends on nothing but the name, so patched text is the same from run to run. */
static uint64_t id_of(const char *name)
{
	uint64_t id = 0xcbf29ce484222325;

	for (; *name; name++)
		id = (id ^ (unsigned char)*name) * 0x100000001b3;
	return id;
}

/* A kernel and a site both start with theirs. */
static int compare_ids(const void *a, const void *b)
{
	uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;

	return (x > y) - (x < y);
}

static void *find(struct kernels *kernels, void **tree, uint64_t id)
{
	void **node, *item;

	pthread_mutex_lock(&kernels->lock);
	node = tfind(&id, tree, compare_ids);
	item = node ? *node : NULL;
	pthread_mutex_unlock(&kernels->lock);
	return item;
}

const struct kernel *kernels_find(struct kernels *kernels, uint64_t id)
{
	return find(kernels, &kernels->by_id, id);
}

static char *abridge(const struct kernel *kernel)
{
	if (strlen(kernel->signature) <= BRIEF_LENGTH)
		return must(strdup(kernel->signature));
	return xasprintf("%.*s%s", BRIEF_LENGTH, kernel->function,
			 strlen(kernel->function) > BRIEF_LENGTH ? "..." : "");
}

struct kernel *kernels_add(struct kernels *kernels, const char *name)
{
	struct kernel *kernel = find(kernels, &kernels->by_id, id_of(name));

	if (kernel)
		return kernel;
	kernel = xcalloc(1, sizeof(*kernel));
	kernel->id = id_of(name);
	kernel_set_why_no_ptx(kernel, "it has no PTX for this GPU");
	kernel->name = must(strdup(name));
	kernel->signature = demangle(name, true);
	kernel->function = demangle(name, false);
	kernel->brief = abridge(kernel);
	pthread_mutex_lock(&kernels->lock);
	*vec_push(kernels->all) = kernel;
	must(tsearch(kernel, &kernels->by_id, compare_ids));
	pthread_mutex_unlock(&kernels->lock);
	return kernel;
}

static void free_kernel(void *item)
{
	struct kernel *kernel = item;

	free(kernel->name);
	free(kernel->signature);
	free(kernel->function);
	free(kernel->brief);
	free(kernel->why_not);
	free(kernel->why_no_splice);
	free(kernel->why_no_ptx);
	free(kernel->versions.at);
	free(kernel);
}

void kernels_free(struct kernels *kernels)
{
	tdestroy(kernels->by_id, free_kernel);
	free(kernels->all.at);
	tdestroy(kernels->sites_by_id, free);
	free(kernels->sites.at);
	kernels_drop_notes(kernels);
}

/* Counted from 1, in the order seen. */
static size_t version_number(struct kernel *kernel, uint64_t version)
{
	for (size_t i = 0; i < kernel->versions.count; i++)
		if (kernel->versions.at[i] == version)
			return i + 1;
	*vec_push(kernel->versions) = version;
	return kernel->versions.count;
}

static void add_site(struct kernels *kernels, struct source_site *site)
{
	pthread_mutex_lock(&kernels->lock);
	*vec_push(kernels->sites) = site;
	must(tsearch(site, &kernels->sites_by_id, compare_ids));
	pthread_mutex_unlock(&kernels->lock);
}

uint64_t kernels_add_text(struct kernels *kernels, const char *text, size_t *room)
{
	uint64_t id = id_of(text);
	struct source_site *site;

	if (kernels_find_site(kernels, id))
		return id;
	if (!*room)
		return 0;
	--*room;
	site = xcalloc(sizeof(*site) + strlen(text) + 1, 1);
	site->id = id;
	memcpy(site->text, text, strlen(text) + 1);
	add_site(kernels, site);
	return id;
}

void kernels_add_site(struct kernels *kernels, uint64_t kernel, uint64_t version, uint64_t id,
		      const char *text)
{
	struct kernel *owner = find(kernels, &kernels->by_id, kernel);
	size_t size = strlen(text) + sizeof(" (variant 18446744073709551615)"), number;
	struct source_site *site;

	if (!owner || kernels_find_site(kernels, id))
		return;
	number = version_number(owner, version);
	site = xcalloc(sizeof(*site) + size, 1);
	site->id = id;
	snprintf(site->text, size, number > 1 ? "%s (variant %zu)" : "%s", text, number);
	add_site(kernels, site);
}

const struct source_site *kernels_find_site(struct kernels *kernels, uint64_t id)
{
	return find(kernels, &kernels->sites_by_id, id);
}

const struct source_site *kernels_site_named(struct kernels *kernels, const char *text)
{
	vec_for_each(site, kernels->sites)
		if (!strcmp((*site)->text, text) || !strcmp(basename((*site)->text), text))
			return *site;
	return NULL;
}

void kernels_drop_notes(struct kernels *kernels)
{
	vec_for_each(note, kernels->notes)
		free((void *)note->data);
	free(kernels->notes.at);
	kernels->notes.at = NULL;
	kernels->notes.count = 0;
}

void kernel_set_why_not(struct kernel *kernel, const char *why)
{
	free(kernel->why_not);
	kernel->why_not = must(strdup(why));
}

void kernel_set_why_no_ptx(struct kernel *kernel, const char *why)
{
	free(kernel->why_no_ptx);
	kernel->why_no_ptx = must(strdup(why));
}

void kernel_set_why_no_splice(struct kernel *kernel, const char *why)
{
	free(kernel->why_no_splice);
	kernel->why_no_splice = must(strdup(why));
}

char *kernel_why_outside(const struct kernel *kernel)
{
	return kernel->why_no_splice ?
		       xasprintf("%s, and %s", kernel->why_no_ptx, kernel->why_no_splice) :
		       must(strdup(kernel->why_no_ptx));
}

static bool fits(const char *pattern, const char *name)
{
	return !strcmp(pattern, name) || !fnmatch(pattern, name, 0);
}

/* "ns::add<int>" also goes by "ns::add" and by "add". */
static bool goes_by(const struct kernel *kernel, const char *pattern)
{
	char *scoped = must(strndup(kernel->function, strcspn(kernel->function, "<")));
	const char *colon = strrchr(scoped, ':');
	bool found = fits(pattern, kernel->name) || fits(pattern, kernel->signature) ||
		     fits(pattern, kernel->function) || fits(pattern, scoped) ||
		     (colon && fits(pattern, colon + 1));

	free(scoped);
	return found;
}

/* A comma inside a signature's brackets does not end a name. */
static size_t target_length(const char *targets)
{
	size_t length = 0;

	for (long depth = 0; targets[length] && (targets[length] != ',' || depth > 0); length++)
		depth += !!strchr("(<", targets[length]) - !!strchr(")>", targets[length]);
	return length;
}

bool kernel_matches(const struct kernel *kernel, const char *targets)
{
	bool found = false;

	while (!found && *(targets += strspn(targets, ", "))) {
		size_t length = target_length(targets);
		char *pattern = must(strndup(targets, length));

		targets += length;
		while (length && pattern[length - 1] == ' ')
			pattern[--length] = 0;
		found = goes_by(kernel, pattern) ||
			(!strncmp(pattern, "cuda_", 5) && goes_by(kernel, pattern + 5));
		free(pattern);
	}
	return found;
}

/* Levenshtein's, over the start of each. */
static size_t distance(const char *a, const char *b)
{
	size_t row[COMPARED_LENGTH + 1], length = strnlen(b, COMPARED_LENGTH);

	for (size_t j = 0; j <= length; j++)
		row[j] = j;
	for (size_t i = 0; i < COMPARED_LENGTH && a[i]; i++) {
		size_t diagonal = row[0]++;

		for (size_t j = 1; j <= length; j++) {
			size_t changed = diagonal + (a[i] != b[j - 1]);
			size_t moved = 1 + (row[j] < row[j - 1] ? row[j] : row[j - 1]);

			diagonal = row[j];
			row[j] = changed < moved ? changed : moved;
		}
	}
	return row[length];
}

struct candidate {
	size_t distance;
	const struct kernel *kernel;
};

static int compare_candidates(const void *a, const void *b)
{
	return (int)((const struct candidate *)a)->distance -
	       (int)((const struct candidate *)b)->distance;
}

char *kernels_nearest(const struct kernels *kernels, const char *targets)
{
	struct candidate *candidates = xcalloc(kernels->all.count, sizeof(*candidates));
	struct text text;
	FILE *out = text_open(&text);

	for (size_t i = 0; i < kernels->all.count; i++) {
		const struct kernel *kernel = kernels->all.at[i];
		size_t mangled = distance(targets, kernel->name),
		       plain = distance(targets, kernel->function);

		candidates[i] = (struct candidate){ mangled < plain ? mangled : plain, kernel };
	}
	qsort(candidates, kernels->all.count, sizeof(*candidates), compare_candidates);
	for (size_t i = 0; i < kernels->all.count && i < NEAREST; i++) {
		const struct kernel *kernel = candidates[i].kernel;

		fputs(i ? "\n  " : "  ", out);
		if (strlen(kernel->name) <= BRIEF_LENGTH &&
		    strcmp(kernel->name, kernel->brief) != 0)
			fprintf(out, "%s, which is ", kernel->name);
		fputs(kernel->brief, out);
	}
	free(candidates);
	return text_close(&text);
}
