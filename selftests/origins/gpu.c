// SPDX-License-Identifier: MIT
/* On a GPU: flame, ranges and hostcalls beside what programs measure of themselves. */
#include "origins.h"

#define FUNCTIONS 4
/* A kernel's own account leaves out its first and its last instructions. */
#define SLACK_NS 3000

static const char *const names[FUNCTIONS] = { "first", "second", "third", "fourth" };

#define RUN(options, ...) \
	shell("gpumap run --json -o $TMP/out " options " && cat $TMP/out", ##__VA_ARGS__)

/* Of the stacks that have the function, each of which must have it at the line in @own. */
static int64_t in_stacks(const struct outcome *o, const char *function, const char *file,
			 json_object *own, const char *value)
{
	json_object *entries = entries_of(o, "stacks");
	int64_t sum = 0;
	char wanted[64];

	snprintf(wanted, sizeof(wanted), "%s:%lld)", file, (long long)number_at(own, "/line"));
	for (size_t i = 0; i < length_of(entries); i++) {
		char *rest = strdup(text_at(entries, "/%zu/key/stack", i));

		for (char *frame; (frame = strsep(&rest, ";"));)
			if (!strncmp(frame, function, strlen(function)) &&
			    frame[strlen(function)] == ' ' && strstr(frame, wanted))
				sum += number_at(entries, "/%zu/value/%s", i, value);
	}
	return sum;
}

FIXTURE(lines){};

FIXTURE_VARIANT(lines)
{
	const char *command;
};

/* clang-format off */
FIXTURE_VARIANT_ADD(lines, one_thread) { "./lines shares 300" };
FIXTURE_VARIANT_ADD(lines, four_streams) { "./lines threads 3000" };
FIXTURE_VARIANT_ADD(lines, four_threads_on_one_stream) { "./lines one-stream 2000" };
FIXTURE_VARIANT_ADD(lines, graphs) { "./lines graphs 200" };
FIXTURE_VARIANT_ADD(lines, graph_of_short_kernels) { "./lines replays 1000" };
FIXTURE_VARIANT_ADD(lines, launch_is_held_up) { "./lines held-up 3000" };
FIXTURE_VARIANT_ADD(lines, only_ptx) { "./lines-ptx shares 100" };
/* clang-format on */

SCRATCH_FIXTURE(lines, NEED_GPU(); NEED_CUDA_PROGRAM("lines"))

TEST_F_TIMEOUT(lines, each_function_has_its_own_time, SLOW)
{
	struct outcome o = RUN("flame ranges -- %s", variant->command);

	ASSERT_STATUS(0, o);
	EXPECT_NO_PROBLEM(o);
	for (int i = 0; i < FUNCTIONS; i++) {
		json_object *own = member(record(&o, "own", NULL), "/functions/%d", i);
		int64_t launches = number_at(own, "/launches"), ns = number_at(own, "/ns");
		int64_t time = in_stacks(&o, names[i], "lines.cu", own, "time");

		TH_LOG("%s: %lld launches, %lld ns by its own account, %lld by flame", names[i],
		       (long long)launches, (long long)ns, (long long)time);
		EXPECT_TRUE(i || launches > 0);
		EXPECT_EQ(launches, in_stacks(&o, names[i], "lines.cu", own, "launches"));
		EXPECT_GE(time, ns);
		EXPECT_LE(time, ns + ns / 50 + SLACK_NS * launches);
		EXPECT_EQ(launches, sum_where(&o, "ranges", "/key", names[i], "/value/launches"));
		EXPECT_EQ(time, sum_where(&o, "ranges", "/key", names[i], "/value/time"));
	}
}

FIXTURE(program){};
SCRATCH_FIXTURE(program, NEED_GPU(); NEED_CUDA_PROGRAM("lines"))

TEST_F_TIMEOUT(program, launch_probes_get_the_origin_also_in_graphs, SLOW)
{
	struct outcome o = RUN("around.bpf.o -- ./lines graphs 50");
	json_object *entries = entries_of(&o, "origins");

	ASSERT_STATUS(0, o);
	EXPECT_NO_PROBLEM(o);
	for (int i = 0; i < FUNCTIONS; i++)
		EXPECT_EQ(number_at(record(&o, "own", NULL), "/functions/%d/launches", i),
			  sum_where(&o, "origins", "/key/range", names[i], "/value"));
	for (size_t i = 0; i < length_of(entries); i++) {
		EXPECT_HAS(text_at(entries, "/%zu/key/stack", i),
			   text_at(entries, "/%zu/key/range", i));
		EXPECT_GT(number_at(entries, "/%zu/key/pid", i), 0);
		EXPECT_GT(number_at(entries, "/%zu/key/stream", i), 0);
		/* The graph that moves has half of its kernels on each stream. */
		if (!strcmp(text_at(entries, "/%zu/key/range", i), "third"))
			EXPECT_EQ(50, number_at(entries, "/%zu/value", i));
	}
}

/* PTX that is raised for a newer GPU is timed by kernels around it. */
TEST_F_TIMEOUT(program, kernels_that_are_timed_around_have_their_stacks, SLOW)
{
	struct outcome o =
		RUN("kerneltop flame -- ./driver context 0 data add.ptx launch 1 graph 1");

	ASSERT_STATUS(0, o);
	EXPECT_NO_PROBLEM(o);
	EXPECT_EQ(5, counted(&o, "kernels", "add", "around"));
	EXPECT_EQ(5, sum_where(&o, "stacks", "/key/stack", "main", "/value/launches"));
	EXPECT_EQ(3, length_of(entries_of(&o, "stacks")));
	EXPECT_EQ(counted(&o, "kernels", "add", "time"),
		  sum_where(&o, "stacks", "/key/stack", "", "/value/time"));
}

TEST_F_TIMEOUT(program, trace_has_a_row_for_each_process_and_stream, SLOW)
{
	struct outcome o = shell(
		"gpumap run --trace $TMP/trace timeline -- sh -c './lines threads 5; ./lines shares 5' >&2 && tr -d '\\n' <$TMP/trace; echo");
	json_object *events = member(o.records, "/0/traceEvents"), *rows = json_object_new_object();
	int64_t launches = 0;

	ASSERT_STATUS(0, o);
	for (size_t i = 0; i < length_of(events); i++) {
		json_object *event = member(events, "/%zu", i);
		char row[64];

		if (strcmp(text_at(event, "/cat"), "launches") != 0)
			continue;
		launches++;
		snprintf(row, sizeof(row), "%s %s", text_at(event, "/pid"), text_at(event, "/tid"));
		json_object_object_add(rows, row, NULL);
		EXPECT_NE(NULL, item_with(events, "/name", text_at(event, "/args/range")));
	}
	EXPECT_EQ(2 * 5 * FUNCTIONS, launches);
	EXPECT_EQ(FUNCTIONS + 1, json_object_object_length(rows));
	EXPECT_NE(NULL, item_with(events, "/name", "GPU_DEVICE_TO_HOST"));
}

TEST_F_TIMEOUT(program, idle_time_is_that_between_kernels, SLOW)
{
	struct outcome o = RUN("hostcalls -- ./lines pauses 20");
	int64_t idle = number_at(entries_of(&o, "gpu"), "/0/value/idle"),
		own = number_at(record(&o, "own", NULL), "/idle");

	ASSERT_STATUS(0, o);
	TH_LOG("%lld ns by its own account, %lld by hostcalls", (long long)own, (long long)idle);
	EXPECT_GT(own, 19 * 5000000);
	EXPECT_LE(llabs(idle - own), own / 50);
}

TEST_F_TIMEOUT(program, hostcalls_counts_the_calls_of_four_threads, SLOW)
{
	struct outcome o = RUN("hostcalls -- ./lines copies 25");
	int64_t calls = 25 * FUNCTIONS, bytes = 25 * (1000 + 2000 + 3000 + 4000);

	ASSERT_STATUS(0, o);
	EXPECT_NO_PROBLEM(o);
	EXPECT_CALLS(o, "copy_to_device", 2 * calls, 2 * bytes);
	EXPECT_CALLS(o, "copy_on_device", calls, bytes);
	EXPECT_CALLS(o, "copy_to_host", calls + 1, bytes + 64);
	EXPECT_CALLS(o, "fill", calls + 1, bytes + 8);
	EXPECT_CALLS(o, "alloc", calls + 1, 2 * bytes + (4 << 20));
	EXPECT_CALLS(o, "free", calls, 2 * bytes);
	EXPECT_CALLS(o, "alloc_pinned", calls, bytes);
	EXPECT_CALLS(o, "free_pinned", calls, bytes);
	EXPECT_CALLS(o, "wait_for_event", calls, 0);
	EXPECT_CALLS(o, "wait_for_stream", calls, 0);
	EXPECT_CALLS(o, "wait_for_context", 1, 0);
}

TEST_F_TIMEOUT(program, hostcalls_counts_the_copies_of_each_replay, SLOW)
{
	struct outcome o = RUN("kerneltop hostcalls -- ./lines graphs 50");

	ASSERT_STATUS(0, o);
	EXPECT_NO_PROBLEM(o);
	EXPECT_CALLS(o, "copy_on_device", 100, 100 * 1000);
	EXPECT_CALLS(o, "fill", 100 + 1, 100 * 300 + 8);
	EXPECT_EQ(counted(&o, "kernels", "spin", "launches"),
		  number_at(entries_of(&o, "gpu"), "/0/value/kernels"));
	EXPECT_EQ(counted(&o, "kernels", "spin", "time"),
		  number_at(entries_of(&o, "gpu"), "/0/value/kernel_time"));
}

TEST_F_TIMEOUT(program, memory_stays_level_over_a_million_launches, SLOW)
{
	struct outcome o = RUN("flame ranges hostcalls -- ./lines many 1000000");
	const char *line = strstr(o.out, "memory");
	long first[2], last[2];

	ASSERT_STATUS(0, o);
	EXPECT_NO_PROBLEM(o);
	EXPECT_EQ(1000000, sum_where(&o, "stacks", "/key/stack", "main", "/value/launches"));
	ASSERT_EQ(2, sscanf(line ?: "", "memory %ld %ld", &first[0], &first[1]));
	while (strstr(line + 1, "memory "))
		line = strstr(line + 1, "memory ");
	ASSERT_EQ(2, sscanf(line, "memory %ld %ld", &last[0], &last[1]));
	TH_LOG("KiB after 200,000 launches and after all: the program %ld and %ld, gpumap %ld and %ld",
	       first[0], last[0], first[1], last[1]);
	EXPECT_LE(last[0], first[0] + 1024);
	EXPECT_LE(last[1], first[1] + 4096);
}

FIXTURE(python){};
SCRATCH_FIXTURE(python, NEED_GPU())

TEST_F_TIMEOUT(python, shares_are_those_of_torch_profiler, SLOW)
{
	static const char *const functions[] = { "light", "heavy", "replay" };
	struct outcome o = RUN("flame ranges -- ./layers.py");
	double all_own = 0, all_ours = 0;

	if (o.status == UNSUPPORTED)
		SKIP(return, "this machine lacks PyTorch");
	ASSERT_STATUS(0, o);
	EXPECT_NO_PROBLEM(o);
	for (size_t i = 0; i < ARRAY_SIZE(functions); i++) {
		json_object *own = member(record(&o, "own", NULL), "/%s", functions[i]);

		all_own += (double)number_at(own, "/ns");
		all_ours += (double)in_stacks(&o, functions[i], "layers.py", own, "time");
	}
	for (size_t i = 0; i < ARRAY_SIZE(functions); i++) {
		json_object *own = member(record(&o, "own", NULL), "/%s", functions[i]);
		int64_t time = in_stacks(&o, functions[i], "layers.py", own, "time");
		double share = (double)time / all_ours,
		       own_share = (double)number_at(own, "/ns") / all_own;

		TH_LOG("%s: %.2f%% of %.0f ns by flame, %.2f%% of %.0f by torch.profiler",
		       functions[i], 100 * share, all_ours, 100 * own_share, all_own);
		EXPECT_EQ(number_at(own, "/launches"),
			  in_stacks(&o, functions[i], "layers.py", own, "launches"));
		EXPECT_TRUE(share > 0.98 * own_share && share < 1.02 * own_share);
		EXPECT_EQ(time, sum_where(&o, "ranges", "/key", functions[i], "/value/time"));
	}
}

TEST_F_TIMEOUT(python, copies_are_those_of_torch_profiler, SLOW)
{
	static const char *const rows[] = { "copy_to_device", "copy_to_host", "copy_on_device",
					    "fill" };
	struct outcome bare = shell("./loader.py profile"), o;

	if (bare.status == UNSUPPORTED)
		SKIP(return, "this machine lacks PyTorch");
	ASSERT_STATUS(0, bare);
	o = RUN("hostcalls -- ./loader.py");
	ASSERT_STATUS(0, o);
	EXPECT_NO_PROBLEM(o);
	TH_LOG("%s", bare.out);
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		json_object *own = member(record(&bare, "own", NULL), "/%s", rows[i]);

		EXPECT_EQ(number_at(own, "/calls"),
			  sum_where(&o, "calls", "/key", rows[i], "/value/calls"));
		EXPECT_EQ(number_at(own, "/bytes"),
			  sum_where(&o, "calls", "/key", rows[i], "/value/bytes"));
	}
}

TEST_HARNESS_MAIN
