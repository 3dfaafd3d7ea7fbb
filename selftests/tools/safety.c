// SPDX-License-Identifier: MIT
/* Unsafe probes are refused or stopped, at the lines that their sources mark. */
#include "kselftest_harness.h"

#include "command.h"

EXECUTORS(stopped)

struct mark {
	char place[64];
	char words[128];
	int which; /* the CASE that it is in */
};

static size_t read_marks(const char *file, const char *kind, struct mark *marks)
{
	FILE *source = fopen(file, "r");
	size_t count = 0;
	char line[256];
	int which = 0;

	for (int number = 1; source && fgets(line, sizeof(line), source); number++) {
		const char *words = strstr(line, kind);

		if (strstr(line, "if CASE == "))
			which = atoi(strrchr(line, '=') + 1);
		if (!words)
			continue;
		words += strlen(kind);
		snprintf(marks[count].place, sizeof(marks->place), "%s:%d", file, number);
		snprintf(marks[count].words, sizeof(marks->words), "%.*s",
			 (int)(strstr(words, " */") - words), words);
		marks[count++].which = which;
	}
	if (source)
		fclose(source);
	return count;
}

TEST(each_refusal_names_its_line_and_the_target_never_starts)
{
	struct mark marks[64];
	size_t count = read_marks("refused.bpf.c", "/* refused: ", marks);

	ASSERT_GE(count, 30);
	for (size_t i = 0; i < count; i++) {
		struct outcome o =
			shell("gpumap run refused-%d.bpf.o -- echo started", marks[i].which);

		EXPECT_EQ(125, o.status);
		EXPECT_STREQ("", o.out);
		EXPECT_HAS(o.err, marks[i].place);
		EXPECT_HAS(o.err, marks[i].words);
	}
}

static void expect_stops(struct __test_metadata *_metadata, const struct outcome *o, int calls)
{
	json_object *stops = member(record(o, "summary", NULL), "/stops");
	struct mark marks[64];
	size_t count = read_marks("stopped.bpf.c", "/* stopped: ", marks);

	ASSERT_GE(count, 15);
	ASSERT_EQ(count, length_of(stops)) TH_LOG("%s", o->err);
	for (size_t i = 0; i < count; i++) {
		EXPECT_STREQ(marks[i].place, text_at(stops, "/%zu/place", i));
		EXPECT_HAS(text_at(stops, "/%zu/reason", i), marks[i].words);
		EXPECT_EQ(calls, number_at(stops, "/%zu/count", i));
	}
	for (int key = 0; key < 4; key++)
		EXPECT_STREQ("[0,0]",
			     text_at(record(o, "map", "array"), "/entries/%d/value/word", key));
	EXPECT_NE(NULL, record(o, "map", "own"));
	EXPECT_EQ(NULL, strstr(text_of(record(o, "map", "own")), "1"));
	EXPECT_EQ(0, record_count(o, "event"));
}

TEST_F(stopped, each_call_is_counted_at_its_line)
{
	struct outcome o = shell("%s --block 33 stopped.bpf.o", EXEC);

	ASSERT_STATUS(0, o);
	expect_stops(_metadata, &o, 33);
}

TEST(the_target_is_intact_and_the_sanitizer_finds_nothing)
{
	struct outcome bare, o;

	NEED_CUDA_PROGRAM("target");
	NEED_GPU();
	NEED_SANITIZER();
	bare = shell("./target small 1");
	ASSERT_STATUS(0, bare);
	o = shell(
		"gpumap run --json stopped.bpf.o -- compute-sanitizer --error-exitcode 1 ./target small 1");
	ASSERT_STATUS(0, o);
	EXPECT_HAS(o.err, bare.out);
	EXPECT_HAS(o.err, "ERROR SUMMARY: 0 errors");
	expect_stops(_metadata, &o, 150);
}

TEST_HARNESS_MAIN
