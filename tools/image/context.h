/* SPDX-License-Identifier: MIT */
/*
 * Gathers a kernel's struct gpu_ctx for the probes in it. They read it from %gm_ctx0 and up, a
 * register for each word, and the JIT drops those that no probe reads. For probes in the functions
 * that a kernel calls, the context also has a home in local memory, which %gm_home points to.
 */
#ifndef IMAGE_CONTEXT_H
#define IMAGE_CONTEXT_H

#include <gpumap/probe_context.h>

#include "ptx.h"

#define WORD_OF(member) (offsetof(struct gpu_ctx, member) / 8)

/* For the top of @kernel: declares the registers, and sets them. */
void context_put(FILE *out, const struct ptx_function *kernel, uint64_t id);
/* The same, with no arguments. */
void context_put_shape(FILE *out, uint64_t id);
/* Declares the home and %gm_home, and fills it from the registers. */
void context_put_home(FILE *out);
/* For another function: declares the registers, and sets them from the home. */
void context_put_fetch(FILE *out);
/* Copies the words that probes can change, to the home or from it. */
void context_put_keep(FILE *out, bool to_home);

#endif
