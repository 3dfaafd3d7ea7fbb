// SPDX-License-Identifier: MIT
/*
 * The load of each SM, and each kernel's tail.
 *
 * The tail lasts from when the first SM runs out of blocks until the last one does. Warps note when
 * their SM was last busy, in a slot for their launch, and a kernel/ probe reads the notes afterwards. If
 * a later launch has used the slot by then, the notes are not this one's alone, and it has no tail.
 */
#include <gpumap/probe.h>

#define MAX_SMS 256
#define SLOTS 1024

struct load {
	gpu_count_t blocks;
	gpu_ns_t block_time;
};

struct balance {
	gpu_count_t launches;
	gpu_ns_t time;
	gpu_count_t known;
	gpu_ns_t time_known;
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

/* Each SM's notes lie together, because stores from several SMs to one cache line wait for each other. */
struct {
	__uint(type, BPF_MAP_TYPE_GPU_ARRAY_MAP);
	__uint(max_entries, MAX_SMS *SLOTS);
	__type(key, __u32);
	__type(value, gpu_scratch_t);
} _notes SEC(".maps");

static __always_inline __u64 *note_of(__u32 sm, __u32 launch)
{
	return bpf_map_lookup_elem(&_notes, &(__u32){ sm * SLOTS + launch % SLOTS });
}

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
	__u64 *last_busy = note_of(bpf_get_sm_id(), gpu_launch_id());

	if (last_busy)
		*last_busy = bpf_get_globaltimer();
	return 0;
}

SEC("kernel/*")
int after_launch(struct gpu_ctx *ctx)
{
	__u64 first = -1, last = 0;
	gpu_kernel_t kernel = ctx->kernel;
	struct balance *balance;

	balance = ctx->timing == GPU_TIMED_AROUND ? NULL : gpu_map_entry(&kernels, &kernel);
	if (!balance)
		return 0;
	__sync_fetch_and_add(&balance->launches, 1);
	__sync_fetch_and_add(&balance->time, ctx->gpu_ns);

	/* Unrolled, so that the GPU waits for many loads at once. */
#pragma unroll 32
	for (int sm = 0; sm < MAX_SMS; sm++) {
		__u64 *last_busy = note_of(sm, ctx->launch), time = last_busy ? *last_busy : 0;

		first = time >= ctx->started && time < first ? time : first;
		last = time > last ? time : last;
	}
	if (first > last || last > ctx->started + ctx->gpu_ns)
		return 0;
	__sync_fetch_and_add(&balance->known, 1);
	__sync_fetch_and_add(&balance->time_known, ctx->gpu_ns);
	__sync_fetch_and_add(&balance->tail, last - first);
	return 0;
}
