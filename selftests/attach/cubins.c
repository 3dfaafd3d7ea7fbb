// SPDX-License-Identifier: MIT
/* Machine code that must not be spliced. No GPU takes part. */
#include <elf.h>

#include <gpumap/probe_layout.h>

#include "standing_in.h"

#define MAX_CUBIN 65536
#define BYTES(text) text, sizeof(text) - 1

FIXTURE(cubin){};
SCRATCH_FIXTURE(cubin, NEED_CUDA_PROGRAM("add.cubin"))

/* Writes add.cubin to $TMP/bad.cubin, with the byte @at of each @pattern as @value. */
static void spoil(const char *pattern, size_t length, size_t at, char value)
{
	static char data[MAX_CUBIN], path[256];
	FILE *in = fopen("add.cubin", "r"), *out;
	size_t size = in ? fread(data, 1, sizeof(data), in) : 0;

	for (char *found = data; (found = memmem(found, data + size - found, pattern, length));)
		found++[at] = value;
	snprintf(path, sizeof(path), "%s/bad.cubin", getenv("TMP"));
	out = fopen(path, "w");
	if (!size || !out || !fwrite(data, size, 1, out) || fclose(out) || fclose(in))
		abort();
}

TEST_F(cubin, what_is_not_understood_is_refused_with_the_reason)
{
	static const struct {
		const char *pattern;
		size_t length, at;
		char value;
		const char *reason;
	} cases[] = {
		{ BYTES("\x04\x37\x04\x00"), 1, 0x7e, "has the attribute 0x7e" },
		{ BYTES("\x04\x37\x04\x00"), 3, 0x7f, "an attribute does not fit" },
		{ BYTES("\0\0\0\x70\x40\0\0\0"), 4, 0x40 | SHF_EXECINSTR, "is marked as code" },
		{ BYTES("\x04\x2f\x08\x00"), 1, 0x11, "does not give its registers" },
		{ BYTES("\x4d\x79\0\0\0\0\0\0\0\0\x80\x03"), 10, 0xc0, "a kind of EXIT" },
		{ BYTES("\x01\0\0\x0a\0\0"), 0, 2, "starts in a way" },
		{ BYTES(ELFMAG), offsetof(Elf64_Ehdr, e_type), ET_REL, "has not been linked" },
		{ BYTES(ELFMAG), offsetof(Elf64_Ehdr, e_phoff) + 3, 1, "its segments do not fit" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct outcome o;

		spoil(cases[i].pattern, cases[i].length, cases[i].at, cases[i].value);
		o = shell("gpumap cubin -o $TMP/out light.bpf.o $TMP/bad.cubin");
		EXPECT_HAS(o.err, cases[i].reason);
		EXPECT_HAS(shell("gpumap kernels $TMP/bad.cubin").out, cases[i].reason);
	}
}

TEST_F(cubin, one_that_is_cut_short_writes_nothing)
{
	struct outcome o = shell("head -c 3000 add.cubin >$TMP/bad.cubin; echo old >$TMP/out;"
				 "gpumap cubin -o $TMP/out light.bpf.o $TMP/bad.cubin");

	EXPECT_EQ(125, o.status);
	EXPECT_HAS(o.err, "bad.cubin");
	EXPECT_STREQ("old\n", shell("cat $TMP/out").out);
}

TEST_F(cubin, one_that_has_probes_gets_no_more)
{
	struct outcome o;

	NEED_PTXAS(80);
	o = shell("(cat add.ptx; echo '.entry other() { ret; }') >$TMP/two.ptx &&"
		  "ptxas -arch=sm_80 $TMP/two.ptx -o $TMP/bare &&"
		  "gpumap cubin -k add -o $TMP/once kerneltop $TMP/bare &&"
		  "gpumap cubin -k other -o $TMP/twice kerneltop $TMP/once");
	EXPECT_EQ(125, o.status);
	EXPECT_HAS(o.err, "skipped other: its cubin already has " GPUMAP_TABLE_SYMBOL);
}

TEST_F(cubin, later_gpus_are_left_alone)
{
	NEED_PTXAS(100);
	EXPECT_HAS(shell("ptxas -arch=sm_100 add.ptx -o $TMP/new.cubin &&"
			 "gpumap cubin -o $TMP/out light.bpf.o $TMP/new.cubin")
			   .err,
		   "is for sm_100, and gpumap knows sm_70 to sm_90");
}

TEST_F(cubin, the_command_says_where_it_looked_for_ptxas)
{
	EXPECT_HAS(
		shell("PATH=bin CUDA_HOME=/nowhere gpumap cubin -o $TMP/out light.bpf.o add.cubin")
			.err,
		"not in PATH, nor at /nowhere/bin/ptxas");
}

FIXTURE(original){};
STANDIN_FIXTURE(original)

TEST_F(original, runs_if_its_cubin_is_damaged)
{
	struct outcome o;

	NEED_CUDA_PROGRAM("add.cubin");
	spoil(BYTES("\x04\x37\x04\x00"), 3, 0x7f);
	o = RUN("light.bpf.o -- ./driver context 0 data $TMP/bad.cubin launch 1");
	EXPECT_HAS(text_at(kernel_in(&o, "add"), "/reason"), "its cubin is damaged");
	EXPECT_STREQ("add ", launched());
	EXPECT_EQ(0, probed_launches());
}

/* The stand-in runs no kernel, so it cannot pass. */
TEST_F(original, runs_if_the_gpu_fails_the_check)
{
	struct outcome o;

	NEED_CUDA_PROGRAM("add.cubin");
	o = RUN("kerneltop -- ./driver context 0 data add.cubin launch 1");
	ASSERT_STATUS(0, o);
	EXPECT_HAS(o.err, "timed add from outside");
	EXPECT_HAS(o.err, "splicing failed its check on a small kernel");
	EXPECT_HAS(launched(), BRACKETED);
	EXPECT_EQ(0, probed_launches());
}

TEST_HARNESS_MAIN
