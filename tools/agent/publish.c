// SPDX-License-Identifier: MIT
/*
 * Keeps the runner's view of device memory fresh, and makes it exact before the process ends. One
 * thread does both, so that a thread which exits, perhaps in a signal handler, only has to wait.
 */
#include <dlfcn.h>
#include <errno.h>
#include <semaphore.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "context.h"
#include "fairness.h"

/* A process does not wait for its kernels as it ends, so we give them only this long. */
#define FLUSH_TIMEOUT_MS 1000

static pid_t owner; /* the process that has the thread */
static pthread_t thread;
static sem_t asked, done;
static int exiting;
static bool stuck, stopping;

static bool is_working(const struct context *context)
{
	return !context->broken && !gpumap_context_gone(&context->id);
}

void publisher_read_clock(struct context *context, bool before_launch)
{
	struct gpumap_visit visit;
	int err;

	if (!is_working(context) || gpumap_context_enter(&context->id, &visit))
		return;
	err = clock_update(&context->binding, before_launch);
	gpumap_context_leave(&visit);
	/* Any other failure is the context's, and the next publish meets it too. */
	if (err == -ETIMEDOUT)
		report_problem("%s", gpumap_last_error());
}

void publisher_publish(struct context *context, bool exact)
{
	if (!is_working(context) || !(exact ? binding_flush : binding_publish)(&context->binding))
		return;
	__atomic_store_n(&context->broken, true, __ATOMIC_RELAXED);
	if (!gpumap_context_gone(&context->id) || context->binding.faulted)
		report(PROBLEM_CUT_OFF, "%s%s",
		       context->binding.faulted ? "a kernel has faulted, so gpumap " : "",
		       gpumap_last_error());
}

static bool wait_for(sem_t *semaphore, long ms)
{
	struct timespec until;

	clock_gettime(CLOCK_MONOTONIC, &until);
	until.tv_nsec += ms % 1000 * 1000000;
	until.tv_sec += ms / 1000 + until.tv_nsec / 1000000000;
	until.tv_nsec %= 1000000000;
	return !TEMP_FAILURE_RETRY(sem_clockwait(semaphore, CLOCK_MONOTONIC, &until));
}

static void *publish(void *unused)
{
	sees_runner = true;
	for (;;) {
		bool flush = wait_for(&asked, PUBLISH_INTERVAL_MS);
		/* The driver is about to shut down, and must not be called while it does. */
		bool last = flush && __atomic_load_n(&exiting, __ATOMIC_RELAXED);
		struct context *context = NULL;

		if (__atomic_load_n(&stopping, __ATOMIC_ACQUIRE))
			return unused;
		own_work_begin();
		/* Also before a flush, whose kernels may not end in time. */
		while ((context = context_hold_next(context))) {
			publisher_publish(context, false);
			if (!flush)
				publisher_read_clock(context, false);
		}
		while (flush && (context = context_hold_next(context)))
			publisher_publish(context, true);
		own_work_end();
		if (flush)
			sem_post(&done);
		if (last)
			return unused;
	}
}

static void flush(bool last)
{
	if (__atomic_load_n(&owner, __ATOMIC_ACQUIRE) != getpid() ||
	    __atomic_fetch_or(&exiting, last, __ATOMIC_RELAXED))
		return;
	/* That of an earlier flush, which came too late. */
	sem_trywait(&done);
	sem_post(&asked);
	if (wait_for(&done, FLUSH_TIMEOUT_MS))
		return;
	__atomic_store_n(&stuck, last, __ATOMIC_RELAXED);
	report(PROBLEM_CUT_OFF,
	       "a process ended while its kernels were running, so what those had left to do is not in the results");
}

bool publisher_is_stuck(void)
{
	return __atomic_load_n(&stuck, __ATOMIC_RELAXED);
}

static void flush_at_exit(void)
{
	flush(true);
}

void publisher_flush(void)
{
	flush(false);
}

/* Called with the contexts' lock, or by a visit's thread. */
void publisher_start(void)
{
	static bool watches_exit;

	if (owner == getpid())
		return;
	stopping = false;
	sem_init(&asked, 0, 0);
	sem_init(&done, 0, 0);
	if (gpumap_thread_start(&thread, "gpumap", publish, NULL))
		return report_problem("maps are not published: %s", gpumap_last_error());
	__atomic_store_n(&owner, getpid(), __ATOMIC_RELEASE);
	/* Registered after the handlers of the driver and the runtime, so it runs before them. */
	if (!watches_exit)
		watches_exit = !atexit(flush_at_exit);
}

void publisher_stop(void)
{
	if (__atomic_exchange_n(&owner, 0, __ATOMIC_ACQ_REL) != getpid())
		return;
	__atomic_store_n(&stopping, true, __ATOMIC_RELEASE);
	sem_post(&asked);
	pthread_join(thread, NULL);
	/* For a flush that has just been asked for. */
	sem_post(&done);
}

/* The next definition is found at load, for dlsym is not safe after vfork or in a handler. */
#define EXIT_HOOK(name)                                            \
	static __typeof__(name) *next_##name;                      \
	static __attribute__((constructor)) void find_##name(void) \
	{                                                          \
		next_##name = real_dlsym(RTLD_NEXT, #name);        \
	}                                                          \
	EXPORT void name(int status)                               \
	{                                                          \
		flush(true);                                       \
		if (!next_##name)                                  \
			find_##name();                             \
		next_##name(status);                               \
		__builtin_unreachable();                           \
	}

EXIT_HOOK(_exit)
EXIT_HOOK(_Exit)
