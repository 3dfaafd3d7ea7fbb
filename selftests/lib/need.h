/* SPDX-License-Identifier: MIT */
/*
 * Skips a test for want of something. selftests/run knows a skip by the first words of its reason,
 * "needs a GPU" or "needs nvcc", and makes it a failure if REQUIRE names that thing.
 */
#ifndef SELFTESTS_NEED_H
#define SELFTESTS_NEED_H

#include <stdbool.h>

/* Why there is no real GPU, or NULL if there is one. */
const char *no_gpu(void);
bool ptxas_knows(unsigned int sm);
bool has_sanitizer(void);
/* Is there such a file in the test's own folder? */
bool installed(const char *file);

#define NEED_GPU()                                             \
	do {                                                   \
		const char *why_ = no_gpu();                   \
		if (why_)                                      \
			SKIP(return, "needs a GPU: %s", why_); \
	} while (0)

#define NEED_CUDA_PROGRAM(file)                                       \
	do {                                                          \
		if (!installed(file))                                 \
			SKIP(return, "needs nvcc to build %s", file); \
	} while (0)

#define NEED_PTXAS(sm)                                                      \
	do {                                                                \
		if (!ptxas_knows(sm))                                       \
			SKIP(return, "needs nvcc's ptxas, with sm_%u", sm); \
	} while (0)

#define NEED_SANITIZER()                                         \
	do {                                                     \
		if (!has_sanitizer())                            \
			SKIP(return, "needs compute-sanitizer"); \
	} while (0)

#endif
