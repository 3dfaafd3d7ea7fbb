// SPDX-License-Identifier: MIT
/* On a GPU: probes leave the program alone, and their numbers are right, whatever it does. */
#include <time.h>

#include <gpumap/probe_context.h>

#include "probing.h"

#define PAIR_SAW_IT "checksum 1\n"

static int setting(const char *name, int fallback)
{
	const char *text = getenv(name);

	return text ? atoi(text) : fallback;
}

FIXTURE(situation){};
SCRATCH_FIXTURE(situation, NEED_CUDA_PROGRAM("situations"); NEED_GPU())

TEST_F_TIMEOUT(situation, green_contexts_come_and_go, SLOW)
{
	struct outcome o = RUN_BOTH("hits.bpf.o", "./situations green");

	EXPECT_HITS(o, "brief", 1000, 1000 * 256);
	EXPECT_EQ(1, number_at(summary_of(&o), "/contexts"));
	EXPECT_NO_PROBLEM(o);
}

TEST_F_TIMEOUT(situation, a_kernel_on_another_contexts_stream_is_counted, SLOW)
{
	struct outcome o = RUN_BOTH("hits.bpf.o", "./situations elsewhere");

	EXPECT_HITS(o, "brief", 2, 2 * 256);
	EXPECT_NO_PROBLEM(o);
}

TEST_F_TIMEOUT(situation, a_kernel_sees_the_later_one_that_it_waits_for, SLOW)
{
	static const char *const options[] = {
		"kerneltop",	       "-k setter kerneltop",
		"-k setter launchlat", "-k setter clock.bpf.o",
		"--skip 1 kerneltop",  "--count 1 kerneltop",
		"--skip 1 hits.bpf.o",
	};

	for (size_t i = 0; i < ARRAY_SIZE(options); i++) {
		struct outcome o = shell("gpumap run %s -- ./situations pair", options[i]);

		EXPECT_HAS(o.out, PAIR_SAW_IT);
	}
	EXPECT_HAS(shell("gpumap run hits.bpf.o -- ./situations release").out, PAIR_SAW_IT);
	EXPECT_HAS(
		shell("CUDA_DEVICE_MAX_CONNECTIONS=1 gpumap run clock.bpf.o -- ./situations pair")
			.out,
		PAIR_SAW_IT);
	EXPECT_HAS(shell("CUDA_DEVICE_MAX_CONNECTIONS=1 gpumap run kerneltop -- ./situations pair")
			   .out,
		   PAIR_SAW_IT);
}

/* Its kernel would run for longer than the test may. */
TEST_F_TIMEOUT(situation, an_exit_does_not_wait_for_a_kernel_and_names_it, 30)
{
	struct outcome o = RUN_BOTH("launches.bpf.o", "./situations leave");

	EXPECT_EQ(1, counted(&o, "launches", "brief", "after"));
	EXPECT_GE(0, counted(&o, "launches", "lasting", "after"));
	EXPECT_HAS(text_at(summary_of(&o), "/problems/0"), "running at the time: lasting");
	EXPECT_STREQ("false", text_at(summary_of(&o), "/complete"));
}

TEST_F_TIMEOUT(situation, a_fault_names_its_kernel, SLOW)
{
	struct outcome o = shell("gpumap run --json launches.bpf.o -- ./situations fault");

	EXPECT_HAS(o.err, "checksum 700");
	EXPECT_HAS(o.err, "a kernel has faulted");
	EXPECT_HAS(o.err, "running at the time: wild\n");
	EXPECT_HAS(shell("gpumap run kerneltop -- ./situations fault").err, "wild");
}

/* A long kernel or memset that came between a short kernel's probes would add 200 us or more. */
TEST_F_TIMEOUT(situation, threads_that_share_a_stream_do_not_time_each_others_kernels, SLOW)
{
	static const char *const options[] = { "launches.bpf.o", "-k brief launches.bpf.o" };

	for (size_t i = 0; i < ARRAY_SIZE(options); i++) {
		struct outcome o =
			shell("gpumap run --json %s -- ./situations threads", options[i]);

		EXPECT_LAUNCHES(o, "brief", 800, 800);
		EXPECT_LT(counted(&o, "launches", "brief", "gpu_ns") / 800, 20000);
		EXPECT_NO_PROBLEM(o);
	}
}

TEST_F_TIMEOUT(situation, a_graph_shows_and_takes_only_the_programs_changes, SLOW)
{
	struct outcome o = RUN_BOTH("launches.bpf.o", "./situations walk");

	EXPECT_HAS(o.err,
		   "3 nodes, 1 roots, 2 edges; 1 and 1\n3 nodes, 1 roots, 2 edges; 0 and 2\n");
	EXPECT_LAUNCHES(o, "brief", 3 + 3 + 2, 3 + 3 + 2);
	EXPECT_NO_PROBLEM(o);
}

FIXTURE(clock){};

FIXTURE_VARIANT(clock)
{
	const char *situation;
};

FIXTURE_VARIANT_ADD(clock, idle){ "paced" };
FIXTURE_VARIANT_ADD(clock, busy){ "paced-busy" };
SCRATCH_FIXTURE(clock, NEED_CUDA_PROGRAM("situations"); NEED_GPU())

