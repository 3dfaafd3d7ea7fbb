// SPDX-License-Identifier: MIT
/*
 * To Perfetto, each SM is a process, each of the program's processes is one, and so is each ring whose
 * events have neither. In a process of the program's, a ring has a row for each stream or thread.
 *
 * Perfetto drops events of one thread that overlap, so a row gets as many threads, "slots", as it had
 * events at once. Only those of a thread of the program's may lie within each other.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "output.h"
#include "trace.h"
#include "units.h"

#define HEADER "{\"displayTimeUnit\":\"ns\",\"traceEvents\":["
#define MOST_SMS 4096
#define FIRST_SM_TRACK GPUMAP_MAX_MAPS
#define FIRST_PROCESS_TRACK (FIRST_SM_TRACK + MOST_SMS)
#define MOST_KEPT_SPANS 4096

struct span {
	uint64_t start, end;
};

struct slot {
	uint64_t thread; /* its number in the file */
	vec(struct span) spans; /* the outermost events; without nesting, only the last */
};

struct row {
	size_t ring;
	enum unit unit; /* UNIT_STREAM, UNIT_TID or UNIT_NONE */
	uint64_t owner;
	vec(struct slot) slots;
};

struct track {
	vec(struct row) rows;
};

struct process_track {
	uint64_t pid;
	struct track track;
};

struct trace {
	struct output_file file; /* its stream's lock covers all of this */
	uint64_t events, threads;
	struct track tracks[FIRST_PROCESS_TRACK];
	vec(struct process_track) processes;
};

struct slice {
	const char *name, *ring;
	uint64_t start, length;
	size_t track;
	uint64_t pid; /* or 0 */
	struct row row; /* with no slots */
};

static bool has_time(struct session *session, const struct store *store)
{
	struct shape shape = value_shape(session, store->def);
	struct field whole = { .type = shape.type };
	const struct btf_type *type;
	size_t size;

	if (store->ops != &ring_store)
		return false;
	type = field_type(&shape, &whole, &size);
	for (uint32_t i = 0; type && type_has_fields(type) && i < field_count(type); i++) {
		const char *name = field_at(&shape, &whole, type, i).name;

		if (*name && unit_of(&shape, name) == UNIT_TIME)
			return true;
	}
	return false;
}

/* The first member of each type places the slice. The others go into @args. */
static void read_slice(const struct shape *shape, json_object *value, struct slice *slice,
		       json_object *args)
{
	const char *text = NULL;
	unsigned int seen = 0;

	json_object_object_foreach(value, name, member) {
		enum unit unit = unit_of(shape, name);
		enum unit first = seen & 1U << unit ? UNIT_NONE : unit;
		uint64_t number = json_object_get_uint64(member);

		seen |= 1U << unit;
		if (!text && json_object_is_type(member, json_type_string))
			text = json_object_get_string(member);
		if (first == UNIT_KERNEL && member)
			slice->name = json_object_get_string(member);
		else if (first == UNIT_TIME)
			slice->start = number;
		else if (first == UNIT_NS)
			slice->length = number;
		else if (first == UNIT_SM && number < MOST_SMS)
			slice->track = FIRST_SM_TRACK + number;
		else
			json_object_object_add(args, name, json_object_get(member));
		if (first == UNIT_PID)
			slice->pid = number;
		if ((first == UNIT_STREAM || first == UNIT_TID) && !slice->row.unit)
			slice->row = (struct row){ slice->row.ring, first, number, { 0 } };
	}
	if (slice->track >= FIRST_SM_TRACK || !slice->pid)
		*slice = (struct slice){ slice->name, slice->ring, slice->start, slice->length,
					 .track = slice->track };
	slice->name = slice->name ?: slice->pid && text ? text : slice->ring;
}

static json_object *new_event(const char *phase, const char *name, size_t track, uint64_t thread)
{
	json_object *event = must(json_object_new_object());

	json_add_text(event, "ph", phase);
	json_add_text(event, "name", name);
	json_add_number(event, "pid", track + 1);
	json_add_number(event, "tid", thread);
	return event;
}

static void write_event(struct trace *trace, json_object *event)
{
	fputs(trace->events++ ? ",\n" : HEADER "\n", trace->file.out);
	json_print(trace->file.out, event);
}

static void write_name(struct trace *trace, json_object *event, char *name)
{
	json_add_text(json_add_object(event, "args"), "name", name);
	write_event(trace, event);
	free(name);
}

static struct track *track_of(struct trace *trace, struct slice *slice)
{
	size_t i = 0;

	if (!slice->pid)
		return &trace->tracks[slice->track];
	while (i < trace->processes.count && trace->processes.at[i].pid != slice->pid)
		i++;
	if (i == trace->processes.count)
		vec_push(trace->processes)->pid = slice->pid;
	slice->track = FIRST_PROCESS_TRACK + i;
	return &trace->processes.at[i].track;
}

static char *track_name(const struct slice *slice)
{
	if (slice->pid)
		return xasprintf("process %" PRIu64, slice->pid);
	return slice->track < FIRST_SM_TRACK ? xasprintf("%s", slice->ring) :
					       xasprintf("SM %zu", slice->track - FIRST_SM_TRACK);
}

static char *slot_name(const struct slice *slice, size_t slot)
{
	char more[32] = "";

	if (!slice->pid)
		return xasprintf("slot %zu", slot);
	if (slot)
		snprintf(more, sizeof(more), " (%zu)", slot + 1);
	if (slice->row.unit == UNIT_STREAM)
		return xasprintf("stream %#" PRIx64 ": %s%s", slice->row.owner, slice->ring, more);
	if (slice->row.unit == UNIT_TID)
		return xasprintf("thread %" PRIu64 ": %s%s", slice->row.owner, slice->ring, more);
	return xasprintf("%s%s", slice->ring, more);
}

