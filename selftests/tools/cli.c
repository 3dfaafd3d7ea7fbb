// SPDX-License-Identifier: MIT
/* The command line: statuses, signals, and what bad input is told. */
#include "kselftest_harness.h"

#include "command.h"

static const struct {
	const char *line;
	int status;
	const char *says;
} mistakes[] = {
	{ "gpumap", 125, "Usage" },
	{ "gpumap frobnicate", 125, "no command `frobnicate`" },
	{ "gpumap check", 125, "usage: gpumap check" },
	{ "gpumap check --cpu counter.bpf.o", 125, "unknown option --cpu" },
	{ "gpumap check missing.bpf.o", 125, "No such file" },
	{ "gpumap check /", 125, "not a regular file" },
	{ "gpumap check settings", 125, "no ELF file" },
	{ "gpumap check bin/gpumap", 125, "built for another machine" },
	{ "f=$(mktemp); head -c 2000 counter.bpf.o >$f; gpumap check $f; s=$?; rm $f; exit $s", 125,
	  "BPF object" },
	/* The first type in its BTF, a pointer, is made to point to no type. */
	{ "f=$(mktemp); perl -0777 -pe 's/\\x9f\\xeb\\x01\\0\\x18.{27}\\K..../~~~~/s' counter.bpf.o >$f; gpumap check $f; s=$?; rm $f; exit $s",
	  125, "its BTF refers to nothing" },
	{ "gpumap check --threads 0 counter.bpf.o", 125, "above 0" },
	{ "gpumap check --threads 5G counter.bpf.o", 125, "the limit is" },
	{ "gpumap check --ring-size 1X counter.bpf.o", 125, "such as" },
	{ "gpumap check counter.bpf.o --threads", 125, "needs a value" },
	{ "gpumap check --set limit language.bpf.o", 125, "NAME=VALUE" },
	{ "gpumap check --set limmit=1 language.bpf.o", 125, "a global `limmit`" },
	{ "gpumap check --set limit=-1 language.bpf.o", 125, "does not fit in 32 unsigned bits" },
	{ "gpumap check --set limit=4294967296 language.bpf.o", 125, "does not fit" },
	{ "gpumap check --set limit=ten language.bpf.o", 125, "not a whole number" },
	{ "gpumap check --set 'shown={\"hue\":1}' language.bpf.o", 125, "no member `hue`" },
	{ "gpumap check --set 'shown={\"low\":1},{}' language.bpf.o", 125, "not JSON" },
	{ "gpumap check --set 'shown={\"flag\":2}' language.bpf.o", 125, "not true or false" },
	{ "gpumap check --set 'wide={\"count\":18446744073709551616}' numbers.bpf.o", 125,
	  "count: 18446744073709551616 does not fit in 64 unsigned bits" },
	{ "gpumap check --set 'wide={\"deltas\":[0,-9223372036854775809]}' numbers.bpf.o", 125,
	  "-9223372036854775809 does not fit in 64 signed bits" },
	{ "gpumap check --set small=-0xffffffff numbers.bpf.o", 125, "does not fit in 32 signed" },
	{ "gpumap check --set real=1e39 numbers.bpf.o", 125, "1e39 does not fit in a float" },
	{ "gpumap check --set real=1e-46 numbers.bpf.o", 125, "it would become 0" },
	{ "gpumap check --set 'wide={\"real\":-1e309}' numbers.bpf.o", 125,
	  "does not fit in a double" },
	{ "gpumap check registers.bpf.o", 125, "in place of BPF_KPROBE" },
	{ "gpumap exec --cpu --block 33,32 counter.bpf.o", 125, "at most 1024 threads" },
	{ "gpumap exec --cpu --grid 1,2,3,4 counter.bpf.o", 125, "X,Y,Z" },
	{ "gpumap exec --cpu -o /dev/full counter.bpf.o", 125, "cannot write /dev/full" },
	{ "gpumap exec --cpu counter.bpf.o >/dev/full", 125, "cannot write" },
	{ "CUDA_VISIBLE_DEVICES= gpumap exec counter.bpf.o", 125, "no GPU" },
	{ "CUDA_VISIBLE_DEVICES= gpumap run counter.bpf.o -- true", 125, "no GPU" },
	{ "gpumap run counter.bpf.o", 125, "gpumap run" },
	{ "gpumap run counter.bpf.o -- ./missing", 127, "cannot run ./missing" },
	{ "gpumap run counter.bpf.o -- ./settings", 126, "Permission denied" },
	{ "gpumap bench cuont", 125, "the rows are: empty count" },
	{ "CUDA_VISIBLE_DEVICES= gpumap bench", 125, "no GPU" },
	{ "gpumap ptx counter.bpf.o settings", 125, "not a program" },
	{ "gpumap ptx --arch sm_52 counter.bpf.o", 125, "sm_70 or later" },
};

