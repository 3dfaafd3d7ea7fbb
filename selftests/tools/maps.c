// SPDX-License-Identifier: MIT
/* Maps as a probe sees them: ranges, flags and Linux's errors. */
#include "kselftest_harness.h"

#include "command.h"

EXECUTORS(maps)

TEST_F(maps, what_is_out_of_range_fails_and_touches_nothing)
{
	struct outcome o = shell("%s --block 8 --threads 5 ranges.bpf.o", EXEC);
	json_object *got = member(record(&o, "map", ".bss"), "/entries/0/value/got");

	ASSERT_STATUS(0, o);
	EXPECT_STREQ("[0,0]", text_at(got, "/found"));
	EXPECT_STREQ("[-7,-7]", text_at(got, "/updated"));
	EXPECT_STREQ("[-7,-7]", text_at(got, "/far"));
	EXPECT_STREQ("[1,1,1,1,1,0,0,0]", text_at(got, "/own_found"));
	EXPECT_STREQ("[0,0,0,0,0,-7,-7,-7]", text_at(got, "/own_updated"));
	EXPECT_EQ(-EEXIST, number_at(got, "/noexist"));
	EXPECT_EQ(-EINVAL, number_at(got, "/bad_flags"));
	EXPECT_EQ(-EINVAL, number_at(got, "/deleted"));

	EXPECT_STREQ("[{\"key\":0,\"value\":0},{\"key\":1,\"value\":0},{\"key\":2,\"value\":0}]",
		     text_at(record(&o, "map", "shared"), "/entries"));
	EXPECT_STREQ(
		"[{\"key\":0,\"value\":[9,9,9,9,9]},{\"key\":1,\"value\":[0,0,0,0,0]},{\"key\":2,\"value\":[0,0,0,0,0]}]",
		text_at(record(&o, "map", "own"), "/entries"));
	EXPECT_STREQ("{\"misses\":6,\"needed\":8}",
		     text_at(record(&o, "summary", NULL), "/threads"));
	EXPECT_HAS(o.err, "--threads 8 would have been enough");
}

TEST_F(maps, a_hash_has_linuxs_flags_and_errors)
{
	struct outcome o = shell("%s ranges.bpf.o", EXEC);

	ASSERT_STATUS(0, o);
	EXPECT_STREQ("[-2,0,-17,0,-7,0,0,-2,-22]",
		     text_at(record(&o, "map", ".bss"), "/entries/0/value/got/hash"));
	EXPECT_STREQ("[{\"key\":1099511627776,\"value\":11}]",
		     text_at(record(&o, "map", "hash"), "/entries"));
}

TEST_HARNESS_MAIN
