// SPDX-License-Identifier: MIT
/* Fills maps with numbers that depend only on the block, so that their text is known. */
#include <gpumap/probe.h>

struct site {
	gpu_kernel_t kernel;
	char label[8];
};

struct use {
	gpu_count_t calls;
	gpu_bytes_t moved;
	gpu_part_t used;
	gpu_ns_t time;
};

struct span {
	gpu_time_t start;
	gpu_ns_t time;
	gpu_sm_t sm;
	char label[4];
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 8);
	__type(key, struct site);
	__type(value, struct use);
} uses SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, gpu_bytes_hist_t);
} sizes SEC(".maps"), _scratch SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
	__type(value, struct span);
} spans SEC(".maps");

SEC("kprobe.block/*")
int fill(struct gpu_ctx *ctx)
{
	__u64 block = gpu_block_number();
	struct site site = { ctx->kernel, { (char)('a' + block % 26), '\033' } };
	struct span span = { 1000 * block + 1, 1500, 7, "\"\\<" };
	struct use *use = gpu_map_entry(&uses, &site);
	__u32 zero = 0;
	gpu_bytes_hist_t *hist = bpf_map_lookup_elem(&sizes, &zero);

	if (!use || !hist)
		return 0;
	__sync_fetch_and_add(&use->calls, 4);
	__sync_fetch_and_add(&use->moved, 1024 << 5 * block);
	__sync_fetch_and_add(&use->used, 256);
	__sync_fetch_and_add(&use->time, 999600 * (block + 1));
	gpu_hist_add(hist, block ? 4096 : 1023);
	bpf_ringbuf_output(&spans, &span, sizeof(span), 0);
	return 0;
}
