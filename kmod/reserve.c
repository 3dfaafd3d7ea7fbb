// SPDX-License-Identifier: GPL-2.0
/*
 * Taking the pool from the page allocator at load.
 *
 * We walk memory a block at a time and claim each block whose contents can be
 * moved away. The walk ends at the first run of blocks that is long enough. If
 * there is none, the longest runs that it met make up the pool.
 */
#include "gpumap.h"

#include <linux/log2.h>
#include <linux/memory_hotplug.h>
#include <linux/nodemask.h>
#include <linux/sched/signal.h>
#include <linux/sizes.h>
#include <linux/vmstat.h>

#include "compat.h"

#define DEFAULT_POOL_PAGES ((unsigned long)SZ_128M >> PAGE_SHIFT)

/* Before 5.19, a claim fails if any other page of its max-order block is unmovable, as ours are. */
#define BLOCK_PAGES ((unsigned long)MAX_ORDER_NR_PAGES)

/* A zone this small, like x86's 16 MiB for ISA DMA, exists for devices that have no other. */
#define SCARCE_ZONE_PAGES (SZ_64M >> PAGE_SHIFT)

/* What we own, longest first. The spare slot is for a run that is about to displace another. */
static struct gpumap_range claimed[GPUMAP_MAX_EXTENTS + 1];
static unsigned int nr_claimed;
static unsigned long claimed_pages;

/* The rest of the system, the GPU's driver above all, keeps a quarter of RAM besides CMA. */
static unsigned long spare_pages(void)
{
	long keep = totalram_pages() / 4 + global_zone_page_state(NR_FREE_CMA_PAGES);

	return max(si_mem_available() - keep, 0L);
}

static bool claim_block(struct zone *zone, unsigned long start, unsigned long pages)
{
	unsigned long pfn;

	if (pages > spare_pages())
		return false;

	/* alloc_contig_range() trusts its caller about holes and the borders of zones. */
	for (pfn = start; pfn < start + pages; pfn++) {
		struct page *page = pfn_to_online_page(pfn);

		if (!page || PageReserved(page) || page_zone(page) != zone)
			return false;
	}

	/* It refuses CMA blocks itself, since we do not ask as CMA. */
	return !gpumap_alloc_contig_range(start, start + pages, GFP_KERNEL | __GFP_NOWARN);
}

/* Gives back the end of the shortest run. A page that a driver holds is freed when it lets go. */
static void give_back(unsigned long pages)
{
	struct gpumap_range *run = &claimed[nr_claimed - 1];

	claimed_pages -= pages;
	while (pages--) {
		put_page(pfn_to_page(run->pfn + --run->pages));
		cond_resched();
	}
	if (!run->pages)
		nr_claimed--;
}

/* Adds a run to those that we own, and keeps only the longest that make up @want pages. */
static void keep_run(struct gpumap_range run, unsigned long want)
{
	unsigned int i;

	if (!run.pages)
		return;

	for (i = nr_claimed++; i && claimed[i - 1].pages < run.pages; i--)
		claimed[i] = claimed[i - 1];
	claimed[i] = run;
	claimed_pages += run.pages;

	if (nr_claimed > GPUMAP_MAX_EXTENTS)
		give_back(claimed[nr_claimed - 1].pages);
	while (claimed_pages > want)
		give_back(min(claimed_pages - want, claimed[nr_claimed - 1].pages));
}

static bool search_is_over(unsigned long want)
{
	return (nr_claimed && claimed[0].pages == want) || fatal_signal_pending(current);
}

static void search_zone(struct zone *zone, unsigned long want)
{
	unsigned long pfn = ALIGN(zone->zone_start_pfn, BLOCK_PAGES);
	struct gpumap_range run = { .pfn = pfn };

	for (; pfn < zone_end_pfn(zone) && !search_is_over(want); pfn += BLOCK_PAGES) {
		unsigned long pages = min(BLOCK_PAGES, want - run.pages);
		bool got = claim_block(zone, pfn, pages);

		if (got)
			run.pages += pages;
		if (!got || run.pages == want) {
			keep_run(run, want);
			run = (struct gpumap_range){ .pfn = pfn + BLOCK_PAGES };
		}
		cond_resched();
	}
	keep_run(run, want);
}

/*
 * High zones go first, to spare those that 32-bit devices need. ZONE_MOVABLE is
 * left out: a long-term pin tries to migrate such pages, and ours cannot move.
 */
static void search(unsigned long want, int node)
{
	int index, nid;

	for (index = ZONE_NORMAL; index >= 0; index--) {
		for_each_online_node(nid) {
			struct zone *zone = &NODE_DATA(nid)->node_zones[index];

			if ((node == NUMA_NO_NODE || node == nid) &&
			    zone_managed_pages(zone) >= SCARCE_ZONE_PAGES)
				search_zone(zone, want);
		}
	}
}

/*
 * A claim needs its whole block to be movable. With 64 KiB pages a block is
 * 512 MiB, so there may be none, but most pools then fit in one allocation.
 */
static void allocate_whole(unsigned long want, int node)
{
	gfp_t gfp = GFP_KERNEL | __GFP_NOWARN | (node == NUMA_NO_NODE ? 0 : __GFP_THISNODE);
	unsigned int order = order_base_2(want);
	struct page *page = alloc_pages_node(node, gfp, order);

	if (!page)
		return;
	split_page(page, order);
	keep_run((struct gpumap_range){ page_to_pfn(page), BIT(order) }, want);
}

static int check_request(unsigned long want, int node)
{
	if (!IS_ENABLED(CONFIG_CONTIG_ALLOC)) {
		pr_err("this kernel lacks CONFIG_CONTIG_ALLOC: use a device-tree pool\n");
		return -EOPNOTSUPP;
	}
	if (node != NUMA_NO_NODE &&
	    (node < 0 || node >= MAX_NUMNODES || !node_state(node, N_MEMORY))) {
		pr_err("node=%d is not a NUMA node with memory\n", node);
		return -EINVAL;
	}
	if (want > spare_pages()) {
		pr_err("a pool of %lu MiB would starve the machine: lower pool_size to %lu MiB or less\n",
		       gpumap_mib(want), gpumap_mib(spare_pages()));
		return -ENOMEM;
	}
	return 0;
}

/* Even after a failure, the caller must call gpumap_unreserve(). */
int gpumap_reserve(void)
{
	unsigned long want = gpumap_param_pool_pages;
	unsigned int i;
	int err;

	if (!want)
		want = min(DEFAULT_POOL_PAGES, totalram_pages() / 4);
	err = check_request(want, gpumap_param_node);
	if (err)
		return err;

	search(want, gpumap_param_node);
	if (!search_is_over(want) && want <= BLOCK_PAGES)
		allocate_whole(want, gpumap_param_node);
	if (claimed_pages < want) {
		pr_err("found only %lu of %lu MiB in long runs outside CMA and movable memory: load the module earlier in boot, or lower pool_size\n",
		       gpumap_mib(claimed_pages), gpumap_mib(want));
		err = -ENOMEM;
	}

	for (i = 0; !err && i < nr_claimed; i++)
		err = gpumap_pool_add(claimed[i]);
	return err;
}

void gpumap_unreserve(void)
{
	while (nr_claimed)
		give_back(claimed[nr_claimed - 1].pages);
}
