// SPDX-License-Identifier: MIT
/* On a GPU: kernels that are timed from inside, against their own readings of the timer. */
#include "probing.h"

#define LAUNCHES 200

static const char *const kernels[] = { "spin<2>", "spin<5>", "spin<20>", "spin<200>" };

FIXTURE(timing){};

FIXTURE_VARIANT(timing)
{
	const char *command;
};

FIXTURE_VARIANT_ADD(timing, stream){ "./spins stream" };
FIXTURE_VARIANT_ADD(timing, streams){ "./spins streams" };
FIXTURE_VARIANT_ADD(timing, graph){ "./spins graph" };
FIXTURE_VARIANT_ADD(timing, ptx){ "./spins-ptx stream" };

SCRATCH_FIXTURE(timing, NEED_CUDA_PROGRAM("spins"); NEED_GPU())

TEST_F_TIMEOUT(timing, kerneltop_is_within_half_a_microsecond, SLOW)
{
	struct outcome o = shell("gpumap run --json kerneltop -- %s 2>&1", variant->command);

	ASSERT_STATUS(0, o);
	for (size_t i = 0; i < ARRAY_SIZE(kernels); i++) {
		int64_t own = number_at(record(&o, "spins", NULL), "/times/%zu", i) / LAUNCHES;
		int64_t ours = counted(&o, "kernels", kernels[i], "time") / LAUNCHES;

		TH_LOG("note: %s: %ld ns by its own account, %ld by kerneltop", kernels[i], own,
		       ours);
		EXPECT_EQ(LAUNCHES, counted(&o, "kernels", kernels[i], "launches"));
		EXPECT_EQ(0, counted(&o, "kernels", kernels[i], "around"));
		EXPECT_EQ(0, counted(&o, "kernels", kernels[i], "untimed"));
		EXPECT_GT(own, 1000);
		EXPECT_LE(llabs(ours - own), 500);
	}
	EXPECT_NO_PROBLEM(o);
}

FIXTURE(marks){};
SCRATCH_FIXTURE(marks, NEED_CUDA_PROGRAM("spins"); NEED_GPU())

/* The publisher may come between two turns of the loop, so a few can have a time. */
TEST_F_TIMEOUT(marks, kernels_in_a_graphs_loop_are_counted_and_marked, SLOW)
{
	struct outcome o = shell("gpumap run --json kerneltop -- ./spins loop");

	if (o.status == UNSUPPORTED)
		SKIP(return, "needs CUDA 13");
	ASSERT_STATUS(0, o);
	for (size_t i = 0; i < ARRAY_SIZE(kernels); i++) {
		EXPECT_EQ(LAUNCHES, counted(&o, "kernels", kernels[i], "launches"));
		EXPECT_GE(counted(&o, "kernels", kernels[i], "untimed"), LAUNCHES - 4);
	}
	EXPECT_HAS(o.err, "conditional node");
}

TEST_F_TIMEOUT(marks, skip_and_count_choose_the_launches, SLOW)
{
	struct outcome o =
		shell("gpumap run --json --skip 40 --count 400 kerneltop -- ./spins streams");

	for (size_t i = 0; i < ARRAY_SIZE(kernels); i++) {
		EXPECT_EQ(100, counted(&o, "kernels", kernels[i], "launches"));
		EXPECT_EQ(0, counted(&o, "kernels", kernels[i], "untimed"));
	}
	EXPECT_NO_PROBLEM(o);
}

/* Patching would raise this PTX to sm_70, and so time another kernel than the program's. */
TEST_F_TIMEOUT(marks, a_kernel_that_cannot_be_timed_inside_is_timed_around, SLOW)
{
	struct outcome o =
		shell("gpumap run --json kerneltop -- ./driver context 0 data add.ptx repeat 3");

	EXPECT_EQ(3, counted(&o, "kernels", "add", "launches"));
	EXPECT_EQ(3, counted(&o, "kernels", "add", "around"));
	EXPECT_GT(counted(&o, "kernels", "add", "time"), 0);
	EXPECT_HAS(o.err, "timed add from outside");
}

TEST_HARNESS_MAIN
