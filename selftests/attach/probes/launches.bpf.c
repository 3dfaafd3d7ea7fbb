// SPDX-License-Identifier: MIT
/* Adds up what launch probes are given. */
#include <gpumap/probe.h>

struct sums {
	__u64 before, after, blocks, first_argument, kept, queued, gpu_ns;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1024);
	__type(key, gpu_kernel_t);
	__type(value, struct sums);
} launches SEC(".maps");

SEC("launch/*")
int before(struct gpu_ctx *ctx)
{
	gpu_kernel_t kernel = ctx->kernel;
	struct sums *row = gpu_map_entry(&launches, &kernel);

	if (!row)
		return 0;
	__sync_fetch_and_add(&row->before, 1);
	__sync_fetch_and_add(&row->blocks, ctx->grid[0]);
	__sync_fetch_and_add(&row->first_argument, (__u32)ctx->args[0]);
	__sync_fetch_and_add(&row->queued, ctx->queued_ns != 0);
	ctx->keep[3] = ctx->args[0] + 1;
	return 0;
}

SEC("launchret/*")
int after(struct gpu_ctx *ctx)
{
	gpu_kernel_t kernel = ctx->kernel;
	struct sums *row = gpu_map_entry(&launches, &kernel);

	if (!row)
		return 0;
	__sync_fetch_and_add(&row->after, 1);
	__sync_fetch_and_add(&row->kept, ctx->keep[3] == ctx->args[0] + 1);
	__sync_fetch_and_add(&row->gpu_ns, ctx->gpu_ns);
	return 0;
}
