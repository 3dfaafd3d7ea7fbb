/* SPDX-License-Identifier: MIT */
/* The CPU's half of <gpumap/arch.h>. arch_gpu.h says what each function is for. */
#ifndef GPUMAP_ARCH_CPU_H
#define GPUMAP_ARCH_CPU_H

#include <time.h>

#define GPUMAP_FN static inline

/* The GPU thread that a host thread stands for. */
struct gpumap_cpu_thread {
	uint32_t thread_idx[3];
	uint32_t block_idx[3];
	uint32_t block_dim[3];
	uint32_t grid_dim[3];
};

/* Weak, so that every file may include this and the program still has one. */
__attribute__((weak)) __thread struct gpumap_cpu_thread gpumap_cpu_thread;

#define GPUMAP_SREG3(name)                                  \
	GPUMAP_FN uint32_t gpumap_##name(unsigned int axis) \
	{                                                   \
		return gpumap_cpu_thread.name[axis];        \
	}

GPUMAP_SREG3(thread_idx)
GPUMAP_SREG3(block_idx)
GPUMAP_SREG3(block_dim)
GPUMAP_SREG3(grid_dim)

GPUMAP_FN uint32_t gpumap_rank_in_block(void)
{
	const struct gpumap_cpu_thread *t = &gpumap_cpu_thread;

	return (t->thread_idx[2] * t->block_dim[1] + t->thread_idx[1]) * t->block_dim[0] +
	       t->thread_idx[0];
}

GPUMAP_FN uint32_t gpumap_lane_id(void)
{
	return gpumap_rank_in_block() % 32;
}

GPUMAP_FN uint32_t gpumap_warp_id(void)
{
	return gpumap_rank_in_block() / 32;
}

GPUMAP_FN uint32_t gpumap_sm_id(void)
{
	return 0;
}

/* %globaltimer follows the wall clock too. */
GPUMAP_FN uint64_t gpumap_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

GPUMAP_FN void gpumap_sleep(uint32_t ns)
{
	struct timespec span = { 0, ns };

	/* The kernel would stretch a short sleep to 50 us. */
	if (ns >= 4096)
		nanosleep(&span, NULL);
	else
		for (uint64_t start = gpumap_now(); gpumap_now() - start < ns;)
			;
}

/* A poll costs the CPU nothing, so there is no reason to hold one back. */
GPUMAP_FN void gpumap_spin(uint32_t cycles)
{
	(void)cycles;
}

GPUMAP_FN void gpumap_fence(void)
{
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
}

/* These two have nothing to do, since every store here releases and every load acquires. */
GPUMAP_FN void gpumap_fence_loads(void)
{
}

GPUMAP_FN void gpumap_fence_release(void)
{
}

GPUMAP_FN uint64_t gpumap_acquire(const uint64_t *p)
{
	return __atomic_load_n(p, __ATOMIC_ACQUIRE);
}

/* Stronger than promised, because ThreadSanitizer follows acquire and release but not fences. */
GPUMAP_FN uint64_t gpumap_load(const uint64_t *p)
{
	return __atomic_load_n(p, __ATOMIC_ACQUIRE);
}

GPUMAP_FN void gpumap_store(uint64_t *p, uint64_t v)
{
	__atomic_store_n(p, v, __ATOMIC_RELEASE);
}

GPUMAP_FN void gpumap_store32(uint32_t *p, uint32_t v)
{
	__atomic_store_n(p, v, __ATOMIC_RELAXED);
}

GPUMAP_FN void gpumap_store8(uint8_t *p, uint8_t v)
{
	__atomic_store_n(p, v, __ATOMIC_RELAXED);
}

GPUMAP_FN void gpumap_load2(const uint64_t *p, uint64_t *a, uint64_t *b)
{
	*a = gpumap_load(p);
	*b = gpumap_load(p + 1);
}

GPUMAP_FN void gpumap_store2(uint64_t *p, uint64_t a, uint64_t b)
{
	gpumap_store(p, a);
	gpumap_store(p + 1, b);
}

GPUMAP_FN void gpumap_add(uint64_t *p, uint64_t v)
{
	__atomic_fetch_add(p, v, __ATOMIC_RELAXED);
}

GPUMAP_FN void gpumap_max(uint64_t *p, uint64_t v)
{
	uint64_t old = gpumap_load(p);

	while (old < v &&
	       !__atomic_compare_exchange_n(p, &old, v, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
		;
}

GPUMAP_FN uint64_t gpumap_fetch_or(uint64_t *p, uint64_t v)
{
	return __atomic_fetch_or(p, v, __ATOMIC_RELAXED);
}

GPUMAP_FN uint32_t gpumap_popcount(uint32_t v)
{
	return __builtin_popcount(v);
}

GPUMAP_FN uint32_t gpumap_active(void)
{
	return 1U << gpumap_lane_id();
}

GPUMAP_FN uint32_t gpumap_match(uint32_t lanes, uint64_t v)
{
	(void)v;
	return lanes;
}

GPUMAP_FN bool gpumap_all(uint32_t lanes, bool yes)
{
	(void)lanes;
	return yes;
}

GPUMAP_FN uint32_t gpumap_broadcast(uint32_t lanes, uint32_t v)
{
	(void)lanes;
	return v;
}

GPUMAP_FN void gpumap_sync(uint32_t lanes)
{
	(void)lanes;
}

#endif
