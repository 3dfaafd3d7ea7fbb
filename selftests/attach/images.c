// SPDX-License-Identifier: MIT
/* Reading and patching files, by `gpumap kernels` and `gpumap ptx`. */
#include <gpumap/probe_context.h>

#include "probing.h"
#include "tools/image/fatbin.h"

FIXTURE(compiled){};
SCRATCH_FIXTURE(compiled, NEED_CUDA_PROGRAM("add.cubin"))

TEST_F(compiled, compression_changes_nothing)
{
	/* A compressed entry has lost its comments and its indentation. */
	static const char *const bare = "sed 's|//.*||; s/^[ \t]*//; /^$/d'";
	struct outcome plain = shell("gpumap ptx light.bpf.o add-plain.fatbin | %s", bare);

	EXPECT_HAS(plain.out, "$gm_exit");
	EXPECT_STREQ(plain.out, shell("gpumap ptx light.bpf.o add-lz4.fatbin | %s", bare).out);
	EXPECT_STREQ(plain.out, shell("gpumap ptx light.bpf.o add-zstd.fatbin | %s", bare).out);
}

TEST_F(compiled, the_newest_ptx_that_the_gpu_runs_is_taken)
{
	EXPECT_HAS(shell("gpumap ptx --arch sm_75 light.bpf.o add-several.fatbin").out,
		   ".target sm_75");
	EXPECT_HAS(shell("gpumap ptx --arch sm_87 light.bpf.o add-several.fatbin").out,
		   ".target sm_80");
	EXPECT_HAS(shell("gpumap ptx --arch sm_110 light.bpf.o add-several.fatbin").out,
		   ".target sm_90");
	EXPECT_HAS(shell("gpumap kernels --arch sm_72 add-several.fatbin").out,
		   "add  (its PTX is for another GPU)");
}

TEST_F(compiled, plain_ptx_does_not_replace_code_for_one_gpu)
{
	EXPECT_HAS(shell("gpumap kernels --arch sm_90 add-special.fatbin").out,
		   "features of one GPU");
	EXPECT_HAS(shell("gpumap kernels --arch sm_100 add-special.fatbin").out,
		   "inside, launch  add");
}

