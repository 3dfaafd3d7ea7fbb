// SPDX-License-Identifier: MIT
/* Rings that keep launches whole, and smload's tail, as far as the CPU executor can show them. */
#include "kselftest_harness.h"

#include "command.h"

#define LAUNCHES 1024
#define THREADS 40000
#define SENT (THREADS - 9 * (1 + 2 + 3))
#define PLAY "gpumap exec --cpu --json --grid 40 --block 1000 streams.bpf.o "

/* Returns the number of launches that were delivered. */
static int check(struct __test_metadata *_metadata, const struct outcome *o)
{
	json_object *ring = member(record(o, "summary", NULL), "/events/0");
	json_object *promised = record(o, "map", "promised");
	int64_t seen[LAUNCHES] = { 0 };
	int launches = 0;

	for (size_t i = 0; i < length_of(o->records); i++) {
		json_object *event = json_object_array_get_idx(o->records, i);
		uint64_t launch = number_at(event, "/value/launch");

		if (launch < LAUNCHES)
			EXPECT_EQ(seen[launch]++, number_at(event, "/value/index"));
	}
	for (int i = 0; i < LAUNCHES; i++) {
		EXPECT_EQ(number_at(promised, "/entries/%d/value", i), seen[i])
		TH_LOG("launch %d", i);
		launches += seen[i] > 0;
	}
	EXPECT_EQ(record_count(o, "event"), number_at(ring, "/delivered"));
	EXPECT_EQ(SENT, number_at(ring, "/delivered") + number_at(ring, "/dropped"));
	return launches;
}

TEST(launches_are_delivered_unless_unfinished_or_unwanted)
{
	struct outcome o = shell(PLAY "--set unwanted=6");

	ASSERT_STATUS(0, o);
	/* Each stream has 10,000 steps, less those that it starts late. */
	EXPECT_EQ(200 + 199 + 148 + 148 - 1, check(_metadata, &o));
	EXPECT_HAS(o.err, "of launches that it could not show whole");
}

/* Nothing reads the pipe until it and the ring have filled. */
TEST(a_full_ring_stops_and_has_only_whole_launches)
{
	struct outcome o =
		shell(PLAY "--ring-size 64K | (dd bs=1 count=1 2>/dev/null; sleep 1; cat)");
	json_object *ring = member(record(&o, "summary", NULL), "/events/0");
	int launches = check(_metadata, &o);

	EXPECT_GT(launches, 10);
	EXPECT_EQ(launches, number_at(ring, "/launches"));
	EXPECT_EQ(695 - launches, number_at(ring, "/launches_dropped"));
	EXPECT_HAS(o.err, " of 695 launches");
}

TEST(timeline_leaves_out_a_launch_that_does_not_fit_and_says_what_would)
{
#define TIMELINE "gpumap exec --cpu --json --grid 30000 timeline --ring-size "
	struct outcome o = shell(TIMELINE "4K");

	EXPECT_EQ(NULL, strstr(o.out, "\"map\":\"blocks\",\"value\""));
	EXPECT_STREQ("gpumap_exec", text_at(record(&o, "summary", NULL), "/events/0/stopped_in"));
	EXPECT_HAS(o.err, "--ring-size 2M has room for all");
	EXPECT_EQ(30000, atoi(shell(TIMELINE "2M | grep -c '\"map\":\"blocks\",\"value\"'").out));
}

/* Here a kernel/ probe runs in the first thread, and gets no time. */
TEST(smload_gives_no_tail_for_warps_that_end_outside_the_launchs_time)
{
	struct outcome o = shell("gpumap exec --cpu --json --block 64 smload");

	EXPECT_EQ(1, number_at(record(&o, "map", "kernels"), "/entries/0/value/launches"));
	EXPECT_EQ(0, number_at(record(&o, "map", "kernels"), "/entries/0/value/known"));
}

TEST(a_scratch_map_is_in_json_unless_its_values_are_scratch_too)
{
	struct outcome o = shell("gpumap exec --cpu --json smload");

	ASSERT_STATUS(0, o);
	EXPECT_EQ(2, record_count(&o, "map"));
	EXPECT_HAS(shell("gpumap exec --cpu --json timeline").out, "\"name\":\"_cut\"");
}

TEST_HARNESS_MAIN
