// SPDX-License-Identifier: MIT
/* Counts each kernel's threads three ways, which must agree: as launched, at entry and at exit. */
#include <gpumap/probe.h>

#define MARK 0x5eed

struct hits {
	__u64 launches, threads, entries, exits;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1024);
	__type(key, gpu_kernel_t);
	__type(value, struct hits);
} hits SEC(".maps");

static struct hits *hits_of(const struct gpu_ctx *ctx)
{
	gpu_kernel_t kernel = ctx->kernel;

	return gpu_map_entry(&hits, &kernel);
}

SEC("launch/*")
int on_launch(struct gpu_ctx *ctx)
{
	struct hits *row = hits_of(ctx);
	__u64 threads = 1;

	if (!row)
		return 0;
	threads *= (__u64)ctx->grid[0] * ctx->grid[1] * ctx->grid[2];
	threads *= (__u64)ctx->block[0] * ctx->block[1] * ctx->block[2];
	__sync_fetch_and_add(&row->launches, 1);
	__sync_fetch_and_add(&row->threads, threads);
	return 0;
}

SEC("kprobe/*")
int on_entry(struct gpu_ctx *ctx)
{
	struct hits *row = hits_of(ctx);

	if (row)
		__sync_fetch_and_add(&row->entries, 1);
	ctx->keep[0] = MARK;
	return 0;
}

/* An exit counts only if it has what the entry kept. */
SEC("kretprobe/*")
int on_exit(struct gpu_ctx *ctx)
{
	struct hits *row = hits_of(ctx);

	if (row && ctx->keep[0] == MARK)
		__sync_fetch_and_add(&row->exits, 1);
	return 0;
}
