// SPDX-License-Identifier: MIT
/* Counts each kernel's threads in a hash, with no launch probe. Some exits also send an event. */
#include <gpumap/probe.h>

struct threads {
	__u64 launches, time, untimed, entries, exits, events;
};

struct event {
	gpu_kernel_t kernel;
	__u64 thread;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1024);
	__type(key, gpu_kernel_t);
	__type(value, struct threads);
} threads SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 16 << 20);
	__type(value, struct event);
} events SEC(".maps");

static struct threads *row_of(const struct gpu_ctx *ctx)
{
	gpu_kernel_t kernel = ctx->kernel;

	return gpu_map_entry(&threads, &kernel);
}

SEC("kprobe/*")
int on_entry(struct gpu_ctx *ctx)
{
	struct threads *row = row_of(ctx);

	if (row)
		__sync_fetch_and_add(&row->entries, 1);
	ctx->keep[1] = ~gpu_thread_number();
	return 0;
}

/* An exit counts only if it has what its own entry kept. */
SEC("kretprobe/*")
int on_exit(struct gpu_ctx *ctx)
{
	struct event event = { ctx->kernel, gpu_thread_number() };
	struct threads *row = row_of(ctx);

	if (!row || ctx->keep[1] != ~event.thread)
		return 0;
	__sync_fetch_and_add(&row->exits, 1);
	if (event.thread < 64 && event.thread % 21 == 1 &&
	    !bpf_ringbuf_output(&events, &event, sizeof(event), 0))
		__sync_fetch_and_add(&row->events, 1);
	return 0;
}

SEC("kernel/*")
int on_kernel(struct gpu_ctx *ctx)
{
	struct threads *row = row_of(ctx);

	if (!row)
		return 0;
	__sync_fetch_and_add(&row->launches, 1);
	__sync_fetch_and_add(&row->time, ctx->gpu_ns);
	__sync_fetch_and_add(&row->untimed, ctx->timing != GPU_TIMED_INSIDE);
	return 0;
}
