// SPDX-License-Identifier: MIT
/* Adds of every kind that is combined or sharded, from warps that diverge, and one that is neither. */
#include "common.h"

struct halves {
	__u32 count, sum;
};

struct mixed {
	__u32 count;
	__u64 sum;
};

ARRAY(counts, 10, __u64);
ARRAY(sums, 3, __u64);
ARRAY(narrow, 2, struct halves);
ARRAY(widths, 1, struct mixed);
ARRAY(read_back, 2, __u64);
MAP(by_block, BPF_MAP_TYPE_HASH, 16, __u64, __u64);
/* For the host to write. */
ARRAY(weight, 1, __u64);
MAP(filter, BPF_MAP_TYPE_HASH, 2, __u32, struct halves);
const volatile __u32 constant = 1;
__u64 total;

SEC("kprobe/step")
int adds(void)
{
	__u64 thread = gpu_thread_number(), block = gpu_block_number() % 7, zero = 0, *value;
	struct halves *halves = bpf_map_lookup_elem(&narrow, &(__u32){ thread / 48 % 2 });
	struct mixed *mixed = bpf_map_lookup_elem(&widths, &(__u32){ 0 });

	add(&counts, thread % 10, 1);
	add(&sums, 0, thread << 28);
	for (__u32 i = 0; i < thread % 4; i++)
		add(&sums, 1 + i % 2, thread % 3 ? -thread : 5);
	if (halves && mixed && thread % 96 < 70) {
		__sync_fetch_and_add(&halves->count, constant);
		__sync_fetch_and_add(&halves->sum, 0xf0000000 + thread);
		__sync_fetch_and_add(&mixed->count, 1);
		__sync_fetch_and_add(&mixed->sum, thread);
	}

	/* A thread must see its own add. */
	value = bpf_map_lookup_elem(&read_back, &(__u32){ 0 });
	if (value) {
		__sync_fetch_and_add(value, 1);
		add(&read_back, 1, !*(volatile __u64 *)value);
	}

	bpf_map_update_elem(&by_block, &block, &zero, BPF_NOEXIST);
	value = bpf_map_lookup_elem(&by_block, &block);
	if (value)
		__sync_fetch_and_add(value, 2);

	value = bpf_map_lookup_elem(&weight, &(__u32){ 0 });
	halves = bpf_map_lookup_elem(&filter, &(__u32){ 5 });
	__sync_fetch_and_add(&total, 1 + (value ? *value : 0) + (halves ? halves->sum : 0));
	return 0;
}
