// SPDX-License-Identifier: MIT
/* A warp's lanes wait for each other's locks in a hash, and so leave the probe one by one. */
#include <gpumap/probe.h>

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1 << 17);
	__type(key, __u32);
	__type(value, __u32);
} _scratch SEC(".maps");

__u64 entries, whole_warps, exits;

static __always_inline void contend(void)
{
	__u32 key = gpu_thread_number() / 16;

	bpf_map_update_elem(&_scratch, &key, &key, BPF_ANY);
	bpf_map_delete_elem(&_scratch, &key);
}

SEC("kprobe/*")
int first(void)
{
	contend();
	__sync_fetch_and_add(&entries, 1);
	return 0;
}

SEC("kprobe/*")
int second(void)
{
	__sync_fetch_and_add(&whole_warps, gpu_ballot(1) == 0xffffffff);
	contend();
	return 0;
}

/* It reads no map, but its lanes take different numbers of turns. */
SEC("kprobe/*")
int third(void)
{
	for (__u64 n = gpu_thread_number() % 32 + 1; n != 1;)
		n = n % 2 ? 3 * n + 1 : gpu_log2(n) > 8 ? 1 : n / 2;
	return 0;
}

SEC("kretprobe/*")
int on_exit(void)
{
	__sync_fetch_and_add(&exits, 1);
	return 0;
}
