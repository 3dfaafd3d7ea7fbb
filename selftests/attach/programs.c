// SPDX-License-Identifier: MIT
/* On a GPU: programs on the runtime and on the driver's API, built in every way. */
#include <gpumap/probe_context.h>
#include <gpumap/probe_layout.h>

#include "probing.h"

#define THREADS (8 * 128) /* of most of the runtime program's launches */

/* An old nvcc cannot make some builds, and only older-toolkits makes others. */
#define NEED_BUILD(file)                                                              \
	do {                                                                          \
		NEED_CUDA_PROGRAM("runtime-stripped");                                \
		if (!installed(file))                                                 \
			SKIP(return, "needs %s, which another toolkit builds", file); \
	} while (0)

FIXTURE(build){};

FIXTURE_VARIANT(build)
{
	const char *file, *command;
};

#define BUILD(name, file, environment)                                                  \
	FIXTURE_VARIANT_ADD(build, name)                                                \
	{                                                                               \
		file, "env " environment " ./" file " early quits wide together replay" \
	}

BUILD(stripped, "runtime-stripped", "");
BUILD(eager, "runtime-stripped", "CUDA_MODULE_LOADING=EAGER");
BUILD(blocking, "runtime-stripped", "CUDA_LAUNCH_BLOCKING=1");
BUILD(shared, "runtime-shared", "");
BUILD(debug, "runtime-debug", "");
BUILD(unfused, "runtime-unfused", "");
BUILD(relocatable, "runtime-relocatable", "");
BUILD(hopper, "runtime-hopper", "");
BUILD(machine, "runtime-machine", "");
BUILD(machine_eager, "runtime-machine", "CUDA_MODULE_LOADING=EAGER");
BUILD(twelve, "runtime-cuda12", "");
BUILD(eleven, "runtime-cuda11", "");

SCRATCH_FIXTURE(build, NEED_GPU(); NEED_BUILD(variant->file))

TEST_F_TIMEOUT(build, hits_are_exact_and_output_is_the_same, SLOW)
{
	struct outcome o = RUN_BOTH("hits.bpf.o", variant->command);
	int64_t grid = counted(&o, "hits", "together", "threads");

	EXPECT_HITS(o, "early", 2, 2 * THREADS);
	EXPECT_HITS(o, "quits<2>", 1, THREADS);
	EXPECT_HITS(o, "quits<3>", 1, 2 * THREADS);
	EXPECT_HITS(o, "wide", 1, 8 * 1024);
	EXPECT_GE(grid, 512);
	EXPECT_HITS(o, "together", 1, grid);
	EXPECT_HITS(o, "scale", 5, 5 * THREADS);
	EXPECT_HITS(o, "shift", 5, 5 * THREADS);
	EXPECT_GT(number_at(kernel_in(&o, "wide"), "/registers/bare"), 0);
	EXPECT_EQ(1024, number_at(kernel_in(&o, "wide"), "/max_threads/probed"));
	EXPECT_EQ(NULL, strstr(o.err, "partly"));
	EXPECT_NO_PROBLEM(o);
}

FIXTURE(spliced){};

FIXTURE_VARIANT(spliced)
{
	const char *command;
};

#define SANITIZED "compute-sanitizer --error-exitcode 1 "
#define RUNTIME "./runtime-machine early quits wide replay"

FIXTURE_VARIANT_ADD(spliced, runtime){ RUNTIME };
FIXTURE_VARIANT_ADD(spliced, sanitized){ SANITIZED RUNTIME };

SCRATCH_FIXTURE(spliced, NEED_GPU(); NEED_BUILD("runtime-machine"))

TEST_F_TIMEOUT(spliced, each_scope_finds_the_words_that_it_kept, SLOW)
{
	static const char *const scopes[] = { "block", "warp", "thread" };
	struct outcome o;

	if (strstr(variant->command, SANITIZED))
		NEED_SANITIZER();
	o = RUN_BOTH("scopes.bpf.o", variant->command);
	for (int key = 0; key < 2; key++)
		for (size_t i = 0; i < ARRAY_SIZE(scopes); i++) {
			json_object *row = member(entries_of(&o, "scopes"), "/%d/value", key);

			EXPECT_GT(number_at(row, "/%ss", scopes[i]), 0);
			EXPECT_EQ(number_at(row, "/%ss", scopes[i]),
				  number_at(row, "/%s_exits", scopes[i]));
		}
	EXPECT_NO_PROBLEM(o);
}

FIXTURE(runtime){};
SCRATCH_FIXTURE(runtime, NEED_CUDA_PROGRAM("runtime-stripped"); NEED_GPU())

