// SPDX-License-Identifier: MIT
/* What memory probes are told of an access, what they cost, and the ready-made ones. */
#include <math.h>
#include <stddef.h>

#include <gpumap/probe_float.h>

#include "probing.h"
#include "selftests/tools/command.h"

#define COUNT (256 * 256) /* threads in each kernel of patterns.cu */
#define WORD_OF(member) (offsetof(struct gpu_ctx, member) / 8)
#define BITS(type, number)               \
	((union {                        \
		__typeof__(number) real; \
		type bits;               \
	}){ number })                    \
		.bits

static enum gpu_class class_in_c(int class)
{
	return class == FP_NAN	     ? GPU_NAN :
	       class == FP_INFINITE  ? GPU_INFINITE :
	       class == FP_ZERO	     ? GPU_ZERO :
	       class == FP_SUBNORMAL ? GPU_SUBNORMAL :
				       GPU_NORMAL;
}

/* A bfloat16 is the top half of a float, so these are all of them, and every exponent of a float. */
TEST(floats_are_classified_and_compared_as_in_c)
{
	srandom(1);
	for (uint32_t a = 0; a <= UINT16_MAX; a++) {
		uint32_t b = a % 2 ? random() & UINT16_MAX : a ^ 0x8000;
		float x, y;

		memcpy(&x, &(uint32_t){ a << 16 }, sizeof(x));
		memcpy(&y, &(uint32_t){ b << 16 }, sizeof(y));
		ASSERT_EQ(class_in_c(fpclassify(x)), gpu_float_class(GPU_BFLOAT16, a));
		ASSERT_EQ(class_in_c(fpclassify(x)), gpu_float_class(GPU_FLOAT, a << 16));
		ASSERT_EQ(class_in_c(fpclassify((double)x)),
			  gpu_float_class(GPU_DOUBLE, BITS(uint64_t, (double)x)));
		ASSERT_EQ((uint64_t) !!isnan(x) << 47 | (uint64_t) !!isnan(y) << 31,
			  gpu_nans_in(GPU_BFLOAT16, (uint64_t)a << 32 | b << 16));
		ASSERT_EQ((uint64_t)!isfinite(x) << 63 | (uint64_t)!isfinite(y) << 31,
			  gpu_nonfinite_in(GPU_FLOAT, (uint64_t)a << 48 | b << 16));
		ASSERT_EQ(gpu_is_nan(GPU_HALF, a), !!gpu_nans_in(GPU_HALF, (uint64_t)a << 48));
		ASSERT_EQ(!!isnan(x), !!gpu_nans_in(GPU_DOUBLE, BITS(uint64_t, (double)x)));
		ASSERT_EQ(x < y, gpu_float_less(GPU_BFLOAT16, a, b));
		ASSERT_EQ(x < y, gpu_float_less(GPU_FLOAT, a << 16, b << 16));
		ASSERT_EQ(x < y, gpu_float_less(GPU_DOUBLE, BITS(uint64_t, (double)x),
						BITS(uint64_t, (double)y)));
		ASSERT_EQ(a == 0x8000 ? 0 : a,
			  gpu_float_of_rank(GPU_HALF, gpu_float_rank(GPU_HALF, a)));
	}
	EXPECT_EQ(GPU_SUBNORMAL, gpu_float_class(GPU_HALF, 0x03ff));
	EXPECT_EQ(GPU_NORMAL, gpu_float_class(GPU_HALF, 0x0400));
	EXPECT_EQ(GPU_NORMAL, gpu_float_class(GPU_HALF, 0x7bff));
	EXPECT_EQ(GPU_INFINITE, gpu_float_class(GPU_HALF, 0xfc00));
	EXPECT_EQ(GPU_NAN, gpu_float_class(GPU_HALF, 0x7c01));
	EXPECT_EQ(GPU_SUBNORMAL, gpu_float_class(GPU_DOUBLE, (1ULL << 52) - 1));
}

