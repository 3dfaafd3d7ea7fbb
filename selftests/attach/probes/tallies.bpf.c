// SPDX-License-Identifier: MIT
/* Adds in each way that a loop keeps in registers, and to more words than it has registers for. */
#include <gpumap/probe.h>

#define WORDS 12

struct words {
	__u64 at[WORDS];
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 256);
	__type(key, gpu_site_t);
	__type(value, struct words);
} lines SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 4);
	__type(key, __u32);
	__type(value, __u32);
} kinds SEC(".maps");

__s64 accesses, fallen, ended;

SEC("kprobe.memory/*")
int on_access(struct gpu_ctx *ctx)
{
	__u32 access = ctx->access, *kind = bpf_map_lookup_elem(&kinds, &access);
	__u64 first = gpu_first_with(ctx->address / 32);
	struct words *words = gpu_map_entry(&lines, &ctx->site);

	__sync_fetch_and_add(&accesses, 1);
	__sync_fetch_and_add(&fallen, -(3LL << 32));
	if (!kind || !words)
		return 0;
	__sync_fetch_and_add(kind, ctx->width);
#pragma unroll
	for (int i = 0; i < WORDS; i++)
		__sync_fetch_and_add(&words->at[i], first * (i + 1));
	return 0;
}

SEC("kretprobe/*")
int on_exit(void)
{
	__sync_fetch_and_add(&ended, 1);
	return 0;
}
