// SPDX-License-Identifier: MIT
/* A map of each shape that --metrics has a rule for, and names that would clash or break a line. */
#include <gpumap/probe.h>

#define MAP(name, map_type, entries, key_type, value_type) \
	struct {                                           \
		__uint(type, BPF_MAP_TYPE_##map_type);     \
		__uint(max_entries, entries);              \
		__type(key, key_type);                     \
		__type(value, value_type);                 \
	} name SEC(".maps")

struct place {
	char text[8];
	__u32 job, probe;
};

struct usage {
	gpu_count_t calls;
	gpu_ns_t waitTime;
	gpu_part_t idle;
	gpu_bytes_t bytes;
	__s64 balance;
	__u64 lanes[2];
};

struct latest {
	gpu_ns_t time_ns;
	__u64 count;
};

MAP(usage, HASH, 1, struct place, struct usage);
MAP(usage_calls, ARRAY, 4, __u32, __u64);
MAP(latest, ARRAY, 1, __u32, struct latest);
MAP(sizes, ARRAY, 1, __u32, gpu_bytes_hist_t);
MAP(times, HASH, 4, gpu_kernel_t, gpu_ns_hist_t);
MAP(by_thread, HASH, 1 << 14, __u64, __u64);
MAP(_scratch, ARRAY, 1, __u32, __u64);

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} events SEC(".maps");

__u64 running;
const volatile __u32 many;

SEC("kprobe/*")
int count(struct gpu_ctx *ctx)
{
	struct place place = { "a\"\\\n\xff", 1, 2 };
	__u64 thread = gpu_thread_number(), *word;
	struct usage *used = gpu_map_entry(&usage, &place);
	struct latest *last = bpf_map_lookup_elem(&latest, &(__u32){ 0 });
	gpu_hist_t *hist = bpf_map_lookup_elem(&sizes, &(__u32){ 0 });
	gpu_kernel_t kernel = ctx->kernel;

	if (!used || !last || !hist)
		return 0;
	__sync_fetch_and_add(&used->calls, 1);
	__sync_fetch_and_add(&used->waitTime, 1000001);
	__sync_fetch_and_add(&used->idle, 7);
	__sync_fetch_and_add(&used->bytes, 1ULL << 54 | 1);
	__sync_fetch_and_add(&used->balance, -2);
	__sync_fetch_and_add(&used->lanes[thread % 2], 1);
	*last = (struct latest){ 1500, 3 };
	gpu_hist_add(hist, thread);
	hist = gpu_map_entry(&times, &kernel);
	if (hist)
		gpu_hist_add(hist, 1024);
	word = bpf_map_lookup_elem(&usage_calls, &(__u32){ 2 });
	if (word)
		__sync_fetch_and_add(word, 5);
	word = many ? gpu_map_entry(&by_thread, &thread) : NULL;
	if (word)
		__sync_fetch_and_add(word, 1);
	__sync_fetch_and_add(&running, 1);
	return 0;
}
