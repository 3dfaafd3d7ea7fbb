// SPDX-License-Identifier: MIT
/* A visit's thread: it gets the program's contexts and kernels ready, and takes it all back. */
#include <malloc.h>
#include <semaphore.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "tools/agent/fairness.h"
#include "tools/agent/origin/origin.h"
#include "visit.h"

#define EXIT_WAIT_S 10
#define FIRST_RETRY_MS 100
#define LONGEST_RETRY_MS 60000

struct visit visit;

/*
 * The visit's thread writes while it calls the driver. A thread that ends a context reads, so that
 * no handle dies under the visit; and so does one that ends the process, for good.
 */
static pthread_rwlock_t work_lock = PTHREAD_RWLOCK_INITIALIZER;
static sem_t woken;

static void forget_all(void)
{
	pthread_rwlock_init(&work_lock, NULL);
	visit = (struct visit){ 0 };
}

static __attribute__((constructor)) void watch_forks(void)
{
	sem_init(&woken, 0, 0);
	pthread_atfork(NULL, NULL, forget_all);
}

void standby_hold(void)
{
	if (!on_standby())
		return;
	pthread_rwlock_rdlock(&work_lock);
	/* A context that the visit is in gets flushed. */
	sees_runner = contexts_first();
}

/* Ending one context can end others, so all are forgotten. Those that live are launched in again. */
void standby_ended(void *handle)
{
	if (!on_standby())
		return;
	kernels_forget(0);
	sources_forget(handle);
}

void standby_release(void)
{
	if (!on_standby())
		return;
	sees_runner = false;
	pthread_rwlock_unlock(&work_lock);
}

/* The driver is about to shut down, and must not be called while it does. */
static void stop_at_exit(void)
{
	struct timespec until = { .tv_sec = time(NULL) + EXIT_WAIT_S };

	VISIT_SET(process_exits, true);
	pthread_rwlock_timedrdlock(&work_lock, &until);
}

void visit_wake(void)
{
	int value;

	if (VISIT_GET(is_on) && !sem_getvalue(&woken, &value) && !value)
		sem_post(&woken);
}

static struct context *set_up_current(void)
{
	struct context *context;

	/* A trial, for what is set up can only be taken back in a quiet moment. */
	if (quiet_begin(true)) {
		report(PROBLEM_PROBES_OFF, "probes are off in a CUDA context: %s",
		       gpumap_last_error());
		return NULL;
	}
	quiet_end();
	context = context_adopt();
	/* Its clock is read by a kernel, which starts at once on an idle GPU. */
	if (context && !quiet_begin(true))
		context_prepare(context);
	quiet_end();
	return context;
}

/* Returns false if there was none to prepare. */
static bool prepare_place(void)
{
	struct place places[MAX_PLACES];
	size_t count = places_list(places);

	for (const struct place *place = places; place < places + count; place++) {
		if (place->is_settled || gpumap_cuda.cuCtxPushCurrent(place->handle))
			continue;
		place_settle(place->handle, set_up_current());
		gpumap_cuda.cuCtxPopCurrent(&(void *){ NULL });
		return true;
	}
	return false;
}

static void begin_work(void)
{
	pthread_rwlock_wrlock(&work_lock);
	own_work_begin();
}

static void end_work(void)
{
	own_work_end();
	pthread_rwlock_unlock(&work_lock);
}

static void serve(void)
{
	while (!VISIT_GET(is_ending)) {
		bool has_worked;

		kernels_announce();
		begin_work();
		has_worked =
			runner_wants() & WANTS_CONTEXTS && (prepare_place() || copies_prepare());
		end_work();
		if (has_worked)
			continue;
		VISIT_SET(news.state, VISIT_PROBING);
		sem_wait(&woken);
	}
}

static void publish_all(bool exact)
{
	for (struct context *context = NULL; (context = context_hold_next(context));)
		publisher_publish(context, exact);
}

/* Returns false if it has to be called again. */
static bool let_go(bool is_first)
{
	bool is_quiet, done;

	publisher_stop();
	is_quiet = (!contexts_first() && !copies_exist()) || !quiet_begin(false);
	if (is_first && !is_quiet) {
		report(PROBLEM_CUT_OFF, "the last launches may be missing from the results: %s",
		       gpumap_last_error());
		publish_all(false);
		VISIT_SET(news.state, VISIT_DONE);
	}
	if (!is_quiet)
		return false;
	publish_all(true);
	kernels_unsettle();
	done = copies_unload();
	if (done) {
		contexts_drop();
		functions_forget();
		origins_forget();
		gpumap_close();
	}
	quiet_end();
	return done;
}

static void *run_visit(void *unused)
{
	int mode = CUDA_CAPTURE_RELAXED;
	long retry_ms = FIRST_RETRY_MS;

	sees_runner = true;
	begin_work();
	if (gpumap_cuda_open()) {
		report(PROBLEM_PROBES_OFF, "%s", gpumap_last_error());
		VISIT_SET(is_ending, true);
	} else {
		gpumap_cuda.cuThreadExchangeStreamCaptureMode(&mode);
		VISIT_SET(is_on, true);
	}
	end_work();
	serve();
	kernels_announce();

	for (bool is_first = true, done = false; !done; is_first = false) {
		if (!is_first)
			nanosleep(&(struct timespec){ retry_ms / 1000, retry_ms % 1000 * 1000000 },
				  NULL);
		if (VISIT_GET(news.state) == VISIT_DONE && retry_ms < LONGEST_RETRY_MS)
			retry_ms *= 2;
		begin_work();
		done = let_go(is_first);
		end_work();
	}
	kernels_announce();
	VISIT_SET(is_on, false);
	/* What the driver has freed with the copies would stay resident: 200 MB under PyTorch. */
	malloc_trim(0);
	VISIT_SET(news.state, VISIT_DONE);
	VISIT_SET(is_over, true);
	return unused;
}

int visit_start(const char *address, pthread_t *thread)
{
	static bool watches_exit;

	if (VISIT_GET(process_exits))
		return gpumap_fail(ECANCELED, "the process is ending");
	/* Registered after the handlers of the driver and the runtime, so it runs before them. */
	if (!watches_exit)
		watches_exit = !atexit(stop_at_exit);
	VISIT_SET(news.state, VISIT_PREPARING);
	VISIT_SET(news.unready, 0);
	VISIT_SET(news.graphs, 0);
	VISIT_SET(is_ending, false);
	VISIT_SET(is_over, false);
	/* A call that was being recorded as the last visit ended may have left something. */
	origins_forget();
	runner_meet(address);
	return gpumap_thread_start(thread, "gpumap-visit", run_visit, NULL);
}
