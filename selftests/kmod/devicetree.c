// SPDX-License-Identifier: MIT
/* A pool from a reserved-memory region, in a guest booted with the Jetson overlay. */
#include "fixture.h"

#define DRIVER "/sys/bus/platform/drivers/gpumap/"

TEST_F(gpumap, the_region_is_the_pool_whatever_pool_size_says)
{
	log_clear();
	ASSERT_EQ(0, load_both("pool_size=8M"));
	EXPECT_EQ(POOL, pool_info().pool_size);
	EXPECT_STREQ("device-tree\n", read_text(STATS "source"));
	EXPECT_TRUE(log_has("pool_size and node are ignored"));
}

TEST_F(gpumap, buffers_stay_valid_and_reserved_across_unbind_and_bind)
{
	int fd = buffer_new(POOL / 2);
	char *kept, *fresh;

	ASSERT_EQ(0, write_text(DRIVER "unbind", "gpumap"));
	EXPECT_EQ(-ENOENT, buffer_open());
	kept = buffer_map(fd, POOL / 2);
	ASSERT_NE(NULL, kept);
	memset(kept, 'k', POOL / 2);
	ASSERT_EQ(0, munmap(kept, POOL / 2));

	ASSERT_EQ(0, write_text(DRIVER "bind", "gpumap"));
	fresh = buffer_map(buffer_open(), POOL / 2);
	ASSERT_NE(NULL, fresh);
	memset(fresh, 'f', POOL / 2);
	EXPECT_EQ(-ENOSPC, buffer_new(1));
	EXPECT_TRUE(is_filled(buffer_map(fd, POOL / 2), POOL / 2, 'k'));
}

TEST_F(gpumap, pages_pinned_before_a_reload_wait_and_are_then_zeroed)
{
	int fd = buffer_open(), pin;
	char *addr = buffer_map(fd, POOL);
	struct gpumap_ioc_next held;

	memset(addr, 'o', POOL);
	pin = driver_pin(self->driver, addr + MIB, 2 * MIB, GPUMAP_TEST_PIN_NVMAP);
	munmap(addr, POOL);
	close(fd);
	ASSERT_EQ(0, write_text(DRIVER "unbind", "gpumap"));
	ASSERT_EQ(0, load_both(""));

	held = buffer_describe(1);
	EXPECT_EQ(GPUMAP_STATE_WAITING, held.state);
	EXPECT_EQ(2 * MIB, held.size);
	EXPECT_STREQ("pinned before load", held.label);

	ASSERT_EQ(0, driver_unpin(self->driver, pin));
	addr = buffer_map(buffer_open(), POOL);
	ASSERT_NE(NULL, addr);
	EXPECT_TRUE(is_filled(addr, POOL, 0));
}

TEST_HARNESS_MAIN
