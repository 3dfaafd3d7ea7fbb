// SPDX-License-Identifier: MIT
/* From a map to series: its key gives the labels, and each number in its value a metric. */
#include <bpf/btf.h>
#include <stdlib.h>
#include <string.h>

#include "metrics.h"
#include "output.h"
#include "units.h"

struct walk {
	struct series_set *set;
	const struct map_def *def;
	struct shape key, value;
	const char *labels;
};

/* A part of a value. */
struct part_of {
	struct field field;
	json_object *json;
	const char *path; /* as in C: `kernels.time` */
	const char *labels;
	enum unit unit;
	unsigned int arrays; /* that it is an element of */
};

static bool ends_with(const char *text, const char *end)
{
	return strlen(text) >= strlen(end) && !strcmp(text + strlen(text) - strlen(end), end);
}

/* Prometheus wants the unit last, and reads a meaning into some other endings. */
static char *metric_name(const struct part_of *part, enum metric_type type, const char *unit)
{
	char *word = series_word(part->path), *name;
	bool misleads;

	if (type == METRIC_COUNTER && ends_with(word, "_total"))
		*strrchr(word, '_') = 0;
	if (*unit && (ends_with(word, unit) || ends_with(word, "_ns")))
		*strrchr(word, '_') = 0;
	name = xasprintf("_%s", word);
	misleads =
		type != METRIC_COUNTER && (ends_with(name, "_total") || ends_with(name, "_count") ||
					   ends_with(name, "_sum") || ends_with(name, "_bucket"));
	free(name);
	name = xasprintf("%s%s", word, *unit ? unit : misleads ? "_value" : "");
	free(word);
	return name;
}

static void add(const struct walk *walk, const struct part_of *part, enum metric_type type,
		const long double *amounts)
{
	bool in_ns = part->unit == UNIT_NS || part->unit == UNIT_NS_HIST || part->unit == UNIT_TIME;
	bool in_bytes = part->unit == UNIT_BYTES || part->unit == UNIT_BYTES_HIST;
	struct family model = {
		.help = xasprintf("The probe's %s.", part->path),
		.name = metric_name(part, type,
				    in_ns    ? "_seconds" :
				    in_bytes ? "_bytes" :
					       ""),
		.type = type,
		.in_ns = in_ns,
	};

	series_add(walk->set, family_get(walk->set, &model), part->labels, amounts);
	free(model.help);
	free(model.name);
}

static void add_histogram(const struct walk *walk, const struct part_of *part)
{
	json_object *slots = json_object_object_get(part->json, "slots");
	long double amounts[HISTOGRAM_SLOTS];

	if (!json_object_is_type(slots, json_type_array) ||
	    json_object_array_length(slots) != HISTOGRAM_SLOTS)
		return;
	for (size_t i = 0; i < HISTOGRAM_SLOTS; i++)
		amounts[i] = json_object_get_uint64(json_object_array_get_idx(slots, i));
	add(walk, part, METRIC_HISTOGRAM, amounts);
}

/* Do probes add to it, and change it in no other way? */
static bool is_only_added_to(const struct map_def *def, const struct field *field)
{
	uint64_t quad = field->offset / 32;

	if (!(def->uses & (USE_ADD32 | USE_ADD64)) || def->uses & (USE_WRITE | USE_ATOMIC))
		return false;
	return def->adds_anywhere || quad >= 64 || def->added >> quad & 1;
}

/* @type is NULL in a map that has none. */
static void add_number(const struct walk *walk, const struct part_of *part,
		       const struct btf_type *type)
{
	bool is_unsigned =
		json_object_is_type(part->json, json_type_int) && !(type && type_is_signed(type));
	bool counts = part->unit == UNIT_COUNT || is_only_added_to(walk->def, &part->field);
	long double amount;

	if (is_unsigned)
		amount = json_object_get_uint64(part->json);
	else if (type && btf_is_float(type))
		amount = json_object_get_double(part->json);
	else if (!json_object_is_type(part->json, json_type_string))
		amount = json_object_get_int64(part->json);
	else
		return;
	add(walk, part, is_unsigned && counts ? METRIC_COUNTER : METRIC_GAUGE, &amount);
}

static void add_part(const struct walk *walk, const struct part_of *part);

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the JSON */
static void add_elements(const struct walk *walk, const struct part_of *array,
			 const struct btf_type *type)
{
	for (size_t i = 0; i < json_object_array_length(array->json); i++) {
		struct part_of part = { field_at(&walk->value, &array->field, type, i),
					json_object_array_get_idx(array->json, i), array->path,
					.arrays = array->arrays + 1 };
		char *labels = xasprintf("%s,index%.0u=\"%zu\"", array->labels,
					 array->arrays ? part.arrays : 0, i);

		part.labels = labels;
		part.unit = field_unit(&walk->value, &part.field);
		add_part(walk, &part);
		free(labels);
	}
}

