// SPDX-License-Identifier: MIT
/* The benchmark's probes, written as a user would write them. Each has a kernel of its own. */
#include <gpumap/probe.h>

#include "rows.h"

#define MAP(name, map_type, entries)          \
	struct {                              \
		__uint(type, map_type);       \
		__uint(max_entries, entries); \
		__type(key, __u32);           \
		__type(value, __u64);         \
	} name SEC(".maps")

MAP(count, BPF_MAP_TYPE_GPU_ARRAY_HOST_MAP, 1);
MAP(keys, BPF_MAP_TYPE_GPU_ARRAY_HOST_MAP, KEYS);
MAP(hist, BPF_MAP_TYPE_GPU_ARRAY_HOST_MAP, SLOTS);
MAP(hash, BPF_MAP_TYPE_HASH, 1024);
MAP(own, BPF_MAP_TYPE_PERGPUTD_ARRAY_HOST_MAP, 1);

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, RING_BYTES);
} event SEC(".maps"), drain SEC(".maps");

static __always_inline int add_one(__u64 *value)
{
	if (value)
		__sync_fetch_and_add(value, 1);
	return 0;
}

static __always_inline int add_at(void *map, __u32 key)
{
	return add_one(bpf_map_lookup_elem(map, &key));
}

static __always_inline int send(void *ring)
{
	__u64 thread = gpu_thread_number();
	struct event record = { thread, EVENT_CHECK(thread) };

	bpf_ringbuf_output(ring, &record, sizeof(record), 0);
	return 0;
}

SEC("kprobe/probed_empty")
int empty_entry(void)
{
	return 0;
}

SEC("kretprobe/probed_empty")
int empty_exit(void)
{
	return 0;
}

SEC("kprobe/probed_count")
int count_all(void)
{
	return add_at(&count, 0);
}

SEC("kprobe/probed_keys")
int count_by_key(void)
{
	__u64 x, y, z;

	bpf_get_thread_idx(&x, &y, &z);
	return add_at(&keys, x % KEYS);
}

SEC("kprobe/probed_hist")
int hist_entry(struct gpu_ctx *ctx)
{
	ctx->keep[0] = bpf_get_globaltimer();
	return 0;
}

SEC("kretprobe/probed_hist")
int hist_exit(struct gpu_ctx *ctx)
{
	return add_at(&hist, gpu_log2(bpf_get_globaltimer() - ctx->keep[0]));
}

SEC("kprobe/probed_hash")
int count_by_block(void)
{
	__u32 key = gpu_block_number() % HASH_KEYS;

	return add_one(gpu_map_entry(&hash, &key));
}

SEC("kprobe/probed_own")
int GPU_PROBE(update_own, const float *a, const float *b, float *c, __u32 threads, __u32 launch)
{
	__u64 value = gpu_thread_number() + launch;
	__u32 key = 0;

	bpf_map_update_elem(&own, &key, &value, BPF_ANY);
	return 0;
}

SEC("kprobe/probed_event")
int send_event(void)
{
	return send(&event);
}

SEC("kprobe/probed_drain")
int flood(void)
{
	return send(&drain);
}
