/* SPDX-License-Identifier: MIT */
/*
 * What hashes and rings need beyond <gpumap/arch.h>. Those named "own" are for words that one
 * context alone writes, so their scope is the GPU and they cost no trip to the host.
 */
#ifndef GPUMAP_ATOMIC_H
#define GPUMAP_ATOMIC_H

#include <gpumap/arch.h>

#ifdef __NVPTX__

GPUMAP_FN uint64_t load_acquire(const uint64_t *p)
{
	uint64_t v;

	asm volatile("ld.acquire.sys.global.b64 %0, [%1];" : "=l"(v) : "l"(p) : "memory");
	return v;
}

/* It may be answered by the SM's cache, with an old value. */
GPUMAP_FN uint64_t load_nearby(const uint64_t *p)
{
	uint64_t v;

	asm volatile("ld.relaxed.cta.global.b64 %0, [%1];" : "=l"(v) : "l"(p) : "memory");
	return v;
}

GPUMAP_FN void store_release32(uint32_t *p, uint32_t v)
{
	asm volatile("st.release.sys.global.b32 [%0], %1;" : : "l"(p), "r"(v) : "memory");
}

GPUMAP_FN void own_store_release(uint64_t *p, uint64_t v)
{
	asm volatile("st.release.gpu.global.b64 [%0], %1;" : : "l"(p), "l"(v) : "memory");
}

GPUMAP_FN bool own_swap_acquire(uint64_t *p, uint64_t expected, uint64_t v)
{
	asm volatile("atom.acquire.gpu.global.cas.b64 %0, [%1], %2, %0;"
		     : "+l"(v)
		     : "l"(p), "l"(expected)
		     : "memory");
	return v == expected;
}

GPUMAP_FN uint64_t own_fetch_add(uint64_t *p, uint64_t v)
{
	asm volatile("atom.relaxed.gpu.global.add.u64 %0, [%1], %0;" : "+l"(v) : "l"(p) : "memory");
	return v;
}

/* As one guarded instruction: around a branch, the JIT may have the lanes part and meet. */
#define OWN_ADD_IF(type) \
	"{ .reg .pred p; setp.ne.u32 p, %2, 0; @p red.relaxed.gpu.global.add." type " [%0], %1; }"

GPUMAP_FN void own_add_if(uint32_t yes, void *p, uint64_t v, bool wide)
{
	if (wide)
		asm volatile(OWN_ADD_IF("u64") : : "l"(p), "l"(v), "r"(yes) : "memory");
	else
		asm volatile(OWN_ADD_IF("u32") : : "l"(p), "r"((uint32_t)v), "r"(yes) : "memory");
}

#else

GPUMAP_FN uint64_t load_acquire(const uint64_t *p)
{
	return __atomic_load_n(p, __ATOMIC_ACQUIRE);
}

GPUMAP_FN uint64_t load_nearby(const uint64_t *p)
{
	return __atomic_load_n(p, __ATOMIC_ACQUIRE);
}

GPUMAP_FN void store_release32(uint32_t *p, uint32_t v)
{
	__atomic_store_n(p, v, __ATOMIC_RELEASE);
}

GPUMAP_FN void own_store_release(uint64_t *p, uint64_t v)
{
	__atomic_store_n(p, v, __ATOMIC_RELEASE);
}

GPUMAP_FN bool own_swap_acquire(uint64_t *p, uint64_t expected, uint64_t v)
{
	return __atomic_compare_exchange_n(p, &expected, v, false, __ATOMIC_ACQUIRE,
					   __ATOMIC_RELAXED);
}

GPUMAP_FN uint64_t own_fetch_add(uint64_t *p, uint64_t v)
{
	return __atomic_fetch_add(p, v, __ATOMIC_RELAXED);
}

#endif

/* The leader's @v. */
GPUMAP_FN uint64_t broadcast64(uint32_t lanes, uint64_t v)
{
	return (uint64_t)gpumap_broadcast(lanes, v >> 32) << 32 | gpumap_broadcast(lanes, v);
}

/* Word @index of the @size bytes at @bytes, which need not be aligned. Past their end it is zero. */
GPUMAP_FN uint64_t word_of(const void *bytes, uint32_t size, uint32_t index)
{
	const uint8_t *at = (const uint8_t *)bytes + 8 * (uint64_t)index;
	uint64_t word = 0;

	if (8 * index + 8 <= size && (uintptr_t)at % 8 == 0)
		__builtin_memcpy(&word, __builtin_assume_aligned(at, 8), 8);
	else
		for (uint32_t i = 0; i < 8 && 8 * index + i < size; i++)
			word |= (uint64_t)at[i] << 8 * i; /* NOLINT: it loses track of @size */
	return word;
}

#endif
