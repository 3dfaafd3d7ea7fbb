// SPDX-License-Identifier: MIT
/* Adds up a setting for each kind of access. */
#include <gpumap/probe.h>

const volatile __u64 steps[4] = {};
__u64 sum;

SEC("kprobe.memory/*")
int on_access(struct gpu_ctx *ctx)
{
	__sync_fetch_and_add(&sum, steps[ctx->access & 3]);
	return 0;
}
