/* SPDX-License-Identifier: MIT */
/* Puts stubs at the entry and the exits of kernels that are already machine code. */
#ifndef IMAGE_SPLICE_H
#define IMAGE_SPLICE_H

#include "stub.h"

/* These two say whether it can be done safely, and fail with the reason if not. */
int splice_check_cubin(const struct cubin *cubin);
/* Returns the most registers that its stubs may use. */
int splice_check_kernel(const struct cubin *cubin, const struct cubin_kernel *kernel);

/* For a kernel that has passed. Its probes see @id as ctx->kernel. */
void splice_kernel(struct cubin *cubin, const struct cubin_kernel *kernel,
		   const struct stubs *stubs, struct stub_data data, uint64_t id);

#endif
