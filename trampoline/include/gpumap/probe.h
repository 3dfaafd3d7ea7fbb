/* SPDX-License-Identifier: MIT */
/*
 * All that a probe's author needs. Build with `clang -O2 -g -target bpf -ffreestanding -c`.
 *
 *	SEC("kprobe/KERNEL")		in every thread, at the kernel's entry
 *	SEC("kretprobe/KERNEL")		in every thread, wherever it ends
 *	SEC("kprobe.warp/KERNEL")	in the first thread of each warp; also kretprobe.warp
 *	SEC("kprobe.block/KERNEL")	in the first thread of each block; also kretprobe.block
 *	SEC("kprobe.memory/KERNEL")	in every thread, before each load, store and atomic
 *	SEC("kretprobe.memory/KERNEL")	after each, with the value that was loaded
 *	SEC("kernel/KERNEL")		once for each finished kernel, with its time, a little later
 *	SEC("launch/KERNEL")		once before each launch, in a kernel of its own
 *	SEC("launchret/KERNEL")		once after it
 *	SEC("host/CALL")		on the CPU, after each copy, memset, alloc, free, sync or range
 *
 * Linux's own helpers and map types come from libbpf's headers.
 */
#ifndef GPUMAP_PROBE_H
#define GPUMAP_PROBE_H

#ifndef __VMLINUX_H__
#include <linux/types.h>
#include <linux/bpf.h>
#endif
#include <bpf/bpf_helpers.h>

#include <gpumap/probe_context.h>
#include <gpumap/probe_float.h>

/* libbpf defines it only since 0.4. */
#ifndef NULL
#define NULL ((void *)0)
#endif

/* Linux 5.8's ring buffer, which JetPack 5's headers lack. A macro is right beside newer ones too. */
#define BPF_MAP_TYPE_RINGBUF 27
#define BPF_RB_NO_WAKEUP 1
#define BPF_RB_FORCE_WAKEUP 2
#define bpf_ringbuf_output ((long (*)(void *, void *, __u64, __u64))130)
#define bpf_ringbuf_reserve ((void *(*)(void *, __u64, __u64))131)
#define bpf_ringbuf_submit ((void (*)(void *, __u64))132)
#define bpf_ringbuf_discard ((void (*)(void *, __u64))133)

#define BPF_MAP_TYPE_GPU_HASH_MAP 1501
/* Arrays in device memory, with a value for each key and GPU thread, or one for each key. */
#define BPF_MAP_TYPE_PERGPUTD_ARRAY_MAP 1502
#define BPF_MAP_TYPE_GPU_ARRAY_MAP 1503
/* The same two in pinned host memory. */
#define BPF_MAP_TYPE_PERGPUTD_ARRAY_HOST_MAP 1512
#define BPF_MAP_TYPE_GPU_ARRAY_HOST_MAP 1513
#define BPF_MAP_TYPE_GPU_KERNEL_SHARED_ARRAY_MAP 1504
/* For bpf_perf_event_output(). Its value is the largest record; max_entries is for each thread. */
#define BPF_MAP_TYPE_GPU_RINGBUF_MAP 1527

/* Prints a string as it is. */
static void (*const ebpf_puts)(const char *text) = (void *)501;
/* The GPU's clock, in nanoseconds. */
static __u64 (*const bpf_get_globaltimer)(void) = (void *)502;
static __u64 (*const bpf_get_block_idx)(__u64 *x, __u64 *y, __u64 *z) = (void *)503;
static __u64 (*const bpf_get_block_dim)(__u64 *x, __u64 *y, __u64 *z) = (void *)504;
static __u64 (*const bpf_get_thread_idx)(__u64 *x, __u64 *y, __u64 *z) = (void *)505;
/* A fence at system scope. */
static __u64 (*const bpf_gpu_membar)(void) = (void *)506;
/* Ends the program's thread, and so changes its results. Needs --unsafe. */
static __u64 (*const bpf_cuda_exit)(void) = (void *)507;
static __u64 (*const bpf_get_grid_dim)(__u64 *x, __u64 *y, __u64 *z) = (void *)508;
static __u64 (*const bpf_get_sm_id)(void) = (void *)509;
static __u64 (*const bpf_get_warp_id)(void) = (void *)510;
static __u64 (*const bpf_get_lane_id)(void) = (void *)511;

/* The thread's number in its launch, which is its place in a per-thread map. */
static __u64 (*const gpu_thread_number)(void) = (void *)600;
/* The block's number in its launch, x fastest. */
static __u64 (*const gpu_block_number)(void) = (void *)601;
/* The index of the highest bit that is set, plus one: 0 for 0, 1 for 1, 2 for 2 and 3, up to 64. */
static __u64 (*const gpu_log2)(__u64 value) = (void *)602;
/* Of the warp's lanes that call together, 1 in the lowest that passes each @value, and 0 in the rest. */
static __u64 (*const gpu_first_with)(__u64 value) = (void *)603;
/* Inside a kernel: differs between a context's launches that run at once. A graph's replays repeat it. */
static __u64 (*const gpu_launch_id)(void) = (void *)604;
/* What bpf_ktime_get_ns() was when bpf_get_globaltimer() gave @timer. */
static __u64 (*const gpu_ktime_at)(__u64 timer) = (void *)605;

