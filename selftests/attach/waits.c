// SPDX-License-Identifier: MIT
/* Against the stand-in driver: nothing of ours crashes the program, holds it up, or goes unsaid. */
#include "standing_in.h"

/* First arguments with which the stand-in's kernel never ends, and faults. */
#define ENDLESS "57005"
#define FAULTY "2989"
#define START "./driver context 0 data add.ptx "
/* Far beyond what any of these takes, and short of the waits that they are about. */
#define IN_TIME "timeout -s KILL 25 "

static const char *problems(const struct outcome *o)
{
	return text_at(summary_of(o), "/problems");
}

FIXTURE(contexts){};
STANDIN_FIXTURE(contexts)

TEST_F(contexts, a_green_one_counts_as_its_primary_and_may_end)
{
	struct outcome o = RUN(
		"hits.bpf.o -- ./driver retain green library add.ptx launch 1 end-green nap 300 green launch 1 end-green launch 1");

	ASSERT_STATUS(0, o);
	EXPECT_EQ(3, probed_launches());
	EXPECT_EQ(1, number_at(summary_of(&o), "/contexts"));
	EXPECT_NO_PROBLEM(o);
}

TEST_F(contexts, every_way_to_end_one_flushes_it_first)
{
	static const char *const scripts[] = {
		"context 0 data add.ptx launch 1 detach",
		"context 0 data add.ptx launch 1 destroy",
		"retain retain data add.ptx launch 1 release launch 1 release",
		"retain green release data add.ptx launch 1 end-green",
	};

	for (size_t i = 0; i < ARRAY_SIZE(scripts); i++) {
		struct outcome o = RUN("hits.bpf.o -- ./driver %s crash", scripts[i]);

		EXPECT_STREQ("true", text_at(summary_of(&o), "/complete")) TH_LOG("%s", scripts[i]);
		EXPECT_NO_PROBLEM(o);
	}
}

TEST_F(contexts, a_kernel_gets_the_probes_of_its_streams_context)
{
	struct outcome o = RUN(
		"hits.bpf.o -- ./driver context 0 library add.ptx context 1 stream retain launch 1");

	ASSERT_STATUS(0, o);
	EXPECT_STREQ(BEFORE " add ", launched());
	EXPECT_EQ(1, probed_launches());
	EXPECT_NO_PROBLEM(o);
}

TEST_F(contexts, the_runner_keeps_nothing_of_those_that_have_ended)
{
	static const char *const probes[] = { "--trace /dev/null timeline", "kerneltop",
					      "clock.bpf.o" };

	setenv("LIFE", "context 0 data add.ptx launch 1 destroy", 1);
	setenv("HELD", "sleep 0.4; echo $(ls /proc/$RUNNER/fd /proc/$RUNNER/task | wc -l)", 1);
	for (size_t i = 0; i < ARRAY_SIZE(probes); i++) {
		struct outcome o =
			shell("gpumap run -o /dev/null %s -- sh -c 'RUNNER=$PPID exec ./driver "
			      "$LIFE sh \"$HELD\" $LIFE $LIFE $LIFE $LIFE sh \"$HELD\"'",
			      probes[i]);
		char *rest;
		long first = strtol(o.out, &rest, 10);

		ASSERT_STATUS(0, o);
		EXPECT_GT(first, 0);
		EXPECT_EQ(first, strtol(rest, NULL, 10)) TH_LOG("%s", probes[i]);
	}
}

/* $TMP/both.ptx, with the kernels `add` and `other`. */
static int make_both(void)
{
	return shell("sed 's/entry add/entry other/' add.ptx | cat add.ptx - | "
		     "awk '!/^[.](version|target|address_size)/ || !seen[$1]++' >$TMP/both.ptx")
		.status;
}

FIXTURE(running){};
STANDIN_FIXTURE(running)

TEST_F(running, no_call_of_ours_waits_for_a_kernel)
{
	static const char *const runs[][2] = {
		{ "-k other launchlat", "function other launch 1" },
		{ "-k other kerneltop", "function other launch 1" },
		{ "hits.bpf.o", "retain release launch 1" },
		{ "hits.bpf.o", "green end-green launch 1" },
		{ "--skip 1 kerneltop", "launch 1" },
		{ "--count 1 kerneltop", "launch 1" },
	};

	ASSERT_EQ(0, make_both());
	for (size_t i = 0; i < ARRAY_SIZE(runs); i++) {
		RUN("%s -- ./driver retain library $TMP/both.ptx launch " ENDLESS " %s crash",
		    runs[i][0], runs[i][1]);
		EXPECT_EQ(2, lines_with("^\\(add\\|other\\) ")) TH_LOG("%s", runs[i][0]);
		EXPECT_EQ(0, lines_with("^waited")) TH_LOG("%s: %s", runs[i][0], runs[i][1]);
	}
}

