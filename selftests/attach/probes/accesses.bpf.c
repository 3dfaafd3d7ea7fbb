// SPDX-License-Identifier: MIT
/* Counts accesses by kind. The kernel's second parameter is the buffer that it works on. */
#include <gpumap/probe.h>

struct kind {
	__u16 access, space;
	__u32 width;
};

struct sums {
	__u64 count, offsets, sectors;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 64);
	__type(key, struct kind);
	__type(value, struct sums);
} accesses SEC(".maps");

/* All accesses again, as each thread has counted its own. */
__u64 kept;

SEC("kprobe.memory/*")
int on_access(struct gpu_ctx *ctx)
{
	struct kind kind = { ctx->access, ctx->space, ctx->width };
	__u64 sectors = gpu_first_with(ctx->address / 32);
	struct sums *row = gpu_map_entry(&accesses, &kind);

	ctx->keep[1]++;
	if (!row)
		return 0;
	__sync_fetch_and_add(&row->count, 1);
	__sync_fetch_and_add(&row->sectors, sectors);
	/* No kernel here has over 1 KiB of shared memory, and that starts at a multiple of it. */
	__sync_fetch_and_add(&row->offsets, ctx->space == GPU_GLOBAL ? ctx->address - ctx->args[1] :
								       ctx->address % 1024);
	return 0;
}

SEC("kretprobe/*")
int on_exit(struct gpu_ctx *ctx)
{
	__sync_fetch_and_add(&kept, ctx->keep[1]);
	return 0;
}