EXECUTORS(warp)

static int64_t value_in(int thread)
{
	return (thread * 7 % 11 + 1) * 0x1c0000000;
}

/* On the CPU, each thread is alone. */
TEST_F(warp, helpers_cover_the_lanes_that_call_together)
{
	struct outcome o = shell("%s --block 75 warps.bpf.o", EXEC);

	ASSERT_STATUS(0, o);
	for (int me = 0; me < 75; me++) {
		json_object *seen = member(entries_of(&o, "results"), "/0/value/%d", me);
		int64_t sum = 0, min = INT64_MAX, max = 0, ballot = 0, alike = 0, rising = 1,
			mixed = 1;

		if (me >= 32 && me % 3 == 0)
			continue;
		for (int other = me / 32 * 32; other < me / 32 * 32 + 32 && other < 75; other++) {
			if (variant->on_gpu ? other >= 32 && other % 3 == 0 : other != me)
				continue;
			sum += value_in(other);
			min = value_in(other) < min ? value_in(other) : min;
			max = value_in(other) > max ? value_in(other) : max;
			ballot |= (int64_t) !!(other & 4) << other % 32;
			alike |= (int64_t)(value_in(other) == value_in(me)) << other % 32;
			rising &= other >= me || other / 5 != me / 5;
			mixed &= other >= me || value_in(other) != value_in(me);
		}
		ASSERT_EQ(sum, number_at(seen, "/sum")) TH_LOG("thread %d", me);
		ASSERT_EQ(min, number_at(seen, "/min"));
		ASSERT_EQ(max, number_at(seen, "/max"));
		ASSERT_EQ(ballot, number_at(seen, "/ballot"));
		ASSERT_EQ(alike, number_at(seen, "/alike"));
		ASSERT_EQ(rising, number_at(seen, "/first_rising"));
		ASSERT_EQ(mixed, number_at(seen, "/first_mixed"));
	}
}

FIXTURE(text){};
SCRATCH_FIXTURE(text, )

/* The last type before an access's comment is that of the probe after it. */
TEST_F(text, a_type_is_told_only_where_the_instructions_show_it)
{
	static const char *const names[] = { "UNTYPED",	 "INTEGER", "HALF",
					     "BFLOAT16", "FLOAT",   "DOUBLE" };
	struct outcome o = shell(
		"gpumap ptx values.bpf.o types.ptx | grep -o 'b64 %%gm_ctx%zu, 0x.*\\|// is .*'",
		WORD_OF(type));
	unsigned long long word = 0;
	int seen = 0;

	for (char *line = strtok(o.out, "\n"); line; line = strtok(NULL, "\n")) {
		if (!strncmp(line, "b64", 3))
			word = strtoull(strchr(line, ',') + 1, NULL, 0);
		if (!strstr(line, "// is "))
			continue;
		seen++;
		EXPECT_STREQ(strstr(line, "// is ") + 6, names[(uint16_t)(word >> 16)])
		TH_LOG("access %d", seen);
	}
	EXPECT_EQ(atoi(shell("grep -c '// is ' types.ptx").out), seen);
}

TEST_F_TIMEOUT(text, values_of_every_shape_assemble, SLOW)
{
	struct outcome o;

	NEED_PTXAS(90);
	o = shell(
		"for f in types corners; do gpumap ptx values.bpf.o $f.ptx | ptxas -arch=sm_90 - -o /dev/null || exit; done");
	ASSERT_STATUS(0, o);
}