TEST_F(running, a_library_is_not_loaded_for_another_ones_launch)
{
	ASSERT_EQ(0, shell("sed 's/entry add/entry other/' add.ptx >$TMP/other.ptx").status);
	RUN("hits.bpf.o -- ./driver retain library $TMP/other.ptx function other launch " ENDLESS
	    " spare add.ptx launch 1 crash");
	EXPECT_EQ(2, lines_with("^other .* table=[1-9a-f]"));
	EXPECT_EQ(0, lines_with("^waited"));
}

TEST_F(running, nor_if_they_have_a_kernel_of_one_name)
{
	ASSERT_EQ(0, make_both());
	RUN("hits.bpf.o -- ./driver retain library $TMP/both.ptx launch " ENDLESS
	    " spare $TMP/both.ptx function other launch 1 crash");
	EXPECT_EQ(2, lines_with("^\\(add\\|other\\) .* table=[1-9a-f]"));
	EXPECT_EQ(0, lines_with("^waited"));
}

TEST_F(running, a_wait_for_one_context_holds_up_no_other)
{
	static const char *const waits[] = { "failed-exec", "destroy-aside nap 200" };

	for (size_t i = 0; i < ARRAY_SIZE(waits); i++) {
		shell(IN_TIME
		      "gpumap run kerneltop -- ./driver retain data add.ptx launch " ENDLESS
		      " %s context 1 data add.ptx launch 1 destroy sh 'touch $TMP/past%zu' crash",
		      waits[i], i);
		EXPECT_EQ(0, shell("test -e $TMP/past%zu", i).status) TH_LOG("%s", waits[i]);
	}
}

TEST_F(running, an_exit_gives_up_on_it_and_names_it)
{
	struct outcome o =
		shell(IN_TIME "gpumap run --json hits.bpf.o -- " START "launch " ENDLESS " exit");

	ASSERT_STATUS(0, o);
	EXPECT_HAS(problems(&o), "ended while its kernels were running");
	EXPECT_HAS(problems(&o), "newest first: add");
	EXPECT_STREQ("false", text_at(summary_of(&o), "/complete"));
}

TEST_F(running, an_edge_of_the_window_gives_up_on_it_and_says_so)
{
	struct outcome o = shell(IN_TIME "gpumap run --json --count 1 light.bpf.o -- " START
					 "launch " ENDLESS " launch 1 crash");

	EXPECT_EQ(2, lines_with("^add "));
	EXPECT_HAS(problems(&o), "--count is not exact");
	EXPECT_STREQ("false", text_at(summary_of(&o), "/complete"));
}

TEST_F(running, a_fault_is_told_with_the_kernels_name)
{
	struct outcome o = RUN("light.bpf.o -- " START "launch " FAULTY " exit");

	ASSERT_STATUS(0, o);
	EXPECT_HAS(problems(&o), "a kernel has faulted");
	EXPECT_HAS(problems(&o), "newest first: add");
}

TEST_F(running, one_hardware_connection_is_told_of_beforehand)
{
	setenv("CUDA_DEVICE_MAX_CONNECTIONS", "1", 1);
	EXPECT_HAS(shell("gpumap run launchlat -- sh -c 'echo started >&2'").err,
		   "leave that kernel out with -k\nstarted\n");
	EXPECT_EQ(NULL, strstr(RUN("light.bpf.o -- " ADD).err, "one queue"));
	unsetenv("CUDA_DEVICE_MAX_CONNECTIONS");
	EXPECT_HAS(RUN("launchlat -- env CUDA_DEVICE_MAX_CONNECTIONS=1 " ADD).err, "one queue");
}

TEST_F(running, threads_on_one_stream_take_turns)
{
	struct outcome o = RUN("launches.bpf.o -- " START "threads 2000");

	ASSERT_STATUS(0, o);
	EXPECT_STREQ("   8000 " BEFORE " add " AFTER "\n",
		     shell("cut -d' ' -f1 $TMP/trace | paste -d' ' - - - | uniq -c").out);
}

TEST_F(running, a_graph_hides_our_nodes_and_their_edges_follow_the_programs)
{
	struct outcome o = RUN("launches.bpf.o -- " START "reverse 1");

	ASSERT_STATUS(0, o);
	EXPECT_STREQ(
		"1 1 2 2 2 2 1 1 ",
		shell("grep -o '" ARGUMENT "[0-9]*' $TMP/trace | cut -c4- | tr '\\n' ' '").out);
	EXPECT_NO_PROBLEM(o);
}

FIXTURE(runner){};
STANDIN_FIXTURE(runner)

/* The program wakes it as it ends. */
TEST_F(runner, one_that_is_stopped_is_not_waited_for_and_tells_what_it_missed)
{
	struct outcome o = shell(IN_TIME "gpumap run --json light.bpf.o -- sh -c '" ADD
					 "; kill -STOP $PPID; " ADD
					 " unload data add.ptx launch 1; kill -CONT $PPID'");

	ASSERT_STATUS(0, o);
	EXPECT_EQ(3, lines_with("^add "));
	EXPECT_EQ(1, probed_launches());
	EXPECT_HAS(problems(&o), "went on while gpumap was stopped");
	EXPECT_STREQ("false", text_at(summary_of(&o), "/complete"));
}

