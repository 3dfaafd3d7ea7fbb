// SPDX-License-Identifier: MIT
/* A probe in the manner of those written for bpftime, which has none of gpumap's headers. */
#define BPF_NO_GLOBAL_DATA
#include <linux/types.h>
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

#define MAP(name, number)               \
	struct {                        \
		__uint(type, number);   \
		__uint(max_entries, 4); \
		__type(key, __u32);     \
		__type(value, __u64);   \
	} name SEC(".maps")

MAP(hash, 1501);
MAP(own, 1502);
MAP(device, 1503);
MAP(shared, 1504);
MAP(events, 1527);
MAP(for_the_cpu, BPF_MAP_TYPE_PERCPU_HASH);

static __u64 (*bpf_get_thread_idx)(__u64 *x, __u64 *y, __u64 *z) = (void *)505;

SEC("kprobe/cuda__Z4stepiPj,_Z5otherv")
int cuda__entry(void)
{
	__u64 x, y, z, one = 1;
	__u32 key = 2;

	bpf_get_thread_idx(&x, &y, &z);
	bpf_map_update_elem(&own, &key, &x, BPF_ANY);
	if (x)
		return 0;
	bpf_map_update_elem(&hash, &key, &one, BPF_NOEXIST);
	bpf_map_update_elem(&device, &key, &one, BPF_ANY);
	bpf_map_update_elem(&shared, &key, &one, BPF_EXIST);
	bpf_perf_event_output(NULL, &events, 0, &one, sizeof(one));
	bpf_printk("thread %lu\n", x);
	return 0;
}

SEC("uprobe/./target:main")
int on_the_cpu(void)
{
	return !bpf_map_lookup_elem(&for_the_cpu, &(__u32){ 0 });
}
