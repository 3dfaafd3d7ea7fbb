// SPDX-License-Identifier: MIT
/*
 * Both kinds of host map: a counter that all threads share, keyed by thread index, and values that
 * each thread has to itself. Build with -DENTRIES=N for another number of counters.
 *
 *	gpumap run host_maps.bpf.o -- ./vector_add
 */
#include <gpumap/probe.h>

#ifndef ENTRIES
#define ENTRIES 10
#endif

struct {
	__uint(type, BPF_MAP_TYPE_GPU_ARRAY_HOST_MAP);
	__uint(max_entries, ENTRIES);
	__type(key, __u32);
	__type(value, __u64);
} shared_counter SEC(".maps");

struct thread_stats {
	__u64 calls;
	__u64 duration_ns;
	__u64 thread_index;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERGPUTD_ARRAY_HOST_MAP);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct thread_stats);
} per_thread SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERGPUTD_ARRAY_HOST_MAP);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} entered_ns SEC(".maps");

static __u64 thread_index(void)
{
	__u64 x, y, z;

	bpf_get_thread_idx(&x, &y, &z);
	return x;
}

SEC("kprobe/vector_add")
int on_entry(void)
{
	__u32 key = thread_index() % ENTRIES, zero = 0;
	__u64 *counter = bpf_map_lookup_elem(&shared_counter, &key);
	__u64 now = bpf_get_globaltimer();

	if (counter)
		__sync_fetch_and_add(counter, 1);
	bpf_map_update_elem(&entered_ns, &zero, &now, BPF_ANY);
	return 0;
}

SEC("kretprobe/vector_add")
int on_exit(void)
{
	__u32 zero = 0;
	__u64 *entered = bpf_map_lookup_elem(&entered_ns, &zero);
	struct thread_stats *stats = bpf_map_lookup_elem(&per_thread, &zero);

	if (!entered || !stats)
		return 0;
	stats->calls++;
	stats->duration_ns += bpf_get_globaltimer() - *entered;
	stats->thread_index = thread_index();
	return 0;
}
