// SPDX-License-Identifier: MIT
/* Counts the threads of one of the two kernels in launches.cu. */
#include <gpumap/probe.h>

struct {
	__uint(type, BPF_MAP_TYPE_GPU_ARRAY_HOST_MAP);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} count SEC(".maps");

SEC("kprobe/probed")
int count_all(void)
{
	__u32 key = 0;
	__u64 *value = bpf_map_lookup_elem(&count, &key);

	if (value)
		__sync_fetch_and_add(value, 1);
	return 0;
}
