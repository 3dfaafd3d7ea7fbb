// SPDX-License-Identifier: MIT
/*
 * Launches. No kernel can run, so they are refused unless STANDIN_TRACE names a file. Each is then
 * a line of it, which is enough to tell what a hook did:
 *
 *	NAME grid=X stream=S table=T WORD=VALUE...
 *
 * T is the first word of the module's table in this context, or `none`. The words are those of the
 * packed arguments that are not zero. All values are in hexadecimal. Other lines tell of harm:
 *
 *	waited CALL	the real driver would have waited for a kernel that never ends
 *	unasked CALL	a thread other than the first started GPU work, without concurrent managed access
 *	spoiled CALL	the real driver would have ended the capture of a stream with an error
 *	clock ERROR	how far the next kernel would have found the host's clock to be out, in ns
 */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <gpumap/probe_layout.h>

#include "module.h"
#include "trampoline/clock.h"

#define PER_THREAD_STREAM ((void *)2)

int standin_pack(const struct launch *launch, void *packed)
{
	const struct function *function = launch->function;

	if (!standin_find(KIND_MODULE, function, 1))
		return CUDA_INVALID_HANDLE;
	for (int axis = 0; axis < 3; axis++)
		if (!launch->grid[axis] || !launch->block[axis])
			return CUDA_INVALID_VALUE;
	memset(packed, 0, MAX_PARAM_BYTES);
	for (size_t i = 0; launch->params && i < function->param_count; i++)
		memcpy((char *)packed + function->params[i].offset, launch->params[i],
		       function->params[i].size);
	if (launch->extra)
		memcpy(packed, launch->extra[1], function->param_bytes);
	return 0;
}

bool standin_trace(const char *fmt, ...)
{
	static FILE *trace;
	va_list args;

	if (!trace && getenv("STANDIN_TRACE"))
		trace = fopen(getenv("STANDIN_TRACE"), "ae");
	if (!trace)
		return false;
	va_start(args, fmt);
	vfprintf(trace, fmt, args);
	va_end(args);
	return fmt[strlen(fmt) - 1] != '\n' || !fflush(trace);
}

void standin_would_wait(const char *call)
{
	if (standin_current()->stuck)
		standin_trace("waited %s\n", call);
}

static bool is_one_of(const char *call, const char *const *starts)
{
	while (*starts && strncmp(call, *starts, strlen(*starts)) != 0)
		starts++;
	return *starts;
}

int standin_watch(const char *call)
{
	static const char *const waiting[] = { "cuModuleLoad", "cuMemFree", "cuMemHostUnregister",
					       "cuCtxSynchronize", NULL };
	static const char *const working[] = { "cuLaunch", "cuMemcpy", "cuMemset", "cuEventRecord",
					       NULL };

	if (is_one_of(call, waiting))
		standin_would_wait(call);
	if (standin_current()->captured &&
	    (!strcmp(call, "cuCtxSynchronize") || !strcmp(call, "cuCtxRecordEvent")))
		standin_trace("spoiled %s\n", call);
	if (standin_state.no_concurrent_managed && gettid() != getpid() && is_one_of(call, working))
		standin_trace("unasked %s\n", call);
	return standin_current()->faulted &&
			       (is_one_of(call, working) || strstr(call, "Synchronize")) ?
		       STANDIN_FAULT :
		       0;
}

/* The host's clock is read on both sides, so that being descheduled shows no error. */
static void trace_clock(const struct gpumap_timed_table *table)
{
	struct timespec before, after;
	int64_t found, earliest, latest;

	clock_gettime(CLOCK_MONOTONIC, &before);
	found = (int64_t)clock_to_host((void *)table->segments, standin_timer());
	clock_gettime(CLOCK_MONOTONIC, &after);
	earliest = before.tv_sec * (int64_t)NS_PER_S + before.tv_nsec;
	latest = after.tv_sec * (int64_t)NS_PER_S + after.tv_nsec;
	standin_trace("clock %" PRId64 "\n", found < earliest ? earliest - found :
					     found > latest   ? found - latest :
								0);
}

