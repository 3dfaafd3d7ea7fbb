// SPDX-License-Identifier: MIT
/* What it costs to free one small buffer and allocate another, as the live ones grow tenfold. */
#include "pool.h"

#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include <gpumap/ioctl.h>

#include "pool_random.h"

#define FEW 1000UL
#define MANY (10 * FEW)
#define MAX_PAGES 4
#define ROUNDS 7

struct buffer {
	unsigned long pages;
	unsigned long handle;
};

struct subject {
	const char *name;
	unsigned long swaps; /* in one round */
	void (*allocate)(struct buffer *buffer);
	void (*release)(const struct buffer *buffer);
	bool (*is_empty)(void);
};

static struct gpumap_runs pool;

static void tree_allocate(struct buffer *buffer)
{
	if (!gpumap_place(&pool, 1, buffer->pages, 1, &buffer->handle))
		errx(1, "the allocator found no room in a pool that is mostly free");
	gpumap_runs_mark(&pool, buffer->handle, buffer->pages, false);
}

static void tree_release(const struct buffer *buffer)
{
	gpumap_runs_mark(&pool, buffer->handle, buffer->pages, true);
}

static bool tree_is_empty(void)
{
	return gpumap_runs_longest(&pool) == POOL_PAGES;
}

static int device_open(void)
{
	int fd = open(GPUMAP_DEVICE, O_RDWR | O_CLOEXEC);

	if (fd < 0)
		err(1, "cannot open " GPUMAP_DEVICE);
	return fd;
}

static void device_allocate(struct buffer *buffer)
{
	struct gpumap_ioc_alloc alloc = { .size = buffer->pages << PAGE_SHIFT };
	int fd = device_open();

	if (ioctl(fd, GPUMAP_IOC_ALLOC, &alloc))
		err(1, "cannot hold %lu small buffers: raise pool_size", MANY);
	buffer->handle = fd;
}

static void device_release(const struct buffer *buffer)
{
	close((int)buffer->handle);
}

static bool device_is_empty(void)
{
	struct gpumap_ioc_info info;
	int fd = device_open();
	bool empty = !ioctl(fd, GPUMAP_IOC_INFO, &info) && !info.pool_used;

	close(fd);
	return empty;
}

static double cpu_nanoseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return 1e9 * (double)now.tv_sec + (double)now.tv_nsec;
}

static void fill(const struct subject *subject, struct buffer *buffer, uint64_t *rng)
{
	buffer->pages = 1 + random_below(rng, MAX_PAGES);
	subject->allocate(buffer);
}

static double time_swaps(const struct subject *subject, unsigned long live, uint64_t rng)
{
	struct buffer *buffers = must_allocate(live, sizeof(*buffers));
	double start, elapsed;

	for (unsigned long i = 0; i < live; i++)
		fill(subject, &buffers[i], &rng);

	start = cpu_nanoseconds();
	for (unsigned long i = 0; i < subject->swaps; i++) {
		struct buffer *buffer = &buffers[random_below(&rng, live)];

		subject->release(buffer);
		fill(subject, buffer, &rng);
	}
	elapsed = cpu_nanoseconds() - start;

	for (unsigned long i = 0; i < live; i++)
		subject->release(&buffers[i]);
	free(buffers);
	if (!subject->is_empty())
		errx(1, "the pool is not empty after every buffer was freed");
	return elapsed / (double)subject->swaps;
}

/* The two sizes take turns, and each keeps its best round, so that noise favours neither. */
static void report(const struct subject *subject, uint64_t seed)
{
	double few = 0, many = 0;

	for (int round = 0; round < ROUNDS; round++) {
		double with_few = time_swaps(subject, FEW, seed);
		double with_many = time_swaps(subject, MANY, seed);

		if (!round || with_few < few)
			few = with_few;
		if (!round || with_many < many)
			many = with_many;
	}
	printf("pool: a free and an allocation %s\n", subject->name);
	printf("  %.0f ns among %lu live buffers, %.0f ns among %lu: %.2f x\n", few, FEW, many,
	       MANY, many / few);
}

void report_allocator_cost(uint64_t seed)
{
	static const struct subject tree = { "in the allocator alone", 200000, tree_allocate,
					     tree_release, tree_is_empty };

	pool_init(&pool);
	report(&tree, seed);
	free(pool.nodes);
}

void report_device_cost(uint64_t seed)
{
	static const struct subject device = { "through " GPUMAP_DEVICE, 10000, device_allocate,
					       device_release, device_is_empty };
	struct rlimit files;

	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = MANY + 64;
	if (files.rlim_max < files.rlim_cur)
		files.rlim_max = files.rlim_cur;
	if (setrlimit(RLIMIT_NOFILE, &files))
		err(1, "cannot have %lu files open", MANY);
	if (!device_is_empty())
		errx(1, "the pool is in use, and this benchmark needs it to itself");
	report(&device, seed);
}
