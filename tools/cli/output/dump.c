// SPDX-License-Identifier: MIT
/* Prints a map. An entry at a time, for a per-thread map can have millions of values. */
#include <bpf/btf.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "output.h"
#include "table.h"
#include "tree.h"

struct dump {
	FILE *out;
	const struct map_def *def;
	struct shape key, value;
	bool all_threads; /* the map has just the launch's threads */
	bool hide_zero;
	size_t printed;
	struct table table;
};

static bool is_zero(const char *bytes, size_t size)
{
	return !size || (!bytes[0] && !memcmp(bytes, bytes + 1, size - 1));
}

static const char *thread_value(const struct dump *dump, const struct entry *entry, size_t thread)
{
	return (const char *)entry->value + thread * dump->value.size;
}

static void dump_json(void *arg, const struct entry *entry)
{
	struct dump *dump = arg;
	size_t threads = dump->def->threads;

	fputs(dump->printed++ ? ",{\"key\":" : "{\"key\":", dump->out);
	json_print(dump->out, value_to_json(&dump->key, entry->key));
	if (entry->context >= 0)
		fprintf(dump->out, ",\"context\":%d", entry->context);
	fputs(",\"value\":", dump->out);
	if (!dump->def->per_thread) {
		json_print(dump->out, value_to_json(&dump->value, entry->value));
		fputc('}', dump->out);
		return;
	}

	while (!dump->all_threads && threads &&
	       is_zero(thread_value(dump, entry, threads - 1), dump->value.size))
		threads--;
	fputc('[', dump->out);
	for (size_t i = 0; i < threads; i++) {
		fputs(i ? "," : "", dump->out);
		json_print(dump->out, value_to_json(&dump->value, thread_value(dump, entry, i)));
	}
	fputs("]}", dump->out);
}

#define SHOWN_THREADS 8

static void start_line(struct dump *dump, const struct entry *entry)
{
	dump->printed++;
	json_print_plain(dump->out, json_text(dump->def->name));
	if (!dump->def->section) {
		fputc('[', dump->out);
		json_print_plain(dump->out, value_to_json(&dump->key, entry->key));
		fputc(']', dump->out);
	}
	if (entry->context >= 0)
		fprintf(dump->out, " in context %d", entry->context);
}

/* For people, an array's untouched values are left out, and so are most threads. */
static void dump_text(void *arg, const struct entry *entry)
{
	struct dump *dump = arg;
	size_t shown = 0;

	for (size_t i = 0; i < dump->def->threads; i++) {
		const char *value = thread_value(dump, entry, i);

		if ((dump->hide_zero && is_zero(value, dump->value.size)) ||
		    shown++ >= SHOWN_THREADS)
			continue;
		start_line(dump, entry);
		if (dump->def->per_thread)
			fprintf(dump->out, " thread %zu", i);
		fputs(": ", dump->out);
		json_print_plain(dump->out, value_with_units(&dump->value, value));
		fputc('\n', dump->out);
	}
	if (shown > SHOWN_THREADS) {
		start_line(dump, entry);
		fprintf(dump->out, ": %zu more threads, which --json shows\n",
			shown - SHOWN_THREADS);
	}
}

static void dump_row(void *arg, const struct entry *entry)
{
	struct dump *dump = arg;

	if (dump->hide_zero && is_zero(entry->value, dump->value.size))
		return;
	dump->printed++;
	table_add(&dump->table, entry->key, entry->value, entry->context);
}

/* One number, a section of globals or one key's value reads better as a line. */
static bool is_table(const struct dump *dump, const void *key)
{
	const struct btf_type *type;
	size_t size;

	if (dump->def->per_thread || dump->def->section || key)
		return false;
	type = field_type(&dump->value, &(struct field){ .type = dump->value.type }, &size);
	return !dump->table.single || (type && btf_is_composite(type));
}

struct shape key_shape(struct session *session, const struct map_def *def)
{
	return (struct shape){ session->obj.btf, def->key_btf, def->key_size,
			       &session->runner.attacher.kernels };
}

struct shape value_shape(struct session *session, const struct map_def *def)
{
	return (struct shape){ session->obj.btf, def->value_btf, def->value_size,
			       &session->runner.attacher.kernels };
}

/* Returns the number of entries. */
static size_t dump_store(struct session *session, struct store *store, const void *key, FILE *out,
			 bool json, uint64_t elapsed_ns)
{
	const struct map_def *def = store->def;
	struct dump dump = {
		.out = out,
		.def = def,
		.key = key_shape(session, def),
		.value = value_shape(session, def),
		.all_threads = !has_target(session->options),
		.hide_zero =
			def->storage == STORAGE_ARRAY && !def->section && (!key || def->per_thread),
	};

	dump.table =
		(struct table){ def->name,
				dump.key,
				dump.value,
				.single = def->storage == STORAGE_ARRAY && def->max_entries == 1,
				.ordered = def->storage == STORAGE_ARRAY,
				.most = session->options->top };
	flockfile(out);
	if (json) {
		fputs("{\"type\":\"map\",\"name\":", out);
		json_print(out, json_text(def->name));
		if (elapsed_ns)
			fprintf(out, ",\"elapsed_ns\":%" PRIu64, elapsed_ns);
		fputs(",\"entries\":[", out);
		store->ops->each(store, key, dump_json, &dump);
		fputs("]}\n", out);
	} else {
		if (!key && is_tree(session, store))
			dump.printed = tree_print(session, store, out);
		else
			store->ops->each(store, key, is_table(&dump, key) ? dump_row : dump_text,
					 &dump);
		table_print(&dump.table, out);
		if (!dump.printed) {
			json_print_plain(out, json_text(def->name));
			fputs(": nothing recorded\n", out);
		}
	}
	funlockfile(out);
	return dump.printed;
}

void dump_map(struct session *session, struct store *store, const void *key, FILE *out, bool json)
{
	dump_store(session, store, key, out, json, 0);
}

void dump_maps(struct session *session, uint64_t elapsed_ns)
{
	bool json = session->options->json;

	if (!session->runner.contexts_made)
		return;
	if (!json && elapsed_ns)
		fprintf(session->out, "\n--- after %.1f s ---\n", (double)elapsed_ns / 1e9);
	else if (!json && session->options->interval_ns)
		fputs("\n--- at the end ---\n", session->out);
	for (size_t i = 0; i < session->obj.maps.count; i++) {
		struct store *store = &session->runner.stores[i];
		const struct map_def *def = store->def;
		struct shape value = value_shape(session, def);
		size_t entries;

		if (!store->ops || !store->ops->each || def->read_only ||
		    (def->name[0] == '_' && (!json || unit_of(&value, NULL) == UNIT_SCRATCH)))
			continue;
		entries = dump_store(session, store, NULL, session->out, json, elapsed_ns);
		if (!elapsed_ns && def->storage == STORAGE_HASH && def->uses & USE_INSERT &&
		    entries >= def->max_entries)
			session_problem(
				session,
				"map `%s` has all the %u entries that it has room for: it may have refused more",
				def->name, def->max_entries);
	}
	fflush(session->out);
}
