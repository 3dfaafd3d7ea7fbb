// SPDX-License-Identifier: MIT
/*
 * Notes what the program launches, and where. A visit can then get all of it ready before it starts
 * to probe, and so counts every kernel over the same time.
 */
#include <stdlib.h>
#include <string.h>

#include "tools/agent/stream.h"
#include "visit.h"

#define BUCKET_BITS 10

/* Tells the runner, later, that a kernel has been launched. The program's thread waits for nobody. */
struct notice {
	struct notice *next;
	bool unpatched;
	char name[];
};

/* Never freed, so that a sleeping agent can look for one without the lock. */
struct kernel {
	void *function; /* NULL if the record is free */
	void *handle; /* of its context */
	uint64_t source;
	bool is_settled;
	void *copy;
	uint64_t attributes_seen;
	struct description description;
	struct notice *notice; /* until its first launch in the visit */
	struct kernel *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct kernel *buckets[1 << BUCKET_BITS];
static struct place places[MAX_PLACES];
static size_t place_count;
static struct notice *notices;

#define for_each_kernel(kernel)                                                        \
	for (struct kernel **at_ = buckets; at_ < buckets + (1 << BUCKET_BITS); at_++) \
		for (struct kernel *kernel = *at_; kernel; kernel = kernel->next)

static void forget_all(void)
{
	pthread_mutex_init(&lock, NULL);
	if (place_count)
		memset(buckets, 0, sizeof(buckets));
	place_count = 0;
	notices = NULL;
}

static __attribute__((constructor)) void watch_forks(void)
{
	pthread_atfork(NULL, NULL, forget_all);
}

static struct kernel *find_kernel(void *function, void *handle)
{
	struct kernel *kernel =
		__atomic_load_n(&buckets[hash_of(function, BUCKET_BITS)], __ATOMIC_ACQUIRE);

	while (kernel && (__atomic_load_n(&kernel->function, __ATOMIC_RELAXED) != function ||
			  __atomic_load_n(&kernel->handle, __ATOMIC_RELAXED) != handle))
		kernel = kernel->next;
	return kernel;
}

static struct place *find_place(void *handle)
{
	for (size_t i = 0; i < place_count; i++)
		if (places[i].handle == handle)
			return &places[i];
	return NULL;
}

static void unsettle(struct kernel *kernel)
{
	kernel->is_settled = false;
	kernel->copy = NULL;
	kernel->attributes_seen = 0;
	free(kernel->notice);
	kernel->notice = NULL;
}

static void add_kernel(void *function, void *handle, uint64_t source)
{
	struct kernel **bucket = &buckets[hash_of(function, BUCKET_BITS)], *kernel = *bucket;

	while (kernel && kernel->function)
		kernel = kernel->next;
	if (!kernel) {
		kernel = calloc(1, sizeof(*kernel));
		if (!kernel)
			return;
		kernel->next = *bucket;
		__atomic_store_n(bucket, kernel, __ATOMIC_RELEASE);
	}
	kernel->source = source;
	unsettle(kernel);
	__atomic_store_n(&kernel->handle, handle, __ATOMIC_RELAXED);
	__atomic_store_n(&kernel->function, function, __ATOMIC_RELAXED);
}

/* A graph's launch has no function. */
static void note(void *function, void *handle)
{
	uint64_t source = function ? source_of(function) : 0;
	bool is_new_place;

	pthread_mutex_lock(&lock);
	is_new_place = !find_place(handle) && place_count < MAX_PLACES;
	if (is_new_place)
		places[place_count++] = (struct place){ .handle = handle };
	if (function && !find_kernel(function, handle))
		add_kernel(function, handle, source);
	pthread_mutex_unlock(&lock);
	if (function || is_new_place)
		visit_wake();
}

/* Returns whether it is ready to be probed. The thread sees the runner. */
static bool choose_function(struct passage *passage, struct launch *launch)
{
	struct context *context = standby_context(passage->context);
	struct kernel *kernel;
	void *copy = NULL;
	bool is_settled;

	if (!context)
		return false;
	pthread_mutex_lock(&lock);
	kernel = find_kernel(passage->function, passage->context);
	is_settled = kernel && kernel->is_settled;
	if (is_settled) {
		copy = kernel->copy;
		passage->description = kernel->description;
	}
	if (is_settled && kernel->notice) {
		kernel->notice->next = notices;
		notices = kernel->notice;
		kernel->notice = NULL;
		visit_wake();
	}
	pthread_mutex_unlock(&lock);
	/* A runner that patches nothing answers at once, so the launch can ask for itself. */
	if (!is_settled)
		return !(runner_wants() & WANTS_IMAGES);
	if (copy && !attributes_follow(passage->function, copy, context, &kernel->attributes_seen))
		return false;
	launch->function = copy ?: launch->function;
	launch->description = &passage->description;
	return true;
}

bool kernel_is_noted(void *function, void *stream)
{
	return find_kernel(function, stream_context(stream));
}

bool standby_sleeps_through(void *function, void *stream)
{
	return !VISIT_GET(is_on) && kernel_is_noted(function, stream);
}

void standby_before(struct passage *passage, struct launch *launch, void *stream)
{
	passage->function = launch ? launch->function : NULL;
	passage->entered = passage->is_new = false;
	if (!on_standby())
		return;
	passage->context = stream_context(stream);
	passage->is_new = !launch || !find_kernel(launch->function, passage->context);
	if (!VISIT_GET(is_on) || sees_runner)
		return;
	passage->entered = visit_enter(stream);
	/* What is captured outlives the visit, and runs only as a graph. */
	if (!visit_is_probing() || stream_is_capturing(stream))
		return;
	if (!launch) {
		__atomic_fetch_add(&visit.news.graphs, 1, __ATOMIC_RELAXED);
		return;
	}
	sees_runner = passage->entered;
	if (sees_runner && choose_function(passage, launch))
		return;
	sees_runner = false;
	visit_missed();
}

bool standby_retry(const struct passage *passage, struct launch *launch, int result)
{
	if (!result || !launch || launch->function == passage->function)
		return false;
	launch->function = passage->function;
	attributes_expire();
	visit_missed();
	return true;
}

void standby_after(const struct passage *passage, int result)
{
	/* Only now are the handles known to be good. */
	if (passage->is_new && !result && passage->context)
		note(passage->function, passage->context);
	if (passage->entered)
		visit_leave();
}

struct context *standby_context(void *handle)
{
	struct context *context;
	const struct place *place;

