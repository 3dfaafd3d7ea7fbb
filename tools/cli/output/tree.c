// SPDX-License-Identifier: MIT
/*
 * A key becomes a path: its range and its other members first, then its stack's frames, and last its
 * kernel and its site. Sorted, the paths that share a start are together, and so are a tree.
 */
#include <bpf/btf.h>
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "output.h"
#include "table.h"
#include "tools/runner/stacks.h"
#include "tree.h"

#define SMALLEST_SHARE 0.01 /* of the rows that are shown without --top */
#define LONGEST_RUN 2 /* of a library's frames that is shown whole */
#define FIGURES_WIDTH 19
#define COUNT_WIDTH 10

struct path {
	char *text; /* frames, with semicolons between them */
	uint64_t weight, count;
};

struct forest {
	struct shape key, value;
	bool is_struct;
	const char *weight, *count; /* members of the value, or NULL */
	enum unit unit;
	vec(struct path) paths;
	uint64_t total;
	bool has_stack;
};

/* The paths from @first to @end, which are alike up to the frame at @offset and in that. */
struct node {
	const struct path *first, *end;
	size_t offset;
	uint64_t weight, count;
};

struct printer {
	const struct forest *forest;
	FILE *out;
	uint64_t least; /* weight that gets a row */
	bool has_hidden;
};

static void study(struct session *session, const struct store *store, struct forest *forest)
{
	struct field whole;
	const struct btf_type *type;
	size_t size;

	*forest = (struct forest){ .key = key_shape(session, store->def),
				   .value = value_shape(session, store->def) };
	if (store->def->storage != STORAGE_HASH || !forest->key.type || !forest->value.type)
		return;
	whole = (struct field){ .type = forest->key.type };
	type = field_type(&forest->key, &whole, &size);
	forest->has_stack = unit_of(&forest->key, NULL) == UNIT_STACK;
	for (uint32_t i = 0; type && btf_is_composite(type) && i < field_count(type); i++) {
		struct field member = field_at(&forest->key, &whole, type, i);

		forest->has_stack |= field_unit(&forest->key, &member) == UNIT_STACK;
	}

	whole = (struct field){ .type = forest->value.type };
	type = field_type(&forest->value, &whole, &size);
	forest->unit = unit_of(&forest->value, NULL);
	forest->is_struct = !type || !btf_is_int(type);
	for (uint32_t i = 0; type && btf_is_composite(type) && i < field_count(type); i++) {
		struct field member = field_at(&forest->value, &whole, type, i);
		enum unit unit = field_unit(&forest->value, &member);

		if (unit == UNIT_COUNT && !forest->count)
			forest->count = member.name;
		if ((unit == UNIT_NS || unit == UNIT_BYTES) && !forest->weight) {
			forest->weight = member.name;
			forest->unit = unit;
		}
	}
}

bool is_tree(struct session *session, const struct store *store)
{
	struct forest forest;

	study(session, store, &forest);
	return forest.has_stack && (forest.weight || !forest.is_struct);
}

static int rank_of(enum unit unit)
{
	return unit == UNIT_STACK ? 1 : unit == UNIT_KERNEL ? 2 : unit == UNIT_SITE ? 3 : 0;
}

static void put_member(FILE *out, json_object *member, enum unit unit)
{
	char *text = json_object_is_type(member, json_type_string) ?
			     must(strdup(json_object_get_string(member))) :
			     json_plain_text(member);

	if (ftell(out))
		fputc(';', out);
	if (unit == UNIT_STACK)
		fputs(text, out);
	else
		put_frame_name(out, *text ? text : "\"\"");
	free(text);
}

static void add_path(void *arg, const struct entry *entry)
{
	struct forest *forest = arg;
	json_object *key = value_to_json(&forest->key, entry->key);
	json_object *value = value_to_json(&forest->value, entry->value);
	struct path *path = vec_push(forest->paths);
	struct text text;

	text_open(&text);
	if (!json_object_is_type(key, json_type_object))
		put_member(text.out, key, UNIT_STACK);
	for (int rank = 0; rank <= rank_of(UNIT_SITE) && json_object_is_type(key, json_type_object);
	     rank++) {
		json_object_object_foreach(key, name, member)
			if (rank_of(unit_of(&forest->key, name)) == rank)
				put_member(text.out, member, unit_of(&forest->key, name));
	}
	path->text = text_close(&text);
	path->weight = json_object_get_uint64(
		forest->weight ? json_object_object_get(value, forest->weight) : value);
	path->count = forest->count ?
			      json_object_get_uint64(json_object_object_get(value, forest->count)) :
			      0;
	forest->total += path->weight;
	json_object_put(key);
	json_object_put(value);
}