TEST_F_TIMEOUT(text, a_probe_that_only_adds_makes_no_search_and_needs_no_stack, SLOW)
{
	struct outcome o = shell("gpumap ptx coalesce add.ptx | tee $TMP/p.ptx");

	EXPECT_HAS(o.out, "red.relaxed.gpu.global.add.u64");
	EXPECT_FALSE(strstr(o.out, "call "));
	EXPECT_FALSE(strstr(o.out, "ld.acquire"));
	NEED_PTXAS(90);
	o = shell("ptxas -v -arch=sm_90 $TMP/p.ptx -o /dev/null 2>&1");
	EXPECT_HAS(o.out, " 0 bytes stack frame");
	ASSERT_NE(NULL, strstr(o.out, "Used "));
	EXPECT_LE(atoi(strstr(o.out, "Used ") + strlen("Used ")), 32);
}

TEST_F_TIMEOUT(text, a_loop_counts_in_registers_unless_the_probe_may_end_it, SLOW)
{
	struct outcome o =
		shell("sed 's/^\\tred.*/again: & @%%odd bra again;/' add.ptx >$TMP/k.ptx; "
		      "gpumap ptx tallies.bpf.o $TMP/k.ptx | tee $TMP/p.ptx");

	EXPECT_HAS(o.out, "add.u32 %gm_tally");
	EXPECT_FALSE(strstr(shell("gpumap ptx tallies.bpf.o add.ptx").out, "%gm_tally"));
	EXPECT_FALSE(
		strstr(shell("gpumap ptx --unsafe tallies.bpf.o $TMP/k.ptx").out, "%gm_tally"));
	NEED_PTXAS(90);
	o = shell("ptxas -arch=sm_90 $TMP/p.ptx -o /dev/null");
	ASSERT_STATUS(0, o);
}

/* Of the loads in @text, how many coalesce counts. */
static int loads_counted(const char *text)
{
	struct outcome o = shell(
		"sed 's/^\\tred.*/{ .reg .b64 a; .reg .b32 v, %%v<2>; %s }/' add.ptx >$TMP/k.ptx; "
		"gpumap ptx coalesce $TMP/k.ptx | grep -c 'gpumap: program'",
		text);

	return atoi(o.out);
}

TEST_F(text, a_load_that_the_compiler_would_drop_is_not_counted)
{
#define LOAD "ld.global.b32 v, [a];"
	int others = loads_counted("");

	EXPECT_EQ(others + 1, loads_counted(LOAD "mov.b32 v, 0;" LOAD));
	EXPECT_EQ(others + 2, loads_counted(LOAD "ld.global.b32 v, [a+4];" LOAD));
	EXPECT_EQ(others, loads_counted("mov.b32 %v0, 0; @%odd ld.global.b32 %v0, [a];"));
	EXPECT_EQ(others + 1,
		  loads_counted("ld.global.b32 %v0, [a]; ld.global.b32 %v1, [a]; mov.b32 v, %v1;"));
	EXPECT_EQ(others + 1,
		  loads_counted("again: mov.b32 v, %v0; ld.global.b32 %v0, [a]; @%odd bra again;"));
	EXPECT_EQ(others + 2, loads_counted(LOAD "ld.global.u8 v, [a];"));
	EXPECT_EQ(
		others + 1,
		loads_counted(
			"ld.global.L1::evict_last.b32 v, [a]; ld.global.L1::evict_last.b32 v, [a];"));
	EXPECT_EQ(others + 2, loads_counted(LOAD "@%odd " LOAD));
	EXPECT_EQ(others + 2, loads_counted(LOAD "mov.b64 a, 8;" LOAD));
	EXPECT_EQ(others + 2, loads_counted(LOAD "bar.sync 0;" LOAD));
	EXPECT_EQ(others + 2, loads_counted(LOAD "label: " LOAD));
	EXPECT_EQ(others + 2, loads_counted("ld.global.b64 a, [a]; ld.global.b64 a, [a];"));
	EXPECT_EQ(others + 2,
		  loads_counted("ld.volatile.global.b32 v, [a]; ld.volatile.global.b32 v, [a];"));
}

