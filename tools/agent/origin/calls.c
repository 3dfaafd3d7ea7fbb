// SPDX-License-Identifier: MIT
/*
 * Records the program's calls for host probes, and hooks those that the agent has no other use for.
 * The hooks on copies and on most allocators are in memory/.
 */
#include "origin.h"
#include "tools/agent/hooks.h"
#include "tools/agent/standby/standby.h"
#include "tools/agent/stream.h"

static uint32_t visit_calls; /* as in struct hello_reply, when a visit was last seen */
/* One hook may serve its call through another, and so may the driver. */
static __thread bool is_in_call __attribute__((tls_model("initial-exec")));

void calls_forget(void)
{
	__atomic_store_n(&visit_calls, 0, __ATOMIC_RELAXED);
}

static uint32_t wanted_calls(void)
{
	if (!on_standby())
		return runner_hello()->calls;
	if (visit_glance()) {
		__atomic_store_n(&visit_calls, runner_hello()->calls, __ATOMIC_RELAXED);
		visit_leave();
	}
	return __atomic_load_n(&visit_calls, __ATOMIC_RELAXED);
}

uint64_t call_start(enum gpu_call call)
{
	if (is_in_call || !(wanted_calls() >> call & 1))
		return 0;
	is_in_call = true;
	return gpumap_clock_ns();
}

/* A visit is not entered for the call itself, which may wait for as long as a kernel runs. */
uint64_t call_end(int result)
{
	uint64_t now = gpumap_clock_ns();

	is_in_call = !result && (!on_standby() || visit_watch());
	return is_in_call ? now : 0;
}

void call_leave(void)
{
	is_in_call = false;
	if (on_standby())
		visit_leave();
}

void call_record(struct call_time time, void *stream, struct host_call call)
{
	struct journal_entry entry = { JOURNAL_CALL, .queued_ns = time.start, .call = call };

	/* Nothing is captured from the legacy stream. What is captured is recorded with each replay. */
	if (!runner_hello()->calls ||
	    (stream && stream != CUDA_STREAM_LEGACY && stream_is_capturing(stream)))
		return;
	entry.origin = origin_here(stream, call.call);
	entry.call.ns = time.end - time.start;
	journal_write(&entry);
}

HOOK(cuCtxSynchronize, , 2000, void)
{
	return HOST_CALL(GPU_SYNC_CONTEXT, NULL, 0, 0, REAL(cuCtxSynchronize));
}

HOOK(cuCtxSynchronize, _v2, 13000, void *context)
{
	return HOST_CALL(GPU_SYNC_CONTEXT, NULL, 0, 0, REAL(cuCtxSynchronize_v2, context));
}

HOOK(cuStreamSynchronize, , 2000, void *stream)
{
	return HOST_CALL(GPU_SYNC_STREAM, stream, 0, 0, REAL(cuStreamSynchronize, stream));
}

HOOK(cuStreamSynchronize, _ptsz, 7000, void *stream)
{
	return HOST_CALL(GPU_SYNC_STREAM, stream ?: CUDA_STREAM_PER_THREAD, 0, 0,
			 REAL(cuStreamSynchronize_ptsz, stream));
}

HOOK(cuEventSynchronize, , 2000, void *event)
{
	return HOST_CALL(GPU_SYNC_EVENT, NULL, event, 0, REAL(cuEventSynchronize, event));
}

HOOK(cuMemAllocManaged, , 6000, uint64_t *address, size_t size, unsigned int flags)
{
	return HOST_CALL(GPU_ALLOC, NULL, *address, size,
			 REAL(cuMemAllocManaged, address, size, flags));
}

HOOK(cuMemRelease, , 10020, uint64_t handle)
{
	return HOST_CALL(GPU_FREE, NULL, handle, 0, REAL(cuMemRelease, handle));
}

HOOK(cuArrayDestroy, , 2000, void *array)
{
	return HOST_CALL(GPU_FREE, NULL, array, 0, REAL(cuArrayDestroy, array));
}

HOOK(cuMipmappedArrayDestroy, , 5000, void *array)
{
	return HOST_CALL(GPU_FREE, NULL, array, 0, REAL(cuMipmappedArrayDestroy, array));
}
