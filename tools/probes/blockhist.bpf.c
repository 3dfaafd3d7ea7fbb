// SPDX-License-Identifier: MIT
/*
 * A histogram of how long blocks run, for each kernel.
 *
 * A .block probe fires in a block's first thread, and ctx->keep carries a value from entry to exit.
 */
#include <gpumap/probe.h>

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 512);
	__type(key, gpu_kernel_t);
	__type(value, gpu_ns_hist_t);
} block_time SEC(".maps");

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
	gpu_kernel_t kernel = ctx->kernel;
	gpu_ns_hist_t *hist = gpu_map_entry(&block_time, &kernel);

	if (hist)
		gpu_hist_add(hist, time);
	return 0;
}
