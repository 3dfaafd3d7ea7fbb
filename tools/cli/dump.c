// SPDX-License-Identifier: MIT
/* Prints a map. An entry at a time, for a per-thread map can have millions of values. */
#include <stdlib.h>
#include <string.h>

#include "session.h"

struct dump {
	FILE *out;
	const struct map_def *def;
	struct shape key, value;
	bool all_threads; /* the map has just the launch's threads */
	bool hide_zero;
	size_t printed;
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
		json_print_plain(dump->out, value_to_json(&dump->value, value));
		fputc('\n', dump->out);
	}
	if (shown > SHOWN_THREADS) {
		start_line(dump, entry);
		fprintf(dump->out, ": %zu more threads, which --json shows\n",
			shown - SHOWN_THREADS);
	}
}

struct shape key_shape(struct session *session, const struct map_def *def)
{
	return (struct shape){ session->obj.btf, def->key_btf, def->key_size,
			       &session->attacher.kernels };
}

struct shape value_shape(struct session *session, const struct map_def *def)
{
	return (struct shape){ session->obj.btf, def->value_btf, def->value_size,
			       &session->attacher.kernels };
}

void dump_map(struct session *session, struct store *store, const void *key, FILE *out, bool json)
{
	const struct map_def *def = store->def;
	struct dump dump = {
		.out = out,
		.def = def,
		.key = key_shape(session, def),
		.value = value_shape(session, def),
		.all_threads = !session->options->command,
		.hide_zero =
			def->storage == STORAGE_ARRAY && !def->section && (!key || def->per_thread),
	};

	flockfile(out);
	if (json) {
		fputs("{\"type\":\"map\",\"name\":", out);
		json_print(out, json_text(def->name));
		fputs(",\"entries\":[", out);
		store->ops->each(store, key, dump_json, &dump);
		fputs("]}\n", out);
	} else {
		store->ops->each(store, key, dump_text, &dump);
		if (!dump.printed) {
			json_print_plain(out, json_text(def->name));
			fputs(": nothing recorded\n", out);
		}
	}
	funlockfile(out);
}