TEST_F(runner, one_that_wakes_under_a_running_kernel_sets_nothing_up)
{
	shell(IN_TIME
	      "gpumap run kerneltop -- sh -c 'kill -STOP $PPID; exec ./driver retain data add.ptx launch " ENDLESS
	      " sh \"kill -CONT $PPID\" nap 200 launch 1 crash'");
	EXPECT_EQ(2, lines_with("^add "));
	EXPECT_EQ(0, lines_with("^waited"));
}

/* A client is dropped after 5 s, so it is still there only if the load did not wait for that. */
TEST_F(runner, a_client_that_says_nothing_holds_up_no_load)
{
	struct outcome o = shell(
		"gpumap run light.bpf.o -- python3 -c 'import os, re, select, socket, subprocess\n"
		"name = re.search(r\"@(gpumap-maps/%%d/.*)\" %% os.getppid(), open(\"/proc/net/unix\").read())[1]\n"
		"idle = socket.socket(socket.AF_UNIX)\n"
		"idle.connect(\"\\0\" + name)\n"
		"idle.send(bytes(3))\n"
		"subprocess.run(\"" ADD "\".split())\n"
		"print(\"dropped:\", len(select.select([idle], [], [], 0)[0]))'");

	ASSERT_STATUS(0, o);
	EXPECT_EQ(1, probed_launches());
	EXPECT_HAS(o.out, "dropped: 0");
}

TEST_F(runner, a_process_that_cannot_connect_is_told_of)
{
	struct outcome o = RUN("light.bpf.o -- sh -c '" ADD
			       "; ./driver context 0 keep add.ptx no-files kept files launch 1'");

	ASSERT_STATUS(0, o);
	EXPECT_HAS(problems(&o), "is not probed: it cannot connect to gpumap: Too many open files");
	EXPECT_STREQ("false", text_at(summary_of(&o), "/complete"));
}

FIXTURE(gpu){};
STANDIN_FIXTURE(gpu)

TEST_F(gpu, without_concurrent_managed_access_no_work_starts_unasked_and_maps_stay_live)
{
	struct outcome o;

	setenv("STANDIN_NO_CONCURRENT_MANAGED", "1", 1);
	o = RUN("clock.bpf.o -- sh -c 'RUNNER=$PPID exec " ADD
		" nap 400 sh \"gpumap map dump -p \\$RUNNER\" launch 1'");
	ASSERT_STATUS(0, o);
	EXPECT_EQ(2, probed_launches());
	EXPECT_EQ(0, lines_with("^unasked"));
	EXPECT_HAS(o.err, "lag: nothing recorded");
	EXPECT_NO_PROBLEM(o);
	EXPECT_HAS(shell("gpumap doctor").out, "note  managed ");
}

/* Left alone, a drift of 30 us a second would show within the first half. */
TEST_F(gpu, its_clock_is_followed_as_it_drifts)
{
	setenv("STANDIN_DRIFT_PPM", "30", 1);
	for (int unasked = 0; unasked < 2; unasked++) {
		struct outcome o;

		setenv("STANDIN_NO_CONCURRENT_MANAGED", unasked ? "0" : "1", 1);
		o = RUN("clock.bpf.o -- " START
			"launch 1 nap 1200 launch 1 $(yes nap 150 launch 1 | head -8)");
		ASSERT_STATUS(0, o);
		EXPECT_EQ(10, lines_with("^clock "));
		EXPECT_EQ(10, lines_with("^clock [0-9]\\{1,4\\}$"))
		TH_LOG("%s", shell("grep clock $TMP/trace").out);
	}
}

TEST_F(gpu, a_clock_that_cannot_be_followed_is_told_of)
{
	struct outcome o;

	setenv("STANDIN_SLOW_EVENTS", "1", 1);
	o = RUN("clock.bpf.o -- " ADD " nap 1500");
	ASSERT_STATUS(0, o);
	EXPECT_EQ(1, probed_launches());
	EXPECT_HAS(problems(&o), "too busy to have its clock read");
}

/* No kernel runs, so the histogram is filled from outside, in the slot from 128 to 256 ns. */
TEST_F(gpu, times_under_its_tick_are_told_of)
{
	struct outcome o;

	setenv("VALUE", "{\"slots\":[0,0,0,0,0,0,0,0,3]}", 1);
	setenv("UPDATE", "gpumap map update -p $RUNNER latency 0 \"$VALUE\"", 1);
	setenv("STANDIN_TICK_NS", "1024", 1);
	o = RUN("launchlat -- sh -c 'RUNNER=$PPID exec " ADD " sh \"$UPDATE\"'");
	ASSERT_STATUS(0, o);
	EXPECT_EQ(1024, number_at(summary_of(&o), "/timer_tick_ns"));
	EXPECT_HAS(o.err, "`latency` has times under 1024 ns");
	unsetenv("STANDIN_TICK_NS");
	o = RUN("launchlat -- sh -c 'RUNNER=$PPID exec " ADD " sh \"$UPDATE\"'");
	EXPECT_STREQ("[]", text_at(summary_of(&o), "/finer_than_tick"));
}

TEST_HARNESS_MAIN
