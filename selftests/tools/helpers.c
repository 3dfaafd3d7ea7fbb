// SPDX-License-Identifier: MIT
/* The language, the helpers and the context, on each executor. */
#include <glob.h>
#include <time.h>

#include "kselftest_harness.h"

#include "command.h"

EXECUTORS(probe)

static int64_t monotonic_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

TEST_F_TIMEOUT(probe, c_means_the_same_however_it_was_built, 90)
{
	static const int64_t wanted[] = { 21, 81, 10, 45, 11, 5, 0x0a000000 - 5, -22 };
	glob_t objects;

	ASSERT_EQ(0, glob("language*.bpf.o", 0, NULL, &objects));
	ASSERT_GE(objects.gl_pathc, 5);
	for (size_t i = 0; i < objects.gl_pathc; i++) {
		struct outcome o = shell("%s %s", EXEC, objects.gl_pathv[i]);

		ASSERT_STATUS(0, o);
		for (size_t key = 0; key < ARRAY_SIZE(wanted); key++) {
			EXPECT_EQ(wanted[key], map_value(&o, "results", key))
			TH_LOG("%s, %zu", objects.gl_pathv[i], key);
		}
		EXPECT_EQ(15, number_at(record(&o, "map", ".data"), "/entries/0/value/seeded"));
	}
}

TEST_F(probe, globals_are_set_and_shown_by_their_types)
{
	struct outcome o = shell(
		"%s --set limit=0x4 --set seeded=010 --set 'shown={\"low\":5,\"real\":1.5,\"pointer\":\"0xab\"}' language.bpf.o",
		EXEC);

	ASSERT_STATUS(0, o);
	EXPECT_EQ(9, map_value(&o, "results", 1));
	EXPECT_EQ(11, map_value(&o, "results", 5));
	EXPECT_EQ(30, number_at(record(&o, "map", ".data"), "/entries/0/value/seeded"));
	EXPECT_STREQ(
		"{\"colour\":\"BLUE\",\"flag\":true,\"negative\":-2,\"low\":5,\"high\":300,\"mixed\":3,"
		"\"name\":\"a\\\"\\\\xff\",\"bytes\":[0,200],\"real\":1.5,\"pointer\":\"0xab\","
		"\"whole\":131073,\"halves\":[1,2],\"kernel\":\"gpumap_exec\"}",
		text_at(record(&o, "map", ".bss"), "/entries/0/value/shown"));
}

TEST_F(probe, each_thread_learns_its_place)
{
	static const int grid[] = { 3, 2, 2 }, block[] = { 5, 4, 2 }, count = 12 * 40;
	int64_t start = monotonic_ns();
	struct outcome o =
		shell("echo $$ >&2; exec %s --grid 3,2,2 --block 5x4x2 helpers.bpf.o", EXEC);
	json_object *all = member(record(&o, "map", "threads"), "/entries/0/value");
	int64_t end = monotonic_ns(), odd = 0, repeats = 0;

	ASSERT_STATUS(0, o);
	ASSERT_EQ(count, length_of(all));
	for (int n = 0; n < count; n++) {
		const int position[] = { n % 15, n / 15 % 8, n / 120 };
		json_object *seen = member(all, "/%d", n);
		int rank = 0, number = 0;

		for (int axis = 2; axis >= 0; axis--) {
			ASSERT_EQ(position[axis] % block[axis],
				  number_at(seen, "/thread/%d", axis));
			ASSERT_EQ(position[axis] / block[axis], number_at(seen, "/block/%d", axis));
			ASSERT_EQ(block[axis], number_at(seen, "/block_dim/%d", axis));
			ASSERT_EQ(grid[axis], number_at(seen, "/grid_dim/%d", axis));
			rank = rank * block[axis] + position[axis] % block[axis];
			number = number * grid[axis] + position[axis] / block[axis];
		}
		ASSERT_EQ(n, number_at(seen, "/number"));
		ASSERT_EQ(number, number_at(seen, "/block_number"));
		ASSERT_EQ(rank % 32, number_at(seen, "/lane"));
		ASSERT_EQ(atoi(o.err), number_at(seen, "/pid"));
		ASSERT_EQ(n ? 32 - __builtin_clz(n) : 0, number_at(seen, "/log2"));
		ASSERT_EQ(n + 1000, number_at(seen, "/kept"));
		ASSERT_EQ(3, number_at(seen, "/grid_x"));
		ASSERT_EQ(2, number_at(seen, "/block_z"));
		ASSERT_GT(number_at(seen, "/ktime"), start);
		ASSERT_LT(number_at(seen, "/ktime"), end);
		odd += number_at(seen, "/random/0") % 2;
		repeats += number_at(seen, "/random/0") == number_at(seen, "/random/1");
	}
	EXPECT_GT(odd, count / 4);
	EXPECT_LT(odd, count * 3 / 4);
	EXPECT_LT(repeats, 2);
	EXPECT_EQ(count, map_value(&o, "fired", 0));
	EXPECT_EQ(24, map_value(&o, "fired", 1));
	EXPECT_EQ(12, map_value(&o, "fired", 2));
	EXPECT_EQ(count * (count - 1) / 2, map_value(&o, "tickets", 1));
}

