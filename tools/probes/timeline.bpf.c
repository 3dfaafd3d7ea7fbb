// SPDX-License-Identifier: MIT
/*
 * When each launch, block, copy and NVTX range ran, and on which stream or SM: for --trace.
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
	gpu_pid_t pid;
	gpu_stream_t stream;
	gpu_range_t range;
};

/* These two are on the CPU's time: an asynchronous copy is shown as it is queued. */
struct copy {
	enum gpu_direction direction;
	gpu_pid_t pid;
	gpu_stream_t stream;
	gpu_time_t start;
	gpu_ns_t time;
	gpu_bytes_t bytes;
};

struct range {
	gpu_range_t range;
	gpu_pid_t pid;
	gpu_tid_t tid;
	gpu_time_t start;
	gpu_ns_t time;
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
	__uint(max_entries, 4 << 20);
	__type(value, struct launch);
} launches SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 16 << 20);
	__uint(map_extra, GPU_WHOLE_LAUNCHES);
	__type(value, struct block);
} blocks SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 2 << 20);
	__type(value, struct copy);
} copies SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 2 << 20);
	__type(value, struct range);
} ranges SEC(".maps");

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

	ctx->keep[1] = bpf_map_delete_elem(&_cut, &id) != 0;
	gpu_launch_end(&blocks, ctx, gpu_blocks_in_grid(ctx), ctx->keep[1]);
	return 0;
}

/* It asks for the stream, and so runs on the CPU, after the one above. */
SEC("kernel/*")
int show_launch(struct gpu_ctx *ctx)
{
	struct launch launch = { ctx->kernel, gpu_ktime_at(ctx->started),
				 ctx->gpu_ns, .timing = ctx->timing,
				 ctx->pid,    ctx->stream,
				 ctx->range };

	for (int axis = 0; axis < 3; axis++) {
		launch.grid[axis] = ctx->grid[axis];
		launch.block[axis] = ctx->block[axis];
	}
	if (ctx->keep[1])
		bpf_ringbuf_output(&launches, &launch, sizeof(launch), 0);
	return 0;
}

SEC("host/copy,range")
int show_call(struct gpu_ctx *ctx)
{
	struct copy copy = { ctx->direction, ctx->pid,	   ctx->stream,
			     ctx->queued_ns, ctx->host_ns, ctx->bytes };
	struct range range = { ctx->range, ctx->pid, ctx->tid, ctx->queued_ns, ctx->host_ns };

	if (ctx->call == GPU_COPY)
		bpf_ringbuf_output(&copies, &copy, sizeof(copy), 0);
	if (ctx->call == GPU_RANGE)
		bpf_ringbuf_output(&ranges, &range, sizeof(range), 0);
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
