// SPDX-License-Identifier: MIT
/* What each thread learns from the helpers. */
#include "common.h"

struct seen {
	__u64 thread[3], block[3], block_dim[3], grid_dim[3];
	__u64 number, block_number, lane, pid, ktime, random[2], log2, kept;
	__u32 grid_x, block_z;
};

MAP(threads, BPF_MAP_TYPE_PERGPUTD_ARRAY_MAP, 1, __u32, struct seen);
ARRAY(fired, 3, __u64);
ARRAY(tickets, 2, __u32);

SEC("kprobe/step")
int entry(struct gpu_ctx *ctx)
{
	struct seen *seen = bpf_map_lookup_elem(&threads, &(__u32){ 0 });
	__u32 *next = bpf_map_lookup_elem(&tickets, &(__u32){ 0 });
	__u32 *sum = bpf_map_lookup_elem(&tickets, &(__u32){ 1 });

	if (!seen || !next || !sum)
		return 0;
	bpf_get_thread_idx(&seen->thread[0], &seen->thread[1], &seen->thread[2]);
	bpf_get_block_idx(&seen->block[0], &seen->block[1], &seen->block[2]);
	bpf_get_block_dim(&seen->block_dim[0], &seen->block_dim[1], &seen->block_dim[2]);
	bpf_get_grid_dim(&seen->grid_dim[0], &seen->grid_dim[1], &seen->grid_dim[2]);
	bpf_gpu_membar();
	seen->number = gpu_thread_number();
	seen->block_number = gpu_block_number();
	seen->lane = bpf_get_lane_id();
	seen->pid = bpf_get_current_pid_tgid() >> 32;
	seen->ktime = bpf_ktime_get_ns();
	seen->random[0] = bpf_get_prandom_u32();
	seen->random[1] = bpf_get_prandom_u32();
	seen->log2 = gpu_log2(seen->number);
	seen->grid_x = ctx->grid[0];
	seen->block_z = ctx->block[2];
	ctx->keep[3] = seen->number + 1000;
	__sync_fetch_and_add(sum, __sync_fetch_and_add(next, 1));
	return 0;
}

SEC("kretprobe/step")
int leave(struct gpu_ctx *ctx)
{
	struct seen *seen = bpf_map_lookup_elem(&threads, &(__u32){ 0 });

	if (seen)
		seen->kept = ctx->keep[3] + ctx->keep[0];
	add(&fired, 0, 1);
	return 0;
}

SEC("kprobe.warp/step")
int each_warp(void)
{
	add(&fired, 1, 1);
	return 0;
}

SEC("kretprobe.block/step")
int each_block(void)
{
	add(&fired, 2, 1);
	return 0;
}
