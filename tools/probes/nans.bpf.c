// SPDX-License-Identifier: MIT
/*
 * The lines that store a NaN or an infinity, the earliest first.
 *
 * It looks only at global memory. A softmax, for one, rightly has infinities in shared memory.
 */
#include <gpumap/probe.h>

/* What to take a store for if the PTX does not show its type: --set untyped=GPU_FLOAT. */
const volatile enum gpu_type untyped = GPU_UNTYPED;

struct place {
	gpu_kernel_t kernel;
	gpu_site_t site;
};

struct found {
	gpu_first_t first;
	__u64 nans, infinities;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 4096);
	__type(key, struct place);
	__type(value, struct found);
} stores SEC(".maps");

/* The stores that could not be judged, for want of a type. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, gpu_bytes_t);
} unchecked SEC(".maps");

static __always_inline void record(const struct gpu_ctx *ctx, __u64 nans, __u64 infinities)
{
	struct place place = { ctx->kernel, ctx->site };
	struct found *found = bpf_map_lookup_elem(&stores, &place);

	if (!found) {
		struct found fresh = { .first = bpf_ktime_get_ns() };

		bpf_map_update_elem(&stores, &place, &fresh, BPF_NOEXIST);
		found = bpf_map_lookup_elem(&stores, &place);
	}
	if (!found)
		return;
	__sync_fetch_and_add(&found->nans, nans);
	__sync_fetch_and_add(&found->infinities, infinities);
}

static __always_inline void check(const struct gpu_ctx *ctx, enum gpu_type type)
{
	__u64 nans = 0, nonfinite = 0;

	/* Each word's bits go to other places, so that one count serves for all. */
#pragma unroll
	for (int i = 0; i < GPU_VALUE_WORDS; i++) {
		nans |= gpu_nans_in(type, ctx->value[i]) >> i;
		nonfinite |= gpu_nonfinite_in(type, ctx->value[i]) >> i;
	}
	if (nonfinite)
		record(ctx, __builtin_popcountll(nans), __builtin_popcountll(nonfinite ^ nans));
}

SEC("kprobe.memory/*")
int on_store(struct gpu_ctx *ctx)
{
	enum gpu_type type = ctx->type ?: untyped;
	__u32 zero = 0;
	gpu_bytes_t *bytes;

	if (ctx->space != GPU_GLOBAL || !ctx->value_size)
		return 0;
	if (gpu_float_size(type))
		check(ctx, type);
	else if (type == GPU_UNTYPED && (bytes = bpf_map_lookup_elem(&unchecked, &zero)))
		__sync_fetch_and_add(bytes, ctx->width);
	return 0;
}
