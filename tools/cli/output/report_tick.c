// SPDX-License-Identifier: MIT
/* The summary's part on the GPU's timer, whose tick is 32 ns on some GPUs and 1,024 ns on others. */
#include <stdlib.h>
#include <string.h>

#include "output.h"
#include "units.h"

/* With such a tick, it is told of even if no map's types show that it matters. */
#define COARSE_TICK_NS 1000
#define NO_COUNT SIZE_MAX

/* Where a value has a gpu_ns_t, with the gpu_count_t before it if any, or a gpu_ns_hist_t. */
struct duration {
	size_t offset, size, count_offset;
	bool is_hist;
};

struct tick_search {
	const struct map_def *def;
	uint64_t tick_ns;
	vec(struct duration) durations;
	bool found;
};

static void note_field(struct tick_search *search, const struct shape *shape, struct field field,
		       enum unit unit, size_t *count_offset)
{
	size_t size;

	if (!field_type(shape, &field, &size) || field.bits || size < sizeof(uint64_t))
		return;
	if (unit == UNIT_COUNT)
		*count_offset = field.offset / 8;
	else if (unit == UNIT_NS || unit == UNIT_NS_HIST)
		*vec_push(search->durations) =
			(struct duration){ field.offset / 8, size, *count_offset,
					   unit == UNIT_NS_HIST };
}

static void find_durations(struct tick_search *search, const struct shape *shape)
{
	struct field whole = { .type = shape->type };
	size_t size, count_offset = NO_COUNT;
	const struct btf_type *type = field_type(shape, &whole, &size);

	note_field(search, shape, whole, unit_of(shape, NULL), &count_offset);
	for (uint32_t i = 0; type && type_has_fields(type) && i < field_count(type); i++) {
		struct field field = field_at(shape, &whole, type, i);

		if (*field.name)
			note_field(search, shape, field, unit_of(shape, field.name), &count_offset);
	}
}

static uint64_t word_at(const char *value, size_t offset)
{
	uint64_t word;

	memcpy(&word, value + offset, sizeof(word));
	return word;
}

/* A sum with no count may be zero because nothing was added to it. */
static bool is_finer(const struct duration *duration, const char *value, uint64_t tick_ns)
{
	uint64_t ns = word_at(value, duration->offset), count;

	for (size_t slot = 0;
	     duration->is_hist && slot < duration->size / 8 && 1ULL << slot <= tick_ns; slot++)
		if (word_at(value, duration->offset + 8 * slot))
			return true;
	count = duration->count_offset == NO_COUNT ? ns != 0 :
						     word_at(value, duration->count_offset);
	return !duration->is_hist && count && ns / count < tick_ns;
}

static void search_entry(void *arg, const struct entry *entry)
{
	struct tick_search *search = arg;

	for (size_t thread = 0; thread < search->def->threads; thread++)
		vec_for_each(duration, search->durations)
			search->found |= is_finer(duration,
						  (const char *)entry->value +
							  thread * search->def->value_size,
						  search->tick_ns);
}

static bool has_finer(struct session *session, struct store *store, uint64_t tick_ns)
{
	struct tick_search search = { .def = store->def, .tick_ns = tick_ns };
	struct shape shape = value_shape(session, store->def);

	if (store->ops && store->ops->each && !store->def->read_only)
		find_durations(&search, &shape);
	if (search.durations.count)
		store->ops->each(store, NULL, search_entry, &search);
	free(search.durations.at);
	return search.found;
}

void report_tick(struct session *session, json_object *summary)
{
	uint32_t tick_ns = session->runner.totals.tick_ns;
	json_object *list;

	if (!tick_ns)
		return;
	json_add_number(summary, "timer_tick_ns", tick_ns);
	list = json_add_array(summary, "finer_than_tick");
	for (size_t i = 0; i < session->obj.maps.count; i++) {
		struct store *store = &session->runner.stores[i];

		/* The host's clock is finer, and a graph's copies take it no time. */
		if (store->def->counts_calls || !has_finer(session, store, tick_ns))
			continue;
		json_object_array_add(list, json_text(store->def->name));
		warn("`%s` has times under %u ns, the tick of this GPU's timer, which cannot measure those",
		     store->def->name, tick_ns);
	}
	if (!json_object_array_length(list) && tick_ns >= COARSE_TICK_NS)
		warn("this GPU's timer ticks every %u ns, so each time may be off by that much",
		     tick_ns);
}
