// SPDX-License-Identifier: MIT
/*
 * Time and launches by kernel.
 *
 * A kernel/ probe runs once for each finished kernel, and gets the time that was taken inside it.
 */
#include <gpumap/probe.h>

struct usage {
	gpu_count_t launches;
	gpu_ns_t time;
	gpu_rare_t around, untimed; /* the launches that could not be timed inside, or at all */
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 4096);
	__type(key, gpu_kernel_t);
	__type(value, struct usage);
} kernels SEC(".maps");

SEC("kernel/*")
int after_launch(struct gpu_ctx *ctx)
{
	gpu_kernel_t kernel = ctx->kernel;
	struct usage *usage = gpu_map_entry(&kernels, &kernel);

	if (!usage)
		return 0;
	__sync_fetch_and_add(&usage->launches, 1);
	__sync_fetch_and_add(&usage->time, ctx->gpu_ns);
	if (ctx->timing == GPU_TIMED_AROUND)
		__sync_fetch_and_add(&usage->around, 1);
	if (ctx->timing == GPU_NOT_TIMED)
		__sync_fetch_and_add(&usage->untimed, 1);
	return 0;
}
