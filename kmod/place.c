// SPDX-License-Identifier: GPL-2.0
/*
 * Where a new buffer goes.
 *
 * A pinned buffer can never be moved, so placement is our only defence against
 * fragmentation. Small buffers take the lowest hole that fits, which packs the
 * long-lived ones together at the bottom. Large buffers take the top of the
 * tightest run, which keeps them away from the small ones and spares long runs.
 *
 * The allocator benchmark builds this file too, so keep to <linux/kernel.h>.
 */
#include "place.h"

#include <asm/page.h>

/* Few runs this long fit in a pool, so a large request can afford to compare them all. */
#define LARGE_PAGES ((8UL << 20) >> PAGE_SHIFT)

struct search {
	unsigned long pages;
	unsigned long align;
	unsigned long pfn;
	unsigned long run_pages; /* of the run that @pfn is in; 0 until one is found */
};

static bool take_lowest(unsigned long pfn, unsigned long pages, void *data)
{
	struct search *search = data;
	unsigned long gap = -pfn & (search->align - 1);

	if (gap > pages - search->pages)
		return false;
	search->pfn = pfn + gap;
	search->run_pages = pages;
	return true;
}

static bool note_tightest(unsigned long pfn, unsigned long pages, void *data)
{
	struct search *search = data;
	unsigned long top = (pfn + pages - search->pages) & ~(search->align - 1);

	if (top >= pfn && (!search->run_pages || pages <= search->run_pages)) {
		search->pfn = top;
		search->run_pages = pages;
	}
	return false;
}

/*
 * Chooses @pfn for @pages, a multiple of @align, and changes nothing. @extents
 * come longest first, and are tried from the other end to keep the long ones whole.
 */
bool gpumap_place(const struct gpumap_runs *extents, unsigned int nr_extents, unsigned long pages,
		  unsigned long align, unsigned long *pfn)
{
	gpumap_run_fn policy = pages < LARGE_PAGES ? take_lowest : note_tightest;
	struct search search = { .pages = pages, .align = align };

	while (nr_extents--)
		if (gpumap_runs_walk(&extents[nr_extents], pages, policy, &search))
			break;

	*pfn = search.pfn;
	return search.run_pages;
}
