// SPDX-License-Identifier: GPL-2.0
/*
 * The free runs of an extent, as a segment tree over its pages.
 *
 * The tree's shape depends only on the extent's size. So an operation costs the
 * same however many buffers there are, and freeing needs no memory. A node that
 * is all free or all used speaks for its whole span: the nodes below it are
 * stale until a change splits it. Recursion is at most 31 small frames deep.
 *
 * The allocator benchmark builds this file too, so keep to <linux/kernel.h>.
 */
#include "runs.h"

/* A node and the pages that it covers. Nodes are stored in pre-order. */
struct span {
	struct gpumap_runs_node *node;
	u32 start;
	u32 pages;
};

static struct span whole(const struct gpumap_runs *runs)
{
	return (struct span){ runs->nodes, 0, runs->pages };
}

static struct span lower_half(struct span span)
{
	return (struct span){ span.node + 1, span.start, span.pages / 2 };
}

static struct span upper_half(struct span span)
{
	u32 lower = span.pages / 2;

	return (struct span){ span.node + 1 + gpumap_runs_nodes(lower), span.start + lower,
			      span.pages - lower };
}

static bool is_all_free(struct span span)
{
	return span.node->longest == span.pages;
}

static void fill(struct span span, bool free)
{
	u32 run = free ? span.pages : 0;

	*span.node = (struct gpumap_runs_node){ run, run, run };
}

static void join(struct span span, struct span lower, struct span upper)
{
	span.node->head = lower.node->head + (is_all_free(lower) ? upper.node->head : 0);
	span.node->tail = upper.node->tail + (is_all_free(upper) ? lower.node->tail : 0);
	span.node->longest =
		max3(lower.node->longest, upper.node->longest, lower.node->tail + upper.node->head);
}

static void mark(struct span span, u32 start, u32 end, bool free)
{
	struct span lower = lower_half(span), upper;

	if (start <= span.start && end >= span.start + span.pages) {
		fill(span, free);
		return;
	}

	upper = upper_half(span);
	if (is_all_free(span) || !span.node->longest) {
		fill(lower, is_all_free(span));
		fill(upper, is_all_free(span));
	}
	if (start < upper.start)
		mark(lower, start, end, free);
	if (end > upper.start)
		mark(upper, start, end, free);
	join(span, lower, upper);
}

/* Starts with every page free. @nodes has room for gpumap_runs_nodes(@pages). */
void gpumap_runs_init(struct gpumap_runs *runs, unsigned long pfn, unsigned long pages,
		      struct gpumap_runs_node *nodes)
{
	*runs = (struct gpumap_runs){ pfn, pages, nodes };
	fill(whole(runs), true);
}

void gpumap_runs_mark(struct gpumap_runs *runs, unsigned long pfn, unsigned long pages, bool free)
{
	mark(whole(runs), pfn - runs->pfn, pfn - runs->pfn + pages, free);
}

struct walk {
	unsigned long base_pfn;
	unsigned long min_pages;
	gpumap_run_fn fn;
	void *data;
	u32 open; /* free pages just below the span being visited */
};

static bool report(const struct walk *walk, u32 end, u32 pages)
{
	return pages >= walk->min_pages &&
	       walk->fn(walk->base_pfn + end - pages, pages, walk->data);
}

static bool visit(struct walk *walk, struct span span)
{
	const struct gpumap_runs_node *node = span.node;

	if (is_all_free(span)) {
		walk->open += span.pages;
		return false;
	}
	if (node->longest >= walk->min_pages)
		return visit(walk, lower_half(span)) || visit(walk, upper_half(span));

	/* Nothing inside is long enough, but the runs across its two borders may be. */
	if (report(walk, span.start + node->head, walk->open + node->head))
		return true;
	walk->open = node->tail;
	return false;
}

/* Calls @fn for each run of at least @min_pages, lowest first. Returns true if @fn ended it. */
bool gpumap_runs_walk(const struct gpumap_runs *runs, unsigned long min_pages, gpumap_run_fn fn,
		      void *data)
{
	struct walk walk = { runs->pfn, min_pages, fn, data, 0 };

	return visit(&walk, whole(runs)) || report(&walk, runs->pages, walk.open);
}
