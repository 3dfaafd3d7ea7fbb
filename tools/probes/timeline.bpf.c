// SPDX-License-Identifier: MIT
/*
 * When each launch and each block ran, and on which SM: for --trace.
 *
 * Events go through ring buffers, whose value types say how to read them. The blocks' ring keeps
 * launches whole: once it is full, the timeline ends.
 */
#include <gpumap/probe.h>

struct launch {
	gpu_kernel_t kernel;
	gpu_time_t start;
	gpu_ns_t time;
	__u32 grid[3];
	__u32 block[3];
	__u32 timing; /* enum gpu_timing */
};

struct block {
	gpu_kernel_t kernel;
	gpu_time_t start;
	gpu_ns_t time;
	gpu_sm_t sm;
	__u32 block;
};

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 20);
	__type(value, struct launch);
} launches SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 16 << 20);
	__uint(map_extra, GPU_WHOLE_LAUNCHES);
	__type(value, struct block);
} blocks SEC(".maps");

/* The launches of which a block has found no room, until they have ended. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 16384);
	__type(key, __u32);
	__type(value, __u32);
} _cut SEC(".maps");

/* A launch and its blocks are both shown, or neither is. */
SEC("kernel/*")
int after_launch(struct gpu_ctx *ctx)
{
	__u32 id = ctx->launch;
	int whole = bpf_map_delete_elem(&_cut, &id) != 0;
	struct launch *launch = whole ? bpf_ringbuf_reserve(&launches, sizeof(*launch), 0) : NULL;

	gpu_launch_end(&blocks, ctx, gpu_blocks_in_grid(ctx), launch != NULL);
	if (!launch)
		return 0;
	*launch = (struct launch){ ctx->kernel, gpu_ktime_at(ctx->started), ctx->gpu_ns,
				   .timing = ctx->timing };
	for (int axis = 0; axis < 3; axis++) {
		launch->grid[axis] = ctx->grid[axis];
		launch->block[axis] = ctx->block[axis];
	}
	bpf_ringbuf_submit(launch, 0);
	return 0;
}

SEC("kprobe.block/*")
int block_starts(struct gpu_ctx *ctx)
{
	ctx->keep[0] = bpf_ktime_get_ns();
	return 0;
}

SEC("kretprobe.block/*")
int block_ends(struct gpu_ctx *ctx)
{
	struct block block = { ctx->kernel, ctx->keep[0], bpf_ktime_get_ns() - ctx->keep[0],
			       bpf_get_sm_id(), gpu_block_number() };
	__u32 id = gpu_launch_id();

	if (gpu_launch_output(&blocks, ctx, gpu_blocks_in_grid(ctx), &block))
		gpu_map_entry(&_cut, &id);
	return 0;
}
