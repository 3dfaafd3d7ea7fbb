// SPDX-License-Identifier: MIT
/* Bytes allocated by stack, and by range. */
#include <gpumap/probe.h>

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 65536);
	__type(key, gpu_stack_t);
	__type(value, gpu_bytes_t);
} stacks SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 65536);
	__type(key, gpu_range_t);
	__type(value, gpu_bytes_t);
} ranges SEC(".maps");

SEC("host/alloc")
int after_alloc(struct gpu_ctx *ctx)
{
	gpu_bytes_t *by_stack = gpu_map_entry(&stacks, &ctx->stack);
	gpu_bytes_t *by_range = gpu_map_entry(&ranges, &ctx->range);

	if (by_stack)
		__sync_fetch_and_add(by_stack, ctx->bytes);
	if (by_range)
		__sync_fetch_and_add(by_range, ctx->bytes);
	return 0;
}