TEST(mistakes_are_named)
{
	for (size_t i = 0; i < ARRAY_SIZE(mistakes); i++) {
		struct outcome o = shell("%s", mistakes[i].line);

		EXPECT_EQ(mistakes[i].status, o.status) TH_LOG("%s", mistakes[i].line);
		EXPECT_HAS(o.err, mistakes[i].says);
	}
}

TEST(requiring_the_module_fails_without_it)
{
	struct outcome o = shell("gpumap exec --cpu --backing pool counter.bpf.o");

	if (installed("/dev/gpumap"))
		SKIP(return, "gpumap.ko is loaded");
	ASSERT_STATUS(125, o);
	EXPECT_HAS(o.err, "gpumap.ko");
	o = shell("gpumap exec --cpu --json counter.bpf.o");
	EXPECT_STREQ("memfd", text_at(record(&o, "summary", NULL), "/backing"));
	EXPECT_HAS(text_at(record(&o, "summary", NULL), "/fallback"), "gpumap.ko");
}

TEST(sizes_may_be_typed_in_any_usual_way)
{
	static const char *const spellings[] = { "2048", "2K", "2k", "2KB", "2KiB", "2kib" };

	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++) {
		struct outcome o = shell("gpumap exec --cpu --json --threads %s host_maps.bpf.o",
					 spellings[i]);

		EXPECT_EQ(2048, length_at(record(&o, "map", "per_thread"), "/entries/0/value"));
	}
}

TEST(numbers_at_the_limits_are_set_exactly)
{
	struct outcome o = shell(
		"gpumap exec --cpu --json --set real=3.4028235e38 --set small=-0x80000000 --set 'wide={"
		"\"text\":\"\\\"99999999999999999999\",\"count\":18446744073709551615,"
		"\"deltas\":[-9223372036854775808,9223372036854775807],\"real\":100000000000000000000}' numbers.bpf.o");

	ASSERT_STATUS(0, o);
	EXPECT_HAS(o.out, "{\"count\":18446744073709551615,"
			  "\"deltas\":[-9223372036854775808,9223372036854775807],\"real\":1e+20,"
			  "\"text\":\"\\\"99999999999999999999\"}");
	EXPECT_HAS(o.out, "\"real\":3.40282347e+38");
	EXPECT_HAS(o.out, "\"small\":-2147483648");
}

TEST(the_targets_status_is_passed_on)
{
	EXPECT_EQ(7, shell("gpumap run counter.bpf.o -- sh -c 'exit 7'").status);
	EXPECT_EQ(128 + SIGKILL, shell("gpumap run counter.bpf.o -- sh -c 'kill -KILL $$'").status);
}

TEST(signals_are_passed_to_the_target)
{
	struct outcome o = shell(
		"gpumap run counter.bpf.o -- sh -c 'trap \"exit 9\" TERM; kill -TERM $PPID; for i in $(seq 200); do sleep 0.1; done'");

	ASSERT_STATUS(9, o);
}

TEST(json_has_stdout_to_itself)
{
	struct outcome o = shell("gpumap run --json counter.bpf.o -- echo chatter");

	EXPECT_EQ(0, o.other_lines);
	EXPECT_EQ(1, record_count(&o, "summary"));
	EXPECT_HAS(o.err, "chatter");
	EXPECT_STREQ("chatter\n",
		     shell("gpumap run --json -o /dev/null counter.bpf.o -- echo chatter").out);
}

TEST(check_says_where_maps_live)
{
	struct outcome o = shell("gpumap check --json host_maps.bpf.o");

	ASSERT_STATUS(0, o);
	EXPECT_HAS(
		o.out,
		"\"name\":\"shared_counter\",\"map_type\":1513,\"sharing\":\"summed\",\"memory\":\"device\"");
	EXPECT_HAS(
		o.out,
		"\"name\":\"per_thread\",\"map_type\":1512,\"sharing\":\"shared\",\"memory\":\"host\"");
}

TEST(every_probe_assembles)
{
	struct outcome o;

	NEED_PTXAS(87);
	o = shell(
		"for p in adds arguments bpftime counter events hash helpers host_maps language print ranges stopped; do "
		"gpumap ptx --unsafe --arch sm_87 $p.bpf.o | ptxas -O1 -arch sm_87 /dev/stdin -o /dev/null || exit; done");
	ASSERT_STATUS(0, o);
}

TEST_HARNESS_MAIN