/* A frame's end comes before any character, which keeps `a;b` next to `a`, and `a b` after both. */
static int compare_paths(const void *left, const void *right)
{
	const unsigned char *a = (void *)((const struct path *)left)->text,
			    *b = (void *)((const struct path *)right)->text;

	for (; *a && *a == *b; a++)
		b++;
	return (*a == ';' ? 1 : *a) - (*b == ';' ? 1 : *b);
}

static void gather(struct session *session, struct store *store, struct forest *forest)
{
	study(session, store, forest);
	store->ops->each(store, NULL, add_path, forest);
	if (forest->paths.count)
		qsort(forest->paths.at, forest->paths.count, sizeof(struct path), compare_paths);
}

static void forest_free(struct forest *forest)
{
	vec_for_each(path, forest->paths)
		free(path->text);
	free(forest->paths.at);
}

static size_t frame_length(const struct path *path, size_t offset)
{
	return strcspn(path->text + offset, ";");
}

static int compare_nodes(const void *left, const void *right)
{
	const struct node *a = left, *b = right;

	return (a->weight < b->weight) - (a->weight > b->weight) ?:
		       (a->first > b->first) - (a->first < b->first);
}

struct nodes {
	struct node *at;
	size_t count;
};

/* Those whose frames are at @offset, the heaviest first. To be freed. */
static struct nodes nodes_at(const struct path *first, const struct path *end, size_t offset)
{
	struct nodes nodes = { 0 };
	struct node *node = NULL;

	for (const struct path *path = first; path < end; path++) {
		if (offset && !path->text[offset - 1])
			continue;
		if (!node || frame_length(path, offset) != frame_length(node->first, offset) ||
		    memcmp(path->text + offset, node->first->text + offset,
			   frame_length(path, offset)) != 0) {
			node = vec_push(nodes);
			*node = (struct node){ .first = path, .offset = offset };
		}
		node->end = path + 1;
		node->weight += path->weight;
		node->count += path->count;
	}
	if (nodes.count)
		qsort(nodes.at, nodes.count, sizeof(*nodes.at), compare_nodes);
	return nodes;
}

static struct nodes children_of(const struct node *node)
{
	return nodes_at(node->first, node->end,
			node->offset + frame_length(node->first, node->offset) + 1);
}

/* Where the file's name starts in "function (folder/file:line)", or NULL if the frame is not such. */
static char *source_in(char *frame)
{
	char *colon = strrchr(frame, ':'), *open = strstr(frame, " (");

	return open && colon > open && !strcmp(colon + 1 + strspn(colon + 1, "0123456789"), ")") ?
		       open + 2 :
		       NULL;
}

/* The figures stand only in a chain's first row, which is the one that has a @node. */
static void print_row(const struct printer *p, const struct node *node, size_t depth, char *text)
{
	char *source = source_in(text), *file = source ? strrchr(source, '/') : NULL;
	size_t indent = FIGURES_WIDTH + (p->forest->count ? COUNT_WIDTH : 0) + 2 * depth;
	int width = 0;

	if (file)
		memmove(source, file + 1, strlen(file + 1) + 1);
	if (node)
		width = fprintf(p->out, "%9s %6.1f%%",
				amount_text((double)node->weight, p->forest->unit).text,
				100.0 * (double)node->weight / (double)(p->forest->total ?: 1));
	if (node && p->forest->count)
		width += fprintf(p->out, "%*" PRIu64, COUNT_WIDTH, node->count);
	fit_to_terminal(text, indent, p->out);
	fprintf(p->out, "%*s%s\n", (int)indent - width, node && depth ? "- " : "", text);
}

static char *frame_of(const struct node *node)
{
	return must(
		strndup(node->first->text + node->offset, frame_length(node->first, node->offset)));
}

/* Has it no source line, or one in the system's headers, or in C under a program in Python? */
static bool is_plumbing(const struct node *node)
{
	char *frame = frame_of(node), *source = source_in(frame),
	     *suffix = source ? strrchr(source, '.') : NULL;
	bool is_c = suffix && (suffix[1] == 'c' || suffix[1] == 'h');
	bool result = !source || (is_c && strstr(node->first->text, ".py:")) ||
		      (!strncmp(source, "/usr/", 5) && strstr(source, "/include/"));

	free(frame);
	return result;
}

