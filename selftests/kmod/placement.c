// SPDX-License-Identifier: MIT
/* Where buffers go, and how a failure says why there was no room. */
#include "fixture.h"

TEST_F(gpumap, requested_alignment_is_physical)
{
	static const size_t sizes[] = { 1, MIB + 1, 9 * MIB + 1 };

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		for (size_t align = 1; align <= 8 * MIB; align *= 8) {
			int before = buffer_new(PAGE),
			    fd = buffer_new_with(sizes[i], align * 2, "");
			void *addr = buffer_map(fd, PAGE);

			ASSERT_NE(NULL, addr);
			ASSERT_NE(0, phys_of(addr));
			EXPECT_EQ(0, phys_of(addr) % (align * 2));
			munmap(addr, PAGE);
			close(fd);
			close(before);
		}
	}
}

TEST_F(gpumap, a_full_pool_is_told_from_a_fragmented_one)
{
	int fds[POOL / MIB];

	for (size_t i = 0; i < ARRAY_SIZE(fds); i++) {
		fds[i] = buffer_new(MIB);
		ASSERT_GE(fds[i], 0);
	}
	EXPECT_EQ(-ENOSPC, buffer_new(1));
	EXPECT_EQ(-ENOSPC, map_error(buffer_open(), PAGE, RW, MAP_SHARED, 0));

	for (size_t i = 0; i < ARRAY_SIZE(fds); i += 2)
		close(fds[i]);
	EXPECT_EQ(-ERANGE, buffer_new(MIB + 1));
	EXPECT_EQ(MIB, pool_info().largest_free);
	EXPECT_EQ(2, read_number(STATS "failed_full"));
	EXPECT_EQ(1, read_number(STATS "failed_fragmented"));

	close(fds[1]);
	EXPECT_GE(buffer_new(3 * MIB), 0);
}

TEST_F(gpumap, small_buffers_made_between_frames_leave_the_room_whole)
{
	const size_t frame = 12000000;
	int first = buffer_new(frame), kept = buffer_new(PAGE);
	int second = buffer_new(frame), also_kept = buffer_new(PAGE);

	ASSERT_GE(kept, 0);
	ASSERT_GE(also_kept, 0);
	ASSERT_EQ(0, close(first));
	ASSERT_EQ(0, close(second));
	EXPECT_EQ(POOL - 2 * PAGE, pool_info().largest_free);
}

TEST_HARNESS_MAIN
