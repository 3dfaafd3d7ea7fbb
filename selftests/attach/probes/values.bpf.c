// SPDX-License-Identifier: MIT
/* Adds up the values of accesses, before and after them. */
#include <gpumap/probe.h>

struct kind {
	enum gpu_access access;
	enum gpu_type type;
	__u32 size;
};

struct sums {
	__u64 count, words[GPU_VALUE_WORDS];
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 64);
	__type(key, struct kind);
	__type(value, struct sums);
} before SEC(".maps"), after SEC(".maps");

static __always_inline int add_up(void *map, const struct gpu_ctx *ctx)
{
	struct kind kind = { ctx->access, ctx->type, ctx->value_size };
	struct sums *sums = gpu_map_entry((__typeof__(before) *)map, &kind);

	if (!sums)
		return 0;
	__sync_fetch_and_add(&sums->count, 1);
#pragma unroll
	for (int i = 0; i < GPU_VALUE_WORDS; i++)
		__sync_fetch_and_add(&sums->words[i], ctx->value[i]);
	return 0;
}

SEC("kprobe.memory/*")
int on_before(struct gpu_ctx *ctx)
{
	return add_up(&before, ctx);
}

SEC("kretprobe.memory/*")
int on_after(struct gpu_ctx *ctx)
{
	return add_up(&after, ctx);
}
