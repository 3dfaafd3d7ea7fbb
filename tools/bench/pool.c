// SPDX-License-Identifier: MIT
/*
 * Usage: pool [--device] [--seed N]
 *
 * Benchmarks the module's allocator, built from the module's own source: how often a large frame
 * finds no room, and what an operation costs. With --device, the cost through /dev/gpumap.
 */
#include "pool.h"

#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

void *must_allocate(size_t count, size_t size)
{
	void *memory = calloc(count, size);

	if (!memory)
		errx(1, "out of memory");
	return memory;
}

void pool_init(struct gpumap_runs *pool)
{
	gpumap_runs_init(pool, 0, POOL_PAGES,
			 must_allocate(gpumap_runs_nodes(POOL_PAGES), sizeof(*pool->nodes)));
}

static uint64_t parse_seed(const char *text)
{
	uint64_t seed;
	char *end;

	errno = 0;
	seed = strtoull(text, &end, 10);
	if (errno || end == text || *end)
		errx(2, "the seed '%s' is not a number", text);
	return seed;
}

int main(int argc, char **argv)
{
	bool device = false;
	uint64_t seed = 1;

	for (int i = 1; i < argc; i++) {
		if (!strcmp(argv[i], "--device"))
			device = true;
		else if (!strcmp(argv[i], "--seed") && i + 1 < argc)
			seed = parse_seed(argv[++i]);
		else
			errx(2, "usage: pool [--device] [--seed N]");
	}

	if (device) {
		report_device_cost(seed);
	} else {
		report_failures(seed);
		report_allocator_cost(seed);
	}
	return 0;
}
