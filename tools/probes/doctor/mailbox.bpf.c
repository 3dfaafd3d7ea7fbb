// SPDX-License-Identifier: MIT
/* For `gpumap doctor`: each thread calls the host with its number, and counts the answer. */
#include <gpumap/probe.h>

struct {
	__uint(type, BPF_MAP_TYPE_GPU_ARRAY_HOST_MAP);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} answered SEC(".maps");

SEC("kprobe/*")
int call_the_host(struct gpu_ctx *ctx)
{
	__u32 zero = 0;
	__u64 *count = bpf_map_lookup_elem(&answered, &zero);

	if (count && bpf_printk("%llu", gpu_thread_number()) >= 0)
		__sync_fetch_and_add(count, 1);
	return 0;
}
