// SPDX-License-Identifier: MIT
/*
 * A span is what was launched between two marks. A kernel whose id lies between theirs is one of its
 * launches. The driver uses up ids of its own, so they cannot be counted off. But once all launches of
 * one kernel and shape in a span have finished, the lowest id is that of the first, and so on.
 *
 * A graph's nodes get their ids once, in a span that has nothing else. Its replays run one at a time,
 * each after a mark, so a node's kernel belongs to the last whose mark ran before it started.
 *
 * Nothing is guessed: a kernel that cannot be paired for certain is delivered with no origin.
 */
#include <stdlib.h>
#include <string.h>

#include "join.h"

/* Far more than the driver queues. Past them, the oldest have lost a kernel or a mark. */
#define MOST_SPANS 1024
#define MOST_UNPLACED (1 << 18)
#define MOST_REPLAYS 16384
#define MOST_GRAPHS (1 << 18)

#define NOT_RUN (-1)

struct launch {
	struct launch_kind kind; /* first, as both are sorted by it */
	uint64_t order, queued_ns;
	struct origin origin;
	bool is_out_of_turn;
};

struct span {
	uint64_t marks[2]; /* the numbers of those before and after it; 0 for none */
	int64_t ids[2]; /* theirs, or NOT_RUN */
	uint64_t graph; /* whose nodes got their ids in it, or 0 */
	uint64_t launched;
	vec(struct launch) launches;
	vec(struct finished) kernels;
	bool has_news, is_distrusted;
};

struct graph_ids {
	int64_t after, before;
	uint64_t graph;
};

struct replay {
	uint64_t mark, graph;
	uint64_t started; /* 0 until its mark has run */
	uint64_t queued_ns;
	struct origin origin;
	bool is_distrusted;
};

#define vec_remove(v, index, amount)                         \
	memmove(&(v).at[index], &(v).at[(index) + (amount)], \
		(((v).count -= (amount)) - (index)) * sizeof(*(v).at))

static void deliver(struct join *join, struct finished kernel, const struct origin *origin,
		    uint64_t queued_ns)
{
	kernel.origin = origin ? *origin : (struct origin){ 0 };
	kernel.queued_ns = queued_ns;
	join->deliver(join->arg, &kernel, origin);
}

static struct span *open_span(struct join *join)
{
	if (!join->spans.count)
		*vec_push(join->spans) = (struct span){ .ids = { 0, NOT_RUN } };
	return &join->spans.at[join->spans.count - 1];
}

/* A launch out of turn may get its id before the mark that was being launched just then. */
static void undo_last_mark(struct join *join)
{
	struct span *last = open_span(join), *earlier = last - 1;

	if (join->spans.count < 2 || last->ids[0] != NOT_RUN || earlier->marks[1] != last->marks[0])
		return;
	vec_for_each(launch, last->launches) {
		launch->order += earlier->launched;
		*vec_push(earlier->launches) = *launch;
	}
	earlier->launched += last->launched;
	earlier->is_distrusted |= last->is_distrusted || earlier->graph;
	earlier->marks[1] = earlier->graph = 0;
	free(last->launches.at);
	join->spans.count--;
}

static void add_launch(struct join *join, const struct journal_entry *entry)
{
	bool is_out_of_turn = entry->type == JOURNAL_LAUNCH_OUT_OF_TURN;
	struct span *span;

	if (is_out_of_turn)
		undo_last_mark(join);
	span = open_span(join);
	*vec_push(span->launches) =
		(struct launch){ entry->launch, span->launched++, entry->queued_ns, entry->origin,
				 is_out_of_turn };
}

/* No mark comes between a launch and its failure. */
static void take_launch_back(struct join *join, const struct journal_entry *entry)
{
	struct span *span = open_span(join);

	vec_for_each(launch, span->launches) {
		if (launch->origin.tid != entry->origin.tid ||
		    launch->queued_ns != entry->queued_ns)
			continue;
		*launch = span->launches.at[--span->launches.count];
		span->has_news = true;
		return;
	}
}

