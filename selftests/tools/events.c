// SPDX-License-Identifier: MIT
/* Each event is delivered whole and once, or counted as dropped, and the probe is told which. */
#include "kselftest_harness.h"

#include "command.h"

EXECUTORS(events)

#define SEND(rest, ...) shell("%s events.bpf.o " rest, EXEC, __VA_ARGS__)

static const char *const rings[] = { "output", "reserved", "threads", "perf" };

static json_object *totals_of(const struct outcome *o, const char *ring)
{
	json_object *all = member(record(o, "summary", NULL), "/events");

	for (size_t i = 0; i < length_of(all); i++)
		if (!strcmp(text_at(all, "/%zu/map", i), ring))
			return member(all, "/%zu", i);
	return NULL;
}

/* Returns the thread that sent it, or -1 if it is torn. */
static int64_t sender(json_object *event)
{
	int64_t thread = number_at(event, "/value/thread");
	uint32_t word = thread;

	if (!strcmp(text_at(event, "/map"), "perf"))
		return number_at(event, "/value");
	for (int i = 0; i < 5; i++)
		if (number_at(event, "/value/words/%d", i) != (word = word * 31 + 1))
			return -1;
	return thread;
}

/* Returns how many were dropped. */
static int64_t check(struct __test_metadata *_metadata, const struct outcome *o, int64_t threads)
{
	int64_t all_dropped = 0;

	EXPECT_EQ(0, o->other_lines);
	for (size_t r = 0; r < ARRAY_SIZE(rings); r++) {
		int64_t printed = 0, dropped = number_at(totals_of(o, rings[r]), "/dropped");
		bool *seen = calloc(threads, 1);

		for (size_t i = 0; i < length_of(o->records); i++) {
			json_object *event = json_object_array_get_idx(o->records, i);
			int64_t thread;

			if (strcmp(text_at(event, "/map"), rings[r]) != 0)
				continue;
			thread = sender(event);
			ASSERT_TRUE(thread >= 0 && thread < threads && !seen[thread])
			TH_LOG("%s", text_of(event));
			seen[thread] = true;
			printed++;
		}
		free(seen);
		if (!strcmp(rings[r], "reserved"))
			dropped -= map_value(o, "failed_to_discard", 0);
		EXPECT_EQ(printed, number_at(totals_of(o, rings[r]), "/delivered"));
		EXPECT_EQ(threads, printed + dropped) TH_LOG("in %s", rings[r]);
		EXPECT_EQ(dropped, map_value(o, "failed", r));
		all_dropped += dropped;
	}
	return all_dropped;
}

TEST_F(events, none_is_lost_in_a_ring_that_fits_them)
{
	struct outcome o = SEND("--grid %d --block 77", 100);

	ASSERT_STATUS(0, o);
	EXPECT_EQ(0, check(_metadata, &o, 7700));
}

TEST_F(events, a_small_ring_wraps_and_overflows)
{
	int blocks = variant->on_gpu ? 16384 : 128;
	struct outcome o = SEND("--ring-size 4K --grid %d --block 250", blocks);

	ASSERT_STATUS(0, o);
	TH_LOG("%ld dropped, %zu delivered", check(_metadata, &o, blocks * 250L),
	       record_count(&o, "event"));
}

/* Nothing reads the pipe until the run has had time to fill it and the rings. */
TEST_F(events, a_slow_reader_costs_events_and_no_more)
{
	struct outcome o = SEND("--ring-size 64K --grid 400 --block 250 | %s",
				"(dd bs=1 count=1 2>/dev/null; sleep 2; cat)");

	EXPECT_GT(check(_metadata, &o, 100000), 0);
	EXPECT_HAS(o.err, "--ring-size");
}

TEST_F(events, a_consumer_in_c_gets_them_all)
{
	struct outcome o = SEND("--consumer tally.so --grid %d --block 77", 100);

	ASSERT_STATUS(0, o);
	EXPECT_EQ(0, record_count(&o, "event"));
	EXPECT_EQ(7700, number_at(totals_of(&o, "output"), "/delivered"));
	EXPECT_EQ(7700 * 7699 / 2, number_at(record(&o, "tally", NULL), "/sum"));
	EXPECT_HAS(SEND("--consumer %s", "missing.so").err, "No such file");
	EXPECT_HAS(SEND("--consumer %s", "settings").err, "cannot load");
}

TEST_HARNESS_MAIN
