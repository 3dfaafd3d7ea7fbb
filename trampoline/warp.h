/* SPDX-License-Identifier: MIT */
/* What the lanes of a warp work out together. All of @lanes must call, and no others. */
#ifndef GPUMAP_WARP_H
#define GPUMAP_WARP_H

#include <gpumap/arch.h>

enum warp_op {
	WARP_SUM,
	WARP_MIN,
	WARP_MAX,
};

/* The lanes below the caller's. The translator keeps them at hand. */
GPUMAP_FN uint32_t lanes_below(void)
{
	uint32_t lanes;

	asm("mov.b32 %0, %%gm_below;" : "=r"(lanes));
	return lanes;
}

GPUMAP_FN uint32_t match32(uint32_t lanes, uint32_t v)
{
	asm volatile("match.any.sync.b32 %0, %0, %1;" : "+r"(v) : "r"(lanes));
	return v;
}

GPUMAP_FN uint32_t ballot(uint32_t lanes, uint32_t v)
{
	asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; vote.sync.ballot.b32 %0, p, %1; }"
		     : "+r"(v)
		     : "r"(lanes));
	return v;
}

/* The @v of lane @from. */
GPUMAP_FN uint64_t shuffle(uint32_t lanes, uint64_t v, uint32_t from)
{
	uint32_t low = v, high = v >> 32;

	asm volatile("shfl.sync.idx.b32 %0, %0, %1, 31, %2;" : "+r"(low) : "r"(from), "r"(lanes));
	asm volatile("shfl.sync.idx.b32 %0, %0, %1, 31, %2;" : "+r"(high) : "r"(from), "r"(lanes));
	return (uint64_t)high << 32 | low;
}

GPUMAP_FN uint32_t highest_lane(uint32_t lanes)
{
	asm("bfind.u32 %0, %0;" : "+r"(lanes));
	return lanes;
}

GPUMAP_FN uint64_t combine(enum warp_op op, uint64_t a, uint64_t b)
{
	return op == WARP_SUM ? a + b : (a < b) == (op == WARP_MIN) ? a : b;
}

GPUMAP_FN uint64_t warp_reduce(uint32_t lanes, uint64_t v, enum warp_op op)
{
	uint64_t all = op == WARP_MIN ? UINT64_MAX : 0;

	if (lanes == UINT32_MAX) {
#pragma unroll
		for (uint32_t step = 16; step; step /= 2)
			v = combine(op, v, shuffle(UINT32_MAX, v, gpumap_lane_id() ^ step));
		return v;
	}
	for (uint32_t left = lanes; left; left ^= 1U << highest_lane(left))
		all = combine(op, all, shuffle(lanes, v, highest_lane(left)));
	return all;
}

/*
 * Is this the lowest lane that has @v? A match takes time for each different value. Addresses mostly
 * rise from lane to lane, and then a look at the lane before is enough.
 */
GPUMAP_FN bool warp_first_with(uint32_t lanes, uint64_t v, bool is_constant)
{
	uint32_t below = lanes & lanes_below();
	uint64_t before;

	if (is_constant)
		return !below;
	before = shuffle(lanes, v, highest_lane(below));
	if (gpumap_all(lanes, !below | (before <= v)))
		return !below | (before != v);
	return !(gpumap_match(lanes, v) & below);
}

#endif