/* NOLINTNEXTLINE(misc-no-recursion): likewise */
static void add_members(const struct walk *walk, const struct part_of *outer,
			const struct btf_type *type)
{
	enum unit unit = UNIT_NONE;

	for (uint32_t i = 0; i < field_count(type); i++) {
		struct part_of part = *outer;
		char *path;

		part.field = field_at(&walk->value, &outer->field, type, i);
		part.unit = field_unit(&walk->value, &part.field);
		/* A share of the member before it. */
		part.unit = unit =
			part.unit == UNIT_PART || part.unit == UNIT_USED ? unit : part.unit;
		/* Names with an underscore first are scratch. */
		if (part.field.name[0] == '_')
			continue;
		part.json = json_object_object_get(outer->json, part.field.name);
		path = xasprintf("%s%s%s", outer->path, *outer->path ? "." : "", part.field.name);
		part.path = path;
		add_part(walk, &part);
		free(path);
	}
}

/* NOLINTNEXTLINE(misc-no-recursion): likewise */
static void add_part(const struct walk *walk, const struct part_of *part)
{
	size_t size;
	const struct btf_type *type = field_type(&walk->value, &part->field, &size);

	if (!part->json || unit_is_name(part->unit))
		return;
	if (unit_is_hist(part->unit))
		add_histogram(walk, part);
	else if (type && json_object_is_type(part->json, json_type_array))
		add_elements(walk, part, type);
	else if (type && json_object_is_type(part->json, json_type_object))
		add_members(walk, part, type);
	else
		add_number(walk, part, type);
}

/* Prometheus has its own use for some names, and so has this file. */
static void put_key_label(FILE *out, struct text *so_far, const char *member, json_object *value)
{
	static const char *const reserved[] = {
		"", "job", "instance", "le", "quantile", "context"
	};
	char *name = series_word(member), *text = json_plain_text(value), *label;
	bool is_free = !strchr("0123456789", name[0]) && strncmp(name, "index", 5) != 0;

	for (size_t i = 0; i < ARRAY_SIZE(reserved); i++)
		is_free &= strcmp(name, reserved[i]) != 0;
	label = xasprintf(",%s%s=\"", is_free ? "" : "key_", name);
	fflush(out);
	while (strstr(so_far->data, label)) {
		char *longer = xasprintf(",key_%s", label + 1);

		free(label);
		label = longer;
	}
	*strchr(label, '=') = 0;
	series_put_label(out, label + 1,
			 json_object_is_type(value, json_type_string) ?
				 json_object_get_string(value) :
				 text);
	free(label);
	free(text);
	free(name);
}

static char *entry_labels(const struct walk *walk, const struct entry *entry)
{
	json_object *key = value_to_json(&walk->key, entry->key);
	enum unit unit = unit_of(&walk->key, NULL);
	struct text text;
	FILE *out = text_open(&text);

	fputs(walk->labels, out);
	if (json_object_is_type(key, json_type_object)) {
		json_object_object_foreach(key, name, member)
			put_key_label(out, &text, name, member);
	} else if (walk->def->storage != STORAGE_ARRAY || walk->def->max_entries > 1) {
		put_key_label(out, &text, unit_noun(unit) ?: "key", key);
	}
	if (entry->context >= 0)
		fprintf(out, ",context=\"%d\"", entry->context);
	json_object_put(key);
	return text_close(&text);
}

static bool is_untouched(const struct walk *walk, const char *value)
{
	return walk->def->storage == STORAGE_ARRAY && walk->def->max_entries > 1 && !value[0] &&
	       !memcmp(value, value + 1, walk->value.size - 1);
}

static void add_entry(void *arg, const struct entry *entry)
{
	const struct walk *walk = arg;
	struct part_of whole = { .field.type = walk->value.type,
				 .path = walk->def->section ? "" : walk->def->name,
				 .unit = unit_of(&walk->value, NULL) };
	char *labels;

	if (is_untouched(walk, entry->value))
		return;
	whole.labels = labels = entry_labels(walk, entry);
	whole.json = value_to_json(&walk->value, entry->value);
	add_part(walk, &whole);
	json_object_put(whole.json);
	free(labels);
}

void metrics_add_map(struct session *session, struct store *store, struct series_set *set,
		     const char *labels)
{
	struct walk walk = { set, store->def, key_shape(session, store->def),
			     value_shape(session, store->def), labels };

	store->ops->each(store, NULL, add_entry, &walk);
}
