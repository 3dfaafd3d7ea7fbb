// SPDX-License-Identifier: MIT
/* Which memory the pool may take, in a guest with two equal NUMA nodes, CMA and a movable zone. */
#include "fixture.h"

/* Node 1 has the upper half of memory. Returns -1 if there is no such node. */
static int node_of(uint64_t phys)
{
	const char *zone = strstr(read_text("/proc/zoneinfo"), "Node 1,");
	const char *start = zone ? strstr(zone, "start_pfn:") : NULL;

	return start ? phys / PAGE >= strtoull(start + strlen("start_pfn:"), NULL, 10) : -1;
}

TEST_F(gpumap, the_pool_comes_from_the_chosen_node)
{
	for (int node = 0; node < 2; node++) {
		char params[64];
		int fd;

		snprintf(params, sizeof(params), "pool_size=8M node=%d", node);
		ASSERT_EQ(0, load_both(params));
		fd = buffer_new(PAGE);
		EXPECT_EQ(node, node_of(buffer_query(fd).phys));
		close(fd);
	}
}

static bool pins_in_place(int driver, size_t size)
{
	int fd = buffer_open();
	void *addr = buffer_map(fd, size);
	struct gpumap_test_pin pin = { .addr = (uintptr_t)addr,
				       .size = size,
				       .method = GPUMAP_TEST_PIN_LONGTERM };

	return !call(driver, GPUMAP_TEST_IOC_PIN, &pin) && pin.runs == 1 &&
	       pin.phys == buffer_query(fd).phys;
}

/* Loads the largest pool that @node gives, which must not be for want of memory elsewhere. */
static int load_largest_pool(int node)
{
	int err = -ENOMEM;

	for (int mib = 480; mib > 0 && err == -ENOMEM; mib -= 32) {
		char params[64];

		snprintf(params, sizeof(params), "pool_size=%dM node=%d", mib, node);
		err = load_both(params);
	}
	return err;
}

/* A long-term pin tries to move pages out of both, and would fail or never return. */
static void check_largest_pool(struct __test_metadata *_metadata, int driver, int node)
{
	size_t size;

	log_clear();
	ASSERT_EQ(0, load_largest_pool(node));
	EXPECT_TRUE(log_has("outside CMA and movable memory"));
	alarm(120);
	while ((size = pool_info().largest_free)) {
		ASSERT_TRUE(pins_in_place(driver, size));
	}
}

/* Debian's x86 kernels have no CMA for DMA. */
#ifdef __aarch64__
TEST_F(gpumap, the_largest_pool_takes_no_cma)
{
	ASSERT_GT(read_field("/proc/meminfo", "CmaTotal:"), 0);
	check_largest_pool(_metadata, self->driver, 0);
}
#endif

TEST_F(gpumap, the_largest_pool_takes_no_movable_memory)
{
	ASSERT_NE(NULL, strstr(read_text("/proc/buddyinfo"), "Node 1, zone  Movable"));
	check_largest_pool(_metadata, self->driver, 1);
}

TEST_HARNESS_MAIN
