/* SPDX-License-Identifier: GPL-2.0 */
#ifndef GPUMAP_RUNS_H
#define GPUMAP_RUNS_H

#include <linux/kernel.h>

#define GPUMAP_RUNS_MAX_PAGES BIT(30)

/* The free runs in a span of pages: at its start, at its end, and the longest anywhere. */
struct gpumap_runs_node {
	u32 head;
	u32 tail;
	u32 longest;
};

/* Which pages of one extent are free. The caller does the locking. */
struct gpumap_runs {
	unsigned long pfn;
	unsigned long pages;
	struct gpumap_runs_node *nodes;
};

/* Gets one whole free run. Returns true to end the walk. */
typedef bool (*gpumap_run_fn)(unsigned long pfn, unsigned long pages, void *data);

static inline unsigned long gpumap_runs_nodes(unsigned long pages)
{
	return 2 * pages - 1;
}

static inline unsigned long gpumap_runs_longest(const struct gpumap_runs *runs)
{
	return runs->nodes[0].longest;
}

void gpumap_runs_init(struct gpumap_runs *runs, unsigned long pfn, unsigned long pages,
		      struct gpumap_runs_node *nodes);
void gpumap_runs_mark(struct gpumap_runs *runs, unsigned long pfn, unsigned long pages, bool free);
bool gpumap_runs_walk(const struct gpumap_runs *runs, unsigned long min_pages, gpumap_run_fn fn,
		      void *data);

#endif
