// SPDX-License-Identifier: MIT
/*
 * Counts the threads that run vector_add, adds up their time, and prints a line for each launch.
 *
 *	gpumap run counter.bpf.o -- ./vector_add
 */
#include <gpumap/probe.h>

struct {
	__uint(type, BPF_MAP_TYPE_GPU_ARRAY_HOST_MAP);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} calls SEC(".maps"), total_ns SEC(".maps");

static void add(void *map, __u64 amount)
{
	__u32 key = 0;
	__u64 *value = bpf_map_lookup_elem(map, &key);

	if (value)
		__sync_fetch_and_add(value, amount);
}

SEC("kprobe/vector_add")
int on_entry(struct gpu_ctx *ctx)
{
	add(&calls, 1);
	if (gpu_thread_number() == 0)
		bpf_printk("vector_add: %u blocks of %u threads", ctx->grid[0], ctx->block[0]);
	ctx->keep[0] = bpf_get_globaltimer();
	return 0;
}

SEC("kretprobe/vector_add")
int on_exit(struct gpu_ctx *ctx)
{
	add(&total_ns, bpf_get_globaltimer() - ctx->keep[0]);
	return 0;
}
