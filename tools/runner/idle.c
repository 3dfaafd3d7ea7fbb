// SPDX-License-Identifier: MIT
#include <string.h>

#include "idle.h"

static void join_older_half(struct busy_time *busy)
{
	size_t pairs = busy->count / 4;

	for (size_t i = 0; i < pairs; i++) {
		struct stretch a = busy->at[2 * i], b = busy->at[2 * i + 1];

		busy->at[i] = (struct stretch){ a.start, b.end, a.idle + b.idle + b.start - a.end };
	}
	memmove(&busy->at[pairs], &busy->at[2 * pairs],
		(busy->count - 2 * pairs) * sizeof(*busy->at));
	busy->count -= pairs;
}

static uint64_t extent(const struct busy_time *busy)
{
	return busy->count ? busy->at[busy->count - 1].end - busy->at->start : 0;
}

/* Only a kernel that has outlasted thousands can end inside a joined stretch. Its gaps count as even. */
static uint64_t idle_outside(const struct stretch *stretch, uint64_t start, uint64_t end)
{
	uint64_t outside = (start > stretch->start ? start - stretch->start : 0) +
			   (end < stretch->end ? stretch->end - end : 0);

	return stretch->idle ? (uint64_t)((unsigned __int128)stretch->idle * outside /
					  (stretch->end - stretch->start)) :
			       0;
}

int64_t busy_add(struct busy_time *busy, uint64_t start, uint64_t end)
{
	struct stretch whole = { start, end, 0 };
	uint64_t was_extent = extent(busy), was_busy = 0;
	size_t first, last;

	if (!busy->at)
		busy->at = xcalloc(MOST_STRETCHES, sizeof(*busy->at));
	if (busy->count == MOST_STRETCHES)
		join_older_half(busy);
	for (last = busy->count; last && busy->at[last - 1].start > end;)
		last--;
	for (first = last; first && busy->at[first - 1].end >= start; first--) {
		const struct stretch *met = &busy->at[first - 1];

		was_busy += met->end - met->start - met->idle;
		whole.idle += idle_outside(met, start, end);
		whole.start = met->start < whole.start ? met->start : whole.start;
		whole.end = met->end > whole.end ? met->end : whole.end;
	}
	memmove(&busy->at[first + 1], &busy->at[last], (busy->count - last) * sizeof(whole));
	busy->at[first] = whole;
	busy->count += first + 1 - last;
	return (int64_t)(extent(busy) - was_extent -
			 (whole.end - whole.start - whole.idle - was_busy));
}
