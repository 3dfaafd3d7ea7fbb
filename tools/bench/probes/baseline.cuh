/* SPDX-License-Identifier: MIT */
/*
 * A reimplementation of the design of bpftime's GPU support, for a baseline. None of it is
 * bpftime's code. In that design a probe and its helpers are calls; an array lookup makes a system
 * fence and returns an address in host memory; updates and events are copied a byte at a time; and
 * a hash is reached through a mailbox of one slot, whose server sleeps for 1 ms a round.
 */
#ifndef BENCH_BASELINE_CUH
#define BENCH_BASELINE_CUH

#include <unistd.h>

#include <thread>
#include <unordered_map>

#include "work.cuh"

#define HELPER static __device__ __noinline__

struct slot {
	word asked, answered;
	word is_update, key, value;
};

HELPER void empty_probe()
{
	asm volatile("");
}

HELPER word *array_lookup(sink to, word index)
{
	__threadfence_system();
	return &to.host[index];
}

HELPER void copy_out(void *to, const void *from, uint32_t size)
{
	for (uint32_t i = 0; i < size; i++)
		((volatile char *)to)[i] = ((const char *)from)[i];
	__threadfence_system();
}

/* Lanes take turns at a lock in device memory. */
HELPER word call_host(sink to, bool is_update, word key, word value)
{
	volatile slot *box = (slot *)to.host;

	for (uint32_t lane = 0; lane < 32; lane++) {
		if (lane == threadIdx.x % 32) {
			while (atomicCAS(to.device, 0, 1))
				;
			box->is_update = is_update;
			box->key = key;
			box->value = value;
			__threadfence_system();
			box->asked = 1;
			while (!box->answered)
				__threadfence_system();
			value = box->value;
			box->answered = 0;
			__threadfence_system();
			atomicExch(to.device, 0);
		}
		__syncwarp();
	}
	return value;
}

/* The start is in a per-thread map, after the histogram. */
static __device__ word *start_time(sink to)
{
	return array_lookup(to, SHARD_WORDS + thread_number());
}

static __device__ void count_duration(sink to)
{
	atomicAdd(array_lookup(to, 64 - __clzll(now() - *start_time(to))), 1);
}

/* A lookup gives a copy, so it has to be written back. */
static __device__ void count_by_mail(sink to, word key)
{
	call_host(to, true, key, call_host(to, false, key, 0) + 1);
}

static __device__ void update_own(sink to, word value)
{
	copy_out(&to.host[thread_number()], &value, sizeof(value));
}

static __device__ void output_event(sink to)
{
	event record = { thread_number(), EVENT_CHECK((word)thread_number()) };

	copy_out((event *)to.host + thread_number(), &record, sizeof(record));
}

KERNEL(bpftime_empty, empty_probe(), empty_probe())
KERNEL(bpftime_count, atomicAdd(array_lookup(to, 0), 1), )
KERNEL(bpftime_keys, atomicAdd(array_lookup(to, threadIdx.x % KEYS), 1), )
KERNEL(bpftime_hist, *start_time(to) = now(), count_duration(to))
KERNEL(bpftime_hash, count_by_mail(to, blockIdx.x % HASH_KEYS), )
KERNEL(bpftime_own, update_own(to, thread_number() + launch), )
KERNEL(bpftime_event, output_event(to), )

/* A thread that serves @calls calls. */
static std::thread serve_slot(slot *box, word calls)
{
	return std::thread([=]() mutable {
		std::unordered_map<word, word> hash;

		for (; calls; usleep(1000)) {
			if (!__atomic_load_n(&box->asked, __ATOMIC_ACQUIRE))
				continue;
			if (box->is_update)
				hash[box->key] = box->value;
			box->value = hash[box->key];
			box->asked = 0;
			__atomic_store_n(&box->answered, 1, __ATOMIC_RELEASE);
			calls--;
		}
	});
}

#endif