static void add_mark(struct join *join, const struct journal_entry *entry)
{
	const struct mark_entry *mark = &entry->mark;
	struct span *span = open_span(join);

	if (mark->replayed && join->replays.count == MOST_REPLAYS)
		vec_remove(join->replays, 0, MOST_REPLAYS / 2);
	if (mark->replayed)
		*vec_push(join->replays) =
			(struct replay){ mark->number,	   mark->replayed, 0,
					 entry->queued_ns, entry->origin,  false };
	/* A graph's ids are then mixed with those of launches. */
	span->is_distrusted |= mark->made && (span->launched || !mark->is_ordered);
	if (!mark->is_ordered)
		return;
	span->marks[1] = mark->number;
	span->graph = mark->made;
	*vec_push(join->spans) =
		(struct span){ .marks = { mark->number }, .ids = { NOT_RUN, NOT_RUN } };
}

void join_entry(struct join *join, const struct journal_entry *entry)
{
	if (entry->type == JOURNAL_LAUNCH || entry->type == JOURNAL_LAUNCH_OUT_OF_TURN)
		add_launch(join, entry);
	else if (entry->type == JOURNAL_LAUNCH_FAILED)
		take_launch_back(join, entry);
	else if (entry->type == JOURNAL_MARK)
		add_mark(join, entry);
}

static bool is_closed(const struct span *span)
{
	return span->ids[0] != NOT_RUN && span->ids[1] != NOT_RUN;
}

static void add_graph(struct join *join, const struct span *span)
{
	struct graph_ids *at;

	if (span->ids[1] == span->ids[0] + 1)
		return;
	if (join->graphs.count == MOST_GRAPHS)
		vec_remove(join->graphs, 0, MOST_GRAPHS / 2);
	for (at = vec_push(join->graphs); at > join->graphs.at && at[-1].after > span->ids[0]; at--)
		*at = at[-1];
	*at = (struct graph_ids){ span->ids[0], span->ids[1], span->graph };
}

static void mark_has_run(struct join *join, const struct finished *mark)
{
	vec_for_each(span, join->spans) {
		for (int end = 0; end < 2; end++) {
			if (span->marks[end] != mark->mark || span->ids[end] != NOT_RUN)
				continue;
			span->ids[end] = (int64_t)mark->id;
			if (span->graph && is_closed(span) && !span->is_distrusted)
				add_graph(join, span);
		}
	}
	for (size_t i = join->replays.count; i-- && join->replays.at[i].mark >= mark->mark;)
		if (join->replays.at[i].mark == mark->mark)
			join->replays.at[i].started = mark->started;
}

static int compare_with_graph(const void *id, const void *item)
{
	const struct graph_ids *graph = item;

	return (*(const int64_t *)id >= graph->before) - (*(const int64_t *)id <= graph->after);
}

static void deliver_node(struct join *join, const struct finished *kernel, uint64_t graph)
{
	for (size_t i = join->replays.count; i--;) {
		const struct replay *replay = &join->replays.at[i];

		if (replay->graph != graph || replay->started > kernel->started)
			continue;
		/* Notes that ran together have the start of only one. */
		if (replay->is_distrusted || (replay->started && kernel->timing == GPU_NOT_TIMED))
			break;
		if (replay->started)
			return deliver(join, *kernel, &replay->origin, replay->queued_ns);
	}
	deliver(join, *kernel, NULL, 0);
}

/* Returns false if it has to wait for a mark. */
static bool place(struct join *join, const struct finished *kernel)
{
	int64_t id = (int64_t)kernel->id;
	const struct graph_ids *graph = join->graphs.count ?
						bsearch(&id, join->graphs.at, join->graphs.count,
							sizeof(*graph), compare_with_graph) :
						NULL;
	bool may_fit = false;

	if (graph) {
		deliver_node(join, kernel, graph->graph);
		return true;
	}
	open_span(join);
	/* A kernel that was launched from the GPU has a negative id. */
	for (struct span *span = join->spans.at;
	     id > 0 && span < join->spans.at + join->spans.count; span++) {
		if (span->ids[0] >= id)
			break;
		if (span->ids[1] != NOT_RUN && span->ids[1] <= id) {
			may_fit = false;
		} else if (span->ids[0] == NOT_RUN || (span->marks[1] && span->ids[1] == NOT_RUN)) {
			may_fit = true;
		} else {
			*vec_push(span->kernels) = *kernel;
			span->has_news = true;
			return true;
		}
	}
	if (!may_fit)
		deliver(join, *kernel, NULL, 0);
	return !may_fit;
}

void join_record(struct join *join, const struct finished *record)
{
	if (record->mark)
		mark_has_run(join, record);
	else if (record->timing == GPU_TIMED_AROUND)
		join->deliver(join->arg, record, record->origin.pid);
	else
		*vec_push(join->unplaced) = *record;
}

