/* SPDX-License-Identifier: MIT */
/*
 * The few operations that differ between the GPU and the CPU. Everything else in the trampoline is
 * written once on top of them, and compiles as CUDA C++, as freestanding C for nvptx, and as host
 * C. On the host each thread is a warp of one lane.
 *
 * Loads, stores and atomics here are whole, at system scope, and relaxed unless named otherwise.
 */
#ifndef GPUMAP_ARCH_H
#define GPUMAP_ARCH_H

#include <stdbool.h>
#include <stdint.h>

/* Linux's numbers, which freestanding code has no header for. */
#define GPUMAP_E2BIG 7
#define GPUMAP_EEXIST 17
#define GPUMAP_EINVAL 22
#define GPUMAP_EPROTO 71
#define GPUMAP_ETIMEDOUT 110

#if defined(__CUDACC__) || defined(__NVPTX__)
#include <gpumap/arch_gpu.h>
#else
#include <gpumap/arch_cpu.h>
#endif

/* Is this the lowest of @lanes, which acts for them all? */
GPUMAP_FN bool gpumap_leads(uint32_t lanes)
{
	return !(lanes & ((1U << gpumap_lane_id()) - 1));
}

/* Adds one to @counter for each thread that calls, with one atomic for each warp. */
GPUMAP_FN void gpumap_count(uint64_t *counter)
{
	uint32_t lanes = gpumap_match(gpumap_active(), (uintptr_t)counter);

	if (gpumap_leads(lanes))
		gpumap_add(counter, gpumap_popcount(lanes));
}

/* Threads along one axis of the launch: 0 is x, 1 is y, 2 is z. */
GPUMAP_FN uint64_t gpumap_extent(unsigned int axis)
{
	return (uint64_t)gpumap_grid_dim(axis) * gpumap_block_dim(axis);
}

GPUMAP_FN uint64_t gpumap_position(unsigned int axis)
{
	return (uint64_t)gpumap_block_idx(axis) * gpumap_block_dim(axis) + gpumap_thread_idx(axis);
}

/* The thread's number in the launch: its global x, y and z, flattened with x fastest. */
GPUMAP_FN uint64_t gpumap_thread_number(void)
{
	return (gpumap_position(2) * gpumap_extent(1) + gpumap_position(1)) * gpumap_extent(0) +
	       gpumap_position(0);
}

#endif
