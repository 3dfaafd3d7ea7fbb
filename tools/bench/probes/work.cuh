/* SPDX-License-Identifier: MIT */
/* The vector add, and the least that each row's work can cost when it is written into it by hand. */
#ifndef BENCH_WORK_CUH
#define BENCH_WORK_CUH

#include <stdint.h>

#include "rows.h"

#define BLOCK 256
#define SHARDS 1024
#define SHARD_WORDS 80
#define HASH_SLOTS 2048
#define DEVICE_WORDS (SHARDS * SHARD_WORDS)

typedef unsigned long long word;

/* Where the work leaves its results. */
struct sink {
	word *device;
	word *host;
};

#define PARAMETERS \
	const float *a, const float *b, float *c, uint32_t threads, uint32_t launch, sink to

static __device__ uint32_t thread_number()
{
	return blockIdx.x * blockDim.x + threadIdx.x;
}

static __device__ word now()
{
	word ns;

	asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns) : : "memory");
	return ns;
}

static __device__ __forceinline__ void add(const float *a, const float *b, float *c,
					   uint32_t threads)
{
	uint32_t i = thread_number();

	if (i < threads)
		c[i] = a[i] + b[i];
}

#define KERNEL(name, before, after)                 \
	extern "C" __global__ void name(PARAMETERS) \
	{                                           \
		before;                             \
		add(a, b, c, threads);              \
		after;                              \
	}

static __device__ bool leads(uint32_t lanes)
{
	return threadIdx.x % 32 == __ffs(lanes) - 1U;
}

/* One add for all of @lanes, in a shard that few other warps are using. */
static __device__ void count_lanes(sink to, uint32_t key, uint32_t lanes)
{
	if (leads(lanes))
		atomicAdd(&to.device[thread_number() / 32 % SHARDS * SHARD_WORDS + key],
			  __popc(lanes));
}

/* Four votes are quicker than a match among ten keys. */
static __device__ void count_digit(sink to, uint32_t key)
{
	uint32_t lanes = ~0U;

	for (uint32_t bit = 1; bit < KEYS; bit *= 2)
		lanes &= __ballot_sync(~0U, key & bit) ^ (key & bit ? 0 : ~0U);
	count_lanes(to, key, lanes);
}

static __device__ void count_key(sink to, uint32_t key)
{
	count_lanes(to, key, __match_any_sync(~0U, key));
}

/* Open addressing, with no deletes. Counts come first, then keys plus one. */
static __device__ void count_hashed(sink to, uint32_t key)
{
	for (uint32_t at = key * 0x9e3779b1 >> 21; leads(~0U); at = (at + 1) % HASH_SLOTS) {
		word *tag = &to.device[HASH_SLOTS + at], found = *(volatile word *)tag;

		if (!found)
			found = atomicCAS(tag, 0, key + 1);
		if (!found || found == key + 1) {
			atomicAdd(&to.device[at], 32);
			return;
		}
	}
}

static __device__ void store_event(sink to)
{
	word thread = thread_number();

	((ulonglong2 *)to.host)[thread] = { thread, EVENT_CHECK(thread) };
}

KERNEL(bare, , )
KERNEL(control, , )
KERNEL(limit_count, count_lanes(to, 0, ~0U), )
KERNEL(limit_keys, count_digit(to, threadIdx.x % KEYS), )
KERNEL(limit_hist, word start = now(), count_key(to, 64 - __clzll(now() - start)))
KERNEL(limit_hash, count_hashed(to, blockIdx.x % HASH_KEYS), )
KERNEL(limit_own, to.host[thread_number()] = thread_number() + launch, )
KERNEL(limit_event, store_event(to), )

/* These are bare too, until gpumap puts rows.bpf.c into them. */
KERNEL(probed_empty, , )
KERNEL(probed_count, , )
KERNEL(probed_keys, , )
KERNEL(probed_hist, , )
KERNEL(probed_hash, , )
KERNEL(probed_own, , )
KERNEL(probed_event, , )
KERNEL(probed_drain, , )

#endif