TEST_F_TIMEOUT(runtime, an_exit_in_a_shared_device_function_counts_for_its_own_kernel, SLOW)
{
	struct outcome o = RUN_BOTH("-k 'jobs::quits<3>' light.bpf.o", "./runtime-stripped quits");

	EXPECT_EQ(2 * THREADS, global(&o, "entries"));
	EXPECT_EQ(2 * THREADS, global(&o, "exits"));
}

TEST_F_TIMEOUT(runtime, a_greedy_probe_leaves_room_for_1024_threads_cold_and_cached, SLOW)
{
	for (int cached = 0; cached < 2; cached++) {
		struct outcome o = RUN_BOTH("-k wide greedy.bpf.o", "./runtime-stripped wide");
		json_object *kernel = kernel_in(&o, "wide");

		EXPECT_EQ(8 * 1024, global(&o, "threads"));
		EXPECT_EQ(cached, number_at(summary_of(&o), "/modules/cached"));
		EXPECT_EQ(1024, number_at(kernel, "/max_threads/probed"));
		EXPECT_GT(number_at(kernel, "/registers/probed"),
			  number_at(kernel, "/registers/bare"));
		EXPECT_GT(number_at(kernel, "/local_bytes/probed"), 0);
		EXPECT_HAS(o.err, "bytes of spills");
	}
}

TEST_F_TIMEOUT(runtime, a_greedy_probe_leaves_room_for_a_cooperative_grid, SLOW)
{
	struct outcome o = RUN_BOTH("-k together greedy.bpf.o", "./runtime-stripped together");

	EXPECT_GE(global(&o, "threads"), 512);
}

TEST_F_TIMEOUT(runtime, memory_probes_say_that_they_need_ptx, SLOW)
{
	struct outcome o;

	NEED_BUILD("runtime-machine");
	o = RUN_BOTH("accesses.bpf.o", "./runtime-machine early");
	EXPECT_HAS(o.err, "partly probed early(int, unsigned int*)");
	EXPECT_HAS(o.err, "memory probes need PTX, and it has no PTX");
}

TEST_F_TIMEOUT(runtime, a_kernel_that_ends_in_a_linked_function_is_left_out_alone, SLOW)
{
	struct outcome o;

	NEED_BUILD("runtime-linked");
	o = RUN_BOTH("hits.bpf.o", "./runtime-linked early quits replay");
	EXPECT_HITS(o, "early", 2, 2 * THREADS);
	EXPECT_HITS(o, "scale", 5, 5 * THREADS);
	EXPECT_EQ(0, counted(&o, "hits", "quits<2>", "entries"));
	EXPECT_HAS(text_at(kernel_in(&o, "quits<2>"), "/reason"), "may end in a device function");
}

TEST_F_TIMEOUT(runtime, launch_probes_get_shape_arguments_and_time, SLOW)
{
	struct outcome o = RUN_BOTH("launches.bpf.o", "./runtime-stripped early waits threads");

	EXPECT_LAUNCHES(o, "early", 2, 1 + 2);
	EXPECT_EQ(2 * 8, counted(&o, "launches", "early", "blocks"));
	EXPECT_EQ(2, counted(&o, "launches", "early", "queued"));
	/* The kernel waits this long by the GPU's own clock. */
	EXPECT_GE(counted(&o, "launches", "waits", "gpu_ns"), 20000000);
	EXPECT_LAUNCHES(o, "wide", 8 * 200, 8 * (199 * 200 / 2));
	EXPECT_EQ(0, number_at(summary_of(&o), "/modules/patched"));
	EXPECT_NO_PROBLEM(o);
}

TEST_F_TIMEOUT(runtime, a_launch_that_is_refused_keeps_its_error_and_has_no_return, SLOW)
{
	struct outcome o = RUN_BOTH("launches.bpf.o", "./runtime-stripped refused");

	EXPECT_EQ(1, counted(&o, "launches", "wide", "after"));
	EXPECT_EQ(1, counted(&o, "launches", "wide", "kept"));
}

TEST_F_TIMEOUT(runtime, graph_updates_reach_the_probes, SLOW)
{
	struct outcome o = RUN_BOTH("launches.bpf.o", "./runtime-stripped update");

	EXPECT_LAUNCHES(o, "scale", 3, 1 + 2 + 7);
	EXPECT_EQ(8 + 8 + 1, counted(&o, "launches", "scale", "blocks"));
	EXPECT_LAUNCHES(o, "shift", 4, 10 + 3 * 20);
	EXPECT_EQ(0, counted(&o, "launches", "shift", "queued"));
	EXPECT_NO_PROBLEM(o);
}

