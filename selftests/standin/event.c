// SPDX-License-Identifier: MIT
/* The GPU's timer, and events. One that follows a kernel which never ends is never done. */
#include <time.h>

#include "standin.h"

#define TIMER_START (1ULL << 60)

uint64_t standin_timer(void)
{
	struct timespec now;
	int64_t ns;

	clock_gettime(CLOCK_MONOTONIC, &now);
	ns = now.tv_sec * (int64_t)NS_PER_S + now.tv_nsec;
	ns += (int64_t)((double)ns * (double)standin_state.drift_ppm / 1e6);
	return TIMER_START + ns - ns % standin_state.tick_ns;
}

STANDIN_API(cuEventCreate, void **event, unsigned int flags)
{
	STANDIN_CALL(NEED_CONTEXT);
	(void)flags;
	*event = standin_allocate(KIND_EVENT, sizeof(struct event))->start;
	return 0;
}

/* Only the default streams run the program's kernels here. */
STANDIN_API(cuEventRecord, struct event *event, void *stream)
{
	STANDIN_CALL(NEED_CONTEXT);
	if (!standin_find(KIND_EVENT, event, 1))
		return CUDA_INVALID_HANDLE;
	*event = (struct event){ standin_timer(), !stream && standin_current()->stuck };
	return 0;
}

STANDIN_API(cuEventQuery, const struct event *event)
{
	const struct standin_object *object;

	STANDIN_CALL(NEED_INIT);
	object = standin_find(KIND_EVENT, event, 1);
	if (!object)
		return CUDA_INVALID_HANDLE;
	return (event->stuck && object->context->stuck) || object->context->busy ||
			       standin_state.slow_events ?
		       CUDA_NOT_READY :
		       0;
}

STANDIN_API(cuStreamWaitEvent, void *stream, void *event, unsigned int flags)
{
	STANDIN_CALL(NEED_CONTEXT);
	return standin_find(KIND_EVENT, event, 1) ? 0 : CUDA_INVALID_HANDLE;
}

STANDIN_API(cuEventElapsedTime, float *ms, const struct event *start, const struct event *end)
{
	STANDIN_CALL(NEED_INIT);
	*ms = (float)((double)(end->time - start->time) / 1e6);
	return 0;
}

STANDIN_API(cuEventDestroy_v2, void *event)
{
	struct standin_object *object;

	STANDIN_CALL(NEED_INIT);
	object = standin_find(KIND_EVENT, event, 1);
	if (object)
		standin_drop(object);
	return object ? 0 : CUDA_INVALID_HANDLE;
}
