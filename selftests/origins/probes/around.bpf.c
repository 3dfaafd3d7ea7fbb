// SPDX-License-Identifier: MIT
/* What launch probes, which run on the GPU, are told of a launch's origin. */
#include <gpumap/probe.h>

struct origin {
	gpu_stack_t stack;
	gpu_range_t range;
	gpu_stream_t stream;
	__u64 pid;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 64);
	__type(key, struct origin);
	__type(value, __u64);
} origins SEC(".maps");

SEC("launchret/spin")
int after_launch(struct gpu_ctx *ctx)
{
	struct origin origin = { ctx->stack, ctx->range, ctx->stream, ctx->pid };
	__u64 *launches = gpu_map_entry(&origins, &origin);

	if (launches)
		__sync_fetch_and_add(launches, 1);
	return 0;
}
