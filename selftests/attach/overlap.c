// SPDX-License-Identifier: MIT
/* smload and timeline on a GPU, with launches that run at the same time. */
#include "probing.h"

#define BLOCKS 500

static const char *const kernels[] = { "left", "right" };

FIXTURE(overlap){};

FIXTURE_VARIANT(overlap)
{
	const char *way;
};

FIXTURE_VARIANT_ADD(overlap, one){ "one" };
FIXTURE_VARIANT_ADD(overlap, streams){ "streams" };
FIXTURE_VARIANT_ADD(overlap, threads){ "threads" };
FIXTURE_VARIANT_ADD(overlap, graphs){ "graphs" };

SCRATCH_FIXTURE(overlap, NEED_GPU(); NEED_CUDA_PROGRAM("streams"))

/* A launch's tail is as long as its block 0, since the other SMs have next to nothing to do. */
TEST_F(overlap, smload_counts_every_launch_and_gives_no_wrong_tail)
{
	const int64_t ns = 200000;
	struct outcome o =
		shell("gpumap run --json smload -- ./streams %s 1000 4 %ld", variant->way, ns);

	ASSERT_STATUS(0, o);
	for (size_t i = 0; i < ARRAY_SIZE(kernels); i++) {
		int64_t known = counted(&o, "kernels", kernels[i], "known");
		int64_t tail = counted(&o, "kernels", kernels[i], "tail");

		EXPECT_EQ(500, counted(&o, "kernels", kernels[i], "launches"));
		/* A replay can overtake the publisher, while that reads the last one's notes. */
		EXPECT_GE(known, strcmp(variant->way, "graphs") ? 500 : 450);
		EXPECT_GE(tail, known * ns / 100 * 95);
		EXPECT_LE(tail, counted(&o, "kernels", kernels[i], "time_known"));
	}
}

/* Returns how many launches there are, after checking that each has each of its blocks. */
static int whole_launches(struct __test_metadata *_metadata, const struct outcome *o)
{
	int launches[2] = { 0 }, blocks[2][BLOCKS] = { 0 };

	for (size_t i = 0; i < length_of(o->records); i++) {
		json_object *event = json_object_array_get_idx(o->records, i);
		bool is_right = !strcmp(text_at(event, "/value/kernel"), "right");

		if (!strcmp(text_at(event, "/map"), "launches"))
			launches[is_right]++;
		else if (!strcmp(text_at(event, "/map"), "blocks"))
			blocks[is_right][(uint64_t)number_at(event, "/value/block") % BLOCKS]++;
	}
	for (int i = 0; i < 2 * BLOCKS; i++)
		ASSERT_EQ(launches[i % 2], blocks[i % 2][i / 2]);
	return launches[0] + launches[1];
}

TEST_F(overlap, timeline_has_every_launch_if_they_fit)
{
	struct outcome o = shell("gpumap run --json timeline -- ./streams %s 80 %d 20000",
				 variant->way, BLOCKS);

	ASSERT_STATUS(0, o);
	EXPECT_EQ(80, whole_launches(_metadata, &o));
	EXPECT_EQ(NULL, strstr(o.err, "leaves out"));
}

TEST_F(overlap, timeline_stops_after_a_whole_launch_and_says_where)
{
	struct outcome o =
		shell("gpumap run --json --ring-size 1M timeline -- ./streams %s 4000 %d 20000",
		      variant->way, BLOCKS);
	json_object *ring = item_with(member(summary_of(&o), "/events"), "/map", "blocks");
	int launches = whole_launches(_metadata, &o);

	ASSERT_STATUS(0, o);
	EXPECT_GT(launches, 0);
	EXPECT_EQ(launches, number_at(ring, "/launches"));
	EXPECT_EQ(4000 - launches, number_at(ring, "/launches_dropped"));
	EXPECT_EQ((4000 - launches) * BLOCKS, number_at(ring, "/dropped"));
	EXPECT_HAS(o.err, "--ring-size 128M has room for all");
}

TEST_HARNESS_MAIN
