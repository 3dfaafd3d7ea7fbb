// SPDX-License-Identifier: MIT
/* What a probe's author writes out of habit, from C or from Linux's eBPF. */
#include "kselftest_harness.h"

#include "command.h"

/* Gives `gpumap @command` a probe with this @text. */
static struct outcome with_probe(const char *command, const char *text)
{
	return shell("f=$(mktemp --suffix .bpf.c); cat >$f <<'END'\n%s\nEND\n"
		     "gpumap %s $f; status=$?; rm $f; exit $status",
		     text, command);
}

#define PROBE_H "#include <gpumap/probe.h>\n"
#define TAKING(parameters) \
	PROBE_H "SEC(\"kprobe/k\") int GPU_PROBE(p, " parameters ") { return 0; }"

TEST(a_floating_parameter_is_refused_with_what_to_write)
{
	static const char *const cases[][2] = {
		{ TAKING("float *data, float alpha"), "`float alpha`" },
		{ TAKING("const double beta, int n"), "`const double beta`" },
		{ "typedef float real;\n" TAKING("int a, int b, real c, int d"), "`real c`" },
	};

	NEED_CLANG();
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct outcome o = with_probe("check", cases[i][0]);

		EXPECT_EQ(125, o.status);
		EXPECT_HAS(o.err, cases[i][1]);
		EXPECT_HAS(o.err, "declare a float as __u32 or a double as __u64");
	}
	EXPECT_EQ(0, with_probe("check", TAKING("float *a, double b[], __u32 alpha")).status);
}

TEST(the_freestanding_headers_work_and_have_bpfs_widths)
{
	struct outcome o;

	NEED_CLANG();
	o = with_probe("exec --cpu --json",
		       "#include <stdint.h>\n#include <stdbool.h>\n#include <stddef.h>\n" PROBE_H
		       "uint64_t bytes;\n"
		       "SEC(\"kprobe/k\") int p(void) {\n"
		       "bytes = sizeof(uintptr_t) + sizeof(size_t) + sizeof(int16_t) + true;\n"
		       "return 0; }");
	ASSERT_STATUS(0, o);
	EXPECT_EQ(19, number_at(record(&o, "map", ".bss"), "/entries/0/value/bytes"));
}

TEST(a_mistyped_section_lists_the_valid_ones)
{
	struct outcome o;

	NEED_CLANG();
	o = with_probe("check", PROBE_H "SEC(\"kprobe.mem/k\") int p(void) { return 0; }");
	EXPECT_EQ(125, o.status);
	EXPECT_HAS(o.err, "kprobe/K, kprobe.warp/K, kprobe.block/K, kprobe.memory/K,");
	EXPECT_HAS(o.err, "kretprobe/K, kretprobe.warp/K, kretprobe.block/K, kretprobe.memory/K,");
	EXPECT_HAS(o.err, "kernel/K, launch/K, launchret/K");
}

TEST(a_pinned_map_is_said_to_stay_private)
{
	struct outcome o;

	NEED_CLANG();
	o = with_probe("exec --cpu --json", PROBE_H
		       "struct { __uint(type, BPF_MAP_TYPE_ARRAY); __uint(max_entries, 1);\n"
		       "__type(key, __u32); __type(value, __u64);\n"
		       "__uint(pinning, LIBBPF_PIN_BY_NAME); } kept SEC(\".maps\");\n"
		       "SEC(\"kprobe/k\") int p(void) {\n"
		       "return !bpf_map_lookup_elem(&kept, &(__u32){ 0 }); }");
	ASSERT_STATUS(0, o);
	EXPECT_HAS(o.err, "map `kept` is private to this run");
	EXPECT_HAS(text_at(record(&o, "summary", NULL), "/notes/0"), "ignores its `pinning`");
}

EXECUTORS(printing)

TEST_F(printing, each_thread_gets_the_length_of_its_line)
{
	struct outcome o = shell("%s --block 2 lengths.bpf.o", EXEC);

	ASSERT_STATUS(0, o);
	EXPECT_EQ(strlen("1\n"), map_value(&o, "lengths", 0));
	EXPECT_EQ(strlen("1000\n"), map_value(&o, "lengths", 1));
	EXPECT_EQ(strlen("1 2 3 "), map_value(&o, "lengths", 2));
	EXPECT_EQ(strlen("1 2 3 four"), map_value(&o, "lengths", 3));
}

TEST_HARNESS_MAIN
