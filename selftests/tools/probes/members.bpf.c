// SPDX-License-Identifier: MIT
/* Values in which some members count, and others describe. */
#include "common.h"

struct row {
	__u64 block;
	__u64 calls[2];
};

MAP(described, BPF_MAP_TYPE_HASH, 1, __u32, struct row);
MAP(indexed, BPF_MAP_TYPE_HASH, 2, __u32, struct row);
MAP(zeroed, BPF_MAP_TYPE_HASH, 2, __u32, struct row);
MAP(replaced, BPF_MAP_TYPE_HASH, 2, __u32, struct row);
__u64 calls, launches;

SEC("kprobe/step")
int count(struct gpu_ctx *ctx)
{
	struct row first = { ctx->block[0] }, *row;
	__u32 key = 0;

	bpf_map_update_elem(&described, &key, &first, BPF_NOEXIST);
	row = bpf_map_lookup_elem(&described, &key);
	if (row)
		__sync_fetch_and_add(&row->calls[0], 1);
	bpf_map_update_elem(&indexed, &key, &first, BPF_NOEXIST);
	row = bpf_map_lookup_elem(&indexed, &key);
	if (row)
		__sync_fetch_and_add(&row->calls[gpu_thread_number() % 2], 1);
	row = gpu_map_entry(&zeroed, &key);
	if (row)
		__sync_fetch_and_add(&row->calls[gpu_thread_number() % 2], 1);
	first.block = first.calls[0] = first.calls[1] = gpu_thread_number() + 1;
	bpf_map_update_elem(&replaced, &key, &first, BPF_ANY);
	__sync_fetch_and_add(&calls, 1);
	return 0;
}

SEC("launchret/step")
int once(void)
{
	__sync_fetch_and_add(&launches, 1);
	return 0;
}
