// SPDX-License-Identifier: MIT
/*
 * Usage: fragment [-- CMD...]
 *
 * In a guest with both modules loaded: fragments memory, and shows that huge
 * pages stop allocating while gpumap buffers do not. Fails if that is not so.
 * Then runs CMD, with memory still fragmented, and returns its status.
 */
#include "guest.h"

#include <err.h>

#define TRIES 20
#define HUGE_SIZE (2 * MIB)
#define MAP_HUGE_SIZE (21 << MAP_HUGE_SHIFT)
#define OVERCOMMIT "/sys/kernel/mm/hugepages/hugepages-2048kB/nr_overcommit_hugepages"

struct score {
	int allocated;
	int contiguous;
	int pinned; /* and still contiguous, at the same place */
};

static int driver;

static void score_mapping(struct score *score, void *addr, size_t size, int method)
{
	uint64_t phys = phys_of(addr);
	int pin;

	score->allocated++;
	score->contiguous += is_contiguous(addr, size);
	pin = driver_pin(driver, addr, size, method);
	if (pin > 0) {
		score->pinned += is_contiguous(addr, size) && phys_of(addr) == phys;
		driver_unpin(driver, pin);
	}
	munmap(addr, size);
}

static void *map_huge(size_t size)
{
	int flags = MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE | MAP_HUGETLB | MAP_HUGE_SIZE;
	void *addr = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, -1, 0);

	return addr == MAP_FAILED ? NULL : addr;
}

static void *map_gpumap(size_t size)
{
	int fd = buffer_open();
	void *addr = buffer_map(fd, size);

	close(fd);
	return addr;
}

/* Prints a row. Returns whether every column came to @expected. */
static bool row(const char *name, void *(*map)(size_t), size_t size, int expected)
{
	struct score score = { 0 };

	for (int i = 0; i < TRIES; i++) {
		void *addr = map(size);

		if (addr)
			score_mapping(&score, addr, size, i % GPUMAP_TEST_PIN_METHODS);
	}
	printf("  %2zu MiB %-10s %5d of %d %6d of %d %9d of %d\n", size / MIB, name,
	       score.allocated, TRIES, score.contiguous, TRIES, score.pinned, TRIES);
	return score.allocated == expected && score.contiguous == expected &&
	       score.pinned == expected;
}

static bool show_table(void)
{
	long long held;
	bool holds;

	printf("%-19s %11s %12s %15s\n", "fresh memory", "allocated", "contiguous",
	       "after pinning");
	holds = row("huge page", map_huge, HUGE_SIZE, TRIES);

	held = driver_fragment(driver);
	if (held < 0)
		err(1, "cannot fragment memory");
	printf("fragmented memory (%lld MiB held, %lld MiB still free)\n", held / (long long)MIB,
	       read_field("/proc/meminfo", "MemFree:") / 1024);

	holds &= row("huge page", map_huge, HUGE_SIZE, 0);
	for (size_t size = 2 * MIB; size <= 64 * MIB; size *= 2)
		holds &= row("gpumap", map_gpumap, size, TRIES);
	return holds;
}

int main(int argc, char **argv)
{
	pid_t child;

	if (argc > 1 && (argc == 2 || strcmp(argv[1], "--") != 0))
		errx(2, "usage: fragment [-- CMD...]");
	driver = driver_open();
	if (!in_guest() || driver < 0 || access(GPUMAP_DEVICE, F_OK))
		errx(1,
		     "needs a guest of selftests/vm/run with gpumap.ko and gpumap_test.ko loaded");
	if (write_text(OVERCOMMIT, "1"))
		errx(1, "this kernel has no 2 MiB huge pages to compare with");

	setlinebuf(stdout);
	if (!show_table())
		errx(1, "expected huge pages to fail only once fragmented, and gpumap never to");
	if (argc == 1)
		return 0;

	child = fork();
	if (child < 0)
		err(1, "fork");
	if (!child) {
		execvp(argv[2], argv + 2);
		err(127, "cannot run %s", argv[2]);
	}
	return exit_status(child);
}
