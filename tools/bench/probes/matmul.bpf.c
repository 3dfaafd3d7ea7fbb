// SPDX-License-Identifier: MIT
/* A histogram of how long each warp of matmul.py's kernel runs. */
#include <gpumap/probe.h>

#include "rows.h"

struct {
	__uint(type, BPF_MAP_TYPE_GPU_ARRAY_HOST_MAP);
	__uint(max_entries, SLOTS);
	__type(key, __u32);
	__type(value, __u64);
} hist SEC(".maps");

SEC("kprobe.warp/probed_matmul")
int warp_entry(struct gpu_ctx *ctx)
{
	ctx->keep[0] = bpf_get_globaltimer();
	return 0;
}

SEC("kretprobe.warp/probed_matmul")
int warp_exit(struct gpu_ctx *ctx)
{
	__u32 slot = gpu_log2(bpf_get_globaltimer() - ctx->keep[0]);
	__u64 *count = bpf_map_lookup_elem(&hist, &slot);

	if (count)
		__sync_fetch_and_add(count, 1);
	return 0;
}
