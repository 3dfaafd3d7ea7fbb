// SPDX-License-Identifier: MIT
/* Regions that cannot be a pool, in a guest booted with overlays/unfit.dtso and a movable zone. */
#include "fixture.h"

TEST(each_unfit_region_is_refused_with_its_reason)
{
	static const char *const reasons[] = {
		"/reserved-memory/hidden is no-map",
		"/reserved-memory/cma is reusable (CMA)",
		"/reserved-memory/high is in movable memory",
		"/reserved-memory/taken belongs to another allocator",
		"/reserved-memory/ragged does not start and end on a page boundary",
		"/stray was not set aside at boot",
		"/pool-without has no memory-region",
	};

	log_clear();
	EXPECT_EQ(-EINVAL, load_module("gpumap", ""));
	EXPECT_EQ(-ENOENT, buffer_open());
	for (size_t i = 0; i < ARRAY_SIZE(reasons); i++) {
		EXPECT_TRUE(log_has(reasons[i])) TH_LOG("not in the log: %s", reasons[i]);
	}
}

TEST_HARNESS_MAIN
