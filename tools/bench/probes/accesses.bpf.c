// SPDX-License-Identifier: MIT
/* Counts the accesses that each line makes. */
#include <gpumap/probe.h>

struct counts {
	__u64 global, shared;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1024);
	__type(key, gpu_site_t);
	__type(value, struct counts);
} accesses SEC(".maps");

SEC("kprobe.memory/*")
int on_access(struct gpu_ctx *ctx)
{
	struct counts *counts = gpu_map_entry(&accesses, &ctx->site);

	if (counts)
		__sync_fetch_and_add(ctx->space == GPU_GLOBAL ? &counts->global : &counts->shared,
				     1);
	return 0;
}
