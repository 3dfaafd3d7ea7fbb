// SPDX-License-Identifier: MIT
/*
 * Quiet moments. To load or free anything, the driver waits for the context's kernels, and keeps the
 * program's launches out meanwhile. Under a kernel that never ends, or waits for a later one, that
 * would hang the program. So a visit does such things only while it knows that nothing runs.
 *
 * To get there it holds new launches at a gate, and polls until the earlier ones have ended. A thread
 * that has waited too long opens the gate itself, and the visit tries again later.
 */
#include <string.h>
#include <unistd.h>

#include "tools/agent/hooks.h"
#include "tools/agent/stream.h"
#include "visit.h"

#define POLL_US 50
#define TRIES 8
#define PAUSE_US 100000
#define LONGEST_WORK_NS (5 * NS_PER_S)
/* Once its stream has run dry. Until then a launch loses nothing, for it would have had to queue. */
#define PATIENCE_NS (50 * NS_PER_MS)
/* Far more than any quiet moment takes. */
#define LONGEST_QUIET_NS (5 * NS_PER_S)

enum gate {
	GATE_OPEN,
	GATE_CLOSING, /* any thread may open it again */
	GATE_SHUT,
};

static int gate; /* enum gate */
static uint64_t reopens_ns;
static unsigned int entered, waiting; /* threads */
static __thread unsigned int depth __attribute__((tls_model("initial-exec")));

/* Asking about a context's work while one of its streams is captured would spoil the capture. */
static pthread_mutex_t capture_lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned int captures;

#define LOAD(word) __atomic_load_n(&(word), __ATOMIC_SEQ_CST)
#define STORE(word, value) __atomic_store_n(&(word), value, __ATOMIC_SEQ_CST)
#define ADD(word, change) __atomic_fetch_add(&(word), change, __ATOMIC_SEQ_CST)

static void forget_all(void)
{
	pthread_mutex_init(&capture_lock, NULL);
	gate = GATE_OPEN;
	entered = waiting = captures = 0;
}

static __attribute__((constructor)) void watch_forks(void)
{
	pthread_atfork(NULL, NULL, forget_all);
}

static bool move_gate(int from, int to)
{
	return __atomic_compare_exchange_n(&gate, &from, to, false, __ATOMIC_SEQ_CST,
					   __ATOMIC_SEQ_CST);
}

static bool try_to_enter(void)
{
	ADD(entered, 1);
	if (LOAD(gate) == GATE_OPEN && VISIT_GET(is_on)) {
		depth = 1;
		return true;
	}
	ADD(entered, -1);
	return false;
}

static bool is_busy(void *stream)
{
	int mode = CUDA_CAPTURE_RELAXED, result;

	if (stream_is_capturing(stream))
		return false;
	gpumap_cuda.cuThreadExchangeStreamCaptureMode(&mode);
	result = CALL(cuStreamQuery, stream);
	gpumap_cuda.cuThreadExchangeStreamCaptureMode(&mode);
	return result == CUDA_NOT_READY;
}

bool visit_enter(void *stream)
{
	uint64_t busy_ns, now;

	/* The driver may call a hook from within a call that a hook makes, or that a visit does. */
	if (!VISIT_GET(is_on) || depth || sees_runner)
		return false;
	if (try_to_enter())
		return true;
	ADD(waiting, 1);
	for (busy_ns = gpumap_clock_ns(); VISIT_GET(is_on) && !try_to_enter(); usleep(POLL_US)) {
		now = gpumap_clock_ns();
		if (now - busy_ns > LONGEST_QUIET_NS)
			break;
		if (LOAD(gate) != GATE_CLOSING)
			continue;
		if (now > LOAD(reopens_ns) || now - busy_ns > PATIENCE_NS)
			move_gate(GATE_CLOSING, GATE_OPEN);
		else if (is_busy(stream))
			busy_ns = now;
	}
	ADD(waiting, -1);
	return depth;
}

bool visit_glance(void)
{
	if (!VISIT_GET(is_on) || depth || sees_runner || !try_to_enter())
		return false;
	sees_runner = visit_is_probing();
	return true;
}

