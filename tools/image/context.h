/* SPDX-License-Identifier: MIT */
/* Gathers a kernel's struct gpu_ctx for the probes in it. */
#ifndef IMAGE_CONTEXT_H
#define IMAGE_CONTEXT_H

#include "ptx.h"

/*
 * PTX for the top of @kernel, to be freed. It declares and sets %gm_ctx0 and up, a register for each
 * word. The JIT drops those that no probe reads.
 */
char *context_text(const struct ptx_function *kernel, uint64_t id);

#endif
