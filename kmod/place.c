// SPDX-License-Identifier: GPL-2.0
/*
 * Where a new buffer goes.
 *
 * A pinned buffer can never be moved, so placement is our only defence against
 * fragmentation. There are three kinds of buffer:
 *
 * - Small ones take the lowest hole that fits, which packs the long-lived ones
 *   together at the bottom.
 * - Large ones stack down from the top, so the hole that one leaves fits the next.
 * - Medium ones keep out of runs that a large one could use, if they can. They
 *   take the top of a run, which leaves its bottom to the small ones.
 *
 * The allocator benchmark builds this file too, so keep to <linux/kernel.h>.
 */
#include "place.h"

#include <asm/page.h>

/*
 * A 4K frame is medium in NV12 (12 MB) and large in RGBA (33 MB). Few runs of
 * either length fit in a pool, so such a request can afford to look at them all.
 */
#define MEDIUM_PAGES ((8UL << 20) >> PAGE_SHIFT)
#define LARGE_PAGES ((24UL << 20) >> PAGE_SHIFT)

struct search {
	unsigned long pages;
	unsigned long align;
	unsigned long pfn;
	bool found;
};

static bool take_bottom(struct search *search, unsigned long pfn, unsigned long pages)
{
	unsigned long gap = -pfn & (search->align - 1);

	if (gap > pages - search->pages)
		return false;
	search->pfn = pfn + gap;
	search->found = true;
	return true;
}

static bool take_top(struct search *search, unsigned long pfn, unsigned long pages)
{
	unsigned long top = (pfn + pages - search->pages) & ~(search->align - 1);

	if (top < pfn)
		return false;
	search->pfn = top;
	search->found = true;
	return true;
}

static bool place_small(unsigned long pfn, unsigned long pages, void *search)
{
	return take_bottom(search, pfn, pages);
}

/* The lowest short run, or else the lowest long one. */
static bool place_medium(unsigned long pfn, unsigned long pages, void *data)
{
	struct search *search = data;

	if (pages < LARGE_PAGES)
		return take_top(search, pfn, pages);
	if (!search->found)
		take_top(search, pfn, pages);
	return false;
}

/* The walk goes upwards, so the highest run has the last word. */
static bool place_large(unsigned long pfn, unsigned long pages, void *search)
{
	take_top(search, pfn, pages);
	return false;
}

static gpumap_run_fn policy_for(unsigned long pages)
{
	if (pages < MEDIUM_PAGES)
		return place_small;
	return pages < LARGE_PAGES ? place_medium : place_large;
}

/*
 * Chooses @pfn for @pages, a multiple of @align, and changes nothing. @extents
 * come longest first, and are tried from the other end to keep the long ones whole.
 */
bool gpumap_place(const struct gpumap_runs *extents, unsigned int nr_extents, unsigned long pages,
		  unsigned long align, unsigned long *pfn)
{
	struct search search = { .pages = pages, .align = align };

	while (nr_extents-- && !search.found)
		gpumap_runs_walk(&extents[nr_extents], pages, policy_for(pages), &search);

	*pfn = search.pfn;
	return search.found;
}
