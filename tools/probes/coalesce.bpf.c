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
	__u64 requests, moved, used;
	struct traffic *traffic;

	if (ctx->space != GPU_GLOBAL)
		return 0;
	requests = gpu_first_with(0);
	moved = gpu_first_with(ctx->address / SECTOR) * SECTOR;
	used = gpu_first_with(ctx->address) * ctx->width;

	traffic = gpu_map_entry(&accesses, &place);
	if (!traffic)
		return 0;
	__sync_fetch_and_add(&traffic->requests, requests);
	__sync_fetch_and_add(&traffic->moved, moved);
	__sync_fetch_and_add(&traffic->used, used);
	return 0;
}
