// SPDX-License-Identifier: MIT
/* Counts the floats that each line loads from global memory, and those that are above 50. */
#include <gpumap/probe.h>

#define FIFTY 0x42480000 /* as a float */

struct floats {
	__u64 loaded, large;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1024);
	__type(key, gpu_site_t);
	__type(value, struct floats);
} lines SEC(".maps");

SEC("kretprobe.memory/*")
int after_access(struct gpu_ctx *ctx)
{
	struct floats *floats;

	if (ctx->access != GPU_LOAD || ctx->space != GPU_GLOBAL || ctx->type != GPU_FLOAT)
		return 0;
	floats = gpu_map_entry(&lines, &ctx->site);
	if (!floats)
		return 0;
#pragma unroll
	for (unsigned int i = 0; i < 4; i++) {
		if (i >= ctx->value_size / 4)
			continue;
		__sync_fetch_and_add(&floats->loaded, 1);
		if (gpu_float_less(GPU_FLOAT, FIFTY, gpu_value_at(ctx, 4, i)))
			__sync_fetch_and_add(&floats->large, 1);
	}
	return 0;
}