TEST_F_TIMEOUT(runtime, built_and_nested_graphs_are_probed, SLOW)
{
	struct outcome o = RUN_BOTH("launches.bpf.o", "./runtime-stripped built");

	EXPECT_LAUNCHES(o, "scale", 4, 5 + 1 + 5 + 2);
	EXPECT_LAUNCHES(o, "shift", 2, 10 + 20);
	EXPECT_NO_PROBLEM(o);
}

TEST_F_TIMEOUT(runtime, a_conditional_node_is_reported, SLOW)
{
	struct outcome o = RUN_BOTH("launches.bpf.o", "./runtime-stripped conditional");

	EXPECT_LAUNCHES(o, "scale", 1, 1);
	EXPECT_HAS(o.err, "miss the kernels inside a graph's conditional node");
}

TEST_F_TIMEOUT(runtime, clusters_and_dependent_launches_work, SLOW)
{
	struct outcome o;

	NEED_BUILD("runtime-hopper");
	o = RUN_BOTH("hits.bpf.o", "./runtime-hopper dependent");
	EXPECT_HITS(o, "scale", 3, 3 * THREADS);
	EXPECT_HITS(o, "shift", 3, 3 * THREADS);
	EXPECT_NO_PROBLEM(o);
}

TEST_F_TIMEOUT(runtime, kernels_lists_what_a_run_launches, SLOW)
{
	struct outcome o = shell("gpumap kernels --json -- ./runtime-stripped quits");

	ASSERT_STATUS(0, o);
	ASSERT_EQ(2, record_count(&o, "kernel"));
	EXPECT_STREQ("void jobs::quits<2>(int, unsigned int*)", text_at(o.records, "/0/demangled"));
	EXPECT_STREQ("true", text_at(o.records, "/0/inside"));
}

static int64_t accessed(const struct outcome *o, int access, int space, int width,
			const char *field)
{
	json_object *entries = entries_of(o, "accesses");

	for (size_t i = 0; i < length_of(entries); i++)
		if (number_at(entries, "/%zu/key/access", i) == access &&
		    number_at(entries, "/%zu/key/space", i) == space &&
		    number_at(entries, "/%zu/key/width", i) == width)
			return number_at(entries, "/%zu/value/%s", i, field);
	return MISSING;
}

/* A warp's 32 words fill 4 sectors of 32 bytes. At a stride of 8 words, each has one to itself. */
TEST_F_TIMEOUT(runtime, sectors_tell_a_coalesced_kernel_from_a_strided_one, SLOW)
{
	struct outcome o = RUN_BOTH("-k gather accesses.bpf.o", "./runtime-stripped coalesced");

	EXPECT_EQ(THREADS / 32 * 4, accessed(&o, GPU_LOAD, GPU_GLOBAL, 4, "sectors"));
	EXPECT_EQ(THREADS / 32 * 4, accessed(&o, GPU_STORE, GPU_GLOBAL, 4, "sectors"));
	o = RUN_BOTH("-k gather accesses.bpf.o", "./runtime-stripped strided");
	EXPECT_EQ(THREADS / 32 * 32, accessed(&o, GPU_LOAD, GPU_GLOBAL, 4, "sectors"));
	EXPECT_EQ(THREADS / 32 * 4, accessed(&o, GPU_STORE, GPU_GLOBAL, 4, "sectors"));
}

#define EXPECT_ACCESSES(access, space, width, count, offsets)                      \
	do {                                                                       \
		EXPECT_EQ(count, accessed(&o, access, space, width, "count"));     \
		EXPECT_EQ(offsets, accessed(&o, access, space, width, "offsets")); \
	} while (0)

TEST_F_TIMEOUT(runtime, each_kind_of_access_has_its_address_and_width, SLOW)
{
	struct outcome o = RUN_BOTH("-k kinds accesses.bpf.o", "./runtime-stripped kinds");
	int indices = 127 * 128 / 2, even_indices = 63 * 64;

	EXPECT_ACCESSES(GPU_LOAD, GPU_GLOBAL, 16, 128, 16 * indices);
	EXPECT_ACCESSES(GPU_STORE, GPU_SHARED, 4, 128, 4 * indices);
	/* One instruction in a device function, given a pointer to each. */
	EXPECT_ACCESSES(GPU_LOAD, GPU_SHARED, 2, 128, 4 * indices);
	EXPECT_ACCESSES(GPU_LOAD, GPU_GLOBAL, 2, 128, 2 * indices);
	EXPECT_ACCESSES(GPU_STORE, GPU_GLOBAL, 1, 64, 64 * 4096 + even_indices);
	EXPECT_ACCESSES(GPU_ATOMIC, GPU_GLOBAL, 8, 128, 128 * 8192);
	EXPECT_EQ(6, length_of(entries_of(&o, "accesses")));
	EXPECT_EQ(5 * 128 + 64, global(&o, "kept"));
}

