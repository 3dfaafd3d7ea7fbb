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

/* Sets of words. A home has at most those that a thread keeps from its start to its end. */
#define HOME_WORDS ((1ULL << WORD_OF(queued_ns)) - (1ULL << WORD_OF(grid)))
#define KEEP_WORDS (((1ULL << GPU_KEEP_WORDS) - 1) << WORD_OF(keep))

/* For the top of @kernel: declares the registers, and sets them. */
void context_put(FILE *out, const struct ptx_function *kernel, uint64_t id);
/* The same, with no arguments. */
void context_put_shape(FILE *out, uint64_t id);
void context_put_word(FILE *out, size_t word, uint64_t value);
/* Declares %gm_home, and a home for @words, which it fills from the registers. */
void context_put_home(FILE *out, uint64_t words);
/* For another function: declares the registers, sets @words from the home, and the rest to zero. */
void context_put_fetch(FILE *out, uint64_t words);
/* Copies @words to the home or from it. */
void context_put_moves(FILE *out, uint64_t words, bool to_home);

#endif