/* A run of such frames becomes one row, but for a chain's first and last. */
static void print_chain(const struct printer *p, const struct nodes *chain, size_t depth)
{
	for (size_t i = 0, run; i < chain->count; i += run ?: 1) {
		char *text;

		for (run = 0; i && i + run + 1 < chain->count && is_plumbing(&chain->at[i + run]);)
			run++;
		run = run > LONGEST_RUN ? run : 0;
		text = run ? xasprintf("(%zu native frames)", run) : frame_of(&chain->at[i]);
		print_row(p, i ? NULL : chain->at, depth, text);
		free(text);
	}
}

/* Only a branch is indented, for a stack has a hundred frames. Frees @nodes. */
/* NOLINTNEXTLINE(misc-no-recursion): once for each branch of a stack, whose depth is limited */
static void print_nodes(struct printer *p, struct nodes nodes, size_t depth)
{
	vec_for_each(node, nodes) {
		struct nodes chain = { 0 }, children = { 0 };
		struct node last = *node;

		if (node->weight < p->least) {
			p->has_hidden = true;
			break;
		}
		for (;; last = *children.at, free(children.at)) {
			*vec_push(chain) = last;
			children = children_of(&last);
			if (!children.count || children.at->weight < p->least ||
			    last.weight - children.at->weight >= (p->least ?: 1))
				break;
			p->has_hidden |= children.count > 1;
		}
		print_chain(p, &chain, depth);
		free(chain.at);
		print_nodes(p, children, depth + 1);
	}
	free(nodes.at);
}

static int compare_weights(const void *left, const void *right)
{
	const struct path *a = left, *b = right;

	return (a->weight < b->weight) - (a->weight > b->weight);
}

/* With --top, that of the last path to be shown. */
static uint64_t least_weight(const struct forest *forest, size_t top)
{
	struct path *sorted;
	uint64_t least;

	if (!top || top >= forest->paths.count)
		return top ? 0 : (uint64_t)(SMALLEST_SHARE * (double)forest->total);
	sorted = memcpy(xcalloc(forest->paths.count, sizeof(*sorted)), forest->paths.at,
			forest->paths.count * sizeof(*sorted));
	qsort(sorted, forest->paths.count, sizeof(*sorted), compare_weights);
	least = sorted[top - 1].weight;
	free(sorted);
	return least;
}

static void print_heading(FILE *out, const char *name, int width)
{
	char *text = printable(name, strlen(name), true);

	for (char *at = text; *at; at++)
		*at = (char)toupper((unsigned char)*at);
	fprintf(out, "%*s", width, text);
	free(text);
}

size_t tree_print(struct session *session, struct store *store, FILE *out)
{
	struct forest forest;
	struct printer p = { &forest, out, 0, false };

	gather(session, store, &forest);
	if (!forest.paths.count)
		return 0;
	p.least = least_weight(&forest, session->options->top);
	fputc('\n', out);
	json_print_plain(out, json_text(store->def->name));
	fputs(":\n", out);
	print_heading(out, forest.weight ?: "value", 9);
	fputs("   SHARE", out);
	if (forest.count)
		print_heading(out, forest.count, COUNT_WIDTH);
	fputs("  STACK\n", out);
	print_nodes(&p, nodes_at(forest.paths.at, forest.paths.at + forest.paths.count, 0), 0);
	if (p.has_hidden)
		fprintf(out,
			"branches under %s are left out; --top N shows the N largest stacks, and --folded FILE writes all\n",
			amount_text((double)p.least, forest.unit).text);
	forest_free(&forest);
	return forest.paths.count;
}

/* The weights of two maps would not add up to anything. */
static struct store *first_tree(struct session *session)
{
	for (size_t i = 0; i < session->obj.maps.count; i++)
		if (session->obj.maps.at[i].name[0] != '_' &&
		    is_tree(session, &session->runner.stores[i]))
			return &session->runner.stores[i];
	return NULL;
}

int folded_open(struct session *session, const char *path)
{
	if (!first_tree(session))
		return gpumap_fail(EINVAL,
				   "--folded: the probe has no map whose key has a gpu_stack_t\n"
				   "the ready-made probe `flame` does");
	return output_file_open(&session->folded, path);
}

int folded_close(struct session *session)
{
	struct forest forest;
	uint64_t weight = 0;

	if (!session->folded.begun)
		return output_file_close(&session->folded);
	gather(session, first_tree(session), &forest);
	vec_for_each(path, forest.paths) {
		weight += path->weight;
		if (path + 1 < forest.paths.at + forest.paths.count &&
		    !strcmp(path->text, path[1].text))
			continue;
		fprintf(session->folded.out, "%s %" PRIu64 "\n", path->text, weight);
		weight = 0;
	}
	forest_free(&forest);
	return output_file_close(&session->folded);
}
