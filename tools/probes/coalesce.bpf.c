// SPDX-License-Identifier: MIT
/*
 * How much of the global memory that each line moves is used.
 *
 * Memory moves in sectors of 32 bytes. gpu_first_with() is true in one lane for each distinct value
 * in the warp, so adding it up counts distinct sectors, or addresses, or with a constant, requests.
 */
#include <gpumap/probe.h>

#define SECTOR 32

struct place {
	gpu_kernel_t kernel;
	enum gpu_access access;
	__u32 width;
	gpu_site_t site;
};

struct traffic {
	gpu_count_t requests;
	gpu_bytes_t moved;
	gpu_used_t used;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 16384);
	__type(key, struct place);
	__type(value, struct traffic);
} accesses SEC(".maps");

SEC("kprobe.memory/*")
int on_access(struct gpu_ctx *ctx)
{
	struct place place = { ctx->kernel, ctx->access, ctx->width, ctx->site };
	__u64 requests, moved, used, turn = 0;
	struct traffic *traffic;

	if (ctx->space != GPU_GLOBAL || ctx->instruction == GPU_NEEDLESS)
		return 0;
	/* Lanes that load or store the same word are served together. Atomics take turns. */
	if (ctx->access == GPU_ATOMIC)
		turn = __builtin_popcount(gpu_lanes_with(ctx->address) &
					  ((1U << bpf_get_lane_id()) - 1));
	requests = gpu_first_with(0);
	moved = gpu_first_with(ctx->address / SECTOR | turn << 59) * SECTOR;
	used = (ctx->access == GPU_ATOMIC ? 1 : gpu_first_with(ctx->address)) * ctx->width;

	traffic = gpu_map_entry(&accesses, &place);
	if (!traffic)
		return 0;
	__sync_fetch_and_add(&traffic->requests, requests);
	__sync_fetch_and_add(&traffic->moved, moved);
	__sync_fetch_and_add(&traffic->used, used);
	return 0;
}
