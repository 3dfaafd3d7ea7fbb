// SPDX-License-Identifier: MIT
/*
 * The driver waits for a context's running kernels whenever code is loaded into it. So all that is
 * ours is loaded before the program's first launch, and is never unloaded. Only a visit does
 * otherwise, at moments when it knows that no kernel runs.
 */
#include <stdlib.h>
#include <unistd.h>

#include "context.h"
#include "origin/order.h"
#include "standby/standby.h"
#include "tools/wire/notes.h"

#define POLL_US 100

/* Recursive, for the driver may call a hook from within a call that we make. */
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static struct context *contexts; /* newest first */
/* Moves whenever a handle may have come to stand for another context. */
static uint64_t generation = 1;
static uint64_t started_ns;
static bool given_up;

/* So that a launch takes no lock. */
static __thread struct {
	uint64_t generation;
	void *handle;
	struct context *context;
} last_used __attribute__((tls_model("initial-exec")));

/* A forked child cannot use its parent's contexts, nor count on the lock's owner. */
static void forget_all(void)
{
	lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
	contexts = NULL;
	given_up = false;
	generation++;
}

static __attribute__((constructor)) void watch_forks(void)
{
	pthread_atfork(NULL, NULL, forget_all);
}

void contexts_lock(void)
{
	pthread_mutex_lock(&lock);
}

void contexts_unlock(void)
{
	pthread_mutex_unlock(&lock);
}

struct context *contexts_first(void)
{
	return __atomic_load_n(&contexts, __ATOMIC_ACQUIRE);
}

static int fetch_regions(struct binding *binding)
{
	struct request request = { .type = REQUEST_CONTEXT };
	struct gpumap_fds fds;
	union reply reply;
	int device, err;

	started_ns = started_ns ?: gpumap_clock_ns();
	request.context.started_ns = started_ns;
	if (!gpumap_cuda.cuCtxGetDevice(&device))
		gpumap_cuda.cuDeviceGetName(request.context.device, sizeof(request.context.device),
					    device);
	err = runner_ask(&request, -1, &reply, &fds);
	if (err)
		return err;
	if (!fds.count)
		return gpumap_fail(ENOMEM, "the runner has no buffers for it");
	binding->layout = reply.context.layout;
	for (size_t i = 0; i < fds.count && !err; i++)
		err = gpumap_buf_import(fds.at[i], &binding->bufs[i]);
	gpumap_fds_close(&fds);
	return err;
}

static int find_launcher(struct context *context, void *module)
{
	uint64_t table;
	size_t size;
	int result = gpumap_cuda.cuModuleGetFunction(&context->before, module, LAUNCH_BEFORE);

	if (!result)
		result = gpumap_cuda.cuModuleGetFunction(&context->after, module, LAUNCH_AFTER);
	if (!result && runner_wants() & WANTS_ORIGINS)
		result = order_open(context, module);
	if (!result)
		result = notes_open(&context->binding, module);
	if (!result)
		result = gpumap_cuda.cuModuleGetGlobal(&table, &size, module, GPUMAP_TABLE_SYMBOL);
	return result ? gpumap_cuda_fail(result, "find the launch probes") :
			gpumap_cuda_upload(table, &context->binding.table, size);
}

static int fetch_launcher(struct mapping *ptx)
{
	int err;

	if (!(runner_wants() & WANTS_LAUNCH_PROBES))
		return 0;
	err = runner_fetch(&(struct request){ .type = REQUEST_LAUNCHER }, -1, NULL, ptx);
	return err || ptx->data ? err :
				  gpumap_fail(ENOMEM, "the runner has no launch probes for it");
}

static int set_up(struct context *context)
{
	struct mapping launcher = { 0 };
	struct gpumap_visit visit;
	int err = gpumap_context_enter(&context->id, &visit);

	if (err)
		return err;
	context->binding.load = on_standby() ? visit_load_ptx : load_ptx;
	/* The runner is asked first, since a visit holds the program's launches up as it loads. */
	err = fetch_regions(&context->binding)	?:
		      fetch_launcher(&launcher) ?:
						  binding_open(&context->binding, GPUMAP_SIDE_GPU);
	if (!err && launcher.data)
		err = context->binding.load(launcher.data, &context->launcher) ?:
			      find_launcher(context, context->launcher);
	mapping_close(&launcher);
	gpumap_context_leave(&visit);
	if (!err)
		context->binding.status->graphs_off = !tables_are_on();
	return err;
}

static void report_probes_off(void)
{
	report(PROBLEM_PROBES_OFF, "probes are off in a CUDA context: %s", gpumap_last_error());
}

/* Called locked, or by a visit's thread, while no other can change the list. */
static struct context *find_or_make(void)
{
	struct gpumap_context id;
	struct context *context;

	if (gpumap_context_current(&id)) {
		report_probes_off();
		return NULL;
	}
	for (context = contexts; context; context = context->next)
		if (context->id.id == id.id)
			return context;

	context = calloc(1, sizeof(*context));
	if (!context) {
		gpumap_fail(ENOMEM, "out of memory");
		report_probes_off();
		return NULL;
	}
	context->id = id;
	context->lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
	context->next = contexts;
	context->broken = set_up(context);
	if (context->broken)
		report_probes_off();
	else
		publisher_start();
	__atomic_store_n(&contexts, context, __ATOMIC_RELEASE);
	return context;
}

/* A context that has ended, but is still current, is left for the driver to refuse. */
static struct context *look_up(void *handle)
{
	struct context *context = NULL;
	size_t stack;

