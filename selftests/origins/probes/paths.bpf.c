// SPDX-License-Identifier: MIT
/* Allocations by range and stack, in one key. */
#include <gpumap/probe.h>

struct path {
	gpu_stack_t stack;
	gpu_range_t range;
};

struct usage {
	gpu_count_t calls;
	gpu_bytes_t bytes;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 64);
	__type(key, struct path);
	__type(value, struct usage);
} stacks SEC(".maps");

SEC("host/alloc")
int after_alloc(struct gpu_ctx *ctx)
{
	struct path path = { ctx->stack, ctx->range };
	struct usage *usage = gpu_map_entry(&stacks, &path);

	if (!usage)
		return 0;
	__sync_fetch_and_add(&usage->calls, 1);
	__sync_fetch_and_add(&usage->bytes, ctx->bytes);
	return 0;
}
