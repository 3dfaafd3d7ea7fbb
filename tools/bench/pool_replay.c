// SPDX-License-Identifier: MIT
/*
 * How often a 33 MB frame finds no room although that much is free.
 *
 * A trace is drawn from the mix, and both policies replay the same one. It keeps the pool near a
 * chosen level: below the level it allocates, and above it frees the buffer that is next due.
 */
#include "pool.h"

#include <err.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pool_mix.h"
#include "pool_random.h"

#define STEPS 1000000
#define NOWHERE (~0UL)

struct step {
	uint32_t buffer; /* the number of the step that allocated it */
	uint32_t pages;
};

struct live {
	double due;
	struct step step;
};

struct result {
	unsigned long asked;
	unsigned long failed;
	double fullness;
};

typedef bool (*policy_fn)(const struct gpumap_runs *pool, unsigned long pages, unsigned long *pfn);

static uint32_t to_pages(double bytes)
{
	return (uint32_t)ceil(bytes / (1 << PAGE_SHIFT));
}

static double draw_fraction(uint64_t *rng)
{
	return ldexp((double)(random_next(rng) >> 11), -53);
}

static struct live draw_buffer(uint64_t *rng, uint32_t step, double now)
{
	uint64_t ticket = random_below(rng, 1000);
	const struct kind *kind = mix;
	double range, bytes;

	for (; ticket >= kind->per_mille; kind++)
		ticket -= kind->per_mille;
	range = (double)kind->max_bytes / (double)kind->min_bytes;
	bytes = (double)kind->min_bytes * pow(range, draw_fraction(rng));
	return (struct live){ now - kind->lifetime * log1p(-draw_fraction(rng)),
			      { step, to_pages(bytes) } };
}

/* @live is kept in order, with the next to be freed at its end. */
static void draw_trace(struct step *trace, unsigned int percent, uint64_t rng)
{
	struct live *live = must_allocate(POOL_PAGES, sizeof(*live));
	unsigned long count = 0, used = 0, now = 0;

	for (uint32_t i = 0; i < STEPS; i++) {
		if (used * 100 < POOL_PAGES * percent) {
			struct live born = draw_buffer(&rng, i, (double)now++);
			unsigned long at = count++;

			for (; at && live[at - 1].due < born.due; at--)
				live[at] = live[at - 1];
			live[at] = born;
			trace[i] = born.step;
			used += trace[i].pages;
		} else {
			trace[i] = live[--count].step;
			used -= trace[i].pages;
		}
	}
	free(live);
}

static bool take_first(unsigned long pfn, unsigned long pages, void *first)
{
	(void)pages;
	*(unsigned long *)first = pfn;
	return true;
}

static bool place_first_fit(const struct gpumap_runs *pool, unsigned long pages, unsigned long *pfn)
{
	return gpumap_runs_walk(pool, pages, take_first, pfn);
}

static bool place_as_module(const struct gpumap_runs *pool, unsigned long pages, unsigned long *pfn)
{
	return gpumap_place(pool, 1, pages, 1, pfn);
}

/* A byte for each page checks the allocator's tree from outside. */
static void mark(struct gpumap_runs *pool, char *taken, unsigned long pfn, unsigned long pages,
		 bool take)
{
	if (pfn + pages > POOL_PAGES || memchr(taken + pfn, take, pages))
		errx(1, "the allocator gave out pages that were not free, at page %lu", pfn);
	memset(taken + pfn, take, pages);
	gpumap_runs_mark(pool, pfn, pages, !take);
}

static struct result replay(const struct step *trace, policy_fn place)
{
	unsigned long *where = must_allocate(STEPS, sizeof(*where)), used = 0;
	char *taken = must_allocate(POOL_PAGES, 1);
	struct result result = { 0 };
	struct gpumap_runs pool;

	pool_init(&pool);
	for (uint32_t i = 0; i < STEPS; i++) {
		unsigned long pages = trace[i].pages, *pfn = &where[trace[i].buffer];
		bool allocates = trace[i].buffer == i;

		if (allocates && !place(&pool, pages, pfn))
			*pfn = NOWHERE;
		if (allocates && pages == to_pages(FRAME_4K_RGBA) && pages <= POOL_PAGES - used) {
			result.asked++;
			result.failed += *pfn == NOWHERE;
		}
		if (*pfn != NOWHERE) {
			mark(&pool, taken, *pfn, pages, allocates);
			used = allocates ? used + pages : used - pages;
		}
		result.fullness += 100.0 * (double)used / POOL_PAGES / STEPS;
	}
	free(pool.nodes);
	free(taken);
	free(where);
	return result;
}

static void print_row(unsigned int percent, const char *policy, struct result result)
{
	printf("  %4u%%  %-9s %8.1f%% %9lu %7lu %7.2f%%\n", percent, policy, result.fullness,
	       result.asked, result.failed, 100.0 * (double)result.failed / (double)result.asked);
}

void report_failures(uint64_t seed)
{
	struct step *trace = must_allocate(STEPS, sizeof(*trace));

	printf("pool: requests for 33 MB made while that much of 512 MiB was free, in %d operations\n",
	       STEPS);
	printf("  level  policy    mean use  requests  failed\n");
	for (unsigned int percent = 60; percent <= 75; percent += 5) {
		draw_trace(trace, percent, seed);
		print_row(percent, "gpumap", replay(trace, place_as_module));
		print_row(percent, "first-fit", replay(trace, place_first_fit));
	}
	free(trace);
}
