/* SPDX-License-Identifier: MIT */
/* For the tests of the gpumap command. */
#ifndef SELFTESTS_COMMAND_H
#define SELFTESTS_COMMAND_H

#include "selftests/lib/need.h"
#include "selftests/lib/shell.h"

/* A fixture whose tests run on each executor. EXEC is the start of a command line for it. */
#define EXECUTORS(fixture)                                    \
	FIXTURE(fixture){};                                   \
	FIXTURE_VARIANT(fixture)                              \
	{                                                     \
		bool on_gpu;                                  \
	};                                                    \
	FIXTURE_VARIANT_ADD(fixture, cpu){ .on_gpu = false }; \
	FIXTURE_VARIANT_ADD(fixture, gpu){ .on_gpu = true };  \
	FIXTURE_SETUP(fixture)                                \
	{                                                     \
		if (variant->on_gpu)                          \
			NEED_GPU();                           \
	}                                                     \
	FIXTURE_TEARDOWN(fixture)                             \
	{                                                     \
	}
#define EXEC (variant->on_gpu ? "gpumap exec --json" : "gpumap exec --json --cpu")

#define NEED_CLANG()                                            \
	do {                                                    \
		if (shell("command -v ${CLANG:-clang}").status) \
			SKIP(return, "needs clang");            \
	} while (0)

#endif
