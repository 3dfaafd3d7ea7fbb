/* SPDX-License-Identifier: MIT */
/* The GPU's half of <gpumap/arch.h>: inline PTX for sm_70 and PTX ISA 6.4, or later. */
#ifndef GPUMAP_ARCH_GPU_H
#define GPUMAP_ARCH_GPU_H

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#error "gpumap needs sm_70 or later: pass -arch to nvcc"
#endif

#ifdef __CUDACC__
#define GPUMAP_FN static __device__ __forceinline__
#else
#define GPUMAP_FN static inline __attribute__((always_inline))
#endif

#define GPUMAP_SREG(name, sreg)                                    \
	GPUMAP_FN uint32_t gpumap_##name(void)                     \
	{                                                          \
		uint32_t v;                                        \
		asm volatile("mov.u32 %0, %%" sreg ";" : "=r"(v)); \
		return v;                                          \
	}

#define GPUMAP_SREG3(name, sreg)                            \
	GPUMAP_FN uint32_t gpumap_##name(unsigned int axis) \
	{                                                   \
		uint32_t x, y, z;                           \
		asm("mov.u32 %0, %%" sreg ".x;" : "=r"(x)); \
		asm("mov.u32 %0, %%" sreg ".y;" : "=r"(y)); \
		asm("mov.u32 %0, %%" sreg ".z;" : "=r"(z)); \
		return axis == 0 ? x : axis == 1 ? y : z;   \
	}

GPUMAP_SREG(lane_id, "laneid")
GPUMAP_SREG(warp_id, "warpid")
GPUMAP_SREG(sm_id, "smid")
GPUMAP_SREG3(thread_idx, "tid")
GPUMAP_SREG3(block_idx, "ctaid")
GPUMAP_SREG3(block_dim, "ntid")
GPUMAP_SREG3(grid_dim, "nctaid")

GPUMAP_FN uint64_t gpumap_now(void)
{
	uint64_t ns;

	asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns) : : "memory");
	return ns;
}

GPUMAP_FN void gpumap_sleep(uint32_t ns)
{
	asm volatile("nanosleep.u32 %0;" : : "r"(ns));
}

/* For less than a microsecond, where a sleep is too coarse. */
GPUMAP_FN void gpumap_spin(uint32_t cycles)
{
	uint32_t start, now;

	asm volatile("mov.u32 %0, %%clock;" : "=r"(start) : : "memory");
	do /* NOLINT(bugprone-infinite-loop): the asm sets @now */
		asm volatile("mov.u32 %0, %%clock;" : "=r"(now) : : "memory");
	while (now - start < cycles);
}

GPUMAP_FN void gpumap_fence(void)
{
	asm volatile("fence.sc.sys;" : : : "memory");
}

/* Lighter: the first half of a release, which a store completes. */
GPUMAP_FN void gpumap_fence_release(void)
{
	asm volatile("fence.acq_rel.sys;" : : : "memory");
}

/* Lighter still: earlier loads are over before other warps see later stores. */
GPUMAP_FN void gpumap_fence_loads(void)
{
	asm volatile("fence.acq_rel.gpu;" : : : "memory");
}

GPUMAP_FN uint64_t gpumap_acquire(const uint64_t *p)
{
	uint64_t v;

	asm volatile("ld.acquire.sys.b64 %0, [%1];" : "=l"(v) : "l"(p) : "memory");
	return v;
}

GPUMAP_FN uint64_t gpumap_load(const uint64_t *p)
{
	uint64_t v;

	asm volatile("ld.relaxed.sys.b64 %0, [%1];" : "=l"(v) : "l"(p) : "memory");
	return v;
}

GPUMAP_FN void gpumap_store(uint64_t *p, uint64_t v)
{
	asm volatile("st.relaxed.sys.b64 [%0], %1;" : : "l"(p), "l"(v) : "memory");
}

GPUMAP_FN void gpumap_store32(uint32_t *p, uint32_t v)
{
	asm volatile("st.relaxed.sys.b32 [%0], %1;" : : "l"(p), "r"(v) : "memory");
}

GPUMAP_FN void gpumap_store8(uint8_t *p, uint8_t v)
{
	asm volatile("st.relaxed.sys.b8 [%0], %1;" : : "l"(p), "r"((uint32_t)v) : "memory");
}

/* Two words at a 16-byte boundary in one transfer. Each is whole; the pair need not be. */
GPUMAP_FN void gpumap_load2(const uint64_t *p, uint64_t *a, uint64_t *b)
{
	asm volatile("ld.relaxed.sys.v2.b64 {%0, %1}, [%2];"
		     : "=l"(*a), "=l"(*b)
		     : "l"(p)
		     : "memory");
}

GPUMAP_FN void gpumap_store2(uint64_t *p, uint64_t a, uint64_t b)
{
	asm volatile("st.relaxed.sys.v2.b64 [%0], {%1, %2};" : : "l"(p), "l"(a), "l"(b) : "memory");
}

/* Only one context changes a word this way, and PCIe has no atomics of system scope. */
GPUMAP_FN void gpumap_add(uint64_t *p, uint64_t v)
{
	asm volatile("red.relaxed.gpu.global.add.u64 [%0], %1;" : : "l"(p), "l"(v) : "memory");
}

GPUMAP_FN void gpumap_max(uint64_t *p, uint64_t v)
{
	asm volatile("red.relaxed.gpu.global.max.u64 [%0], %1;" : : "l"(p), "l"(v) : "memory");
}

GPUMAP_FN uint64_t gpumap_fetch_or(uint64_t *p, uint64_t v)
{
	uint64_t old;

	asm volatile("atom.relaxed.gpu.global.or.b64 %0, [%1], %2;"
		     : "=l"(old)
		     : "l"(p), "l"(v)
		     : "memory");
	return old;
}

GPUMAP_FN uint32_t gpumap_popcount(uint32_t v)
{
	asm("popc.b32 %0, %0;" : "+r"(v));
	return v;
}

/* The lanes that happen to be executing together. */
GPUMAP_FN uint32_t gpumap_active(void)
{
	uint32_t lanes;

	asm volatile("activemask.b32 %0;" : "=r"(lanes));
	return lanes;
}

/* The rest are collective: all of @lanes must call. Which of them have this same @v? */
GPUMAP_FN uint32_t gpumap_match(uint32_t lanes, uint64_t v)
{
	uint32_t same;

	asm volatile("match.any.sync.b64 %0, %1, %2;" : "=r"(same) : "l"(v), "r"(lanes));
	return same;
}

GPUMAP_FN bool gpumap_all(uint32_t lanes, bool yes)
{
	uint32_t v = yes;

	asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; vote.sync.all.pred p, p, %1;"
		     " selp.u32 %0, 1, 0, p; }"
		     : "+r"(v)
		     : "r"(lanes));
	return v;
}

/* The leader's @v. */
GPUMAP_FN uint32_t gpumap_broadcast(uint32_t lanes, uint32_t v)
{
	uint32_t leader = gpumap_popcount(~lanes & (lanes - 1));

	asm volatile("shfl.sync.idx.b32 %0, %0, %1, 31, %2;" : "+r"(v) : "r"(leader), "r"(lanes));
	return v;
}

/* Also orders the lanes' memory accesses among themselves. */
GPUMAP_FN void gpumap_sync(uint32_t lanes)
{
	asm volatile("bar.warp.sync %0;" : : "r"(lanes) : "memory");
}

#endif
