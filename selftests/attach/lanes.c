// SPDX-License-Identifier: MIT
/* Probes leave a warp's lanes as together as they found them, and never hold one back for good. */
#include "probing.h"

#define KERNELS 300
#define BLOCKS 10
#define WALKS 30
#define STEPS 400

FIXTURE(paths){};
SCRATCH_FIXTURE(paths, )

/* Any block may branch to any other, so there are loops with several ways in and out. */
static void put_random_kernel(FILE *out, int number)
{
	static const char *const work[] = { "ld.global.u32 %r, [%a];", "ld.global.u32 %r, [%a];",
					    "st.global.u32 [%a], %r;", "add.u32 %r, %r, 1;" };

	fprintf(out, ".visible .entry k%d()\n{\n.reg .pred %%p; .reg .b32 %%r; .reg .b64 %%a;\n",
		number);
	for (int block = 0; block < BLOCKS; block++) {
		int forward = block + 1 + random() % (BLOCKS - block), kind = random() % 20;

		fprintf(out, "B%d:\n%s\n", block,
			random() % 16 ? work[random() % 4] : "bar.sync 0;");
		if (kind < 14)
			fprintf(out, "%sbra B%ld;\n", kind < 2 ? "" : "@%p ",
				kind < 10 ? forward : random() % (block + 1));
		else if (kind == 14)
			fputs("@%p ret;\n", out);
	}
	fprintf(out, "B%d:\nret;\n}\n", BLOCKS);
}

struct walk {
	char blocks[STEPS + 1]; /* that it has passed */
	int syncs;
	bool sound;
};

static const char *label_in(const char *kernel, const char *name)
{
	char label[64];

	snprintf(label, sizeof(label), "%.*s:", (int)strcspn(name, ";"), name);
	return strstr(kernel, label);
}

static bool at_text(const char *at, const char *text)
{
	return !strncmp(at, text, strlen(text));
}

/*
 * Follows one lane, which takes its branches by @seed. It is sound if the lane leaves each region that
 * it entered, innermost first, and is in none at a barrier or at its end.
 */
static struct walk walk(const char *kernel, unsigned int seed)
{
	struct walk w = { .sound = true };
	unsigned int open = 0, depth;
	size_t steps = 0;

	for (const char *at = strstr(kernel, ".reg .pred %p;"); steps < STEPS; at++) {
		if (at_text(at, "@%p ") && rand_r(&seed) % 2) {
			at = strchr(at, ';');
		} else if (at_text(at, "{ .reg .b64 %gm_ctx")) {
			at = strstr(at, "$gm_done:");
		} else if (at_text(at, "ret;") || at_text(at, "bra $gm_exit")) {
			w.sound &= !open;
			break;
		} else if (at_text(at, "bra ")) {
			at = label_in(kernel, at + 4) - 1;
		} else if (at[0] == 'B' && at[strspn(at + 1, "0123456789") + 1] == ':') {
			w.blocks[steps++] = 'a' + atoi(at + 1);
		} else if (at_text(at, "activemask.b32 %gm_entered")) {
			depth = atoi(strchr(at, '%') + strlen("%gm_entered"));
			/* A fork may open several, in any order. */
			w.sound &= !(open & 1U << depth);
			open |= 1U << depth;
		} else if (at_text(at, "bar.warp.sync %gm_entered")) {
			depth = atoi(strchr(at, '%') + strlen("%gm_entered"));
			w.sound &= open == (2U << depth) - 2;
			open &= ~(1U << depth);
			w.syncs++;
		} else if (at_text(at, "bar.sync")) {
			w.sound &= !open;
		}
	}
	return w;
}

