// SPDX-License-Identifier: MIT
/* Wants more registers than a block of 1024 threads has for each. */
#include <gpumap/probe.h>

#define WORDS 48

__u64 threads, noise;

SEC("kprobe/*")
int on_entry(struct gpu_ctx *ctx)
{
	volatile __u64 words[WORDS];
	__u64 sum = 0;

#pragma unroll
	for (int i = 0; i < WORDS; i++)
		words[i] = bpf_get_globaltimer();
	for (__u32 turn = 0; turn < ctx->block[2] * 2; turn++) {
#pragma unroll
		for (int i = 0; i < WORDS; i++)
			words[i] = words[i] * words[(i + 7) % WORDS] + turn;
	}
#pragma unroll
	for (int i = 0; i < WORDS; i++)
		sum ^= words[i];
	__sync_fetch_and_add(&noise, sum);
	__sync_fetch_and_add(&threads, 1);
	return 0;
}
