/* SPDX-License-Identifier: MIT */
/* For the programs that tests run, which have no harness. */
#ifndef SELFTESTS_CHECK_H
#define SELFTESTS_CHECK_H

#include <stdio.h>
#include <stdlib.h>

#include <gpumap.h>

#define CHECK(condition)                                                                         \
	do {                                                                                     \
		if (!(condition)) {                                                              \
			printf("line %d: %s (%s)\n", __LINE__, #condition, gpumap_last_error()); \
			exit(1);                                                                 \
		}                                                                                \
	} while (0)

#endif