TEST_F(paths, every_lane_keeps_its_path_and_leaves_each_region_that_it_enters)
{
	const char *bare, *probed;
	char path[256];
	int syncs = 0;
	FILE *file;

	snprintf(path, sizeof(path), "%s/k.ptx", getenv("TMP"));
	file = fopen(path, "w");
	ASSERT_NE(NULL, file);
	fputs(".version 6.4\n.target sm_70\n.address_size 64\n", file);
	srandom(1);
	for (int i = 0; i < KERNELS; i++)
		put_random_kernel(file, i);
	fclose(file);
	bare = shell("cat %s", path).out;
	probed = shell("gpumap ptx searching.bpf.o %s", path).out;
	for (int i = 0; i < KERNELS; i++) {
		bare = strstr(bare + 1, ".entry");
		probed = strstr(probed + 1, ".entry");
		ASSERT_NE(NULL, probed);
		for (unsigned int seed = 0; seed < WALKS; seed++) {
			struct walk expected = walk(bare, seed), seen = walk(probed, seed);

			ASSERT_STREQ(expected.blocks, seen.blocks) TH_LOG("k%d", i);
			ASSERT_TRUE(seen.sound) TH_LOG("k%d: %s", i, seen.blocks);
			syncs += seen.syncs;
		}
	}
	EXPECT_GT(syncs, KERNELS * WALKS);
}

static int syncs_in_loop_of(const char *instruction)
{
	return atoi(
		shell("sed 's/^\\tred.*/again: %s; @%%odd bra again; &/' add.ptx >$TMP/k.ptx; "
		      "gpumap ptx searching.bpf.o $TMP/k.ptx | grep -c 'bar.warp.sync %%gm_entered'",
		      instruction)
			.out);
}

TEST_F(paths, no_lane_is_held_at_the_end_of_a_loop_that_may_wait_for_it)
{
	EXPECT_EQ(1, syncs_in_loop_of("ld.global.u32 %r3, [%rd1]"));
	EXPECT_EQ(1, syncs_in_loop_of("atom.global.add.u32 %r4, [%rd1], 1"));
	EXPECT_EQ(0, syncs_in_loop_of("atom.global.cas.b32 %r3, [%rd1], 0, 1"));
	EXPECT_EQ(0, syncs_in_loop_of("ld.volatile.global.u32 %r3, [%rd1]"));
	EXPECT_EQ(0, syncs_in_loop_of("ld.acquire.gpu.u32 %r3, [%rd1]"));
	EXPECT_EQ(0, syncs_in_loop_of("ld.global.u32 %r3, [%rd1]; membar.gl"));
	EXPECT_EQ(0, syncs_in_loop_of("ld.global.u32 %r3, [%rd1]; bar.warp.sync 3"));
	EXPECT_EQ(0, syncs_in_loop_of("ld.global.u32 %r3, [%rd1]; call elsewhere"));
}

TEST_F(paths, lanes_meet_after_each_entry_probe_if_one_may_part_them)
{
	static const char *const order =
		"gpumap ptx %s add.ptx | grep -oE 'gpumap: program|call __gpumap_meet' | cut -c1 | xargs";

	EXPECT_STREQ("g c g c g c g\n", shell(order, "contended.bpf.o").out);
	EXPECT_STREQ("g g\n", shell(order, "light.bpf.o").out);
}

TEST_F_TIMEOUT(paths, a_memory_probe_assembles_beside_setmaxnreg, SLOW)
{
	struct outcome o;

	NEED_CUDA_PROGRAM("trading");
	o = shell(
		"for p in coalesce searching.bpf.o; do gpumap ptx $p trading | ptxas -arch=sm_90a - -o /dev/null || exit; done");
	ASSERT_STATUS(0, o);
}

TEST_F_TIMEOUT(paths, a_neighbour_that_calls_through_a_pointer_keeps_its_registers, SLOW)
{
	static const char *const registers =
		"(cat add.ptx; echo '.entry far(.param .u64 f) { .reg .b64 %%f; ld.param.u64 %%f, [f];"
		" p: .callprototype _ (); call %%f, p; ret; }') >$TMP/k.ptx; %s $TMP/k.ptx | ptxas -v -e far -arch=sm_90 - -o /dev/null 2>&1 | grep -o 'Used [0-9]* registers'";

	NEED_PTXAS(90);
	EXPECT_HAS(shell(registers, "gpumap ptx -k add searching.bpf.o").out,
		   shell(registers, "cat").out);
}