bool visit_watch(void)
{
	if (!visit_is_probing() || !visit_enter(NULL))
		return false;
	sees_runner = true;
	return true;
}

void visit_leave(void)
{
	sees_runner = false;
	depth = 0;
	ADD(entered, -1);
}

void visit_missed(void)
{
	if (visit_is_probing())
		ADD(visit.news.unready, 1);
}

/* Gives an event that follows all the work so far in the context @handle, or NULL. */
static int mark_work(void *handle, void **event)
{
	int result = gpumap_cuda.cuCtxPushCurrent(handle);

	*event = NULL;
	if (result)
		return result;
	result = gpumap_cuda.cuEventCreate(event, CUDA_EVENT_UNTIMED) ?:
			 CALL(cuCtxRecordEvent, handle, *event);
	gpumap_cuda.cuCtxPopCurrent(&handle);
	/* Nothing runs in such a context. */
	return gpumap_cuda_faulted(result) || gpumap_cuda_ended(result) ? 0 : result;
}

struct marks {
	void *events[2 * MAX_PLACES];
	size_t count;
};

/* A place may have been forgotten, while what the visit has put in its context is still there. */
static int mark_all(struct marks *marks)
{
	struct place places[MAX_PLACES];
	size_t count = places_list(places);
	int result = 0;

	for (size_t i = 0; i < count && !result; i++)
		result = mark_work(places[i].handle, &marks->events[marks->count++]);
	for (const struct context *context = contexts_first();
	     context && !result && marks->count < 2 * MAX_PLACES; context = context->next)
		result = mark_work(context->id.handle, &marks->events[marks->count++]);
	return result ? gpumap_cuda_fail(result, "tell whether the GPU is at work") : 0;
}

static bool may_wait(uint64_t deadline)
{
	usleep(POLL_US);
	return gpumap_clock_ns() < deadline && !VISIT_GET(process_exits);
}

/* Waits for all that has been launched so far. */
static int await_work(uint64_t deadline)
{
	struct marks marks = { 0 };
	int err;

	do {
		pthread_mutex_lock(&capture_lock);
		err = captures ? gpumap_fail(EBUSY, "the program is capturing a graph") :
				 mark_all(&marks);
		pthread_mutex_unlock(&capture_lock);
	} while (err == -EBUSY && LOAD(gate) == GATE_OPEN && may_wait(deadline));

	for (size_t i = 0; i < marks.count; i++) {
		while (!err && marks.events[i] &&
		       gpumap_cuda.cuEventQuery(marks.events[i]) == CUDA_NOT_READY)
			if (!may_wait(deadline))
				err = gpumap_fail(ETIMEDOUT, "a kernel has not ended in %llu s",
						  LONGEST_WORK_NS / NS_PER_S);
		if (marks.events[i])
			gpumap_cuda.cuEventDestroy(marks.events[i]);
	}
	return err;
}

static bool shut_gate(uint64_t wait_ns, bool needs_caller)
{
	uint64_t deadline = gpumap_clock_ns() + LONGEST_WORK_NS;

	STORE(reopens_ns, deadline);
	STORE(gate, GATE_CLOSING);
	while (needs_caller && !LOAD(waiting) && !VISIT_GET(is_ending) && may_wait(deadline))
		;
	deadline = gpumap_clock_ns() + wait_ns;
	STORE(reopens_ns, deadline);
	while (LOAD(entered) && LOAD(gate) == GATE_CLOSING && may_wait(deadline))
		;
	if (!LOAD(entered) && !await_work(deadline) && move_gate(GATE_CLOSING, GATE_SHUT) &&
	    (!needs_caller || LOAD(waiting)))
		return true;
	quiet_end();
	return false;
}

/* See works_unasked in struct binding. The program's thread is in its call while it waits. */
static bool works_only_when_asked(void)
{
	int device, concurrent = 0;

	if (!gpumap_cuda.cuCtxGetDevice(&device))
		gpumap_cuda.cuDeviceGetAttribute(&concurrent, CUDA_DEVICE_CONCURRENT_MANAGED,
						 device);
	return !concurrent;
}

