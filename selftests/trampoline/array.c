// SPDX-License-Identifier: MIT
/* Array maps as kernels use them. */
#include <pthread.h>

#include "selftests/userlib/fixture.h"

#include "launch.h"

#define ENTRIES 10
#define THREADS 100
#define VALUE_SIZE 16

RIG_FIXTURE_WITH(array, launch_start);
RIG_VARIANT(array, gpu, RIG_GPU);
RIG_VARIANT(array, gpu_uring, RIG_GPU | RIG_URING);
RIG_VARIANT(array, cpu, 0);
RIG_VARIANT(array, cpu_uring, RIG_URING);

static int create(enum gpumap_map_type type, struct gpumap_map **map, struct gpumap_array *array)
{
	struct gpumap_map_opts opts = { .sz = sizeof(opts) };
	int err;

	opts.threads = type == GPUMAP_MAP_PER_THREAD_ARRAY ? THREADS : 0;
	err = gpumap_map_create(type, sizeof(uint32_t), VALUE_SIZE, ENTRIES, &opts, map);
	return err ? err : gpumap_map_array(*map, launch_side(), array);
}

/* In all of its buffer past the header, so that a store beyond the last value shows too. */
static size_t words_set(struct gpumap_map *map)
{
	const uint64_t *words = gpumap_buf_ptr(gpumap_map_buf(map));
	size_t set = 0;

	for (size_t i = gpumap_map_info(map)->values_offset / 8;
	     i < gpumap_buf_size(gpumap_map_buf(map)) / 8; i++)
		set += words[i] != 0;
	return set;
}

TEST_F(array, bad_keys_and_flags_fail_and_touch_nothing)
{
	static const uint32_t types[] = { GPUMAP_MAP_ARRAY, GPUMAP_MAP_PER_THREAD_ARRAY };
	static const struct {
		uint32_t key;
		uint32_t flags;
		int result;
	} cases[] = {
		{ ENTRIES, GPUMAP_ANY, -E2BIG },    { 1U << 28, GPUMAP_ANY, -E2BIG },
		{ UINT32_MAX, GPUMAP_ANY, -E2BIG }, { 0, GPUMAP_NOEXIST, -EEXIST },
		{ 0, GPUMAP_EXIST + 1, -EINVAL },
	};

	for (size_t t = 0; t < ARRAY_SIZE(types); t++) {
		struct gpumap_array array;
		struct gpumap_map *map;

		ASSERT_OK(create(types[t], &map, &array));
		for (size_t c = 0; c < ARRAY_SIZE(cases); c++) {
			ASSERT_OK(LAUNCH(poke, LINEAR(3, 33), .array = array, .key = cases[c].key,
					 .flags = cases[c].flags));
			EXPECT_EQ(cases[c].key < ENTRIES ? totals.threads : 0, totals.right);
			for (uint64_t i = 0; i < totals.threads; i++)
				ASSERT_EQ(cases[c].result, outcomes[i].result);
			EXPECT_EQ(0, words_set(map));
		}
		/* The same kernel does store with a good key. */
		ASSERT_OK(LAUNCH(poke, LINEAR(1, 1), .array = array, .key = ENTRIES - 1));
		EXPECT_EQ(2, words_set(map));
	}
}

TEST_F(array, threads_out_of_range_fail_and_the_rest_own_their_values)
{
	struct shape shape = { .grid = { 2, 3, 2 }, .block = { 5, 3, 2 } };
	uint64_t values[THREADS][2];
	struct gpumap_array array;
	struct gpumap_map *map;
	uint32_t key = 4;

	ASSERT_OK(create(GPUMAP_MAP_PER_THREAD_ARRAY, &map, &array));
	ASSERT_OK(LAUNCH(poke, shape, .array = array, .key = key));
	ASSERT_GT(totals.threads, THREADS);
	ASSERT_OK(gpumap_map_lookup(map, &key, values));
	for (uint64_t i = 0; i < totals.threads; i++) {
		ASSERT_EQ(i < THREADS, outcomes[i].right);
		ASSERT_EQ(i < THREADS ? 0 : -E2BIG, outcomes[i].result);
		ASSERT_TRUE(i >= THREADS || (values[i][0] == i + 1 && values[i][1] == i + 1));
	}
	EXPECT_EQ(2 * THREADS, words_set(map));
}

static bool kernel_has_ended;

/* Sets key 1, which the kernel does not add to, and which shares a cache line with key 0. */
static void *update_meanwhile(void *map)
{
	uint64_t value = 77;
	uint32_t key = 1;

	do {
		if (gpumap_map_update(map, &key, &value, GPUMAP_ANY))
			return map;
		usleep(50);
	} while (!__atomic_load_n(&kernel_has_ended, __ATOMIC_RELAXED));
	return NULL;
}

TEST_F(array, hosts_base_and_the_kernels_adds_both_survive)
{
	struct gpumap_map_opts opts = { .sz = sizeof(opts), .access = GPUMAP_ACCESS_ADD64 };
	struct gpumap_map *map, *copy;
	struct gpumap_array array;
	uint64_t value = 1000000;
	uint32_t key = 0;
	pthread_t host;
	void *failed;

	ASSERT_OK(gpumap_map_create(GPUMAP_MAP_ARRAY, 4, 8, ENTRIES, &opts, &map));
	ASSERT_OK(gpumap_map_attach(map, &copy));
	ASSERT_OK(gpumap_map_array(copy, launch_side(), &array));
	ASSERT_OK(LAUNCH(count, LINEAR(7, 61), .array = array, .key = 1, .rounds = 3));
	ASSERT_OK(gpumap_map_update(map, &key, &value, GPUMAP_ANY));

	ASSERT_EQ(0, pthread_create(&host, NULL, update_meanwhile, map));
	EXPECT_EQ(0, LAUNCH(count, LINEAR(7, 61), .array = array, .key = 1, .rounds = 500));
	__atomic_store_n(&kernel_has_ended, true, __ATOMIC_RELAXED);
	ASSERT_EQ(0, pthread_join(host, &failed));
	EXPECT_EQ(NULL, failed);

	ASSERT_OK(gpumap_map_detach(map, copy));
	ASSERT_OK(gpumap_map_lookup(map, &key, &value));
	EXPECT_EQ(1000000 + 500 * totals.threads, value);
	key = 1;
	ASSERT_OK(gpumap_map_lookup(map, &key, &value));
	EXPECT_EQ(77, value);
}

TEST_HARNESS_MAIN
