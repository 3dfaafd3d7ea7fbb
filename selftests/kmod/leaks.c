// SPDX-License-Identifier: MIT
/* Runs last in a guest with kmemleak, to judge all that ran before it. */
#include "fixture.h"

#define KMEMLEAK "/sys/kernel/debug/kmemleak"
#define MIN_AGE_SECONDS 5

TEST(kmemleak_finds_nothing_once_the_module_is_unloaded)
{
	int err = unload_module("gpumap");

	ASSERT_TRUE(!err || err == -ENOENT);
	sleep(MIN_AGE_SECONDS + 1);
	/* An object is reported only once two scans have found it unchanged. */
	for (int scan = 0; scan < 3; scan++) {
		ASSERT_EQ(0, write_text(KMEMLEAK, "scan"))
		TH_LOG("kmemleak is absent or has given up");
	}
	EXPECT_STREQ("", read_text(KMEMLEAK));
}

/* Only the x86 guest has lockdep. It stops at its first report, or when a table is full. */
#ifdef __x86_64__
TEST(lockdep_is_still_watching)
{
	EXPECT_EQ(1, read_field("/proc/lockdep_stats", "debug_locks:"));
}
#endif

TEST_HARNESS_MAIN
