// SPDX-License-Identifier: MIT
/* Threads that work on one stream take turns, in the order in which they come. */
#include <time.h>

#include "hooks.h"
#include "standby/standby.h"
#include "stream.h"

/* The thread whose turn it is may be held up by a kernel that waits for our launch. */
#define PATIENCE_NS (100 * NS_PER_MS)
#define COPY_QUEUING_NS NS_PER_MS

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t turn_ended = PTHREAD_COND_INITIALIZER;
static struct turn *turns; /* oldest first */

static void forget_all(void)
{
	pthread_mutex_init(&lock, NULL);
	pthread_cond_init(&turn_ended, NULL);
	turns = NULL;
}

static __attribute__((constructor)) void watch_forks(void)
{
	pthread_atfork(NULL, NULL, forget_all);
}

void *stream_context(void *stream)
{
	void *handle = NULL;

	if ((uintptr_t)stream <= (uintptr_t)CUDA_STREAM_PER_THREAD ||
	    CALL(cuStreamGetCtx, stream, &handle))
		CALL(cuCtxGetCurrent, &handle);
	return handle;
}

bool stream_is_capturing(void *stream)
{
	int capturing = 0;

	return CALL(cuStreamIsCapturing, stream, &capturing) || capturing;
}

bool threads_take_turns(void)
{
	static __thread bool counted __attribute__((tls_model("initial-exec")));
	static unsigned int threads;

	if (!counted)
		__atomic_fetch_add(&threads, 1, __ATOMIC_RELAXED);
	counted = true;
	return __atomic_load_n(&threads, __ATOMIC_RELAXED) > 1;
}

static bool is_legacy(const struct turn *turn)
{
	return !turn->stream || turn->stream == CUDA_STREAM_LEGACY;
}

/* Work on such a stream waits for the legacy stream's, and the other way round. */
static bool is_blocking(const struct turn *turn)
{
	unsigned int flags = 0;

	return is_legacy(turn) || turn->stream == CUDA_STREAM_PER_THREAD ||
	       CALL(cuStreamGetFlags, turn->stream, &flags) || !(flags & CUDA_STREAM_NON_BLOCKING);
}

static bool conflict(const struct turn *a, const struct turn *b)
{
	if (a->context != b->context || pthread_equal(a->thread, b->thread))
		return false;
	if (is_legacy(a) || is_legacy(b))
		return is_blocking(a) && is_blocking(b);
	return a->stream == b->stream && a->stream != CUDA_STREAM_PER_THREAD;
}

static size_t count_ahead(const struct turn *turn)
{
	size_t count = 0;

	for (const struct turn *earlier = turns; earlier != turn; earlier = earlier->next)
		count += conflict(earlier, turn) &&
			 gpumap_clock_ns() < __atomic_load_n(&earlier->over_ns, __ATOMIC_RELAXED);
	return count;
}

/* Returns false if none of those ahead has ended its turn for too long. */
static bool wait_for_turn(const struct turn *turn)
{
	size_t ahead, was_ahead = 0;
	uint64_t deadline = 0;

	while ((ahead = count_ahead(turn))) {
		uint64_t now = gpumap_clock_ns(), wake = now + COPY_QUEUING_NS;

		if (ahead != was_ahead)
			deadline = now + PATIENCE_NS;
		if (now >= deadline)
			return false;
		was_ahead = ahead;
		pthread_cond_clockwait(
			&turn_ended, &lock, CLOCK_MONOTONIC,
			&(struct timespec){ (time_t)(wake / NS_PER_S), (long)(wake % NS_PER_S) });
	}
	return true;
}

void turn_take(struct turn *turn, const struct context *context, void *stream)
{
	struct turn **last = &turns;
	bool alone;

	*turn = (struct turn){ context, stream, pthread_self(), UINT64_MAX, NULL };
	pthread_mutex_lock(&lock);
	while (*last)
		last = &(*last)->next;
	*last = turn;
	alone = wait_for_turn(turn);
	pthread_mutex_unlock(&lock);
	if (!alone)
		report_problem(
			"a thread launched while another was held up on the same stream, so a kernel's time may include another's");
}

static bool take_for_copy(struct turn *turn, void *stream)
{
	if (!(runner_wants() & WANTS_LAUNCH_PROBES) || !threads_take_turns() ||
	    stream_is_capturing(stream))
		return false;
	turn_take(turn, context_of(stream_context(stream)), stream);
	__atomic_store_n(&turn->over_ns, gpumap_clock_ns() + COPY_QUEUING_NS, __ATOMIC_RELAXED);
	return true;
}

bool turn_take_for_copy(struct turn *turn, void *stream)
{
	bool is_visited = visit_glance(), taken = take_for_copy(turn, stream);

	if (is_visited)
		visit_leave();
	return taken;
}

void turn_end(struct turn *turn)
{
	struct turn **link = &turns;

	pthread_mutex_lock(&lock);
	while (*link != turn)
		link = &(*link)->next;
	*link = turn->next;
	if (turn->next)
		pthread_cond_broadcast(&turn_ended);
	pthread_mutex_unlock(&lock);
}

/* These hold a stream up as copies do, whose hooks are in memory/copy_hooks.c. */
#define WAIT_HOOKS(suffix, first, usual)                                                      \
	HOOK(cuStreamWaitEvent, suffix, first, void *stream, void *event, unsigned int flags) \
	{                                                                                     \
		return COPY_IN_TURN(stream ?: (usual),                                        \
				    REAL(cuStreamWaitEvent##suffix, stream, event, flags));   \
	}                                                                                     \
	HOOK(cuLaunchHostFunc, suffix, 10000, void *stream, void *function, void *data)       \
	{                                                                                     \
		return COPY_IN_TURN(stream ?: (usual),                                        \
				    REAL(cuLaunchHostFunc##suffix, stream, function, data));  \
	}

WAIT_HOOKS(, 3020, CUDA_STREAM_LEGACY)
WAIT_HOOKS(_ptsz, 7000, CUDA_STREAM_PER_THREAD)