	if (gpumap_cuda_open() || gpumap_cuda.cuCtxPushCurrent(handle))
		return NULL;
	if (!gpumap_cuda_ended(CALL(cuCtxGetLimit, &stack, CUDA_LIMIT_STACK))) {
		contexts_lock();
		context = find_or_make();
		contexts_unlock();
	}
	gpumap_cuda.cuCtxPopCurrent(&handle);
	return context;
}

static struct context *if_working(struct context *context)
{
	return context && !__atomic_load_n(&context->broken, __ATOMIC_RELAXED) ? context : NULL;
}

struct context *context_adopt(void)
{
	return if_working(find_or_make());
}

struct context *context_of(void *handle)
{
	uint64_t now = __atomic_load_n(&generation, __ATOMIC_ACQUIRE);
	struct context *context = last_used.context;

	if (on_standby())
		return sees_runner ? if_working(standby_context(handle)) : NULL;
	if (!context || last_used.generation != now || last_used.handle != handle) {
		if (!handle || !(runner_wants() & WANTS_CONTEXTS) ||
		    __atomic_load_n(&given_up, __ATOMIC_RELAXED))
			return NULL;
		context = look_up(handle);
		last_used.generation = now;
		last_used.handle = handle;
		last_used.context = context;
	}
	return if_working(context);
}

struct context *context_current(void)
{
	void *handle = NULL;

	CALL(cuCtxGetCurrent, &handle);
	return context_of(handle);
}

struct context *context_of_launcher(void *function)
{
	struct context *context;

	contexts_lock();
	for (context = contexts; context; context = context->next)
		if (function && (function == context->before || function == context->after))
			break;
	contexts_unlock();
	return context;
}

void context_prepare(struct context *context)
{
	uint64_t *due_ns = &context->binding.clock.due_ns,
		 due = __atomic_load_n(due_ns, __ATOMIC_RELAXED);

	if (__atomic_load_n(&context->binding.counters->flushed, __ATOMIC_RELAXED))
		__atomic_store_n(&context->binding.counters->flushed, 0, __ATOMIC_RELAXED);
	if (due == UINT64_MAX || gpumap_clock_ns() < due)
		return;
	/* No probe may run before the first reading. A later one can be left to the next launch. */
	if (!due)
		pthread_mutex_lock(&context->lock);
	else if (pthread_mutex_trylock(&context->lock))
		return;
	if (*due_ns == due)
		publisher_read_clock(context, true);
	pthread_mutex_unlock(&context->lock);
}

void contexts_give_up(void)
{
	if (!__atomic_load_n(&given_up, __ATOMIC_RELAXED))
		__atomic_store_n(&given_up, true, __ATOMIC_RELAXED);
}

/* It polls, for another thread may free the context while this one waits. */
struct context *context_hold(void *handle)
{
	for (;; usleep(POLL_US)) {
		struct context *context;
		bool busy;

		contexts_lock();
		for (context = contexts; context && context->id.handle != handle;)
			context = context->next;
		busy = context && pthread_mutex_trylock(&context->lock);
		contexts_unlock();
		if (!busy)
			return context;
	}
}

struct context *context_hold_next(struct context *held)
{
	struct context *context;

	contexts_lock();
	context = held ? held->next : contexts;
	while (context && pthread_mutex_trylock(&context->lock))
		context = context->next;
	if (held)
		pthread_mutex_unlock(&held->lock);
	contexts_unlock();
	return context;
}

static void free_context(struct context *context)
{
	struct binding *binding = &context->binding;

	window_forget(context);
	replays_forget(context);
	tables_forget(context);
	binding_close(binding);
	if (binding->status)
		__atomic_store_n(&binding->status->ended, true, __ATOMIC_RELEASE);
	for (size_t i = 0; i < MAX_REGIONS; i++)
		gpumap_buf_free(binding->bufs[i]);
	free(context);
}

void contexts_drop(void)
{
	struct gpumap_visit visit;
	struct context *context;

	while ((context = contexts_first())) {
		contexts_lock();
		__atomic_store_n(&contexts, context->next, __ATOMIC_RELEASE);
		contexts_unlock();
		if (context->launcher && !gpumap_context_gone(&context->id) &&
		    !gpumap_context_enter(&context->id, &visit)) {
			gpumap_cuda.cuModuleUnload(context->launcher);
			gpumap_context_leave(&visit);
		}
		free_context(context);
	}
}

void contexts_expire(void)
{
	__atomic_fetch_add(&generation, 1, __ATOMIC_RELEASE);
}

/* Needs the list's lock. One that another thread holds is left to a later sweep. */
static bool has_ended(struct context *context, bool destroyed)
{
	bool ended;

	if (pthread_mutex_trylock(&context->lock))
		return false;
	ended = destroyed || gpumap_context_gone(&context->id);
	pthread_mutex_unlock(&context->lock);
	return ended;
}

void contexts_sweep(struct context *held, bool destroyed)
{
	struct context *ended = NULL, *context;

	functions_expire();
	contexts_lock();
	contexts_expire();
	if (held)
		pthread_mutex_unlock(&held->lock);
	for (struct context **link = &contexts; (context = *link);) {
		if (!has_ended(context, destroyed && context == held)) {
			link = &context->next;
			continue;
		}
		*link = context->next;
		context->next = ended;
		ended = context;
	}
	contexts_unlock();
	while ((context = ended)) {
		ended = context->next;
		free_context(context);
	}
}