	pthread_mutex_lock(&lock);
	place = find_place(handle);
	context = place ? place->context : NULL;
	pthread_mutex_unlock(&lock);
	return context;
}

size_t places_list(struct place list[MAX_PLACES])
{
	size_t count;

	pthread_mutex_lock(&lock);
	count = place_count;
	memcpy(list, places, count * sizeof(*list));
	pthread_mutex_unlock(&lock);
	return count;
}

void place_settle(void *handle, struct context *context)
{
	struct place *place;

	pthread_mutex_lock(&lock);
	place = find_place(handle);
	if (place)
		*place = (struct place){ handle, true, context };
	pthread_mutex_unlock(&lock);
}

/* Under the lock, which keeps its module from being unloaded. */
static char *name_of(const struct kernel *kernel)
{
	const char *name = NULL;

	if (CALL(cuFuncGetName, &name, kernel->function))
		CALL(cuKernelGetName, &name, kernel->function);
	return name ? strdup(name) : NULL;
}

static struct context *awaits_copy(const struct kernel *kernel)
{
	const struct place *place =
		kernel->function && !kernel->is_settled ? find_place(kernel->handle) : NULL;

	return place ? place->context : NULL;
}

size_t kernels_pending(struct pending **list)
{
	size_t count = 0;

	pthread_mutex_lock(&lock);
	for_each_kernel(kernel) count += !!awaits_copy(kernel);
	*list = calloc(count + 1, sizeof(**list));
	count = 0;
	for_each_kernel(kernel) if (*list && awaits_copy(kernel))(*list)[count++] =
		(struct pending){ kernel->function, kernel->handle,  awaits_copy(kernel),
				  kernel->source,   name_of(kernel), NULL };
	pthread_mutex_unlock(&lock);
	return count;
}

void kernel_settle(const struct pending *pending)
{
	struct notice *notice =
		pending->name ? malloc(sizeof(*notice) + strlen(pending->name) + 1) : NULL;
	struct description description = { 0 };
	struct kernel *kernel;
	const char *name;

	if (notice) {
		notice->unpatched = !pending->copy;
		memcpy(notice->name, pending->name, strlen(pending->name) + 1);
		function_ask(notice->name,
			     (struct kernel_request){ notice->unpatched, .is_ahead = true },
			     &description.probes);
	} else {
		report_problem("a kernel's launches are missed: its name is not to be had");
	}
	pthread_mutex_lock(&lock);
	kernel = find_kernel(pending->function, pending->handle);
	/* By now the handle may stand for a function of another module. */
	if (kernel && kernel->source == pending->source) {
		function_read_params(kernel->function, CALL(cuFuncGetName, &name, kernel->function),
				     &description);
		kernel->is_settled = true;
		kernel->copy = pending->copy;
		kernel->description = description;
		kernel->notice = notice;
		notice = NULL;
	}
	pthread_mutex_unlock(&lock);
	free(notice);
}

void kernels_announce(void)
{
	struct notice *notice, *next;

	pthread_mutex_lock(&lock);
	next = notices;
	notices = NULL;
	pthread_mutex_unlock(&lock);
	while ((notice = next)) {
		function_ask(notice->name,
			     (struct kernel_request){ .unpatched = notice->unpatched },
			     &(struct kernel_probes){ 0 });
		next = notice->next;
		free(notice);
	}
}

void kernels_forget(uint64_t source)
{
	pthread_mutex_lock(&lock);
	for_each_kernel(kernel) if (!source || kernel->source == source)
		__atomic_store_n(&kernel->function, NULL, __ATOMIC_RELAXED);
	if (!source)
		place_count = 0;
	pthread_mutex_unlock(&lock);
}

void kernels_unsettle(void)
{
	pthread_mutex_lock(&lock);
	for_each_kernel(kernel) unsettle(kernel);
	for (size_t i = 0; i < place_count; i++)
		places[i] = (struct place){ .handle = places[i].handle };
	pthread_mutex_unlock(&lock);
}
