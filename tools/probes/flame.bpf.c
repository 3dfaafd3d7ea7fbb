// SPDX-License-Identifier: MIT
/*
 * GPU time by the stack that launched it, Python's frames and native ones: also for --folded.
 *
 * A map whose key has a gpu_stack_t is printed as a tree. Add a gpu_range_t or a gpu_pid_t to the key
 * to get a tree for each NVTX range or process.
 */
#include <gpumap/probe.h>

struct path {
	gpu_stack_t stack;
	gpu_kernel_t kernel;
};

struct usage {
	gpu_count_t launches;
	gpu_ns_t time;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 65536);
	__type(key, struct path);
	__type(value, struct usage);
} stacks SEC(".maps");

SEC("kernel/*")
int by_stack(struct gpu_ctx *ctx)
{
	struct path path = { ctx->stack, ctx->kernel };
	struct usage *usage = gpu_map_entry(&stacks, &path);

	if (!usage)
		return 0;
	__sync_fetch_and_add(&usage->launches, 1);
	__sync_fetch_and_add(&usage->time, ctx->gpu_ns);
	return 0;
}