TEST_F_TIMEOUT(text, nans_looks_at_a_value_in_line, SLOW)
{
	struct outcome o = shell("gpumap ptx nans types.ptx");

	EXPECT_HAS(o.out, "call __gpumap_access");
	EXPECT_FALSE(strstr(o.out, "__gpumap_home["));
}

/* Writes $TMP/p.bpf.c, whose memory probe has @body. */
static void write_probe(const char *body)
{
	shell("printf '%%s\\n' '#include <gpumap/probe.h>' '__u64 sum;' "
	      "'SEC(\"kprobe.memory/*\") int on_access(struct gpu_ctx *ctx) { %s return 0; }' >$TMP/p.bpf.c",
	      body);
}

TEST_F_TIMEOUT(text, a_jump_back_goes_in_line_unless_it_makes_a_loop, SLOW)
{
	NEED_CLANG();
	write_probe(
		"for (volatile __u64 at = ctx->address; at & 4; at >>= 1) __sync_fetch_and_add(&sum, 1);");
	EXPECT_HAS(shell("gpumap ptx $TMP/p.bpf.c add.ptx").out, "call __gpumap_access");
	write_probe(
		"asm volatile(\"goto +2; r0 = 0; goto +1; goto -3\" : : : \"r0\"); __sync_fetch_and_add(&sum, 1);");
	EXPECT_HAS(shell("gpumap ptx $TMP/p.bpf.c add.ptx").out, "red.relaxed.gpu.global.add.u64");
	EXPECT_FALSE(strstr(shell("gpumap ptx $TMP/p.bpf.c add.ptx").out, "call __gpumap_access"));
}

/* Such a probe could tell that a key was there before it added it. */
TEST_F_TIMEOUT(text, a_hash_that_is_also_looked_up_is_searched, SLOW)
{
	struct outcome o;

	NEED_CLANG();
	o = shell(
		"sed 's/^.return add(GPU_LOAD, 100)/return !bpf_map_lookup_elem(\\&counts, \\&(__u32){ 1 })/' "
		"cells.bpf.c >$TMP/p.bpf.c; gpumap ptx $TMP/p.bpf.c add.ptx");
	EXPECT_HAS(o.out, "call __gpumap_access");
	EXPECT_FALSE(strstr(shell("gpumap ptx cells.bpf.o add.ptx").out, "call __gpumap_access"));
}

/* The number of the line in @file that has @comment in a comment. */
static int line_of(const char *file, const char *comment)
{
	return atoi(shell("grep -nE '(//|#) %s\\>' %s", comment, file).out);
}

/* A cubin keeps its PTX without the lines. __ldg() is in a header of the toolkit's. */
TEST_F_TIMEOUT(text, a_cubin_gets_its_lines_back, SLOW)
{
	char wanted[64];

	NEED_CUDA_PROGRAM("patterns.cubin");
	snprintf(wanted, sizeof(wanted), ".loc 1 %d 0",
		 line_of("patterns.cu", "sectors of strided"));
	EXPECT_HAS(
		shell("gpumap ptx -k dense light.bpf.o patterns.cubin | tee $TMP/p.ptx | sed -n '/entry _Z7strided/,/ret;/p' | grep -B1 ld.global.nc")
			.out,
		wanted);
	EXPECT_HAS(shell("grep '^.file 1 ' $TMP/p.ptx").out, "/patterns.cu\"");
}

FIXTURE(gpu){};
FIXTURE_SETUP(gpu)
{
	NEED_GPU();
	NEED_CUDA_PROGRAM("patterns");
	setenv("PYTHONDONTWRITEBYTECODE", "1", 1);
	scratch_open();
}

FIXTURE_TEARDOWN(gpu)
{
	shell("rm -rf \"${TMP:?}\"");
}

