// SPDX-License-Identifier: MIT
/* Counts requests as coalesce does, but searches for its key, so each access makes a call. */
#include <gpumap/probe.h>

struct place {
	gpu_kernel_t kernel;
	enum gpu_access access;
	__u32 width;
};

struct traffic {
	__u64 requests;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 256);
	__type(key, struct place);
	__type(value, struct traffic);
} accesses SEC(".maps");

SEC("kprobe.memory/*")
int on_access(struct gpu_ctx *ctx)
{
	struct place place = { ctx->kernel, ctx->access, ctx->width };
	__u64 requests = gpu_first_with(0);
	struct traffic *traffic =
		bpf_map_lookup_elem(&accesses, &place) ?: gpu_map_entry(&accesses, &place);

	if (traffic)
		__sync_fetch_and_add(&traffic->requests, requests);
	return 0;
}
