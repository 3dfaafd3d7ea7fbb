// SPDX-License-Identifier: MIT
/*
 * The load of each SM, and each kernel's tail.
 *
 * The tail lasts from when the first SM runs out of blocks until the last one does. Warps note when
 * their SM was last busy, and a launch probe reads the notes once the kernel has ended.
 */
#include <gpumap/probe.h>

#define MAX_SMS 256

struct load {
	gpu_count_t blocks;
	gpu_ns_t block_time;
};

struct balance {
	gpu_count_t launches;
	gpu_ns_t time;
	gpu_part_t tail;
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, MAX_SMS);
	__type(key, gpu_sm_t);
	__type(value, struct load);
} sms SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1024);
	__type(key, gpu_kernel_t);
	__type(value, struct balance);
} kernels SEC(".maps");

/* One word is used of each value, so that SMs do not queue for a cache line. */
struct {
	__uint(type, BPF_MAP_TYPE_GPU_ARRAY_MAP);
	__uint(max_entries, MAX_SMS);
	__type(key, gpu_sm_t);
	__type(value, __u64[32]);
} _last_busy SEC(".maps");

SEC("kprobe.block/*")
int block_starts(struct gpu_ctx *ctx)
{
	ctx->keep[0] = bpf_get_globaltimer();
	return 0;
}

SEC("kretprobe.block/*")
int block_ends(struct gpu_ctx *ctx)
{
	__u64 time = bpf_get_globaltimer() - ctx->keep[0];
	__u32 sm = bpf_get_sm_id();
	struct load *load = bpf_map_lookup_elem(&sms, &sm);

	if (!load)
		return 0;
	__sync_fetch_and_add(&load->blocks, 1);
	__sync_fetch_and_add(&load->block_time, time);
	return 0;
}

SEC("kretprobe.warp/*")
int warp_ends(struct gpu_ctx *ctx)
{
	__u32 sm = bpf_get_sm_id();
	__u64 *last_busy = bpf_map_lookup_elem(&_last_busy, &sm);

	if (last_busy)
		*last_busy = bpf_get_globaltimer();
	return 0;
}

SEC("launchret/*")
int after_launch(struct gpu_ctx *ctx)
{
	__u64 first = -1, last = 0;
	gpu_kernel_t kernel = ctx->kernel;
	struct balance *balance;

	for (__u32 sm = 0; sm < MAX_SMS; sm++) {
		__u64 *last_busy = bpf_map_lookup_elem(&_last_busy, &(__u32){ sm });
		__u64 time = last_busy ? *last_busy : 0;

		if (!time)
			continue;
		first = time < first ? time : first;
		last = time > last ? time : last;
		*last_busy = 0;
	}
	/* A kernel with no PTX has left no notes. */
	balance = last ? gpu_map_entry(&kernels, &kernel) : NULL;
	if (!balance)
		return 0;
	__sync_fetch_and_add(&balance->launches, 1);
	__sync_fetch_and_add(&balance->time, ctx->gpu_ns);
	__sync_fetch_and_add(&balance->tail, last - first);
	return 0;
}