/* The first row that @table has for @kernel must name the line of @file that has @comment. */
static void expect_blame(struct __test_metadata *_metadata, const char *table, const char *kernel,
			 const char *file, const char *comment)
{
	char *rows = strdup(table), *row = strtok(rows, "\n"), wanted[64], name[64];

	snprintf(name, sizeof(name), "  %s", kernel);
	snprintf(wanted, sizeof(wanted), " %s:%d ", file, line_of(file, comment));
	while (row && !strstr(row, name))
		row = strtok(NULL, "\n");
	EXPECT_HAS(row ?: table, wanted);
	free(rows);
}

static void expect_blames(struct __test_metadata *_metadata, const char *table, const char *file,
			  const char *what, const char *const *kernels)
{
	for (char comment[64]; *kernels; kernels++) {
		snprintf(comment, sizeof(comment), "%s of.* %s", what, *kernels);
		expect_blame(_metadata, table, *kernels, file, comment);
	}
}

#define KERNELS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* The second run takes its sites and its cells from the cache. */
TEST_F_TIMEOUT(gpu, coalesce_puts_the_wasteful_line_first, SLOW)
{
	struct outcome o = RUN_BOTH("coalesce", "./patterns"),
		       again = RUN_BOTH("coalesce", "./patterns");
	const char *table = shell("gpumap run coalesce -- ./patterns").out;

	EXPECT_NO_PROBLEM(o);
	EXPECT_STREQ(text_of(entries_of(&o, "accesses")), text_of(entries_of(&again, "accesses")));
	expect_blames(_metadata, table, "patterns.cu", "sectors",
		      KERNELS("strided", "shifted", "gathers", "quads", "ragged", "counts"));
}

TEST_F_TIMEOUT(gpu, banks_puts_the_conflicting_line_first, SLOW)
{
	const char *table = shell("gpumap run banks -- ./patterns").out;
	struct outcome o = RUN_BOTH("-k transposes,padded banks", "./patterns");
	json_object *entries = entries_of(&o, "accesses");
	int64_t conflicts = 0;

	for (size_t i = 0; i < length_of(entries); i++)
		conflicts += number_at(entries, "/%zu/value/conflicts", i);
	EXPECT_EQ(4 * COUNT / 32 * 31, conflicts);
	expect_blames(_metadata, table, "patterns.cu", "banks",
		      KERNELS("transposes", "reduces", "words", "pairs", "rows", "bytes", "walks",
			      "bins"));
}

TEST_F_TIMEOUT(gpu, tritons_lines_are_named_and_its_specialisations_stay_apart, SLOW)
{
	struct outcome o = RUN_BOTH("-k every coalesce", "./triton_patterns.py");
	const char *table = shell("gpumap run banks -- ./triton_patterns.py").out;
	json_object *entries = entries_of(&o, "accesses");
	int line = line_of("triton_patterns.py", "sectors of every");
	int64_t moved[2] = { 0 };

	for (size_t i = 0; i < length_of(entries); i++) {
		const char *site = text_at(entries, "/%zu/key/site", i);

		if (strstr(site, "/triton_patterns.py:") && atoi(strrchr(site, ':') + 1) == line)
			moved[!!strstr(site, " (variant 2)")] +=
				number_at(entries, "/%zu/value/moved", i);
	}
	/* A thread has two neighbouring places, so at a step of 2 each of its loads touches every sector. */
	EXPECT_EQ(64 * 256 * 16, moved[0]);
	EXPECT_EQ(64 * 256 * 32, moved[1]);
	expect_blames(_metadata, table, "triton_patterns.py", "banks", KERNELS("picks"));
}

TEST_F_TIMEOUT(gpu, a_site_with_no_line_is_its_kernel_and_instruction, SLOW)
{
	struct outcome o = RUN_BOTH("-k either coalesce", "./divergent");

	EXPECT_NE(NULL, item_with(entries_of(&o, "accesses"), "/key/site",
				  "either, access 4: st.global.v2.u32"));
}

FIXTURE(ncu){};

FIXTURE_VARIANT(ncu)
{
	const char *arguments;
};

