// SPDX-License-Identifier: MIT
/* On a GPU: PyTorch, Triton, CuPy and JAX as they are installed. */
#include <gpumap/probe_context.h>

#include "probing.h"

FIXTURE(python){};

FIXTURE_SETUP(python)
{
	NEED_GPU();
	setenv("PYTHONDONTWRITEBYTECODE", "1", 1);
	setenv("CUPY_CACHE_DIR", scratch_open(), 1);
}

FIXTURE_TEARDOWN(python)
{
	shell("rm -rf \"${TMP:?}\"");
}

/* A map's key is a kernel's name without its result and its parameters. Spaces do not count. */
static bool is_signature_of(const char *signature, const char *name)
{
	signature += strncmp(signature, "void ", 5) ? 0 : 5;
	for (;; signature++, name++) {
		signature += strspn(signature, " ");
		name += strspn(name, " ");
		if (!*name || *signature != *name)
			return !*name && (!*signature || *signature == '(');
	}
}

static json_object *kernel_of(const struct outcome *o, const char *name)
{
	json_object *kernels = member(summary_of(o), "/kernels");

	for (size_t i = 0; i < length_of(kernels); i++)
		if (is_signature_of(text_at(kernels, "/%zu/demangled", i), name))
			return member(kernels, "/%zu", i);
	return NULL;
}

/* Checks the threads of each kernel against its launches, and returns how many kernels there are. */
static int check_inside(struct __test_metadata *_metadata, const struct outcome *o)
{
	json_object *entries = entries_of(o, "hits");

	for (size_t i = 0; i < length_of(entries); i++) {
		const char *name = text_at(entries, "/%zu/key", i);
		json_object *hits = member(entries, "/%zu/value", i), *kernel = kernel_of(o, name);

		TH_LOG("%.60s: %s %s", name, text_of(hits), text_at(kernel, "/reason"));
		EXPECT_GT(number_at(hits, "/threads"), 0);
		EXPECT_EQ(number_at(hits, "/threads"), number_at(hits, "/entries"));
		EXPECT_EQ(number_at(hits, "/entries"), number_at(hits, "/exits"));
	}
	return length_of(entries);
}

TEST_F_TIMEOUT(python, triton_matmul, SLOW)
{
	struct outcome o = RUN_BOTH("hits.bpf.o", "./workloads.py triton");

	EXPECT_HITS(o, "matmul", 3, 3 * 64 * 128);
	EXPECT_NO_PROBLEM(o);
}

TEST_F_TIMEOUT(python, triton_matmul_with_memory_probes, SLOW)
{
	struct outcome o = RUN_BOTH("accesses.bpf.o", "./workloads.py triton");
	json_object *entries = entries_of(&o, "accesses");
	int64_t bytes[4] = { 0 };

	for (size_t i = 0; i < length_of(entries); i++)
		if (number_at(entries, "/%zu/key/space", i) == GPU_GLOBAL)
			bytes[number_at(entries, "/%zu/key/access", i) & 3] +=
				number_at(entries, "/%zu/key/width", i) *
				number_at(entries, "/%zu/value/count", i);
	/* Each of 64 blocks reads a strip of each matrix, and writes a tile. */
	EXPECT_EQ(3 * 64 * 2 * 64 * 512 * 2, bytes[GPU_LOAD]);
	EXPECT_EQ(3 * 512 * 512 * 2, bytes[GPU_STORE]);
}

TEST_F_TIMEOUT(python, torch_compile, SLOW)
{
	struct outcome o = RUN_BOTH("hits.bpf.o", "./workloads.py compile");

	EXPECT_GE(check_inside(_metadata, &o), 2);
	EXPECT_EQ(3, counted(&o, "hits", "triton_poi", "launches"));
	EXPECT_NO_PROBLEM(o);
}

/* The second run finds its cubin in CuPy's cache, and the PTX of that in gpumap's. */
TEST_F_TIMEOUT(python, cupy_raw_kernel, SLOW)
{
	struct outcome first = shell("gpumap run --json hits.bpf.o -- ./workloads.py cupy");
	struct outcome o = RUN_BOTH("light.bpf.o", "./workloads.py cupy");

	EXPECT_HITS(first, "saxpy", 3, 3 * 16 * 256);
	EXPECT_HAS(first.err, shell("./workloads.py cupy").out);
	EXPECT_NO_PROBLEM(first);
	EXPECT_EQ(3 * 16 * 256, global(&o, "exits"));
}

