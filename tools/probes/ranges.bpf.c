// SPDX-License-Identifier: MIT
/*
 * GPU time and launches by NVTX range.
 *
 * A kernel belongs to the innermost range that was open when it was launched, however much later it
 * runs. So a range does not include those within it, and the rows add up to all of the time.
 */
#include <gpumap/probe.h>

struct usage {
	gpu_count_t launches;
	gpu_ns_t time;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 65536);
	__type(key, gpu_range_t);
	__type(value, struct usage);
} ranges SEC(".maps");

SEC("kernel/*")
int by_range(struct gpu_ctx *ctx)
{
	gpu_range_t range = ctx->range;
	struct usage *usage = gpu_map_entry(&ranges, &range);

	if (!usage)
		return 0;
	__sync_fetch_and_add(&usage->launches, 1);
	__sync_fetch_and_add(&usage->time, ctx->gpu_ns);
	return 0;
}