int standin_launch(const struct launch *launch, void *stream)
{
	const struct standin_object *owner = standin_find(KIND_STREAM, stream, 1);
	uint64_t words[MAX_PARAM_BYTES / 8];
	const struct gpumap_timed_table *table;
	int result = standin_pack(launch, words);

	if (result)
		return result;
	/* The one kernel that it knows. */
	if (!strcmp(launch->function->name, "__gpumap_clock")) {
		if (!(words[0] & ~DISTINCT_OFFSET) || !(words[1] & ~DISTINCT_OFFSET))
			return CUDA_INVALID_VALUE;
		*(uint64_t *)(words[0] & ~DISTINCT_OFFSET) = standin_timer();
		*(uint64_t *)(words[1] & ~DISTINCT_OFFSET) = standin_state.tick_ns;
		return 0;
	}
	/* A CUkernel runs in its stream's context, and a CUfunction only in its own. */
	if (owner && owner->context != standin_current() && !launch->function->is_kernel)
		return CUDA_INVALID_HANDLE;
	table = standin_variable(launch->function->module, GPUMAP_TABLE_SYMBOL,
				 owner ? owner->context : standin_current());
	if (table && table->segments && getenv("STANDIN_DRIFT_PPM"))
		trace_clock(table);

	standin_trace("%s grid=%x stream=%" PRIxPTR, launch->function->name, launch->grid[0],
		      (uintptr_t)stream);
	if (table)
		standin_trace(" table=%" PRIx64, table->table.counters);
	else
		standin_trace(" table=none");
	if (launch->function->shared_limit)
		standin_trace(" limit=%x", launch->function->shared_limit);
	for (size_t i = 0; 8 * i < launch->function->param_bytes; i++)
		if (words[i])
			standin_trace(" %zu=%" PRIx64, i, words[i]);
	standin_current()->stuck |= words[0] == STANDIN_ENDLESS;
	standin_current()->stuck &= words[0] != STANDIN_RELEASING;
	standin_current()->faulted |= words[0] == STANDIN_FAULTY;
	return standin_trace(" \n") ? 0 : CUDA_NOT_SUPPORTED;
}

#define SHAPE_PARAMS                                                                        \
	void *function, unsigned int gx, unsigned int gy, unsigned int gz, unsigned int bx, \
		unsigned int by, unsigned int bz, unsigned int shared, void *stream, void **params
#define SHAPE_ARGS(stream) function, gx, gy, gz, bx, by, bz, shared, stream, params

STANDIN_API(cuLaunchKernel, SHAPE_PARAMS, void **extra)
{
	STANDIN_CALL(NEED_CONTEXT);
	return standin_launch(
		&(struct launch){ function, { gx, gy, gz }, { bx, by, bz }, shared, params, extra },
		stream);
}

STANDIN_API(cuLaunchKernel_ptsz, SHAPE_PARAMS, void **extra)
{
	return cuLaunchKernel(SHAPE_ARGS(stream ? stream : PER_THREAD_STREAM), extra);
}

STANDIN_API(cuLaunchCooperativeKernel, SHAPE_PARAMS)
{
	return cuLaunchKernel(SHAPE_ARGS(stream), NULL);
}

struct config {
	unsigned int shape[7];
	void *stream;
};

STANDIN_API(cuLaunchKernelEx, const struct config *config, void *function, void **params,
	    void **extra)
{
	const unsigned int *s = config->shape;

	return cuLaunchKernel(function, s[0], s[1], s[2], s[3], s[4], s[5], s[6], config->stream,
			      params, extra);
}

STANDIN_API(cuStreamIsCapturing, void *stream, int *status)
{
	STANDIN_CALL(NEED_CONTEXT);
	*status = stream && stream == standin_current()->captured;
	return 0;
}

/* It makes no graph: what is launched meanwhile is traced as usual. */
STANDIN_API(cuStreamBeginCapture_v2, void *stream, int mode)
{
	STANDIN_CALL(NEED_CONTEXT);
	(void)mode;
	standin_current()->captured = stream;
	return 0;
}

STANDIN_API(cuStreamEndCapture, void *stream, void **graph)
{
	STANDIN_CALL(NEED_CONTEXT);
	if (stream != standin_current()->captured)
		return CUDA_INVALID_VALUE;
	standin_current()->captured = *graph = NULL;
	return 0;
}
