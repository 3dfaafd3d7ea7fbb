// SPDX-License-Identifier: MIT
/*
 * How long launches wait, from the program's call until the GPU gets to them.
 *
 * Long waits mean that the GPU has a queue of work. Short ones mean that it waits for the CPU.
 */
#include <gpumap/probe.h>

struct waits {
	gpu_count_t launches;
	gpu_ns_t wait;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 4096);
	__type(key, gpu_kernel_t);
	__type(value, struct waits);
} kernels SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, gpu_ns_hist_t);
} latency SEC(".maps");

SEC("launch/*")
int before_launch(struct gpu_ctx *ctx)
{
	__s64 wait = bpf_ktime_get_ns() - ctx->queued_ns;
	gpu_kernel_t kernel = ctx->kernel;
	struct waits *waits;
	gpu_ns_hist_t *all;
	__u32 zero = 0;

	/* A graph's replay has no call for each kernel. */
	if (!ctx->queued_ns)
		return 0;
	/* The two clocks agree only to within microseconds. */
	if (wait < 0)
		wait = 0;

	all = bpf_map_lookup_elem(&latency, &zero);
	if (all)
		gpu_hist_add(all, wait);
	waits = gpu_map_entry(&kernels, &kernel);
	if (waits) {
		__sync_fetch_and_add(&waits->launches, 1);
		__sync_fetch_and_add(&waits->wait, wait);
	}
	return 0;
}
