// SPDX-License-Identifier: MIT
/* The module's allocator, built for user space, against a model with a flag for each page. */
#include <kselftest_harness.h>

#include "tools/bench/pool_random.h"
#include "tools/bench/pool_shim/linux/kernel.h"

#include "kmod/place.h"

#define EXTENTS 3
#define MAX_PAGES 16000 /* room for small, medium and large buffers */
#define HELD 24

struct model {
	struct gpumap_runs extents[EXTENTS];
	struct gpumap_runs_node nodes[EXTENTS][2 * MAX_PAGES];
	bool used[EXTENTS][MAX_PAGES];
};

struct buffer {
	unsigned long pfn;
	unsigned long pages;
};

static struct model model;

/* Extents lie at odd addresses, longest first, and touch, so that a run might wrongly span two. */
static void model_init(uint64_t *rng)
{
	unsigned long pfn = 1 + random_below(rng, 5000), pages = MAX_PAGES;

	memset(model.used, 0, sizeof(model.used));
	memset(model.nodes, 0xa5, sizeof(model.nodes));
	for (int i = 0; i < EXTENTS; i++, pfn += pages) {
		pages = 1 + random_below(rng, pages);
		gpumap_runs_init(&model.extents[i], pfn, pages, model.nodes[i]);
	}
}

/* The most pages that are free from a multiple of @align on. */
static unsigned long model_longest(int extent, unsigned long align)
{
	const struct gpumap_runs *runs = &model.extents[extent];
	unsigned long run = 0, longest = 0;

	for (unsigned long i = runs->pages; i--;) {
		run = model.used[extent][i] ? 0 : run + 1;
		if (!((runs->pfn + i) & (align - 1)) && run > longest)
			longest = run;
	}
	return longest;
}

static bool model_has_room(unsigned long pages, unsigned long align)
{
	for (int i = 0; i < EXTENTS; i++)
		if (model_longest(i, align) >= pages)
			return true;
	return false;
}

/* Returns false unless @buffer lies in one extent, and all its pages change state. */
static bool mark(struct buffer buffer, bool used)
{
	for (int i = 0; i < EXTENTS; i++) {
		struct gpumap_runs *runs = &model.extents[i];
		unsigned long first = buffer.pfn - runs->pfn;

		if (first >= runs->pages)
			continue;
		if (first + buffer.pages > runs->pages ||
		    memchr(&model.used[i][first], used, buffer.pages))
			return false;
		memset(&model.used[i][first], used, buffer.pages);
		gpumap_runs_mark(runs, buffer.pfn, buffer.pages, !used);
		return gpumap_runs_longest(runs) == model_longest(i, 1);
	}
	return false;
}

TEST(a_buffer_gets_free_aligned_pages_exactly_when_there_are_some)
{
	unsigned long placed = 0, refused = 0;

	for (uint64_t seed = 1; seed <= 100; seed++) {
		struct buffer held[HELD] = { { 0 } };
		uint64_t rng = seed;

		model_init(&rng);
		for (int step = 0; step < 300; step++) {
			struct buffer *buffer = &held[random_below(&rng, HELD)];
			unsigned long pages = 1 + random_below(&rng, 1 << random_below(&rng, 15));
			unsigned long align =
				random_below(&rng, 2) ? 1 : 1 << random_below(&rng, 12);
			bool found;

			ASSERT_TRUE(!buffer->pages || mark(*buffer, false));
			found = gpumap_place(model.extents, EXTENTS, pages, align, &buffer->pfn);
			buffer->pages = found ? pages : 0;
			ASSERT_EQ(model_has_room(pages, align), found);
			ASSERT_TRUE(!found || (buffer->pfn % align == 0 && mark(*buffer, true)));
			placed += found;
			refused += !found;
		}
	}
	EXPECT_GT(placed, 10000);
	EXPECT_GT(refused, 1000);
}

#define MIB 256UL /* in pages */
#define POOL (256 * MIB)

/* Returns the MiB at which a buffer goes, in a full pool with these holes, or -1. */
static long placed_at(unsigned long mib, const unsigned long holes[3][2])
{
	static struct gpumap_runs_node nodes[2 * POOL];
	struct gpumap_runs pool;
	unsigned long pfn;

	gpumap_runs_init(&pool, 0, POOL, nodes);
	gpumap_runs_mark(&pool, 0, POOL, false);
	for (int i = 0; i < 3; i++)
		gpumap_runs_mark(&pool, holes[i][0] * MIB, (holes[i][1] - holes[i][0]) * MIB, true);
	return gpumap_place(&pool, 1, mib * MIB, 1, &pfn) ? (long)(pfn / MIB) : -1;
}

TEST(small_buffers_go_low_large_ones_high_and_medium_ones_spare_long_runs)
{
	static const unsigned long holes[3][2] = { { 10, 50 }, { 100, 116 }, { 200, 250 } };

	EXPECT_EQ(10, placed_at(1, holes));
	EXPECT_EQ(116 - 12, placed_at(12, holes));
	EXPECT_EQ(50 - 20, placed_at(20, holes));
	EXPECT_EQ(250 - 32, placed_at(32, holes));
	EXPECT_EQ(-1, placed_at(51, holes));
}

TEST_HARNESS_MAIN
