// SPDX-License-Identifier: MIT
/*
 * The trampoline as PTX. The driver's JIT inlines nothing, so the translator pastes the body of a
 * snippet where a probe needs it, and the JIT then folds a map's constants into it. A snippet takes
 * no parameters: it reads the translator's registers %gm_a0 and up, and writes %gm_ret.
 */
#include "helpers.h"

#define ARG(n)                                                          \
	({                                                              \
		uint64_t arg;                                           \
		asm volatile("mov.b64 %0, %%gm_a" #n ";" : "=l"(arg)); \
		arg;                                                    \
	})

#define SNIPPET(name, result)                                                    \
	void gpumap_snippet_##name(void);                                        \
	void gpumap_snippet_##name(void)                                         \
	{                                                                        \
		uint64_t ret = (result);                                         \
		asm volatile("mov.b64 %%gm_ret, %0;" : : "l"(ret) : "memory"); \
	}

#define ARRAY_ARGS \
	&(struct gpumap_array){ ARG(0), ARG(1), ARG(2), ARG(3), ARG(4) }, (void *)ARG(5)

/* Large and slow anyway, so it is called. The translator appends it to a module that needs it. */
static __attribute__((noinline)) int64_t
__gpumap_print(struct gpumap_caller *caller, uint32_t op, uint64_t format, uint64_t format_room,
	       uint64_t a, uint64_t a_room, uint64_t b, uint64_t b_room, uint64_t c, uint64_t c_room)
{
	const struct probe_arg args[] = { { a, a_room }, { b, b_room }, { c, c_room } };

	return probe_print(caller, op, (struct probe_arg){ format, format_room }, args);
}

SNIPPET(lookup, probe_lookup(ARRAY_ARGS, ARG(6)))
SNIPPET(update, probe_update(ARRAY_ARGS, ARG(6), (void *)ARG(7), ARG(8)))
SNIPPET(print, __gpumap_print((void *)ARG(0), ARG(1), ARG(2), ARG(3), ARG(4), ARG(5), ARG(6), ARG(7), ARG(8), ARG(9)))
SNIPPET(count, (gpumap_count((void *)ARG(0)), 0))
SNIPPET(fence, (gpumap_fence(), 0))
SNIPPET(now, gpumap_now())
SNIPPET(sm_id, gpumap_sm_id())
SNIPPET(warp_id, gpumap_warp_id())
SNIPPET(lane_id, gpumap_lane_id())
SNIPPET(thread_idx, gpumap_thread_idx(ARG(0)))
SNIPPET(block_idx, gpumap_block_idx(ARG(0)))
SNIPPET(block_dim, gpumap_block_dim(ARG(0)))
SNIPPET(grid_dim, gpumap_grid_dim(ARG(0)))
