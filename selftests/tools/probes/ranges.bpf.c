// SPDX-License-Identifier: MIT
/* Keys, threads and flags out of range, and Linux's error for each. */
#include "common.h"

ARRAY(shared, 3, __s64);
MAP(own, BPF_MAP_TYPE_PERGPUTD_ARRAY_HOST_MAP, 3, __u32, __s64);
MAP(hash, BPF_MAP_TYPE_HASH, 2, __u64, __s64);

struct {
	int found[2], updated[2], far[2], noexist, bad_flags, deleted;
	int own_found[8], own_updated[8];
	int hash[9];
} got;

static void try_hash(void)
{
	__u64 a = 1, b = 1ULL << 40, c = 3;
	__s64 value = 7, *found;

	got.hash[0] = bpf_map_update_elem(&hash, &a, &value, BPF_EXIST);
	got.hash[1] = bpf_map_update_elem(&hash, &a, &value, BPF_NOEXIST);
	got.hash[2] = bpf_map_update_elem(&hash, &a, &value, BPF_NOEXIST);
	got.hash[3] = bpf_map_update_elem(&hash, &b, &value, BPF_ANY);
	got.hash[4] = bpf_map_update_elem(&hash, &c, &value, BPF_ANY);
	got.hash[5] = bpf_map_update_elem(&hash, &b, &a, BPF_EXIST);
	got.hash[6] = bpf_map_delete_elem(&hash, &a);
	got.hash[7] = bpf_map_delete_elem(&hash, &a);
	got.hash[8] = bpf_map_update_elem(&hash, &c, &value, 4);
	found = bpf_map_lookup_elem(&hash, &b);
	if (found)
		*found += 10;
}

SEC("kprobe/step")
int ranges(void)
{
	__u64 thread = gpu_thread_number() % 8;
	__u32 first = 0, past = 3, far = -1;
	__s64 value = 9;

	got.own_found[thread] = !!bpf_map_lookup_elem(&own, &first);
	got.own_updated[thread] = bpf_map_update_elem(&own, &first, &value, BPF_ANY);
	if (thread)
		return 0;
	for (int i = 0; i < 2; i++) {
		void *map = i ? (void *)&own : &shared;

		got.found[i] = bpf_map_lookup_elem(map, &past) || bpf_map_lookup_elem(map, &far);
		got.updated[i] = bpf_map_update_elem(map, &past, &value, BPF_ANY);
		got.far[i] = bpf_map_update_elem(map, &far, &value, BPF_ANY);
	}
	got.noexist = bpf_map_update_elem(&shared, &first, &value, BPF_NOEXIST);
	got.bad_flags = bpf_map_update_elem(&shared, &first, &value, 3);
	got.deleted = bpf_map_delete_elem(&shared, &first);
	try_hash();
	return 0;
}
