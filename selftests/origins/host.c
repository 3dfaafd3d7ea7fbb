// SPDX-License-Identifier: MIT
/* Host probes, stacks and ranges, against the stand-in driver. */
#include "origins.h"
#include "selftests/attach/standing_in.h"

#define BY_STACK(o, part) sum_where(&(o), "stacks", "/key", part, "/value")
#define BY_RANGE(o, part) sum_where(&(o), "ranges", "/key", part, "/value")
#define PROBLEMS(o) text_at(summary_of(&(o)), "/problems")
#define ODD_NAME "a;b \"c\"\n\x1b\\xff"

FIXTURE(standin){};
STANDIN_FIXTURE(standin)

TEST_F(standin, hostcalls_is_exact_from_four_threads)
{
	struct outcome o = RUN("hostcalls -- ./caller threads");

	ASSERT_STATUS(0, o);
	EXPECT_NO_PROBLEM(o);
	EXPECT_CALLS(o, "alloc", 12000, 3000 * 1000);
	EXPECT_CALLS(o, "free", 12000, 3000 * 1000);
	EXPECT_CALLS(o, "copy_to_device", 12000, 3000 * 1000);
	EXPECT_CALLS(o, "copy_to_host", 12000, 3000 * 500);
	EXPECT_CALLS(o, "wait_for_context", 12000, 0);
	EXPECT_EQ(5, length_of(entries_of(&o, "calls")));
}

TEST_F(standin, spilled_memory_counts_as_the_devices)
{
	struct outcome o = RUN("--spill=always hostcalls -- ./caller stacks");

	ASSERT_STATUS(0, o);
	EXPECT_CALLS(o, "alloc", 300, 100 * 1001001);
	EXPECT_CALLS(o, "free", 300, 100 * 1001001);
	EXPECT_EQ(2, length_of(entries_of(&o, "calls")));
}

static const char *at_line(const char *function)
{
	return shell("printf '%s (/source/caller.c:%%s)' $(grep -n '/\\* in %s \\*/' caller.c | cut -d: -f1)",
		     function, function)
		.out;
}

TEST_F(standin, native_stacks_have_lines_and_inlined_functions)
{
	struct outcome o = RUN("allocs.bpf.o -- ./caller stacks");

	ASSERT_STATUS(0, o);
	EXPECT_NO_PROBLEM(o);
	EXPECT_EQ(3, length_of(entries_of(&o, "stacks")));
	EXPECT_EQ(100, BY_STACK(o, at_line("left")));
	EXPECT_EQ(100, BY_STACK(o, at_line("inlined")));
	EXPECT_EQ(100 * 1000, BY_STACK(o, at_line("right")));
	EXPECT_EQ(100 * 1000000, BY_STACK(o, ";with_room ("));
	EXPECT_EQ(0, strncmp(text_at(entries_of(&o, "stacks"), "/0/key"), "main (", 6));
}

TEST_F(standin, stack_that_cannot_be_read_says_so)
{
	struct outcome o = RUN("allocs.bpf.o -- ./caller unreadable deep");

	EXPECT_EQ(7, BY_STACK(o, "[unreadable];opaque"));
	EXPECT_EQ(1, BY_STACK(o, "[over 1024 frames];descend"));
	EXPECT_HAS(PROBLEMS(o), "limit of 1024 frames");
}

static void expect_ranges(struct __test_metadata *_metadata, struct outcome o)
{
	ASSERT_STATUS(0, o);
	EXPECT_NO_PROBLEM(o);
	EXPECT_EQ(1 + 8, BY_RANGE(o, "outer"));
	EXPECT_EQ(2, BY_RANGE(o, ODD_NAME));
	EXPECT_EQ(4 + 64, BY_RANGE(o, "[no range]"));
	EXPECT_EQ(16, BY_RANGE(o, "registered"));
	EXPECT_EQ(32, BY_RANGE(o, "caf\xc3\xa9"));
}

TEST_F(standin, call_has_its_threads_innermost_range)
{
	expect_ranges(_metadata, RUN("allocs.bpf.o -- ./caller ranges"));
}

TEST_F(standin, another_tool_gets_the_ranges_too_from_outside_or_inside)
{
	struct outcome runs[] = {
		shell("NVTX_INJECTION64_PATH=./libtool.so gpumap run --json allocs.bpf.o -- sh -c './caller ranges'"),
		RUN("allocs.bpf.o -- env NVTX_INJECTION64_PATH=./libtool.so ./caller ranges"),
	};

	for (size_t i = 0; i < ARRAY_SIZE(runs); i++) {
		expect_ranges(_metadata, runs[i]);
		EXPECT_HAS(runs[i].err, "the tool sees outer\n");
		EXPECT_HAS(runs[i].err, "the tool sees the tool's own string\n");
	}
}

