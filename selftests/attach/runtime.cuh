/* SPDX-License-Identifier: MIT */
/* What the translation units of the runtime program share. */
#ifndef ATTACH_RUNTIME_CUH
#define ATTACH_RUNTIME_CUH

#include <cstdio>
#include <cstdlib>

#define WORDS (1 << 20)
#define BLOCKS 8
#define BLOCK 128
#define UNSUPPORTED 77 /* the status if the toolkit or the GPU is too old for a job */

#define CHECK(call)                                                                      \
	do {                                                                             \
		cudaError_t result_ = (call);                                            \
		if (result_ != cudaSuccess) {                                            \
			fprintf(stderr, "%s: %s\n", #call, cudaGetErrorString(result_)); \
			exit(1);                                                         \
		}                                                                        \
	} while (0)

/* Each takes a buffer of WORDS words, whose checksum is the program's output. */
void run_replay(unsigned int *out);
void run_update(unsigned int *out);
void run_built(unsigned int *out);
void run_conditional(unsigned int *out);
void run_dependent(unsigned int *out);

#endif