static struct slot *new_slot(struct trace *trace, struct row *row, const struct slice *slice,
			     bool is_first)
{
	/* As in Linux, no two processes have a thread of the same number, nor of another's. */
	uint64_t thread = 1000000 + trace->threads++;

	if (is_first)
		write_name(trace, new_event("M", "process_name", slice->track, thread),
			   track_name(slice));
	write_name(trace, new_event("M", "thread_name", slice->track, thread),
		   slot_name(slice, row->slots.count));
	vec_push(row->slots)->thread = thread;
	return &row->slots.at[row->slots.count - 1];
}

/* How many of the slot's spans the slice would leave outside it. */
static size_t spans_before(const struct slot *slot, const struct slice *slice)
{
	size_t count = slot->spans.count;

	while (slice->row.unit == UNIT_TID && count &&
	       slot->spans.at[count - 1].start >= slice->start &&
	       slot->spans.at[count - 1].end <= slice->start + slice->length)
		count--;
	return count;
}

static void add_span(struct slot *slot, const struct slice *slice)
{
	struct span *spans = slot->spans.at;

	slot->spans.count = slice->row.unit == UNIT_TID ? spans_before(slot, slice) : 0;
	if (slot->spans.count == MOST_KEPT_SPANS) {
		spans[MOST_KEPT_SPANS / 2].start = spans->start;
		slot->spans.count /= 2;
		memcpy(spans, spans + slot->spans.count, slot->spans.count * sizeof(*spans));
	}
	*vec_push(slot->spans) = (struct span){ slice->start, slice->start + slice->length };
}

/* Events come about in the order that they end, for which the tightest fit needs fewest slots. */
static uint64_t take_slot(struct trace *trace, struct slice *slice)
{
	struct track *track = track_of(trace, slice);
	bool is_first = !track->rows.count;
	struct slot *best = NULL;
	struct row *row = NULL;
	uint64_t best_end = 0;

	vec_for_each(known, track->rows)
		if (known->ring == slice->row.ring && known->unit == slice->row.unit &&
		    known->owner == slice->row.owner)
			row = known;
	if (!row)
		*(row = vec_push(track->rows)) = slice->row;
	vec_for_each(slot, row->slots) {
		size_t before = spans_before(slot, slice);
		uint64_t end = before ? slot->spans.at[before - 1].end : 0;

		if (end <= slice->start && (!best || (end > best_end && row->unit != UNIT_TID))) {
			best = slot;
			best_end = end;
		}
	}
	best = best ?: new_slot(trace, row, slice, is_first);
	add_span(best, slice);
	return best->thread;
}

static void track_free(struct track *track)
{
	vec_for_each(row, track->rows) {
		vec_for_each(slot, row->slots)
			free(slot->spans.at);
		free(row->slots.at);
	}
	free(track->rows.at);
}

static void add_microseconds(json_object *event, const char *key, uint64_t ns)
{
	char text[32];

	snprintf(text, sizeof(text), "%" PRIu64 ".%03" PRIu64, ns / 1000, ns % 1000);
	json_object_object_add(event, key, json_object_new_double_s((double)ns / 1000, text));
}

static void trace_event(void *arg, const void *data, uint32_t size)
{
	const struct ring *ring = arg;
	const struct store *store = ring->store;
	struct session *session = ring->session;
	struct shape shape = value_shape(session, store->def);
	struct slice slice = { .ring = store->def->name,
			       .track = store->index,
			       .row.ring = store->index };
	struct trace *trace = session->trace;
	json_object *value, *args, *event;
	uint64_t thread;

	/* A record that is not of the ring's type has no time that can be found. */
	if (!data || size != shape.size)
		return print_event(arg, data, size);
	value = value_to_json(&shape, data);
	args = must(json_object_new_object());
	read_slice(&shape, value, &slice, args);

	flockfile(trace->file.out);
	thread = take_slot(trace, &slice);
	event = new_event("X", slice.name, slice.track, thread);
	json_add_text(event, "cat", store->def->name);
	add_microseconds(event, "ts", slice.start);
	add_microseconds(event, "dur", slice.length);
	json_object_object_add(event, "args", args);
	write_event(trace, event);
	funlockfile(trace->file.out);
	json_object_put(value);
}

int trace_open(struct session *session, const char *path)
{
	bool any = false;

	for (size_t i = 0; i < session->obj.maps.count; i++) {
		if (has_time(session, &session->runner.stores[i])) {
			session->runner.stores[i].on_event = trace_event;
			any = true;
		}
	}
	if (!any)
		return gpumap_fail(EINVAL,
				   "--trace: the probe sends no event that has a gpu_time_t\n"
				   "the ready-made probe `timeline` does");
	session->trace = xcalloc(1, sizeof(*session->trace));
	return output_file_open(&session->trace->file, path);
}

void trace_begin(struct session *session)
{
	if (session->trace)
		output_file_begin(&session->trace->file);
}

int trace_close(struct session *session)
{
	struct trace *trace = session->trace;
	int err;

	if (!trace)
		return 0;
	if (trace->events || trace->file.begun)
		fputs(trace->events ? "\n]}\n" : HEADER "\n]}\n", trace->file.out);
	err = output_file_close(&trace->file);
	if (!err && trace->events)
		warn("wrote %s, which https://ui.perfetto.dev opens", trace->file.path);
	for (size_t i = 0; i < ARRAY_SIZE(trace->tracks); i++)
		track_free(&trace->tracks[i]);
	vec_for_each(process, trace->processes)
		track_free(&process->track);
	free(trace->processes.at);
	free(trace);
	return err;
}
