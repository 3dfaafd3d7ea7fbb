// SPDX-License-Identifier: MIT
/* What the helpers of a warp give: in the first warp to all lanes, and in the others to some. */
#include <gpumap/probe.h>

struct results {
	__u64 sum, min, max, ballot, alike, first_rising, first_mixed;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERGPUTD_ARRAY_HOST_MAP);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct results);
} results SEC(".maps");

SEC("kprobe/*")
int on_entry(void)
{
	__u32 zero = 0;
	struct results *own = bpf_map_lookup_elem(&results, &zero);
	__u64 thread = gpu_thread_number(), value = (thread * 7 % 11 + 1) * 0x1c0000000;

	if (!own || (thread >= 32 && thread % 3 == 0))
		return 0;
	*own = (struct results){ gpu_warp_sum(value),	gpu_warp_min(value),
				 gpu_warp_max(value),	gpu_ballot((thread & 4) << 32),
				 gpu_lanes_with(value), gpu_first_with(thread / 5 << 32),
				 gpu_first_with(value) };
	return 0;
}