/* CLOCK_SECONDS sets how long. A kernel ends a microsecond or two after the host lets it go. */
TEST_F_TIMEOUT(clock, stays_within_10_us_of_the_hosts, 3600)
{
	int seconds = setting("CLOCK_SECONDS", 4);
	struct outcome o = shell("gpumap run --json -k waiter clock.bpf.o -- ./situations %s %d",
				 variant->situation, seconds);
	int64_t least = INT64_MAX, most = INT64_MIN;

	ASSERT_STATUS(0, o);
	ASSERT_EQ(seconds, length_of(entries_of(&o, "lag")));
	for (int i = 0; i < seconds; i++) {
		int64_t lag = map_value(&o, "lag", i);

		least = lag < least ? lag : least;
		most = lag > most ? lag : most;
	}
	TH_LOG("over %d s, from %lld to %lld ns", seconds, (long long)least, (long long)most);
	EXPECT_GT(least, -10000);
	EXPECT_LT(most, 10000);
	EXPECT_GT(number_at(summary_of(&o), "/timer_tick_ns"), 0);
	EXPECT_NO_PROBLEM(o);
}

struct wanted {
	long long bumps, blocks, pairs;
};

typedef void check_fn(struct __test_metadata *_metadata, struct outcome o, struct wanted wanted);

#define CHECK_FN(name) \
	static void name(struct __test_metadata *_metadata, struct outcome o, struct wanted wanted)

CHECK_FN(check_hits)
{
	EXPECT_HITS(o, "bump", wanted.bumps, 64 * wanted.blocks);
	EXPECT_HITS(o, "waiter", wanted.pairs, wanted.pairs);
	EXPECT_HITS(o, "setter", wanted.pairs, wanted.pairs);
}

CHECK_FN(check_launches)
{
	EXPECT_EQ(wanted.bumps, counted(&o, "launches", "bump", "kept"));
	EXPECT_EQ(wanted.blocks, counted(&o, "launches", "bump", "blocks"));
	EXPECT_EQ(wanted.pairs, counted(&o, "launches", "waiter", "after"));
	EXPECT_EQ(wanted.pairs, counted(&o, "launches", "setter", "after"));
}

CHECK_FN(check_threads)
{
	EXPECT_EQ(64 * wanted.blocks + 2 * wanted.pairs, global(&o, "entries"));
	EXPECT_EQ(64 * wanted.blocks + 2 * wanted.pairs, global(&o, "exits"));
}

CHECK_FN(check_accesses)
{
	json_object *entry = member(entries_of(&o, "accesses"), "/0");

	EXPECT_EQ(1, length_of(entries_of(&o, "accesses")));
	EXPECT_EQ(GPU_ATOMIC, number_at(entry, "/key/access"));
	EXPECT_EQ(64 * wanted.blocks, number_at(entry, "/value/count"));
}

CHECK_FN(check_events)
{
	json_object *rings = member(summary_of(&o), "/events");

	EXPECT_EQ(wanted.bumps + 2 * wanted.pairs,
		  number_at(item_with(rings, "/map", "launches"), "/delivered"));
	EXPECT_EQ(wanted.blocks + 2 * wanted.pairs,
		  number_at(item_with(rings, "/map", "blocks"), "/delivered"));
}

FIXTURE(mixed){};

FIXTURE_VARIANT(mixed)
{
	const char *options;
	check_fn *check;
};

FIXTURE_VARIANT_ADD(mixed, hits){ "hits.bpf.o", check_hits };
FIXTURE_VARIANT_ADD(mixed, launches){ "launches.bpf.o", check_launches };
FIXTURE_VARIANT_ADD(mixed, threads){ "light.bpf.o", check_threads };
FIXTURE_VARIANT_ADD(mixed, accesses){ "-k bump accesses.bpf.o", check_accesses };
FIXTURE_VARIANT_ADD(mixed, events){ "--trace /dev/null timeline", check_events };
SCRATCH_FIXTURE(mixed, NEED_CUDA_PROGRAM("mixed"); NEED_GPU())

/* It tries seeds from MIXED_SEED on, for MIXED_SECONDS. */
TEST_F_TIMEOUT(mixed, output_is_the_same_and_every_count_exact, 3600)
{
	time_t end = time(NULL) + setting("MIXED_SECONDS", 0);
	int seed = setting("MIXED_SEED", 1);

	do {
		char command[32], *line;
		struct wanted wanted;
		struct outcome o;

		TH_LOG("seed %d", seed);
		snprintf(command, sizeof(command), "./mixed %d", seed++);
		setenv("OPTIONS", variant->options, 1);
		o = RUN_BOTH("$OPTIONS", command);
		line = strstr(o.err, " bumps ");
		ASSERT_NE(NULL, line);
		ASSERT_EQ(3, sscanf(line, " bumps %lld blocks %lld pairs %lld", &wanted.bumps,
				    &wanted.blocks, &wanted.pairs));
		variant->check(_metadata, o, wanted);
		EXPECT_NO_PROBLEM(o);
	} while (time(NULL) < end);
}

TEST_HARNESS_MAIN