TEST_F_TIMEOUT(runtime, memory_probes_leave_room_for_1024_threads, SLOW)
{
	struct outcome o = RUN_BOTH("-k wide accesses.bpf.o", "./runtime-stripped wide");

	EXPECT_EQ(8 * 1024, accessed(&o, GPU_STORE, GPU_GLOBAL, 4, "count"));
	o = RUN_BOTH("-k wide accesses.bpf.o", "./runtime-debug wide");
	EXPECT_EQ(8 * 1024, accessed(&o, GPU_STORE, GPU_GLOBAL, 4, "count"));
}

TEST_F_TIMEOUT(runtime, memory_probes_work_in_a_debug_build, SLOW)
{
	struct outcome o = RUN_BOTH("-k gather accesses.bpf.o", "./runtime-debug strided");

	EXPECT_ACCESSES(GPU_LOAD, GPU_GLOBAL, 4, THREADS, 32 * (THREADS - 1) * THREADS / 2);
}

FIXTURE(driver){};

FIXTURE_VARIANT(driver)
{
	const char *command;
	int launches, numbers;
};

#define DRIVER(name, launches, numbers, script)       \
	FIXTURE_VARIANT_ADD(driver, name)             \
	{                                             \
		"./driver " script, launches, numbers \
	}

DRIVER(linked, 3, 6, "context 0 data add.ptx launch 1 launch-extra 2 cooperative 3");
DRIVER(dlsym, 2, 6, "dlsym context 0 file add.ptx launch 1 unload ex add.ptx launch-ex 5");
DRIVER(lookup, 2, 6,
       "lookup context 0 library add.ptx launch 1 unload library-file add.ptx launch-ex 5");
DRIVER(per_thread, 2, 6, "lookup-ptsz context 0 data add.ptx launch 1 launch-ex 5");
DRIVER(graph, 4, 7, "context 0 data add.ptx graph 1");
DRIVER(linker, 1, 6, "lookup context 0 linker add.ptx launch 6");
DRIVER(nvrtc, 1, 6, "context 0 nvrtc launch 6");
DRIVER(contexts, 2, 6, "context 0 library add.ptx launch 1 context 0 launch 5");
DRIVER(processes, 2, 6, "fork context 0 data add.ptx launch 3");

SCRATCH_FIXTURE(driver, NEED_GPU())

static int64_t total(const struct outcome *o, const char *field)
{
	return counted(o, "launches", "add", field);
}

TEST_F_TIMEOUT(driver, hits_are_exact_and_output_is_the_same, SLOW)
{
	struct outcome o = RUN_BOTH("hits.bpf.o", variant->command);

	EXPECT_HITS(o, "add", variant->launches, variant->launches * 256);
	EXPECT_NO_PROBLEM(o);
	o = shell("gpumap run --json launches.bpf.o -- %s", variant->command);
	EXPECT_EQ(variant->numbers, total(&o, "first_argument"));
	EXPECT_EQ(variant->launches, total(&o, "kept"));
}

FIXTURE(fallback){};
SCRATCH_FIXTURE(fallback, NEED_GPU())

/* The name is the table's, so the patched module defines it twice. */
TEST_F_TIMEOUT(fallback, the_original_runs_if_the_patched_module_does_not_compile, SLOW)
{
	shell("(cat add.ptx; echo '.global .b32 " GPUMAP_TABLE_SYMBOL ";') >$TMP/clash.ptx");
	for (int library = 0; library < 2; library++) {
		struct outcome o = shell(
			"gpumap run light.bpf.o -- ./driver context 0 %s $TMP/clash.ptx launch 2",
			library ? "library" : "data");

		EXPECT_EQ(125, o.status);
		EXPECT_HAS(o.out, "checksum 256");
		EXPECT_HAS(o.err, "skipped add: the original runs");
		EXPECT_HAS(o.err, GPUMAP_TABLE_SYMBOL);
	}
}

TEST_F_TIMEOUT(fallback, a_killed_target_leaves_what_it_had_published, SLOW)
{
	struct outcome o = shell(
		"gpumap run --json light.bpf.o -- ./driver context 0 data add.ptx launch 1 sh 'sleep 1' crash");

	EXPECT_EQ(128 + 9, o.status);
	EXPECT_EQ(256, global(&o, "exits"));
	EXPECT_STREQ("false", text_at(summary_of(&o), "/complete"));
}

TEST_HARNESS_MAIN