TEST_F(probe, formats_are_interpreted_and_text_stays_text)
{
	static const char *const wanted[] = {
		"-1 4294967295 ffffffffffffffff",
		"[   42|ab  |0ff]",
		"st\033ack\\xfe and (not a string)",
		"%n %f 100% %*d %",
		"1 2 ack\\xfe 4 x 6",
		"as it is: %s \"quoted\"",
	};
	struct outcome o = shell("%s print.bpf.o", EXEC);

	ASSERT_STATUS(0, o);
	ASSERT_EQ(ARRAY_SIZE(wanted), record_count(&o, "print"));
	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++)
		EXPECT_STREQ(wanted[i], text_at(o.records, "/%zu/text", i));
	EXPECT_HAS(shell("gpumap exec --cpu print.bpf.o").out, "st\\x1back\\xfe and");
}

TEST_F(probe, ending_a_thread_skips_its_exit_probe)
{
	struct outcome o = shell("%s --unsafe --block 65 arguments.bpf.o", EXEC);

	ASSERT_STATUS(0, o);
	EXPECT_EQ(33, map_value(&o, "survivors", 0));
}

TEST_F(probe, a_launch_probe_runs_once_and_a_full_hash_is_a_problem)
{
	struct outcome o = shell("%s --grid 3,2 --block 40 members.bpf.o", EXEC);

	ASSERT_STATUS(0, o);
	EXPECT_STREQ("{\"calls\":240,\"launches\":1}",
		     text_at(record(&o, "map", ".bss"), "/entries/0/value"));
	EXPECT_HAS(text_at(record(&o, "summary", NULL), "/problems"), "`described` has all");
}

TEST_F(probe, one_update_of_many_wins_whole)
{
	struct outcome o = shell("%s --grid 1K --block 256 members.bpf.o", EXEC);
	json_object *row = member(record(&o, "map", "replaced"), "/entries/0/value");

	ASSERT_STATUS(0, o);
	EXPECT_GT(number_at(row, "/block"), 0);
	EXPECT_EQ(number_at(row, "/block"), number_at(row, "/calls/0"));
	EXPECT_EQ(number_at(row, "/block"), number_at(row, "/calls/1"));
}

TEST_F(probe, one_written_for_bpftime_runs_unchanged)
{
	struct outcome o = shell("BPFTIME_MAP_GPU_THREAD_COUNT=6 %s --block 4 bpftime.bpf.o", EXEC);

	ASSERT_STATUS(0, o);
	EXPECT_STREQ("[{\"key\":2,\"value\":1}]", text_at(record(&o, "map", "hash"), "/entries"));
	EXPECT_STREQ("[0,1,2,3,0,0]", text_at(record(&o, "map", "own"), "/entries/2/value"));
	EXPECT_EQ(1, map_value(&o, "device", 2));
	EXPECT_EQ(1, map_value(&o, "shared", 2));
	EXPECT_EQ(1, number_at(record(&o, "event", NULL), "/value"));
	EXPECT_STREQ("thread 0", text_at(record(&o, "print", NULL), "/text"));
	EXPECT_HAS(o.err, "on_the_cpu is not attached");
	EXPECT_HAS(o.err, "`for_the_cpu` is left out");
}

TEST(a_kernels_arguments_arrive)
{
	static const int64_t wanted[] = { -3, 1234,	    0x3fc00000, 8LL << 32 | 7,
					  9,  -(1LL << 40), 0,		0x6e656573 };
	struct outcome o;

	NEED_CUDA_PROGRAM("target");
	NEED_GPU();
	o = shell("gpumap run --json --unsafe arguments.bpf.o -- ./target shapes");
	ASSERT_STATUS(0, o);
	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++)
		EXPECT_EQ(wanted[i], map_value(&o, "seen", i));
}

TEST_HARNESS_MAIN