TEST_F_TIMEOUT(python, jax_function, SLOW)
{
	struct outcome o = RUN_BOTH("hits.bpf.o", "./workloads.py jax");

	EXPECT_GE(check_inside(_metadata, &o), 1);
	EXPECT_EQ(3, counted(&o, "hits", "fusion", "launches"));
	EXPECT_NO_PROBLEM(o);
}

TEST_F_TIMEOUT(python, numba_kernel, SLOW)
{
	struct outcome o = RUN_BOTH("hits.bpf.o", "./workloads.py numba");

	EXPECT_HITS(o, "double", 3, 3 * 16 * 256);
}

TEST_F_TIMEOUT(python, memory_probes_work_with_the_settings_that_are_advised, SLOW)
{
	static const char *const cases[][3] = {
		{ "jax", "XLA_FLAGS=--xla_gpu_generate_line_info=true",
		  "XLA_FLAGS=--xla_gpu_generate_line_info=true" },
		{ "cupy", "CUPY_CACHE_IN_MEMORY=1", "CUPY_CACHE_IN_MEMORY=1" },
		{ "numba", "lineinfo=True", "LINEINFO=1" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct outcome o;

		if (shell("./workloads.py %s", cases[i][0]).status == UNSUPPORTED)
			SKIP(return, "%s is not installed", cases[i][0]);
		EXPECT_HAS(shell("gpumap run accesses.bpf.o -- ./workloads.py %s", cases[i][0]).err,
			   cases[i][1]);
		o = shell("%s gpumap run --json accesses.bpf.o -- ./workloads.py %s", cases[i][2],
			  cases[i][0]);
		EXPECT_GT(length_of(entries_of(&o, "accesses")), 0) TH_LOG("%s", cases[i][0]);
	}
}

TEST_F_TIMEOUT(python, cudnn_attention_is_listed_as_it_can_be_probed, SLOW)
{
	struct outcome o = RUN_BOTH("hits.bpf.o", "./workloads.py attention");
	struct outcome list = shell("gpumap kernels --json -- ./workloads.py attention");

	EXPECT_STREQ(text_at(kernel_in(&o, "sdpa"), "/inside"),
		     text_at(item_with(list.records, "/name", "sdpa"), "/inside"));
	EXPECT_EQ(1, counted(&o, "hits", "sdpa", "launches"));
	EXPECT_GE(check_inside(_metadata, &o), 1);
}

/* Kernels that differ only in their parameters have one key. */
static int64_t sum_for(json_object *entries, const char *signature, const char *field)
{
	int64_t sum = 0;

	for (size_t i = 0; i < length_of(entries); i++)
		if (is_signature_of(signature, text_at(entries, "/%zu/key", i)))
			sum += number_at(entries, "/%zu/value/%s", i, field);
	return sum;
}

static json_object *profiled_kernels(void)
{
	return member(shell("cat $TMP/profile").records, "/0/kernels");
}

TEST_F_TIMEOUT(python, launch_probes_see_the_launches_that_the_profiler_sees, SLOW)
{
	struct outcome o = RUN_BOTH("launches.bpf.o",
				    "env PROFILE=$TMP/profile ./workloads.py models train-eager");
	json_object *profile = profiled_kernels();

	ASSERT_GT(length_of(entries_of(&o, "launches")), 20);
	ASSERT_EQ(length_of(entries_of(&o, "launches")), json_object_object_length(profile));
	json_object_object_foreach(profile, name, seen)
		EXPECT_EQ(number_at(seen, "/launches"),
			  sum_for(entries_of(&o, "launches"), name, "after"))
	TH_LOG("%s", name);
	EXPECT_NO_PROBLEM(o);
}

/* CUPTI's times also have the GPU's work to start a kernel and to end it. */
static void check_times(struct __test_metadata *_metadata, const char *workload, bool tells_each)
{
	struct outcome o = shell(
		"PROFILE=$TMP/profile gpumap run --json kerneltop -- ./workloads.py %s", workload);
	json_object *entries = entries_of(&o, "kernels"), *profile = profiled_kernels();
	int64_t all_launches = 0, all_ours = 0, all_theirs = 0;

	if (o.status == UNSUPPORTED)
		SKIP(return, "this machine lacks what `%s` needs", workload);
	ASSERT_GE(length_of(entries), 12);
	ASSERT_EQ(length_of(entries), json_object_object_length(profile));
	json_object_object_foreach(profile, name, seen) {
		int64_t launches = number_at(seen, "/launches"), theirs = number_at(seen, "/time");
		int64_t ours = sum_for(entries, name, "time");

		if (tells_each)
			TH_LOG("note: %s: %ld ns by kerneltop, %ld by CUPTI", name, ours / launches,
			       theirs / launches);
		EXPECT_EQ(launches, sum_for(entries, name, "launches")) TH_LOG("%s", name);
		EXPECT_LE(ours, theirs) TH_LOG("%s", name);
		all_launches += launches;
		all_ours += ours;
		all_theirs += theirs;
	}
	TH_LOG("note: %ld launches: %ld ns by kerneltop, %ld by CUPTI", all_launches, all_ours,
	       all_theirs);
	EXPECT_GE(all_ours, all_theirs - 2500 * all_launches);
	EXPECT_NO_PROBLEM(o);
}

TEST_F_TIMEOUT(python, times_of_known_kernels_are_just_under_cuptis, 3600)
{
	check_times(_metadata, "spins", true);
}

TEST_F_TIMEOUT(python, times_of_models_are_just_under_cuptis, SLOW)
{
	check_times(_metadata, "models train-eager decode-graph", false);
}

TEST_F_TIMEOUT(python, the_workers_of_torchrun_feed_one_report, SLOW)
{
	struct outcome o;

	if (shell("python3 -c 'import importlib.util as u; exit(not u.find_spec(\"torch\"))'")
		    .status)
		SKIP(return, "PyTorch is not installed");
	o = shell("gpumap run --json launches.bpf.o -- python3 -m torch.distributed.run "
		  "--rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1 "
		  "--nproc-per-node 2 workloads.py worker");
	ASSERT_STATUS(0, o);
	EXPECT_EQ(2, number_at(summary_of(&o), "/contexts"));
	EXPECT_EQ(2, counted(&o, "launches", "neg", "after"));
}

FIXTURE(model){};

FIXTURE_VARIANT(model)
{
	const char *command;
};

#define MODEL(name, how)                                                         \
	FIXTURE_VARIANT_ADD(model, name##_##how)                                 \
	{                                                                        \
		"env PROFILE=$TMP/profile ./workloads.py models " #name "-" #how \
	}

MODEL(train, eager);
MODEL(train, compiled);
MODEL(train, graph);
MODEL(decode, eager);
MODEL(decode, compiled);
MODEL(decode, graph);
MODEL(resnet, eager);
MODEL(resnet, compiled);
MODEL(resnet, graph);

SCRATCH_FIXTURE(model, NEED_GPU(); setenv("PYTHONDONTWRITEBYTECODE", "1", 1))

/* The profile is that of the run with probes. */
TEST_F_TIMEOUT(model, every_thread_that_the_profiler_sees_is_counted_inside, SLOW)
{
	struct outcome o = RUN_BOTH("threads.bpf.o", variant->command);
	json_object *entries = entries_of(&o, "threads"), *profile = profiled_kernels();
	int64_t threads = 0, events = 0;

	ASSERT_GT(length_of(entries), 5);
	ASSERT_EQ(length_of(entries), json_object_object_length(profile));
	json_object_object_foreach(profile, name, seen) {
		EXPECT_EQ(number_at(seen, "/launches"), sum_for(entries, name, "launches"))
		TH_LOG("%s", name);
		EXPECT_EQ(number_at(seen, "/threads"), sum_for(entries, name, "entries"))
		TH_LOG("%s", name);
		EXPECT_EQ(number_at(seen, "/threads"), sum_for(entries, name, "exits"))
		TH_LOG("%s", name);
		EXPECT_EQ(0, sum_for(entries, name, "untimed")) TH_LOG("%s", name);
		threads += number_at(seen, "/threads");
		events += sum_for(entries, name, "events");
	}
	TH_LOG("note: %zu kernels, %ld threads, %ld events", length_of(entries), threads, events);
	EXPECT_GT(events, 0);
	EXPECT_EQ(events, record_count(&o, "event"));
	EXPECT_NO_PROBLEM(o);
}

TEST_HARNESS_MAIN
