/* SPDX-License-Identifier: MIT */
/*
 * For probe authors: the GPU's map types and helpers. Build with `clang -O2 -g -target bpf -c`.
 * Helpers 1, 2, 3, 6 and 14 are Linux's, and come from libbpf's header.
 */
#ifndef GPUMAP_PROBE_H
#define GPUMAP_PROBE_H

#ifndef __VMLINUX_H__
#include <linux/types.h>
#include <linux/bpf.h>
#endif
#include <bpf/bpf_helpers.h>

/* An array with a value for each key and GPU thread, in pinned host memory. */
#define BPF_MAP_TYPE_PERGPUTD_ARRAY_HOST_MAP 1512
/* An array with one shared value for each key, in pinned host memory. */
#define BPF_MAP_TYPE_GPU_ARRAY_HOST_MAP 1513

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

#endif
