// SPDX-License-Identifier: MIT
/* The ioctl contract: layouts, growth, and the refusal of bad input. */
#include "abi_layout.h"
#include "fixture.h"

#define RESIZED(request, size) (((request) & ~IOCSIZE_MASK) | (size) << IOCSIZE_SHIFT)

TEST_F(gpumap, info_gives_version_features_and_an_empty_pool)
{
	struct gpumap_ioc_info info = pool_info();

	EXPECT_EQ(GPUMAP_ABI_VERSION, info.abi_version);
	EXPECT_EQ(PAGE, info.page_size);
	EXPECT_EQ(GPUMAP_FEATURE_SHARE | GPUMAP_FEATURE_EXPORT | GPUMAP_FEATURE_NEXT,
		  info.features);
	EXPECT_EQ(0, info.pool_used);
	EXPECT_EQ(POOL, info.largest_free);
}

TEST_F(gpumap, odd_sizes_round_up_to_whole_pages)
{
	static const size_t sizes[] = { 1, 4097, 65537 };

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		size_t rounded = (sizes[i] + PAGE - 1) / PAGE * PAGE;
		int by_ioctl = buffer_new(sizes[i]), by_mmap = buffer_open();
		char *addr = buffer_map(by_mmap, sizes[i]);

		ASSERT_GE(by_ioctl, 0);
		ASSERT_NE(NULL, addr);
		EXPECT_EQ(rounded, buffer_query(by_ioctl).size);
		EXPECT_EQ(rounded, buffer_query(by_mmap).size);
		EXPECT_GT(driver_pin(self->driver, addr, sizes[i], GPUMAP_TEST_PIN_LONGTERM), 0);
	}
}

TEST_F(gpumap, bad_requests_are_refused_and_leave_the_file_unsized)
{
	static const struct {
		struct gpumap_ioc_alloc alloc;
		int err;
	} cases[] = {
		{ { .size = 0 }, -EINVAL },
		{ { .size = 1, .align = 3 * MIB }, -EINVAL },
		{ { .size = 1, .flags = 1 }, -EINVAL },
		{ { .size = 1, .flags = 1ULL << 63 }, -EINVAL },
		{ { .size = 1, .label = "forged\ngpumap-id:\t7" }, -EINVAL },
		{ { .size = UINT64_MAX }, -ENOSPC },
		{ { .size = (1ULL << 44) + 1 }, -ENOSPC },
		{ { .size = 1, .align = 1ULL << 63 }, -ERANGE },
	};
	struct gpumap_ioc_alloc alloc;
	int fd = buffer_open();

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		alloc = cases[i].alloc;
		EXPECT_EQ(cases[i].err, call(fd, GPUMAP_IOC_ALLOC, &alloc)) TH_LOG("case %zu", i);
	}
	alloc = (struct gpumap_ioc_alloc){ .size = 1 };
	memset(alloc.label, 'x', sizeof(alloc.label));
	EXPECT_EQ(-EINVAL, call(fd, GPUMAP_IOC_ALLOC, &alloc));
	EXPECT_EQ(0, buffer_query(fd).size);
}

TEST_F(gpumap, a_buffer_is_sized_only_once)
{
	int fd = buffer_new(PAGE);

	EXPECT_EQ(-EBUSY, call(fd, GPUMAP_IOC_ALLOC, &(struct gpumap_ioc_alloc){ .size = MIB }));
	EXPECT_EQ(PAGE, pool_info().pool_used);
}

TEST_F(gpumap, an_unsized_file_cannot_be_shared_or_exported)
{
	int fd = buffer_open();

	EXPECT_EQ(-ENODATA, buffer_share(fd, 0));
	EXPECT_EQ(-ENODATA, buffer_export(fd));
}

TEST_F(gpumap, unknown_calls_and_flags_are_refused)
{
	struct gpumap_ioc_next next = { .flags = 1 };
	int fd = buffer_new(PAGE);

	EXPECT_EQ(-EINVAL, buffer_share(fd, GPUMAP_SHARE_READ_ONLY << 1));
	EXPECT_EQ(-EINVAL, call(fd, GPUMAP_IOC_EXPORT, &(struct gpumap_ioc_export){ 1 }));
	EXPECT_EQ(-EINVAL, call(fd, GPUMAP_IOC_NEXT, &next));
	EXPECT_EQ(-ENOTTY, call(fd, _IO(GPUMAP_IOC_MAGIC, 0x7f), NULL));
	EXPECT_EQ(-ENOTTY, call(fd, GPUMAP_IOC_INFO | IOC_IN, &next));
}

TEST_F(gpumap, bad_pointers_give_efault)
{
	int fd = buffer_open();

	EXPECT_EQ(-EFAULT, call(fd, GPUMAP_IOC_INFO, NULL));
	EXPECT_EQ(-EFAULT, call(fd, GPUMAP_IOC_ALLOC, NULL));
}

TEST_F(gpumap, a_longer_struct_is_taken_only_with_a_zero_tail)
{
	struct {
		struct gpumap_ioc_alloc alloc;
		uint64_t tail;
	} args = { { .size = 1 }, 1 };
	int fd = buffer_open();

	EXPECT_EQ(-E2BIG, call(fd, RESIZED(GPUMAP_IOC_ALLOC, sizeof(args)), &args));
	args.tail = 0;
	EXPECT_EQ(0, call(fd, RESIZED(GPUMAP_IOC_ALLOC, sizeof(args)), &args));
}

TEST_F(gpumap, a_longer_answer_gets_a_zero_tail)
{
	struct {
		struct gpumap_ioc_info info;
		uint64_t tail;
	} args = { .tail = UINT64_MAX };

	ASSERT_EQ(0, call(buffer_open(), RESIZED(GPUMAP_IOC_INFO, sizeof(args)), &args));
	EXPECT_EQ(POOL, args.info.pool_size);
	EXPECT_EQ(0, args.tail);
}

TEST_F(gpumap, nothing_beyond_a_shorter_struct_is_read_or_written)
{
	struct gpumap_ioc_alloc alloc = { .size = 1, .align = 3, .flags = 1 };
	struct gpumap_ioc_query query = { .flags = UINT64_MAX };
	int fd = buffer_open();

	ASSERT_EQ(0, call(fd, RESIZED(GPUMAP_IOC_ALLOC, sizeof(alloc.size)), &alloc));
	ASSERT_EQ(0, call(fd, RESIZED(GPUMAP_IOC_QUERY, sizeof(query.size)), &query));
	EXPECT_EQ(PAGE, query.size);
	EXPECT_EQ(UINT64_MAX, query.flags);
}

#ifdef __x86_64__
TEST_F(gpumap, a_32_bit_program_uses_the_same_structs)
{
	EXPECT_EQ(0, run("./abi32"));
}
#endif

TEST_HARNESS_MAIN
