// SPDX-License-Identifier: MIT
/* Has keys that are constant at a site, and reaches the same ones by a search as well. */
#include <gpumap/probe.h>

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 8);
	__type(key, __u32);
	__type(value, __u64);
} counts SEC(".maps");

static __always_inline int add(__u32 key, __u64 amount)
{
	__u64 *count = gpu_map_entry(&counts, &key);

	if (count)
		__sync_fetch_and_add(count, amount);
	return 0;
}

SEC("kprobe/*")
int on_entry(void)
{
	return add(GPU_LOAD, 100);
}

/* A store's key is asked for, though its sum stays zero. */
SEC("kprobe.memory/*")
int on_access(struct gpu_ctx *ctx)
{
	return add(ctx->access, ctx->access == GPU_LOAD);
}
