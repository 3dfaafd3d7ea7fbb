/* SPDX-License-Identifier: MIT */
/* The tests' kernels. nvcc compiles them as CUDA C++, and the host's compiler as C. */
#ifndef SELFTESTS_KERNELS_H
#define SELFTESTS_KERNELS_H

#include <gpumap/array.h>
#include <gpumap/call.h>

#ifdef __CUDACC__
#define KERNEL(name) extern "C" __global__ void name(const struct job job)
#else
#define KERNEL(name) static inline void name(const struct job job)
#endif

enum op {
	OP_ANSWER = 1, /* and the next two: see answer_of() */
	OP_TALLY = 4,
	OP_DOUBLE,
	OP_OTHER,
};

/* What one thread saw. */
struct outcome {
	uint32_t right;
	uint32_t wrong;
	uint32_t failed;
	int32_t result; /* of its last call */
	uint64_t scratch;
};

struct job {
	struct outcome *outcomes;
	struct gpumap_caller *caller;
	struct gpumap_array array;
	uint32_t rounds;
	uint32_t op;
	uint32_t request_count;
	uint32_t reply_count;
	uint32_t key;
	uint32_t flags;
};

GPUMAP_FN uint64_t mix(uint64_t x)
{
	x = (x ^ x >> 31) * 0x9e3779b97f4a7c15ULL;
	return x ^ x >> 29;
}

/* Every value of a request, and its place, goes into every value of the reply. */
GPUMAP_FN uint64_t answer_of(uint32_t op, const uint64_t *request, uint32_t count)
{
	uint64_t digest = op;

	for (uint32_t i = 0; i < count; i++)
		digest = mix(digest + request[i]);
	return digest;
}

GPUMAP_FN void call_and_check(const struct job *job, struct outcome *outcome, uint64_t salt,
			      uint32_t op, uint64_t *request, uint32_t request_count,
			      uint64_t *reply, uint32_t reply_count)
{
	uint64_t digest;
	bool right = true;

	for (uint32_t i = 0; i < request_count; i++)
		request[i] = mix(salt + i);
	outcome->result = gpumap_call(job->caller, op, request, request_count, reply, reply_count);
	if (outcome->result < 0) {
		outcome->failed++;
		return;
	}
	digest = answer_of(op, request, request_count);
	for (uint32_t i = 0; i < reply_count; i++)
		right &= reply[i] == mix(digest + i);
	outcome->right += right;
	outcome->wrong += !right;
}

/* Which of four ways a thread takes in a round. On the last it makes no call. */
GPUMAP_FN uint32_t way_of(uint64_t thread, uint32_t round)
{
	return mix(mix(thread + 1) + round) >> 62;
}

KERNEL(diverge)
{
	uint64_t thread = gpumap_thread_number(), request[9], reply[10];
	struct outcome outcome = { 0, 0, 0, 0, 0 };

	for (uint32_t round = 0; round < job.rounds; round++) {
		uint64_t salt = thread << 32 | round << 12;
		uint32_t way = way_of(thread, round);

		if (way == 0)
			call_and_check(&job, &outcome, salt, OP_ANSWER, request, 1, reply, 1);
		else if (way == 1) /* one call site, whose lanes want different things */
			call_and_check(&job, &outcome, salt, OP_ANSWER + 1 + thread % 2, request,
				       2 + thread % 3, reply, 2);
		else if (way == 2)
			call_and_check(&job, &outcome, salt, OP_ANSWER, request, 9, reply, 10);
	}
	job.outcomes[thread] = outcome;
}

KERNEL(ask)
{
	uint64_t request[GPUMAP_CALL_VALUES + 1], reply[GPUMAP_CALL_VALUES + 1];
	uint64_t thread = gpumap_thread_number();
	struct outcome outcome = { 0, 0, 0, 0, 0 };

	for (uint32_t round = 0; round < job.rounds; round++)
		call_and_check(&job, &outcome, (thread << 32 | round << 12) + job.key, job.op,
			       request, job.request_count, reply, job.reply_count);
	job.outcomes[thread] = outcome;
}

/* Each value of a post holds the thread's number. Every third thread calls in between. */
KERNEL(tell)
{
	uint64_t thread = gpumap_thread_number(), request[20], reply[1];
	struct outcome outcome = { 0, 0, 0, 0, 0 };

	for (uint32_t round = 0; round < job.rounds; round++) {
		for (uint32_t i = 0; i < job.request_count; i++)
			request[i] = thread;
		outcome.failed +=
			gpumap_post(job.caller, OP_TALLY, request, job.request_count) != 0;
		if (job.flags && thread % 3 == 0)
			call_and_check(&job, &outcome, thread + round, OP_ANSWER, request, 1, reply,
				       1);
	}
	job.outcomes[thread] = outcome;
}

/* The handler doubles a word that is not part of the call. */
KERNEL(hand_over)
{
	uint64_t thread = gpumap_thread_number();
	uint64_t *word = &job.outcomes[thread].scratch;
	uint32_t right = 0;

	for (uint32_t round = 1; round <= job.rounds; round++) {
		int result;

		*word = thread + round;
		gpumap_fence();
		result = gpumap_call(job.caller, OP_DOUBLE, &thread, 1, &thread, 0);
		gpumap_fence();
		right += !result && *word == 2 * (thread + round);
	}
	job.outcomes[thread].right = right;
}

/* Stores the thread's number plus one, in each word of the value. */
KERNEL(poke)
{
	uint64_t thread = gpumap_thread_number(), value[] = { thread + 1, thread + 1 };

	job.outcomes[thread].right = gpumap_array_lookup(&job.array, job.key) != (void *)0;
	job.outcomes[thread].result = gpumap_array_update(&job.array, job.key, value, job.flags);
}

KERNEL(count)
{
	uint64_t thread = gpumap_thread_number();
	uint64_t *value = (uint64_t *)gpumap_array_lookup(&job.array, thread % job.key);

	for (uint32_t round = 0; value && round < job.rounds; round++)
		gpumap_count(value);
}

#endif
