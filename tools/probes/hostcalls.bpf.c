// SPDX-License-Identifier: MIT
/*
 * Copies, allocations and waits, with their bytes and time, and how long the GPU sat idle.
 *
 * A call's time is the CPU's, until the call returned. Idle is the time between a context's first
 * kernel and its last in which none ran, so copies are part of it.
 */
#include <gpumap/probe.h>

/* In the order of enum gpu_direction, and then of enum gpu_call. */
enum row {
	copy_to_device = GPU_HOST_TO_DEVICE,
	copy_to_host,
	copy_on_device,
	copy_on_host,
	fill,
	alloc,
	free,
	alloc_pinned,
	free_pinned,
	wait_for_stream,
	wait_for_event,
	wait_for_context,
};

struct key {
	enum row call;
};

struct cost {
	gpu_count_t calls;
	gpu_ns_t time;
	gpu_bytes_t bytes;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 16);
	__type(key, struct key);
	__type(value, struct cost);
} calls SEC(".maps");

struct activity {
	__u64 kernels;
	gpu_ns_t kernel_time, idle;
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct activity);
} gpu SEC(".maps");

SEC("host/*")
int after_call(struct gpu_ctx *ctx)
{
	struct key key = { ctx->call == GPU_COPY ? ctx->direction : fill + ctx->call - GPU_MEMSET };
	struct cost *cost = ctx->call ? gpu_map_entry(&calls, &key) : NULL;

	if (!cost)
		return 0;
	__sync_fetch_and_add(&cost->calls, 1);
	__sync_fetch_and_add(&cost->time, ctx->host_ns);
	__sync_fetch_and_add(&cost->bytes, ctx->bytes);
	return 0;
}

SEC("kernel/*")
int after_kernel(struct gpu_ctx *ctx)
{
	struct activity *activity = bpf_map_lookup_elem(&gpu, &(__u32){ 0 });

	if (!activity)
		return 0;
	__sync_fetch_and_add(&activity->kernels, 1);
	__sync_fetch_and_add(&activity->kernel_time, ctx->gpu_ns);
	__sync_fetch_and_add(&activity->idle, ctx->idle_ns);
	return 0;
}