TEST_F(standin, process_that_cannot_see_ranges_is_reported)
{
	struct outcome o =
		RUN("allocs.bpf.o -- env -u GPUMAP_NVTX -u NVTX_INJECTION64_PATH ./caller stacks");

	EXPECT_HAS(PROBLEMS(o), "NVTX ranges are missed");
}

TEST_F(standin, folded_stacks_have_one_line_each_whatever_the_names)
{
	struct outcome o = shell(
		"gpumap run --folded $TMP/folded paths.bpf.o -- ./caller ranges >$TMP/tree && cat $TMP/folded");

	ASSERT_STATUS(0, o);
	EXPECT_HAS(o.out, "\na\\x3bb \"c\"\\x0a\\x1b\\xff;main (");
	EXPECT_STREQ("7 127\n",
		     shell("awk '{ sum += $NF } END { print NR, sum }' $TMP/folded").out);
	o = shell("cat $TMP/tree");
	EXPECT_HAS(o.out, "      9 B    7.1%         2  outer\n");
	EXPECT_HAS(o.out, "      8 B    6.3%         1  - ranges (caller.c:");
	EXPECT_EQ(NULL, strchr(o.out, '\x1b'));
}

TEST_F(standin, folded_needs_stacks_and_spares_the_file)
{
	struct outcome o = shell(
		"echo kept >$TMP/f; gpumap run --folded $TMP/f kerneltop -- ./caller; gpumap run --folded $TMP/f flame -- ./none; cat $TMP/f");

	EXPECT_HAS(o.err, "no map whose key has a gpu_stack_t");
	EXPECT_STREQ("kept\n", o.out);
}

TEST_F(standin, several_probes_keep_their_own_maps_and_types)
{
	struct outcome o = RUN("hostcalls paths.bpf.o allocs.bpf.o kerneltop -- ./caller stacks");

	ASSERT_STATUS(0, o);
	EXPECT_CALLS(o, "alloc", 300, 100 * 1001001);
	EXPECT_EQ(100, sum_where(&o, "stacks", "/key/stack", "right", "/value/calls"));
	EXPECT_EQ(100 * 1000, sum_where(&o, "stacks_allocs", "/key", "right", "/value"));
	EXPECT_NE(NULL, record(&o, "map", "kernels"));
	EXPECT_HAS(RUN("flame flame -- ./caller").err, "named twice");
	EXPECT_HAS(RUN("timeline blockhist -- ./caller").err, "the same word of ctx->keep");
}

TEST_F(standin, trace_has_a_track_for_each_process_and_nests_ranges)
{
	struct outcome o = shell(
		"gpumap run --trace $TMP/trace.json timeline -- sh -c './caller ranges; ./driver context 0 data add.ptx launch 1' >&2; tr -d '\\n' <$TMP/trace.json; echo");
	json_object *events = member(o.records, "/0/traceEvents"),
		    *outer = item_with(events, "/name", "outer");
	json_object *inner = item_with(events, "/name", ODD_NAME),
		    *copy = item_with(events, "/cat", "copies");

	ASSERT_TRUE(outer && inner && copy) TH_LOG("%.2000s", o.err);
	EXPECT_EQ(number_at(outer, "/tid"), number_at(inner, "/tid"));
	/* It began within the one and ended after it. */
	EXPECT_NE(number_at(outer, "/tid"),
		  number_at(item_with(events, "/name", "registered"), "/tid"));
	EXPECT_NE(number_at(outer, "/pid"), number_at(copy, "/pid"));
	EXPECT_NE(NULL, item_with(events, "/args/name", "stream 0: copies"));
}

TEST_F(standin, forked_child_has_a_journal_of_its_own)
{
	struct outcome o = RUN(
		"timeline -- ./caller split | grep '\"map\":\"ranges\",\"value' | grep -o '\"pid\":[0-9]*' | sort | uniq -c | awk '{ print $1 }'");

	EXPECT_STREQ("100\n100\n", o.out);
}

TEST_F(standin, launches_are_marked_off_and_are_not_timed_around)
{
	struct outcome o = shell(
		"sed 's/sm_52/sm_75/; s/version 6.0/version 6.4/' add.ptx >$TMP/add.ptx; gpumap run flame -- ./driver context 0 data $TMP/add.ptx repeat 600 graph 1");

	ASSERT_STATUS(0, o);
	EXPECT_EQ(0, lines_with(BEFORE));
	/* Two among the launches, two around each instantiation, and one before each replay. */
	EXPECT_EQ(2 + 2 * 2 + 2, lines_with("^__gpumap_mark"));
}

