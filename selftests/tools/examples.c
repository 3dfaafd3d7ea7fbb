// SPDX-License-Identifier: MIT
/* The two examples: around an empty kernel on each executor, and in the unmodified vector add. */
#include "kselftest_harness.h"

#include "command.h"

EXECUTORS(empty_kernel)

/* How many of @threads, in blocks of @block, have an index that ends in @digit. */
static int64_t with_digit(int threads, int block, int digit)
{
	return (int64_t)threads / block * ((block + 9 - digit) / 10);
}

TEST_F(empty_kernel, counter_counts_and_says_which_executor_ran)
{
	struct outcome o = shell("%s --grid 5,2 --block 33 counter.bpf.o", EXEC);

	ASSERT_STATUS(0, o);
	EXPECT_EQ(0, o.other_lines);
	EXPECT_EQ(330, map_value(&o, "calls", 0));
	EXPECT_EQ(1, record_count(&o, "print"));
	EXPECT_STREQ("vector_add: 5 blocks of 33 threads",
		     text_at(record(&o, "print", NULL), "/text"));
	EXPECT_STREQ(variant->on_gpu ? "gpu" : "cpu",
		     text_at(record(&o, "summary", NULL), "/executor"));
	EXPECT_HAS(o.err, variant->on_gpu ? "on the GPU" : "not on a GPU");
}

TEST_F(empty_kernel, host_maps_has_shared_and_own_values)
{
	struct outcome o = shell("%s --grid 3 --block 33 host_maps.bpf.o", EXEC);
	json_object *own = member(record(&o, "map", "per_thread"), "/entries/0/value");

	ASSERT_STATUS(0, o);
	for (int key = 0; key < 10; key++)
		EXPECT_EQ(with_digit(99, 33, key), map_value(&o, "shared_counter", key));
	ASSERT_EQ(99, length_of(own));
	for (int thread = 0; thread < 99; thread++) {
		EXPECT_EQ(1, number_at(own, "/%d/calls", thread));
		EXPECT_EQ(thread % 33, number_at(own, "/%d/thread_index", thread));
	}
}

FIXTURE(vector_add){};

FIXTURE_VARIANT(vector_add)
{
	int threads, block;
};

FIXTURE_VARIANT_ADD(vector_add, 1){ 1, 1 };
FIXTURE_VARIANT_ADD(vector_add, 33){ 33, 33 };
FIXTURE_VARIANT_ADD(vector_add, 1048576){ 1 << 20, 256 };

FIXTURE_SETUP(vector_add)
{
	NEED_CUDA_PROGRAM("vector_add");
	NEED_GPU();
}

FIXTURE_TEARDOWN(vector_add)
{
}

TEST_F(vector_add, output_is_unchanged_and_counts_are_exact)
{
	struct outcome bare = shell("./vector_add %d 3", variant->threads);
	struct outcome o =
		shell("gpumap run --json counter.bpf.o -- ./vector_add %d 3", variant->threads);
	json_object *own;

	ASSERT_STATUS(0, bare);
	ASSERT_STATUS(0, o);
	EXPECT_HAS(o.err, bare.out);
	EXPECT_EQ(3LL * variant->threads, map_value(&o, "calls", 0));
	EXPECT_GT(map_value(&o, "total_ns", 0), 0);
	EXPECT_EQ(3, record_count(&o, "print"));

	o = shell("gpumap run --json --threads 2K host_maps.bpf.o -- ./vector_add %d 3",
		  variant->threads);
	ASSERT_STATUS(0, o);
	EXPECT_HAS(o.err, bare.out);
	for (int key = 0; key < 10; key++)
		EXPECT_EQ(3 * with_digit(variant->threads, variant->block, key),
			  map_value(&o, "shared_counter", key));
	own = member(record(&o, "map", "per_thread"), "/entries/0/value");
	ASSERT_EQ(variant->threads < 2048 ? variant->threads : 2048, length_of(own));
	for (size_t thread = 0; thread < length_of(own); thread++)
		ASSERT_EQ(3, number_at(own, "/%zu/calls", thread));
	EXPECT_EQ(variant->threads < 2048 ? 0 : variant->threads,
		  number_at(record(&o, "summary", NULL), "/threads/needed"));
}

TEST(a_probe_that_matches_nothing_fails_with_the_nearest_name)
{
	struct outcome o;

	NEED_CUDA_PROGRAM("vector_add");
	o = shell("gpumap %s ./vector_add", no_gpu() ? "ptx print.bpf.o" : "run print.bpf.o --");
	ASSERT_STATUS(125, o);
	EXPECT_HAS(o.err, "no kernel matches `step`");
	EXPECT_HAS(o.err, "_Z10vector_addPKfS0_Pfi");
}

TEST_HARNESS_MAIN
