/* SPDX-License-Identifier: MIT */
/* A probe's argument. Fields are only ever added at the end, so a built probe stays right. */
#ifndef GPUMAP_PROBE_CONTEXT_H
#define GPUMAP_PROBE_CONTEXT_H

/* Stands for a kernel. gpumap prints a key, a value or a field of this type as the kernel's name. */
typedef unsigned long long gpu_kernel_t;

#define GPU_KEEP_WORDS 4
#define GPU_ARG_WORDS 32

struct gpu_ctx {
	gpu_kernel_t kernel;
	unsigned int grid[3];
	unsigned int block[3];
	/* Zero at first. What a thread's probes store here, its later probes find. */
	unsigned long long keep[GPU_KEEP_WORDS];
	/* Each of the kernel's parameters starts a word, and takes as many as it needs. */
	unsigned long long args[GPU_ARG_WORDS];
};

#endif
