// SPDX-License-Identifier: MIT
/* Array maps as the host uses them. ../trampoline/array.c has the kernels' side. */
#include "fixture.h"

#define ENTRIES 5
#define THREADS 3

RIG_FIXTURE(map);
RIG_VARIANT(map, cpu, 0);
RIG_VARIANT(map, cpu_uring, RIG_URING);

static int create(enum gpumap_map_type type, enum gpumap_map_access access, struct gpumap_map **map)
{
	struct gpumap_map_opts opts = { .sz = sizeof(opts), .access = access };

	opts.threads = type == GPUMAP_MAP_PER_THREAD_ARRAY ? THREADS : 0;
	return gpumap_map_create(type, sizeof(uint32_t), sizeof(uint64_t), ENTRIES, &opts, map);
}

static uint64_t *first_value(struct gpumap_map *copy)
{
	struct gpumap_array array;

	return gpumap_map_array(copy, GPUMAP_SIDE_CPU, &array) ? NULL : (uint64_t *)array.values;
}

TEST_F(map, iteration_finds_what_was_stored_for_each_thread)
{
	uint32_t key, seen = 0, *previous = NULL;
	uint64_t values[THREADS], one;
	struct gpumap_map *map;

	ASSERT_OK(create(GPUMAP_MAP_PER_THREAD_ARRAY, GPUMAP_ACCESS_PLAIN, &map));
	for (key = 0; key < ENTRIES; key++) {
		ASSERT_OK(gpumap_map_update(map, &key, (uint64_t[]){ key, 0, 7 }, GPUMAP_ANY));
		ASSERT_OK(gpumap_map_update_thread(map, &key, 1, &(uint64_t){ key + 100 },
						   GPUMAP_EXIST));
	}
	for (; !gpumap_map_next_key(map, previous, &key); previous = &key, seen++) {
		ASSERT_EQ(seen, key);
		ASSERT_OK(gpumap_map_lookup(map, &key, values));
		ASSERT_OK(gpumap_map_lookup_thread(map, &key, 2, &one));
		EXPECT_EQ(0, memcmp(values, (uint64_t[]){ key, key + 100, 7 }, sizeof(values)));
		EXPECT_EQ(7, one);
	}
	EXPECT_EQ(ENTRIES, seen);
}

TEST_F(map, keys_and_threads_out_of_range_fail_and_touch_nothing)
{
	static const uint32_t types[] = { GPUMAP_MAP_ARRAY, GPUMAP_MAP_PER_THREAD_ARRAY };

	for (size_t t = 0; t < ARRAY_SIZE(types); t++) {
		uint32_t keys[] = { ENTRIES, 1U << 29, UINT32_MAX }, good = ENTRIES - 1;
		uint32_t threads[] = { t ? THREADS : 1, 1U << 29, UINT32_MAX };
		uint64_t values[THREADS];
		struct gpumap_map *map;
		struct gpumap_buf *buf;
		void *before;

		ASSERT_OK(create(types[t], GPUMAP_ACCESS_PLAIN, &map));
		buf = gpumap_map_buf(map);
		before = memcpy(malloc(gpumap_buf_size(buf)), gpumap_buf_ptr(buf),
				gpumap_buf_size(buf));
		memset(values, 0xee, sizeof(values));
		for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
			EXPECT_FAILS(ENOENT, "out of range",
				     gpumap_map_lookup(map, &keys[i], values));
			EXPECT_FAILS(E2BIG, "out of range",
				     gpumap_map_update(map, &keys[i], values, 0));
			EXPECT_EQ(-ENOENT, gpumap_map_lookup_thread(map, &keys[i], 0, values));
			EXPECT_EQ(-E2BIG, gpumap_map_update_thread(map, &keys[i], 0, values, 0));
			EXPECT_EQ(-ENOENT,
				  gpumap_map_lookup_thread(map, &good, threads[i], values));
			EXPECT_EQ(-E2BIG,
				  gpumap_map_update_thread(map, &good, threads[i], values, 0));
		}
		EXPECT_EQ(-EEXIST, gpumap_map_update(map, &good, values, GPUMAP_NOEXIST));
		EXPECT_EQ(-EINVAL, gpumap_map_update(map, &good, values, GPUMAP_EXIST + 1));
		EXPECT_EQ(-EINVAL, gpumap_map_delete(map, &good));
		EXPECT_TRUE(rig_is_filled(values, sizeof(values), 0xee));
		EXPECT_EQ(0, memcmp(before, gpumap_buf_ptr(buf), gpumap_buf_size(buf)));
		free(before);
	}
}