FIXTURE_VARIANT_ADD(ncu, cuda){ ". ./patterns-hopper" };
/* Without probes, the compiler unrolls the kernel `loop`, and its lanes are then at different turns. */
FIXTURE_VARIANT_ADD(ncu,
		    divergent){ "'either|nested|leaves|returns|calls|tallies|locks' ./divergent" };
FIXTURE_VARIANT_ADD(ncu, triton){ ". ./triton_patterns.py" };
FIXTURE_VARIANT_ADD(ncu, compiled){ "triton_ ./compiled_model.py" };

SCRATCH_FIXTURE(ncu, NEED_GPU(); NEED_CUDA_PROGRAM("patterns");
		setenv("PYTHONDONTWRITEBYTECODE", "1", 1))

TEST_F_TIMEOUT(ncu, coalesce_and_banks_agree_with_nsight_compute, SLOW)
{
	struct outcome o = shell("./versus_ncu.py %s", variant->arguments);

	if (o.status == UNSUPPORTED)
		SKIP(return, "this machine cannot run `%s` under Nsight Compute",
			   variant->arguments);
	TH_LOG("%s", o.out);
	ASSERT_STATUS(0, o);
}

/* The one NaN that is made is added to three numbers. */
static void expect_nans(struct __test_metadata *_metadata, const char *program, const char *file,
			const char *kind)
{
	struct outcome o = shell("gpumap run nans -- %s %s | grep -A3 '^stores:'", program, kind);
	char *rows[4], *rest = o.out;

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		rows[i] = strsep(&rest, "\n") ?: "";
	expect_blame(_metadata, rows[2], "divides", file, "the first NaN");
	expect_blame(_metadata, rows[3], "spreads", file, "a later NaN");
	EXPECT_HAS(rows[2], "+0 ns     1           0");
	EXPECT_HAS(rows[3], "     3           0");
}

TEST_F_TIMEOUT(gpu, nans_finds_the_first_in_cuda, SLOW)
{
	static const char *const kinds[] = { "float", "half", "bfloat16", "double" };
	struct outcome o = RUN_BOTH("nans", "./patterns");

	EXPECT_STREQ("[]", text_of(entries_of(&o, "stores")));
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		expect_nans(_metadata, "./patterns", "patterns.cu", kinds[i]);
	expect_nans(_metadata, "./patterns-hopper", "patterns.cu", "bfloat16");
	expect_blame(_metadata, shell("gpumap run nans -- ./patterns constant").out, "plants",
		     "patterns.cu", "a constant NaN");
}

TEST_F_TIMEOUT(gpu, nans_finds_the_first_in_triton, SLOW)
{
	struct outcome o = shell("gpumap run --json nans -- ./triton_patterns.py");

	if (o.status == UNSUPPORTED)
		SKIP(return, "this machine lacks Triton");
	EXPECT_STREQ("[]", text_of(entries_of(&o, "stores")));
	expect_nans(_metadata, "./triton_patterns.py", "triton_patterns.py", "float32");
	expect_nans(_metadata, "./triton_patterns.py", "triton_patterns.py", "bfloat16");
}

static uint64_t word_sum(const struct outcome *o, const char *map, const char *access, int word)
{
	json_object *entry = item_with(entries_of(o, map), "/key/access", access);

	return json_object_get_uint64(member(entry, "/value/words/%d", word));
}

static uint64_t pair(float low, float high)
{
	return (uint64_t)BITS(uint32_t, high) << 32 | BITS(uint32_t, low);
}

