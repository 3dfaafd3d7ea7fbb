// SPDX-License-Identifier: MIT
#include <errno.h>

#include "helper.h"
#include "trampoline/helpers.h"

#define CPU_SCALAR(name, result)                 \
	static uint64_t cpu_##name(uint64_t arg) \
	{                                        \
		(void)arg;                       \
		return result;                   \
	}

CPU_SCALAR(now, gpumap_now())
CPU_SCALAR(fence, (gpumap_fence(), 0))
CPU_SCALAR(sm_id, gpumap_sm_id())
CPU_SCALAR(warp_id, gpumap_warp_id())
CPU_SCALAR(lane_id, gpumap_lane_id())
CPU_SCALAR(thread_number, gpumap_thread_number())
CPU_SCALAR(block_number, probe_block_number())
CPU_SCALAR(launch_id, 0)
CPU_SCALAR(log2, probe_log2(arg))
CPU_SCALAR(first_with, 1)
CPU_SCALAR(ballot, arg ? gpumap_active() : 0)
CPU_SCALAR(lanes_with, gpumap_active())
CPU_SCALAR(alone, arg)
CPU_SCALAR(block_idx, gpumap_block_idx(arg))
CPU_SCALAR(block_dim, gpumap_block_dim(arg))
CPU_SCALAR(thread_idx, gpumap_thread_idx(arg))
CPU_SCALAR(grid_dim, gpumap_grid_dim(arg))

#define BY(name) .snippet = #name, .cpu = cpu_##name
#define OF_WARP(name, on_cpu)                                                               \
	.shape = SHAPE_SCALAR, .snippet = #name, .cpu = cpu_##on_cpu, .takes_number = true, \
	.spans_warp = true
#define CAN_FAULT .danger = "faults the program if the address is bad"

static const struct helper helpers[] = {
	{ 1, "bpf_map_lookup_elem", .shape = SHAPE_LOOKUP },
	{ 2, "bpf_map_update_elem", .shape = SHAPE_UPDATE },
	{ 3, "bpf_map_delete_elem", .shape = SHAPE_DELETE },
	{ 4, "bpf_probe_read", .shape = SHAPE_READ, CAN_FAULT },
	{ 5, "bpf_ktime_get_ns", .shape = SHAPE_KTIME },
	{ 6, "bpf_trace_printk", .shape = SHAPE_PRINTK },
	{ 7, "bpf_get_prandom_u32", .shape = SHAPE_RANDOM },
	{ 14, "bpf_get_current_pid_tgid", .shape = SHAPE_PID },
	{ 25, "bpf_perf_event_output", .shape = SHAPE_PERF_OUTPUT },
	{ 112, "bpf_probe_read_user", .shape = SHAPE_READ, CAN_FAULT },
	{ 130, "bpf_ringbuf_output", .shape = SHAPE_RING_OUTPUT },
	{ HELPER_RESERVE, "bpf_ringbuf_reserve", .shape = SHAPE_RESERVE },
	{ 132, "bpf_ringbuf_submit", .shape = SHAPE_SUBMIT },
	{ 133, "bpf_ringbuf_discard", .shape = SHAPE_DISCARD },
	{ 177, "bpf_trace_vprintk", .shape = SHAPE_VPRINTK },
	{ 501, "ebpf_puts", .shape = SHAPE_PUTS },
	{ 502, "bpf_get_globaltimer", .shape = SHAPE_SCALAR, BY(now) },
	{ 503, "bpf_get_block_idx", .shape = SHAPE_XYZ, BY(block_idx) },
	{ 504, "bpf_get_block_dim", .shape = SHAPE_XYZ, BY(block_dim) },
	{ 505, "bpf_get_thread_idx", .shape = SHAPE_XYZ, BY(thread_idx) },
	{ 506, "bpf_gpu_membar", .shape = SHAPE_SCALAR, BY(fence) },
	{ 507, "bpf_cuda_exit", .shape = SHAPE_EXIT, .danger = "changes the program's results" },
	{ 508, "bpf_get_grid_dim", .shape = SHAPE_XYZ, BY(grid_dim) },
	{ 509, "bpf_get_sm_id", .shape = SHAPE_SCALAR, BY(sm_id) },
	{ 510, "bpf_get_warp_id", .shape = SHAPE_SCALAR, BY(warp_id) },
	{ 511, "bpf_get_lane_id", .shape = SHAPE_SCALAR, BY(lane_id) },
	{ 600, "gpu_thread_number", .shape = SHAPE_SCALAR, BY(thread_number) },
	{ 601, "gpu_block_number", .shape = SHAPE_SCALAR, BY(block_number) },
	{ 602, "gpu_log2", .shape = SHAPE_SCALAR, BY(log2), .takes_number = true },
	{ 603, "gpu_first_with", OF_WARP(first_with, first_with), .is_boolean = true },
	{ 604, "gpu_launch_id", .shape = SHAPE_SCALAR, BY(launch_id) },
	{ 605, "gpu_ktime_at", .shape = SHAPE_KTIME, .takes_number = true },
	{ 610, "gpu_ballot", OF_WARP(ballot, ballot) },
	{ 611, "gpu_lanes_with", OF_WARP(lanes_with, lanes_with) },
	{ 612, "gpu_warp_sum", OF_WARP(warp_sum, alone) },
	{ 613, "gpu_warp_min", OF_WARP(warp_min, alone) },
	{ 614, "gpu_warp_max", OF_WARP(warp_max, alone) },
	{ HELPER_FIND, "gpu_map_entry", .shape = SHAPE_LOOKUP },
};

struct output_args helper_output_args(const struct helper *helper)
{
	if (helper->shape == SHAPE_PERF_OUTPUT)
		return (struct output_args){ .ring = 1, .data = 3, .size = 4, .full = -ENOSPC };
	return (struct output_args){ .ring = 0, .data = 1, .size = 2, .full = -EAGAIN };
}

const struct helper *helper_find(int64_t id)
{
	for (size_t i = 0; i < ARRAY_SIZE(helpers); i++)
		if (helpers[i].id == id)
			return &helpers[i];
	return NULL;
}

unsigned int helper_arg_count(int64_t id)
{
	static const uint8_t counts[SHAPE_EXIT + 1] = {
		[SHAPE_LOOKUP] = 2,	 [SHAPE_UPDATE] = 4,	  [SHAPE_DELETE] = 2,
		[SHAPE_PERF_OUTPUT] = 5, [SHAPE_RING_OUTPUT] = 4, [SHAPE_RESERVE] = 3,
		[SHAPE_SUBMIT] = 2,	 [SHAPE_DISCARD] = 2,	  [SHAPE_PRINTK] = 5,
		[SHAPE_VPRINTK] = 4,	 [SHAPE_PUTS] = 1,	  [SHAPE_READ] = 3,
		[SHAPE_XYZ] = 3,
	};
	const struct helper *helper = helper_find(id);

	return helper ? counts[helper->shape] + helper->takes_number : 0;
}

const char *helper_linux_name(int64_t id)
{
#define NAME(name) [BPF_FUNC_##name] = "bpf_" #name
	static const char *const names[] = { __BPF_FUNC_MAPPER(NAME) };
#undef NAME

	return id > 0 && id < (int64_t)ARRAY_SIZE(names) ? names[id] : NULL;
}