TEST_F(map, impossible_shapes_are_refused)
{
	struct gpumap_map *map;

	EXPECT_EQ(-EOPNOTSUPP, gpumap_map_create(77777, 4, 8, 1, NULL, &map));
	EXPECT_EQ(-EINVAL, gpumap_map_create(GPUMAP_MAP_ARRAY, 8, 8, 1, NULL, &map));
	EXPECT_EQ(-EINVAL, gpumap_map_create(GPUMAP_MAP_ARRAY, 4, 0, 1, NULL, &map));
	EXPECT_EQ(-EINVAL, gpumap_map_create(GPUMAP_MAP_ARRAY, 4, 8, 0, NULL, &map));
	EXPECT_EQ(-E2BIG, gpumap_map_create(GPUMAP_MAP_PER_THREAD_ARRAY, 4, 8, ~0U, NULL, &map));
}

TEST_F(map, add_only_value_is_the_base_plus_each_copy)
{
	struct gpumap_map *map, *one, *two;
	uint64_t value = 1000;
	uint32_t key = 0;

	ASSERT_OK(create(GPUMAP_MAP_ARRAY, GPUMAP_ACCESS_ADD64, &map));
	ASSERT_OK(gpumap_map_attach(map, &one));
	ASSERT_OK(gpumap_map_attach(map, &two));
	*first_value(one) += 5;
	ASSERT_OK(gpumap_map_update(map, &key, &value, GPUMAP_ANY));
	*first_value(one) += 20;
	*first_value(two) += 3;
	ASSERT_OK(gpumap_map_detach(map, one));
	ASSERT_OK(gpumap_map_lookup(map, &key, &value));
	EXPECT_EQ(1023, value);
}

TEST_F(map, exclusive_map_is_busy_while_attached)
{
	struct gpumap_map *map, *copy;
	uint64_t value = 4;
	uint32_t key = 0;

	ASSERT_OK(create(GPUMAP_MAP_ARRAY, GPUMAP_ACCESS_EXCLUSIVE, &map));
	ASSERT_OK(gpumap_map_update(map, &key, &value, GPUMAP_ANY));
	ASSERT_OK(gpumap_map_attach(map, &copy));
	EXPECT_EQ(-EBUSY, gpumap_map_update(map, &key, &value, GPUMAP_ANY));
	*first_value(copy) *= 3;
	ASSERT_OK(gpumap_map_detach(map, copy));
	ASSERT_OK(gpumap_map_lookup(map, &key, &value));
	EXPECT_EQ(12, value);
}

TEST_F(map, import_shares_values_and_checks_the_header)
{
	struct gpumap_map *map, *other;
	struct gpumap_map_header *header;
	uint64_t value = 42;
	uint32_t key = 3;
	int fd;

	ASSERT_OK(create(GPUMAP_MAP_ARRAY, GPUMAP_ACCESS_PLAIN, &map));
	fd = gpumap_buf_fd(gpumap_map_buf(map));
	if (variant->flags & RIG_URING) {
		EXPECT_EQ(-EBADF, gpumap_map_import(fd, &other));
		return;
	}
	ASSERT_OK(gpumap_map_import(fd, &other));
	ASSERT_OK(gpumap_map_update(other, &key, &value, GPUMAP_ANY));
	EXPECT_EQ(42, first_value(map)[key]);

	header = gpumap_buf_ptr(gpumap_map_buf(map));
	header->max_entries = 1 << 20;
	EXPECT_EQ(-EINVAL, gpumap_map_import(fd, &other));
	header->version++;
	EXPECT_FAILS(EPROTO, "version", gpumap_map_import(fd, &other));
}

TEST_HARNESS_MAIN
