/* SPDX-License-Identifier: MIT */
/* A fixture around the rig. Its variants' names say what a test ran on. */
#ifndef SELFTESTS_RIG_FIXTURE_H
#define SELFTESTS_RIG_FIXTURE_H

#include <kselftest_harness.h>

#include "selftests/userlib/rig.h"

/* clang-format off */
#define RIG_FIXTURE_WITH(name, start)					\
	FIXTURE(name) { int unused; };					\
	FIXTURE_VARIANT(name) { unsigned int flags; };			\
	FIXTURE_SETUP(name)						\
	{								\
		const char *why_not = start(variant->flags);		\
									\
		if (why_not)						\
			SKIP(return, "%s", why_not);			\
	}								\
	FIXTURE_TEARDOWN(name)						\
	{								\
		const char *left = rig_finish();			\
									\
		EXPECT_EQ(NULL, left)					\
			TH_LOG("%s", left);				\
	}								\
	struct rig
/* clang-format on */

#define RIG_FIXTURE(name) RIG_FIXTURE_WITH(name, rig_start)
#define RIG_VARIANT(name, variant, rig_flags) \
	FIXTURE_VARIANT_ADD(name, variant)    \
	{                                     \
		rig_flags                     \
	}

/* For calls of the library. */
#define ASSERT_OK(call) ASSERT_EQ(0, call) TH_LOG("last error: %s", gpumap_last_error())
#define EXPECT_FAILS(err, words, call)                                                   \
	do {                                                                             \
		EXPECT_EQ(-(err), call);                                                 \
		EXPECT_TRUE(rig_said(words)) TH_LOG("it said: %s", gpumap_last_error()); \
	} while (0)

/* In a forked child, which the harness's own checks would not end. */
#define CHILD_CHECK(condition)                                                           \
	do {                                                                             \
		if (!(condition)) {                                                      \
			fprintf(stderr, "# %s:%d: child: %s (%s)\n", __FILE__, __LINE__, \
				#condition, gpumap_last_error());                        \
			_exit(1);                                                        \
		}                                                                        \
	} while (0)

#endif