/* These too are over the warp's lanes that call together. In a mask, bit N stands for lane N. */
static __u64 (*const gpu_ballot)(__u64 yes) =
	(void *)610; /* the mask of those whose @yes is not 0 */
static __u64 (*const gpu_lanes_with)(__u64 value) =
	(void *)611; /* or whose @value is the caller's */
static __u64 (*const gpu_warp_sum)(__u64 value) = (void *)612;
static __u64 (*const gpu_warp_min)(__u64 value) = (void *)613; /* as unsigned numbers */
static __u64 (*const gpu_warp_max)(__u64 value) = (void *)614;

/* For gpu_map_entry(): a lookup whose caller would add the key, so gpumap may do that beforehand. */
static void *(*const __gpu_map_find)(void *map, const void *key) = (void *)615;

static __always_inline __u64 gpu_blocks_in_grid(const struct gpu_ctx *ctx)
{
	return (__u64)ctx->grid[0] * ctx->grid[1] * ctx->grid[2];
}

/*
 * gpumap prints by these types. A map whose value is a struct becomes a table, sorted by its first
 * duration or size; a map whose name starts with an underscore is scratch, and only --json shows it.
 */
typedef __u64 gpu_ns_t; /* a duration */
typedef __u64 gpu_bytes_t;
typedef __u64 gpu_count_t; /* of a row's samples: the members after it are also shown as means */
typedef __u64 gpu_rare_t; /* a count whose column is left out while it is 0 in every row */
typedef __u64 gpu_part_t; /* shown as a percentage of the member before it */
typedef __u64 gpu_used_t; /* likewise, and the rows that leave most of it unused come first */
typedef __u64 gpu_first_t; /* from bpf_ktime_get_ns(): the earliest row comes first */
typedef __u64 gpu_scratch_t; /* as the value of a scratch map, keeps it out of --json too */
/* --trace takes events with a gpu_time_t, and as their length a gpu_ns_t. */
typedef __u64 gpu_time_t; /* from bpf_ktime_get_ns() */
typedef __u32 gpu_sm_t; /* from bpf_get_sm_id(); the event goes on that SM's track */
typedef __u32
	gpu_pid_t; /* or on this process's, where a gpu_stream_t or a gpu_tid_t picks the row */
typedef __u32 gpu_tid_t;

/* Slot 0 counts zeros, slot N the values from 2^(N-1) up to 2^N, and the last all that are left. */
#define GPU_HIST_SLOTS 48
struct gpu_hist {
	__u64 slots[GPU_HIST_SLOTS];
};
typedef struct gpu_hist gpu_hist_t;
typedef struct gpu_hist gpu_ns_hist_t;
typedef struct gpu_hist gpu_bytes_hist_t;

static __always_inline void gpu_hist_add(struct gpu_hist *hist, __u64 value)
{
	__u64 slot = gpu_log2(value);

	__sync_fetch_and_add(&hist->slots[slot < GPU_HIST_SLOTS ? slot : GPU_HIST_SLOTS - 1], 1);
}

/* The value of *@key in @map, which starts as zero if the key is new. NULL if there is no room. */
#define gpu_map_entry(map, key)                                                  \
	({                                                                       \
		static const __typeof__(*(map)->value) __gpu_zero;               \
		__typeof__((map)->value) __gpu_value = __gpu_map_find(map, key); \
                                                                                 \
		if (!__gpu_value) {                                              \
			bpf_map_update_elem(map, key, &__gpu_zero, BPF_NOEXIST); \
			__gpu_value = __gpu_map_find(map, key);                  \
		}                                                                \
		__gpu_value;                                                     \
	})

/*
 * A ring with __uint(map_extra, GPU_WHOLE_LAUNCHES) delivers all of a launch's events or none, and
 * stops for good when it is full. Send to it only with these two, and give both the number of @events
 * that the launch sends. The first is for probes inside the kernel, and sends *@event. The second is
 * for kernel/ or launchret/; if it returns 0 and @wanted is not 0, the launch's events will be delivered.
 */
#define gpu_launch_output(ring, ctx, events, event)                                      \
	({                                                                               \
		struct {                                                                 \
			struct gpu_launch_tag tag;                                       \
			__typeof__(*(event)) value;                                      \
		} __gpu_record = { __gpu_tag(ctx, events, gpu_launch_id()), *(event) };  \
                                                                                         \
		bpf_ringbuf_output(ring, &__gpu_record,                                  \
				   sizeof(struct gpu_launch_tag) + sizeof(*(event)), 0); \
	})

static __always_inline struct gpu_launch_tag __gpu_tag(const struct gpu_ctx *ctx, __u64 events,
						       __u32 last)
{
	return (struct gpu_launch_tag){ ctx->kernel, events >> 32 ? ~0U : (__u32)events, { last } };
}

static __always_inline long gpu_launch_end(void *ring, const struct gpu_ctx *ctx, __u64 events,
					   int wanted)
{
	struct gpu_launch_tag tag = __gpu_tag(ctx, events, wanted);

	return bpf_ringbuf_output(ring, &tag, sizeof(tag), 0);
}