FIXTURE(gpu){};
SCRATCH_FIXTURE(gpu, NEED_GPU(); NEED_CUDA_PROGRAM("divergent"))

static int64_t requests(const struct outcome *o, const char *kernel, const char *access)
{
	json_object *entries = entries_of(o, "accesses");
	int64_t count = 0;

	for (size_t i = 0; i < length_of(entries); i++)
		if (!strcmp(text_at(entries, "/%zu/key/kernel", i), kernel) &&
		    !strcmp(text_at(entries, "/%zu/key/access", i), access))
			count += number_at(entries, "/%zu/value/requests", i);
	return count;
}

/* The checksums cover the lanes that each thread ended with. */
static void expect_requests(struct __test_metadata *_metadata, struct outcome o)
{
	/* Of each warp: l1tex__t_requests_pipe_lsu_mem_global_op_ld in the bare program, on an H100. */
	static const struct {
		const char *kernel;
		int64_t loads;
	} cases[] = { { "loop", 7 },	{ "either", 3 }, { "nested", 24 }, { "leaves", 18 },
		      { "returns", 6 }, { "calls", 7 },	 { "tallies", 7 } };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		EXPECT_EQ(32768 * cases[i].loads, requests(&o, cases[i].kernel, "GPU_LOAD"))
		TH_LOG("%s", cases[i].kernel);
		EXPECT_EQ(32768, requests(&o, cases[i].kernel, "GPU_STORE"))
		TH_LOG("%s", cases[i].kernel);
	}
	EXPECT_EQ(64 * 32, requests(&o, "locks", "GPU_STORE"));
}

TEST_F_TIMEOUT(gpu, probes_in_line_and_called_count_the_requests_that_nsight_compute_does, SLOW)
{
	expect_requests(_metadata, RUN_BOTH("coalesce", "./divergent"));
	expect_requests(_metadata, RUN_BOTH("searching.bpf.o", "./divergent"));
}

TEST_F_TIMEOUT(gpu, entry_and_exit_probes_leave_the_lanes_together, SLOW)
{
	struct outcome o = RUN_BOTH("hits.bpf.o", "./divergent");

	EXPECT_HITS(o, "returns", 1, 4096 * 256);
	for (int spliced = 0; spliced < 2; spliced++) {
		o = RUN_BOTH("contended.bpf.o", spliced ? "./divergent-machine" : "./divergent");
		EXPECT_EQ(8 * 4096 * 256, global(&o, "entries"));
		EXPECT_EQ(8 * 4096 * 256, global(&o, "whole_warps"));
		EXPECT_EQ(8 * 4096 * 256, global(&o, "exits"));
	}
}

TEST_F_TIMEOUT(gpu, a_kernel_that_trades_registers_takes_a_memory_probe, SLOW)
{
	struct outcome o = RUN_BOTH("coalesce", "./trading");

	EXPECT_EQ(8, requests(&o, "trades", "GPU_LOAD"));
	EXPECT_EQ(12, requests(&o, "trades", "GPU_STORE"));
}

TEST_F_TIMEOUT(gpu, launch_probes_follow_the_gpus_graphs_and_report_its_kernels, SLOW)
{
	struct outcome o = RUN_BOTH("launches.bpf.o", "./nesting");

	EXPECT_EQ(3, counted(&o, "launches", "in_graph", "after"));
	EXPECT_EQ(1, length_at(summary_of(&o), "/problems"));
	EXPECT_HAS(text_at(summary_of(&o), "/problems/0"), "the kernels that parent may launch");
	o = RUN_BOTH("hits.bpf.o", "./nesting");
	EXPECT_EQ(32, counted(&o, "hits", "child", "exits"));
}

TEST_HARNESS_MAIN