TEST_F(compiled, kernels_says_how_each_can_be_probed)
{
	static const char *const files[][2] = {
		{ "add-zstd.fatbin", "" },
		{ "add-lines.cubin", "" },
		{ "add.o", "" },
		{ "add-machine.fatbin", "it has no PTX" },
		{ "add.cubin", "it is a cubin, with no PTX" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		struct outcome o = shell("gpumap kernels --json %s", files[i][0]);
		json_object *blur =
			item_with(o.records, "/demangled", "void filters::blur<int, 5>(int*)");

		ASSERT_STATUS(0, o);
		EXPECT_EQ(3, record_count(&o, "kernel"));
		EXPECT_STREQ("_ZN7filters4blurIiLi5EEEvPT_", text_at(blur, "/name"));
		EXPECT_STREQ("true", text_at(blur, "/inside"));
		EXPECT_STREQ(*files[i][1] ? "false" : "true", text_at(blur, "/memory"));
		EXPECT_STREQ(files[i][1], text_at(blur, "/memory_reason"));
	}
}

TEST_F(compiled, every_build_of_a_program_has_the_kernels_of_both_its_units)
{
	static const char *const builds[] = { "stripped", "shared", "debug", "unfused",
					      "relocatable" };

	for (size_t i = 0; i < ARRAY_SIZE(builds); i++) {
		EXPECT_STREQ("10\n",
			     shell("gpumap kernels runtime-%s | grep -c '^inside'", builds[i]).out)
		TH_LOG("%s", builds[i]);
	}
}

TEST_F(compiled, targets_go_by_any_name)
{
	static const struct {
		const char *targets;
		size_t count;
	} cases[] = {
		{ "_ZN7filters4blurIiLi5EEEvPT_", 1 },
		{ "void filters::blur<int, 5>(int*)", 1 },
		{ "filters::blur<float, 3>", 1 },
		{ "filters::blur", 2 },
		{ "blur", 2 },
		{ "*<int*", 1 },
		{ "add, filters::blur<int, 5>", 2 },
		{ "cuda_add", 1 },
		{ "blu", 0 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct outcome o =
			shell("gpumap kernels --json -k '%s' add-zstd.fatbin", cases[i].targets);

		EXPECT_EQ(cases[i].count, record_count(&o, "kernel"))
		TH_LOG("%s", cases[i].targets);
		EXPECT_EQ(cases[i].count ? 0 : 125, o.status);
	}
}

TEST_F_TIMEOUT(compiled, patched_programs_assemble, SLOW)
{
	static const char *const cases[][2] = {
		{ "light", "runtime-stripped" },
		{ "accesses", "runtime-debug" },
		{ "accesses", "add-lines.cubin" },
	};

	NEED_PTXAS(90);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct outcome o = shell(
			"gpumap ptx %s.bpf.o %s >$TMP/p.ptx && ptxas -arch=sm_90 $TMP/p.ptx -o /dev/null",
			cases[i][0], cases[i][1]);

		ASSERT_STATUS(0, o);
	}
}

FIXTURE(text){};
SCRATCH_FIXTURE(text, )

TEST_F_TIMEOUT(text, corner_cases_and_the_launcher_assemble, SLOW)
{
	static const char *const operands[] = { "light.bpf.o corners.ptx",
						"accesses.bpf.o corners.ptx", "light.bpf.o add.ptx",
						"launches.bpf.o" };

	NEED_PTXAS(90);
	for (size_t i = 0; i < ARRAY_SIZE(operands); i++) {
		struct outcome o = shell(
			"gpumap ptx %s >$TMP/p.ptx && ptxas -arch=sm_90 $TMP/p.ptx -o /dev/null",
			operands[i]);

		ASSERT_STATUS(0, o);
	}
}

/* Each is the space, the access and the width, as they lie in the context. */
TEST_F(text, every_access_is_told_with_its_kind)
{
	EXPECT_STREQ(
		"1 1 10,1 1 04,2 2 04,1 1 02,2 3 04,1 3 04," /* the plain ones */
		"1 1 04,2 2 04,1 1 00,2 2 10,1 1 10,2 2 10,1 1 08,2 2 08," /* the copies */
		"2 1 10,2 2 10," /* the matrices */
		"0 1 04,", /* the device function's, to an address of either space */
		shell("gpumap ptx accesses.bpf.o corners.ptx | sed -n 's/.*b64 %%gm_ctx%zu, 0x\\(.*\\);/\\1/p' |"
		      "sed 's/^.\\{9\\}$/0000&/; s/^\\(.\\)...\\(.\\)......\\(..\\)$/\\1 \\2 \\3/' | tr '\\n' ,",
		      offsetof(struct gpu_ctx, width) / 8)
			.out);
}

TEST_F(text, an_old_target_is_raised_and_a_predicated_return_is_caught)
{
	struct outcome o = shell("gpumap ptx light.bpf.o add.ptx");

	EXPECT_HAS(o.out, ".version 6.4\n.target sm_70\n");
	EXPECT_HAS(o.out, "@%odd bra $gm_exit;");
}

TEST_F(text, other_kernels_are_left_as_they_were)
{
	EXPECT_HAS(shell("gpumap ptx -k does_nothing accesses.bpf.o corners.ptx").out,
		   shell("sed -n '/^.global/,/@skip exit/p' corners.ptx").out);
}

TEST_F(text, crlf_gives_the_same)
{
	struct outcome plain = shell("gpumap ptx accesses.bpf.o corners.ptx");

	ASSERT_STATUS(0, plain);
	EXPECT_STREQ(
		plain.out,
		shell("sed 's/$/\r/' corners.ptx >$TMP/p.ptx; gpumap ptx accesses.bpf.o $TMP/p.ptx | tr -d '\r'")
			.out);
}

TEST_F(text, what_cannot_be_patched_says_why)
{
	static const char *const cases[][2] = {
		{ "s/@%odd ret/shfl.up.b32 %r1, %r1, 1, 0/", "shfl or a vote without .sync" },
		{ "s/address_size 64/address_size 32/", "not for 64-bit addresses" },
		{ "$d", "the PTX ends inside add" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct outcome o =
			shell("sed '%s' add.ptx >$TMP/p.ptx; gpumap ptx light.bpf.o $TMP/p.ptx",
			      cases[i][0]);

		EXPECT_EQ(125, o.status);
		EXPECT_HAS(o.err, cases[i][1]);
		EXPECT_HAS(shell("gpumap kernels $TMP/p.ptx").out, "launch          add");
	}
}

TEST_F(text, launch_probes_patch_no_file_and_that_is_said)
{
	struct outcome o = shell("gpumap ptx launches.bpf.o add.ptx");

	EXPECT_EQ(125, o.status);
	EXPECT_HAS(o.err, "launch probes run in a module of their own");
	EXPECT_EQ(NULL, strstr(o.err, "never launched"));
}

static struct outcome list_fatbin(struct fatbin_entry entry, size_t body_size)
{
	struct fatbin_header header = { FATBIN_MAGIC, 1, sizeof(header), body_size };
	char path[256], payload[64] = "no stream of either kind";
	FILE *file;

	snprintf(path, sizeof(path), "%s/bad.fatbin", getenv("TMP"));
	file = fopen(path, "w");
	if (!file || !fwrite(&header, sizeof(header), 1, file) ||
	    !fwrite(&entry, sizeof(entry), 1, file) || !fwrite(payload, sizeof(payload), 1, file) ||
	    fclose(file))
		abort();
	/* With too little memory to have so much as tried. */
	return shell("ulimit -v 262144; gpumap kernels %s", path);
}

TEST_F(text, damaged_and_oversized_fatbins_are_refused)
{
	struct fatbin_entry entry = {
		.kind = FATBIN_PTX, .header_size = 64, .payload_size = 64, .compressed_size = 64
	};

	for (int zstd = 0; zstd < 2; zstd++) {
		entry.flags = zstd ? FATBIN_ZSTD : FATBIN_LZ4;
		entry.plain_size = (1 << 30) + 1;
		EXPECT_HAS(list_fatbin(entry, 128).err, "over the limit of 1024 MiB");
		entry.plain_size = 1000;
		EXPECT_HAS(list_fatbin(entry, 128).err, "a compressed fatbin entry is damaged");
	}
	EXPECT_HAS(list_fatbin(entry, 129).err, "a fatbin is cut short");
	entry.payload_size = 65;
	EXPECT_HAS(list_fatbin(entry, 128).err, "does not fit");
}

TEST_F(text, kernels_refuses_what_has_none)
{
	static const char *const cases[][2] = {
		{ "settings", "it is not a program, library, fatbin, cubin or PTX file" },
		{ "driver", "it has no CUDA kernels" },
		{ "absent", "No such file" },
		{ "", "usage" },
		{ "add.ptx -- true", "usage" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct outcome o = shell("gpumap kernels %s", cases[i][0]);

		EXPECT_EQ(125, o.status);
		EXPECT_HAS(o.err, cases[i][1]);
	}
}

TEST_HARNESS_MAIN