#define __gpu_join(a, b) a##b
#define __gpu_apply(a, b) __gpu_join(a, b)
#define __gpu_17th(_, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, count, ...) count
#define __gpu_count(...) \
	__gpu_17th(_, ##__VA_ARGS__, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0)
#define __gpu_args0 ctx
#define __gpu_args1 __gpu_args0, ctx->args[0]
#define __gpu_args2 __gpu_args1, ctx->args[1]
#define __gpu_args3 __gpu_args2, ctx->args[2]
#define __gpu_args4 __gpu_args3, ctx->args[3]
#define __gpu_args5 __gpu_args4, ctx->args[4]
#define __gpu_args6 __gpu_args5, ctx->args[5]
#define __gpu_args7 __gpu_args6, ctx->args[6]
#define __gpu_args8 __gpu_args7, ctx->args[7]
#define __gpu_args9 __gpu_args8, ctx->args[8]
#define __gpu_args10 __gpu_args9, ctx->args[9]
#define __gpu_args11 __gpu_args10, ctx->args[10]
#define __gpu_args12 __gpu_args11, ctx->args[11]
#define __gpu_args13 __gpu_args12, ctx->args[12]
#define __gpu_args14 __gpu_args13, ctx->args[13]
#define __gpu_args15 __gpu_args14, ctx->args[14]
#define __gpu_args16 __gpu_args15, ctx->args[15]

/* A parameter's declaration gives its type only as part of a function's. */
#define __gpu_is(parameter, type) __builtin_types_compatible_p(void(parameter), void(type))
#define __gpu_no_float(parameter)                                                        \
	_Static_assert(!__gpu_is(parameter, float) && !__gpu_is(parameter, double) &&    \
			       !__gpu_is(parameter, long double),                        \
		       "BPF has no floating point, so `" #parameter "` cannot be read: " \
		       "declare a float as __u32 or a double as __u64, to get its bits");
#define __gpu_each0(...)
#define __gpu_each1(a, ...) __gpu_no_float(a) __gpu_each0(__VA_ARGS__)
#define __gpu_each2(a, ...) __gpu_no_float(a) __gpu_each1(__VA_ARGS__)
#define __gpu_each3(a, ...) __gpu_no_float(a) __gpu_each2(__VA_ARGS__)
#define __gpu_each4(a, ...) __gpu_no_float(a) __gpu_each3(__VA_ARGS__)
#define __gpu_each5(a, ...) __gpu_no_float(a) __gpu_each4(__VA_ARGS__)
#define __gpu_each6(a, ...) __gpu_no_float(a) __gpu_each5(__VA_ARGS__)
#define __gpu_each7(a, ...) __gpu_no_float(a) __gpu_each6(__VA_ARGS__)
#define __gpu_each8(a, ...) __gpu_no_float(a) __gpu_each7(__VA_ARGS__)
#define __gpu_each9(a, ...) __gpu_no_float(a) __gpu_each8(__VA_ARGS__)
#define __gpu_each10(a, ...) __gpu_no_float(a) __gpu_each9(__VA_ARGS__)
#define __gpu_each11(a, ...) __gpu_no_float(a) __gpu_each10(__VA_ARGS__)
#define __gpu_each12(a, ...) __gpu_no_float(a) __gpu_each11(__VA_ARGS__)
#define __gpu_each13(a, ...) __gpu_no_float(a) __gpu_each12(__VA_ARGS__)
#define __gpu_each14(a, ...) __gpu_no_float(a) __gpu_each13(__VA_ARGS__)
#define __gpu_each15(a, ...) __gpu_no_float(a) __gpu_each14(__VA_ARGS__)
#define __gpu_each16(a, ...) __gpu_no_float(a) __gpu_each15(__VA_ARGS__)

/*
 * Defines a probe that takes the kernel's first parameters, up to 16 words, and also has `ctx`:
 *
 *	SEC("kprobe/scale")
 *	int GPU_PROBE(on_scale, float *data, int count) { ... }
 *
 * BPF has no floating point, so declare a float as __u32 and a double as __u64, to get its bits.
 * Those of numbers that are not negative compare as the numbers do: 1.0f is 0x3f800000.
 */
/* clang-format off */
#define GPU_PROBE(name, ...)							\
	name(struct gpu_ctx *ctx);						\
	static __always_inline int __gpu_##name(struct gpu_ctx *ctx, ##__VA_ARGS__); \
	int name(struct gpu_ctx *ctx)						\
	{									\
		__gpu_apply(__gpu_each, __gpu_count(__VA_ARGS__))(__VA_ARGS__)	\
		_Pragma("GCC diagnostic push")					\
		_Pragma("GCC diagnostic ignored \"-Wint-conversion\"")		\
		return __gpu_##name(__gpu_apply(__gpu_args, __gpu_count(__VA_ARGS__))); \
		_Pragma("GCC diagnostic pop")					\
	}									\
	static __always_inline int __gpu_##name(struct gpu_ctx *ctx, ##__VA_ARGS__)
/* clang-format on */

#endif