TEST_F_TIMEOUT(gpu, a_probe_sees_what_is_loaded_and_stored, SLOW)
{
	struct outcome o = RUN_BOTH("-k quads values.bpf.o", "./patterns");
	uint64_t loaded[2] = { 0 }, stored[2] = { 0 };

	for (int i = 0; i < 8 * COUNT; i += 8) {
		float x = i % 509, y = (i + 1) % 509, z = (i + 2) % 509, w = (i + 3) % 509;

		loaded[0] += pair(x, y);
		loaded[1] += pair(z, w);
		stored[0] += pair(w, z);
		stored[1] += pair(y + 1, x);
	}
	for (int word = 0; word < 2; word++) {
		EXPECT_EQ(0, word_sum(&o, "before", "GPU_LOAD", word));
		EXPECT_EQ(loaded[word], word_sum(&o, "after", "GPU_LOAD", word));
		EXPECT_EQ(stored[word], word_sum(&o, "before", "GPU_STORE", word));
		EXPECT_EQ(stored[word], word_sum(&o, "after", "GPU_STORE", word));
	}
	EXPECT_STREQ(
		"{\"access\":\"GPU_LOAD\",\"type\":\"GPU_FLOAT\",\"size\":16}",
		text_at(item_with(entries_of(&o, "after"), "/key/access", "GPU_LOAD"), "/key"));
}

TEST_F_TIMEOUT(gpu, a_key_is_one_entry_however_it_is_reached, SLOW)
{
	struct outcome o = RUN_BOTH("-k dense cells.bpf.o", "sh -c './patterns; ./patterns'");

	EXPECT_EQ(2, length_of(entries_of(&o, "counts")));
	EXPECT_EQ(2 * 101 * COUNT, map_value(&o, "counts", 0));
	EXPECT_EQ(0, map_value(&o, "counts", 1));
}

/* With --unsafe a probe may end its thread, so each add goes straight to its map. */
TEST_F_TIMEOUT(gpu, tallies_in_loops_come_to_what_plain_adds_do, SLOW)
{
	static const char *const maps[] = { "lines", "kinds", ".bss" };
	struct outcome o = RUN_BOTH(
		"-k loop,either,nested,leaves,returns,calls,tallies tallies.bpf.o", "./divergent");
	struct outcome plain = shell(
		"gpumap run --json --unsafe -k loop,either,nested,leaves,returns,calls,tallies tallies.bpf.o -- ./divergent");

	EXPECT_GT(global(&o, "accesses"), 0);
	EXPECT_EQ(global(&o, "accesses") * -(3LL << 32), global(&o, "fallen"));
	for (size_t i = 0; i < ARRAY_SIZE(maps); i++)
		EXPECT_STREQ(text_of(entries_of(&plain, maps[i])),
			     text_of(entries_of(&o, maps[i])));
}

TEST_F_TIMEOUT(gpu, a_kernel_that_runs_on_shows_its_counts_meanwhile, SLOW)
{
	struct outcome o = shell(
		"gpumap run --json --interval 100ms -k lingers coalesce -- ./patterns linger");
	int64_t loads, seen = 0, partial = 0;

	ASSERT_NE(NULL, strstr(o.err, "loads "));
	loads = atoll(strstr(o.err, "loads ") + strlen("loads "));
	for (size_t i = 0; i < length_of(o.records); i++) {
		if (strcmp(text_at(o.records, "/%zu/name", i), "accesses") != 0)
			continue;
		seen = number_at(
			item_with(member(o.records, "/%zu/entries", i), "/key/access", "GPU_LOAD"),
			"/value/requests");
		partial += seen > 0 && seen < loads;
	}
	EXPECT_EQ(loads, seen);
	EXPECT_GT(partial, 0) TH_LOG("%s", o.out);
}

/* Which step is read is known only at an access, so only the code there has the setting in it. */
TEST_F_TIMEOUT(gpu, a_setting_is_not_taken_from_the_cache, SLOW)
{
	for (int step = 1; step <= 2; step++) {
		struct outcome o = shell(
			"gpumap run --json -k dense --set 'steps=[0,%d,0,0]' steps.bpf.o -- ./patterns",
			step);

		EXPECT_EQ(step * COUNT, global(&o, "sum"));
	}
}

TEST_HARNESS_MAIN