int quiet_begin(bool starts_work)
{
	bool needs_caller = starts_work && works_only_when_asked();

	if (LOAD(gate) == GATE_SHUT)
		return 0;
	for (int try = 0; try < TRIES; try++, usleep(PAUSE_US)) {
		uint64_t start = gpumap_clock_ns();
		/* This holds nobody up, and shows how long the queue is. */
		int err = await_work(start + LONGEST_WORK_NS);

		if (VISIT_GET(process_exits) || (starts_work && VISIT_GET(is_ending)))
			return gpumap_fail(ECANCELED, "the visit ended before they were ready");
		if (err)
			return gpumap_fail(-err,
					   "gpumap needs a moment with no kernel running, and %s",
					   gpumap_last_error());
		if (shut_gate(PATIENCE_NS + 2 * (gpumap_clock_ns() - start), needs_caller))
			return 0;
	}
	return gpumap_fail(
		EBUSY,
		"gpumap needs a moment with no kernel running, and found none without holding the program up");
}

void quiet_end(void)
{
	STORE(gate, GATE_OPEN);
}

/* Linking compiles, but loads nothing, so the program runs on meanwhile. */
int visit_load_ptx(const char *ptx, void **module)
{
	struct mapping bundle = { 0 }, cubin = { 0 };
	int fd, err;

	quiet_end();
	fd = bundle_create();
	if (fd < 0)
		return fd;
	err = bundle_add(fd, (struct part){ PART_UNIT, CUDA_INPUT_PTX, strlen(ptx), ptx }) ?:
		      mapping_open(fd, &bundle);
	close(fd);
	if (!err)
		err = link_bundle(&bundle, &cubin) ?: quiet_begin(true);
	if (!err)
		err = load_ptx(cubin.data, module);
	mapping_close(&bundle);
	mapping_close(&cubin);
	return err;
}

static void count_capture(int change)
{
	pthread_mutex_lock(&capture_lock);
	captures += change;
	pthread_mutex_unlock(&capture_lock);
}

static void before_capture(void *stream)
{
	bool has_entered = visit_enter(stream);

	count_capture(1);
	if (has_entered)
		visit_leave();
}

static int after_capture(int result)
{
	if (result)
		count_capture(-1);
	return result;
}

#define BEGINS_CAPTURE(stream, call) \
	(on_standby() ? (before_capture(stream), after_capture(call)) : (call))

/* Some failures end the capture too. @usual is the stream that NULL stands for. */
#define CAPTURE_HOOKS(suffix, usual)                                                             \
	HOOK(cuStreamBeginCapture, suffix, 10000, void *stream)                                  \
	{                                                                                        \
		return BEGINS_CAPTURE(stream ?: (usual),                                         \
				      REAL(cuStreamBeginCapture##suffix, stream));               \
	}                                                                                        \
	HOOK(cuStreamBeginCapture, _v2##suffix, 10010, void *stream, int mode)                   \
	{                                                                                        \
		return BEGINS_CAPTURE(stream ?: (usual),                                         \
				      REAL(cuStreamBeginCapture_v2##suffix, stream, mode));      \
	}                                                                                        \
	HOOK(cuStreamBeginCaptureToGraph, suffix, 12030, void *stream, void *graph, void *nodes, \
	     void *edges, size_t count, int mode)                                                \
	{                                                                                        \
		return BEGINS_CAPTURE(stream ?: (usual),                                         \
				      REAL(cuStreamBeginCaptureToGraph##suffix, stream, graph,   \
					   nodes, edges, count, mode));                          \
	}                                                                                        \
	HOOK(cuStreamEndCapture, suffix, 10000, void *stream, void **graph)                      \
	{                                                                                        \
		bool was_on = on_standby() && stream_is_capturing(stream ?: (usual));            \
		int result = REAL(cuStreamEndCapture##suffix, stream, graph);                    \
                                                                                                 \
		if (was_on && (!result || !stream_is_capturing(stream ?: (usual))))              \
			count_capture(-1);                                                       \
		return result;                                                                   \
	}

CAPTURE_HOOKS(, CUDA_STREAM_LEGACY)
CAPTURE_HOOKS(_ptsz, CUDA_STREAM_PER_THREAD)
