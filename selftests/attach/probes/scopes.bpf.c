// SPDX-License-Identifier: MIT
/*
 * Keeps words between probes that fire in different threads. A spliced kernel keeps some words only for
 * a block's first thread, so each exit counts only if it has just what its own thread's entry kept.
 */
#include <gpumap/probe.h>

#define MARK 0x5eed00000000

struct scopes {
	__u64 blocks, warps, threads; /* as launched */
	__u64 block_exits, warp_exits, thread_exits;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 4);
	__type(key, __u64);
	__type(value, struct scopes);
} scopes SEC(".maps");

/* A key of 0 is never found through an SM's cache, and the other always may be. */
#define ADD(member, amount)                                                   \
	for (__u64 key = 0; key < 2; key++) {                                 \
		struct scopes *row = gpu_map_entry(&scopes, &(__u64){ key }); \
                                                                              \
		if (row)                                                      \
			__sync_fetch_and_add(&row->member, amount);           \
	}

SEC("kprobe.block/*")
int block_starts(struct gpu_ctx *ctx)
{
	ctx->keep[0] = MARK + ctx->kernel + ctx->args[0] + gpu_block_number();
	ctx->keep[1] = MARK;
	return 0;
}

SEC("kprobe.warp/*")
int warp_starts(struct gpu_ctx *ctx)
{
	ctx->keep[2] = MARK + gpu_thread_number();
	return 0;
}

SEC("kretprobe.block/*")
int block_ends(struct gpu_ctx *ctx)
{
	ADD(block_exits, ctx->keep[0] == MARK + ctx->kernel + ctx->args[0] + gpu_block_number());
	return 0;
}

SEC("kretprobe.warp/*")
int warp_ends(struct gpu_ctx *ctx)
{
	ADD(warp_exits, ctx->keep[2] == MARK + gpu_thread_number());
	return 0;
}

SEC("kretprobe/*")
int thread_ends(struct gpu_ctx *ctx)
{
	__u64 x, y, z;

	bpf_get_thread_idx(&x, &y, &z);
	ADD(thread_exits, ctx->keep[1] == (x | y | z ? 0 : MARK));
	return 0;
}

SEC("kernel/*")
int kernel_ends(struct gpu_ctx *ctx)
{
	__u64 blocks = gpu_blocks_in_grid(ctx);
	__u64 threads = (__u64)ctx->block[0] * ctx->block[1] * ctx->block[2];

	ADD(blocks, blocks);
	ADD(warps, blocks * ((threads + 31) / 32));
	ADD(threads, blocks * threads);
	return 0;
}
