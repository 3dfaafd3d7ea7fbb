// SPDX-License-Identifier: MIT
/*
 * Time and launches by kernel.
 *
 * A launch probe runs beside a kernel and not in it, so it needs no PTX and sees PyTorch's kernels.
 */
#include <gpumap/probe.h>

struct usage {
	gpu_count_t launches;
	gpu_ns_t time;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 4096);
	__type(key, gpu_kernel_t);
	__type(value, struct usage);
} kernels SEC(".maps");

SEC("launchret/*")
int after_launch(struct gpu_ctx *ctx)
{
	gpu_kernel_t kernel = ctx->kernel;
	struct usage *usage = gpu_map_entry(&kernels, &kernel);

	if (!usage)
		return 0;
	__sync_fetch_and_add(&usage->launches, 1);
	__sync_fetch_and_add(&usage->time, ctx->gpu_ns);
	return 0;
}