static int compare_kinds(const struct launch_kind *a, const struct launch_kind *b)
{
	return memcmp(a, b, sizeof(*a));
}

static int compare_launches(const void *left, const void *right)
{
	const struct launch *a = left, *b = right;

	return compare_kinds(&a->kind, &b->kind) ?: (a->order > b->order) - (a->order < b->order);
}

static int compare_kernels(const void *left, const void *right)
{
	const struct finished *a = left, *b = right;

	return compare_kinds(&a->launch, &b->launch) ?: (a->id > b->id) - (a->id < b->id);
}

/* These are all of one kind. Returns false if more of the @kernels are to be waited for. */
static bool pair(struct join *join, const struct launch *launches, size_t launched,
		 const struct finished *kernels, size_t finished, bool is_last)
{
	bool in_order = finished == launched, all_alike = finished <= launched;

	if (finished < launched && !is_last)
		return false;
	for (size_t i = 0; i < launched; i++) {
		in_order &= !launches[i].is_out_of_turn;
		all_alike &= !memcmp(&launches[i].origin, &launches->origin, sizeof(struct origin));
	}
	for (size_t i = 0; i < finished; i++)
		deliver(join, kernels[i], in_order || all_alike ? &launches[i].origin : NULL,
			in_order ? launches[i].queued_ns : 0);
	return true;
}

static void settle_span(struct join *join, struct span *span, bool is_last)
{
	struct launch *launches = span->launches.at;
	struct finished *kernels = span->kernels.at;
	size_t l = 0, k = 0, launches_left = 0, kernels_left = 0;

	span->has_news = false;
	if (span->is_distrusted)
		span->launches.count = 0;
	if (!span->kernels.count)
		return;
	if (span->launches.count)
		qsort(launches, span->launches.count, sizeof(*launches), compare_launches);
	qsort(kernels, span->kernels.count, sizeof(*kernels), compare_kernels);
	while (k < span->kernels.count) {
		struct launch_kind kind = kernels[k].launch;
		size_t first_launch, first_kernel = k;

		while (l < span->launches.count && compare_kinds(&launches[l].kind, &kind) < 0)
			launches[launches_left++] = launches[l++];
		for (first_launch = l;
		     l < span->launches.count && !compare_kinds(&launches[l].kind, &kind);)
			l++;
		while (k < span->kernels.count && !compare_kinds(&kernels[k].launch, &kind))
			k++;
		if (pair(join, l > first_launch ? launches + first_launch : NULL, l - first_launch,
			 kernels + first_kernel, k - first_kernel, is_last))
			continue;
		while (first_launch < l)
			launches[launches_left++] = launches[first_launch++];
		while (first_kernel < k)
			kernels[kernels_left++] = kernels[first_kernel++];
	}
	while (l < span->launches.count)
		launches[launches_left++] = launches[l++];
	span->launches.count = launches_left;
	span->kernels.count = kernels_left;
}

static void settle(struct join *join, bool is_last)
{
	size_t kept = 0, waiting = join->unplaced.count, left = join->spans.count;

	vec_for_each(kernel, join->unplaced) {
		if (place(join, kernel))
			continue;
		if (is_last || waiting-- > MOST_UNPLACED)
			deliver(join, *kernel, NULL, 0);
		else
			join->unplaced.at[kept++] = *kernel;
	}
	join->unplaced.count = kept;

	kept = 0;
	vec_for_each(span, join->spans) {
		bool gives_up =
			is_last || (is_closed(span) && left > MOST_SPANS) || left > 16 * MOST_SPANS;

		if (span->has_news || gives_up)
			settle_span(join, span, gives_up);
		if (gives_up || (is_closed(span) && !span->launches.count)) {
			free(span->launches.at);
			free(span->kernels.at);
			left--;
		} else {
			join->spans.at[kept++] = *span;
		}
	}
	join->spans.count = kept;
}

void join_settle(struct join *join)
{
	settle(join, false);
}

void join_distrust(struct join *join)
{
	open_span(join);
	vec_for_each(span, join->spans)
		span->is_distrusted = span->has_news = true;
	vec_for_each(replay, join->replays)
		replay->is_distrusted = true;
}

void join_close(struct join *join)
{
	settle(join, true);
	free(join->spans.at);
	free(join->unplaced.at);
	free(join->graphs.at);
	free(join->replays.at);
}
