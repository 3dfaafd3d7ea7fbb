/* SPDX-License-Identifier: MIT */
/*
 * Each test gets a freshly loaded module and an open stand-in driver. The pool
 * is 32 MiB whether it comes from pool_size or from overlays/small.dtso.
 */
#ifndef SELFTESTS_KMOD_FIXTURE_H
#define SELFTESTS_KMOD_FIXTURE_H

#include "guest.h"

#include <kselftest_harness.h>

#define POOL (32 * MIB)
#define RW (PROT_READ | PROT_WRITE)

/* Emulation is slow, and the rig has a limit of its own. */
#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT 3600

static void __attribute__((constructor)) skip_on_a_host(void)
{
	if (!in_guest())
		ksft_exit_skip(
			"loads kernel modules, so it runs only in selftests/vm/run's guests\n");
}

FIXTURE(gpumap)
{
	int driver;
};

FIXTURE_SETUP(gpumap)
{
	ASSERT_EQ(0, load_both("pool_size=32M"));
	ASSERT_EQ(POOL, pool_info().pool_size);
	self->driver = driver_open();
	ASSERT_GE(self->driver, 0);
}

FIXTURE_TEARDOWN(gpumap)
{
	close(self->driver);
}

#endif