TEST_F(standin, each_visit_gets_calls_with_their_stacks_and_ranges)
{
	struct outcome o = shell(
		"(while sleep 0.02; do echo; done | gpumap standby -- sh -c 'echo $$ >$TMP/pid; exec ./caller serve' >$TMP/ready &"
		" until [ -s $TMP/ready ]; do sleep 0.02; done; for i in 1 2; do gpumap run --json -d 0.3 allocs.bpf.o --pid $(cat $TMP/pid) >$TMP/$i; done;"
		" kill $(cat $TMP/pid))");

	for (int i = 1; i <= 2; i++) {
		struct outcome visit = shell("cat $TMP/%d", i);

		EXPECT_GT(BY_STACK(visit, at_line("left")), 0) TH_LOG("%.2000s", o.err);
		EXPECT_EQ(BY_STACK(visit, ""), BY_RANGE(visit, "serving"));
		EXPECT_EQ(0, number_at(summary_of(&visit), "/status"));
	}
}

TEST_F(standin, section_must_name_calls_and_its_probe_has_no_ptx)
{
	EXPECT_HAS(
		shell("sed 's|host/\\*|host/copy,kernel|' lib/gpumap/probes/hostcalls.bpf.c >$TMP/p.bpf.c; gpumap check $TMP/p.bpf.c")
			.err,
		"after_call is not attached: after host/ come copy,");
	EXPECT_HAS(shell("gpumap check hostcalls").out, "instructions, on the CPU");
	EXPECT_HAS(shell("gpumap ptx flame").err, "runs only on the CPU");
}

FIXTURE(python){};
STANDIN_FIXTURE(python)

FIXTURE_VARIANT(python)
{
	const char *program;
};

/* clang-format off */
FIXTURE_VARIANT_ADD(python, 3_8) { "python3.8" };
FIXTURE_VARIANT_ADD(python, 3_9) { "python3.9" };
FIXTURE_VARIANT_ADD(python, 3_10) { "python3.10" };
FIXTURE_VARIANT_ADD(python, 3_11) { "python3.11" };
FIXTURE_VARIANT_ADD(python, 3_12) { "python3.12" };
FIXTURE_VARIANT_ADD(python, 3_13) { "python3.13" };
/* clang-format on */

TEST_F(python, frames_have_their_lines_and_native_ones_between)
{
	/* Classes came into the names with 3.11. */
	bool has_classes = atoi(variant->program + strlen("python3.")) >= 11;
	struct outcome o;
	const char *stack;

	if (shell("%s -c pass", variant->program).status)
		SKIP(return, "this machine lacks %s", variant->program);
	o = shell(
		"gpumap run --json allocs.bpf.o -- %s frames.py deep | sed 's|(/[^;]*/frames.py|(frames.py|g'",
		variant->program);
	EXPECT_EQ(
		100,
		BY_STACK(o,
			 "<module> (frames.py:48);twice (frames.py:20);allocate (frames.py:16);"));
	EXPECT_EQ(
		200,
		BY_STACK(o,
			 "<module> (frames.py:48);twice (frames.py:21);allocate (frames.py:16);"));
	EXPECT_EQ(800, BY_STACK(o, has_classes ? ":49);Made.__init__ (frames.py:35);allocate" :
						 ":49);__init__ (frames.py:35);allocate"));
	EXPECT_EQ(16, BY_STACK(o, ":51);generate (frames.py:39);allocate"));
	EXPECT_EQ(32, BY_STACK(o, "threading.py"));
	EXPECT_EQ(64, BY_STACK(o, ":57);<module> (made\\x3b\\x0a\"\xc3\xa9\xe4\xb8\x96"
				  "3:4);allocate"));
	EXPECT_EQ(64, BY_STACK(o, "3:9);allocate"));
	EXPECT_EQ(128, BY_STACK(o, "[over 1024 frames];"));
	EXPECT_EQ(0, BY_STACK(o, "[unreadable"));
	stack = text_at(item_with(entries_of(&o, "stacks"), "/key", "compare"), "/key");
	EXPECT_HAS(strstr(strstr(stack, "(frames.py:30)") ?: "", "qsort") ?: "",
		   "compare (frames.py:26);allocate (frames.py:16);");
	EXPECT_HAS(strstr(stack, "(frames.py:16)") ?: "", "ffi");
}

TEST_HARNESS_MAIN
