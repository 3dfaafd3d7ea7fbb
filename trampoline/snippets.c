// SPDX-License-Identifier: MIT
/*
 * The trampoline as PTX. The driver's JIT inlines nothing, so the translator pastes the body of a
 * snippet where a probe needs it, and the JIT then folds a map's constants into it. A snippet takes
 * no parameters: it reads the translator's registers %gm_a0 and up, and writes %gm_ret.
 */
#include "clock.h"
#include "hash.h"
#include "helpers.h"
#include "ring.h"
#include "warp.h"

#define ARG(n)                                                         \
	({                                                             \
		uint64_t arg;                                          \
		asm volatile("mov.b64 %0, %%gm_a" #n ";" : "=l"(arg)); \
		arg;                                                   \
	})
#define VOTED_BITS 5
#define POINTER(n) ((void *)ARG(n))
/* Those that call together, of those that the probe started with. */
#define LANES (gpumap_active() & (uint32_t)ARG(1))

#define SNIPPET(name, result)                                                  \
	void gpumap_snippet_##name(void);                                      \
	void gpumap_snippet_##name(void)                                       \
	{                                                                      \
		uint64_t ret = (result);                                       \
		asm volatile("mov.b64 %%gm_ret, %0;" : : "l"(ret) : "memory"); \
	}

/* A map is in the first six, and what is done to it follows. */
#define ARRAY &(struct gpumap_array){ ARG(0), ARG(1), ARG(2), ARG(3), ARG(4) }, POINTER(5)
#define HASH                                                       \
	&(struct hash)                                             \
	{                                                          \
		POINTER(0), ARG(1), ARG(2), ARG(3), ARG(4), ARG(5) \
	}
#define HASH_KEY                   \
	(struct hash_key)          \
	{                          \
		ARG(6), POINTER(9) \
	}
#define RING                                   \
	&(struct ring)                         \
	{                                      \
		POINTER(0), POINTER(1), ARG(2) \
	}

/*
 * The lanes whose @word is the caller's, if words differ only in their low @bits. A match takes time
 * for each different word, so in a small map a vote on each bit is quicker.
 */
GPUMAP_FN uint32_t lanes_alike(uint32_t word, uint32_t bits)
{
	uint32_t lanes = gpumap_active(), same = lanes;

	if (bits > VOTED_BITS)
		return match32(lanes, word);
#pragma unroll
	for (uint32_t i = 0; i < VOTED_BITS; i++)
		if (i < bits)
			same &= ballot(lanes, word & 1U << i) ^ (word & 1U << i ? 0 : UINT32_MAX);
	return same;
}

/*
 * An add to a map of 2^@bits words, that probes only add to. Lanes with the same word make one add
 * between them. The map is under 4 GiB, so the address's low half tells. With a @step, each @amount
 * is either that or zero.
 */
GPUMAP_FN void add_combined(void *to, uint64_t amount, bool wide, bool is_constant, uint32_t bits,
			    uint64_t step)
{
	uint32_t same = lanes_alike((uint32_t)(uintptr_t)to >> (wide ? 3 : 2), bits);
	uint32_t adders = is_constant ? same :
			  step	      ? same & ballot(gpumap_active(), amount != 0) :
					0;

	/* A product of 32 bits is a third of the work. */
	if (step >> 26)
		amount = step * gpumap_popcount(adders);
	else if (step || is_constant)
		amount = (uint32_t)((uint32_t)step * gpumap_popcount(adders));
	else if (same == UINT32_MAX)
		amount = warp_reduce(same, amount, WARP_SUM);
	else
		same = 0;
	own_add_if(!(same & lanes_below()) && (is_constant || amount), to, amount, wide);
}

/* probe_log2(), with no test for zero. */
GPUMAP_FN uint32_t bits_in(uint64_t value)
{
	uint32_t highest;

	asm("bfind.u64 %0, %1;" : "=r"(highest) : "l"(value));
	return highest + 1;
}

GPUMAP_FN uint64_t grid_id(void)
{
	uint64_t id;

	asm("mov.u64 %0, %%gridid;" : "=l"(id));
	return id;
}

SNIPPET(array_lookup, probe_lookup(ARRAY, ARG(6)))
SNIPPET(array_update, probe_update(ARRAY, ARG(6), POINTER(7), ARG(8)))
SNIPPET(hash_lookup, (uintptr_t)hash_lookup(HASH, HASH_KEY))
SNIPPET(hash_lookup_to_add, (uintptr_t)hash_lookup_to_add(HASH, HASH_KEY))
SNIPPET(hash_change, hash_change(HASH, HASH_KEY, POINTER(7), ARG(8)))
SNIPPET(ring_reserve, ring_reserve(RING, ARG(6)))
SNIPPET(ring_commit, (ring_commit(RING, ARG(8), POINTER(7), ARG(6)), 0))
SNIPPET(ring_output, ring_output(RING, POINTER(7), ARG(6), ARG(3), ARG(4)))
SNIPPET(add, (add_combined(POINTER(0), ARG(1), ARG(2), ARG(3), ARG(4), ARG(5)), 0))
SNIPPET(print, probe_print(POINTER(0), ARG(1), POINTER(2), ARG(3)))
SNIPPET(read, probe_read(POINTER(0), ARG(1), POINTER(2)))
SNIPPET(count, (gpumap_count(POINTER(0)), 0))
SNIPPET(random, probe_random(ARG(0)))
SNIPPET(log2, bits_in(ARG(0)))
SNIPPET(first_with, warp_first_with(LANES, ARG(0), ARG(2)))
SNIPPET(ballot, ballot(LANES, ARG(0) != 0))
SNIPPET(lanes_with, gpumap_match(LANES, ARG(0)))
SNIPPET(warp_sum, warp_reduce(LANES, ARG(0), WARP_SUM))
SNIPPET(warp_min, warp_reduce(LANES, ARG(0), WARP_MIN))
SNIPPET(warp_max, warp_reduce(LANES, ARG(0), WARP_MAX))
SNIPPET(fence, (gpumap_fence(), 0))
SNIPPET(now, gpumap_now())
SNIPPET(host_time, clock_to_host(POINTER(0), gpumap_now()))
SNIPPET(host_time_at, clock_to_host(POINTER(0), ARG(1)))
SNIPPET(sm_id, gpumap_sm_id())
SNIPPET(warp_id, gpumap_warp_id())
SNIPPET(lane_id, gpumap_lane_id())
SNIPPET(thread_number, gpumap_thread_number())
SNIPPET(block_number, probe_block_number())
SNIPPET(launch_id, grid_id())
SNIPPET(thread_idx, gpumap_thread_idx(ARG(0)))
SNIPPET(block_idx, gpumap_block_idx(ARG(0)))
SNIPPET(block_dim, gpumap_block_dim(ARG(0)))
SNIPPET(grid_dim, gpumap_grid_dim(ARG(0)))
