// SPDX-License-Identifier: MIT
#include <string.h>
#include <unistd.h>

#include <gpumap/arch.h>

#include "binding.h"
#include "notes.h"

static void *host_address(const struct binding *binding, uint32_t i)
{
	return (char *)gpumap_buf_ptr(binding->bufs[i]) + binding->layout.regions[i].offset;
}

int buf_address(struct gpumap_buf *buf, enum gpumap_side side, uint64_t *address)
{
	void *ptr = gpumap_buf_ptr(buf);
	int err = side == GPUMAP_SIDE_GPU ? gpumap_buf_device_ptr(buf, &ptr) : 0;

	*address = (uintptr_t)ptr;
	return err;
}

static int bind_region(struct binding *binding, uint32_t i, enum gpumap_side side)
{
	const struct region *region = &binding->layout.regions[i];
	uint64_t *slot = (uint64_t *)((char *)&binding->table + region->slot);
	struct gpumap_client_opts opts = { .sz = sizeof(opts), .side = side };
	int err, result;

	if (region->kind == REGION_MAILBOX) {
		err = gpumap_client_open(binding->bufs[i], &opts, &binding->client);
		*slot = err ? 0 : (uintptr_t)gpumap_client_caller(binding->client);
		return err;
	}
	if (region->kind == REGION_FINISHED)
		return buf_address(binding->bufs[i], side, &binding->records);
	if (region->kind == REGION_STATUS) {
		binding->status = host_address(binding, i);
		return buf_address(binding->bufs[i], side, &binding->status_address);
	}

	/* A mirror's buffer is pinned too, or a copy into it would not be asynchronous. */
	err = buf_address(binding->bufs[i], side, slot);
	*slot += region->offset;
	if (region->kind == REGION_CLOCK)
		binding->clock.segments = host_address(binding, i);
	if (err || region->kind == REGION_PINNED || !binding->works_unasked)
		return err;

	result = gpumap_cuda.cuMemAlloc(&binding->mirrors[i], region->size);
	if (result)
		return gpumap_cuda_fail(result, "allocate device memory for a map");
	*slot = binding->mirrors[i];
	if (region->kind == REGION_CLOCK)
		binding->clock.mirror = *slot;
	return gpumap_cuda_upload(*slot, host_address(binding, i), region->size);
}

static int bind_regions(struct binding *binding, enum gpumap_side side)
{
	int err = 0;

	for (uint32_t i = 0; i < binding->layout.count && !err; i++)
		err = bind_region(binding, i, side);
	return err;
}

static int bind_on_gpu(struct binding *binding)
{
	int device, concurrent, err;
	int result = gpumap_cuda.cuCtxGetDevice(&device);

	if (!result)
		result = gpumap_cuda.cuDeviceGetAttribute(&concurrent,
							  CUDA_DEVICE_CONCURRENT_MANAGED, device);
	if (!result)
		result = gpumap_cuda.cuStreamCreate(&binding->stream, CUDA_STREAM_NON_BLOCKING);
	if (result)
		return gpumap_cuda_fail(result, "make a stream");
	binding->works_unasked = concurrent;
	err = bind_regions(binding, GPUMAP_SIDE_GPU);
	return !err && binding->layout.uses_timer ? clock_open(binding) : err;
}

int binding_open(struct binding *binding, enum gpumap_side side)
{
	struct gpumap_visit visit;
	int err;

	binding->counters = host_address(binding, 0);
	binding->clock.due_ns = UINT64_MAX;
	binding->table.table.pid_tgid = (uint64_t)getpid() << 32 | (uint32_t)gettid();
	if (side == GPUMAP_SIDE_CPU) {
		binding->table.table.clock_offset = gpumap_clock_ns() - gpumap_now();
		return bind_regions(binding, side);
	}

	err = gpumap_context_current(&binding->context);
	if (!err)
		err = gpumap_context_enter(&binding->context, &visit);
	if (err)
		return err;
	err = bind_on_gpu(binding);
	gpumap_context_leave(&visit);
	return err;
}

/* By copy, because on a full GPU a kernel of ours would never start. */
static int copy_mirrors(struct binding *binding)
{
	int result = 0;

	for (uint32_t i = 0; i < binding->layout.count && !result; i++)
		if (binding->layout.regions[i].kind == REGION_MIRRORED)
			result = gpumap_cuda.cuMemcpyDtoHAsync(
				host_address(binding, i), binding->mirrors[i],
				binding->layout.regions[i].size, binding->stream);
	return result ? result : gpumap_cuda.cuStreamSynchronize(binding->stream);
}

/* Gives a CUresult. */
static int catch_up(struct binding *binding, bool wait)
{
	int result = wait ? gpumap_cuda.cuCtxSynchronize() : 0;

	if (result || !binding->collector)
		return result;
	if (wait)
		return notes_collect(binding, binding->stream, true) ?:
			       gpumap_cuda.cuStreamSynchronize(binding->stream);
	return binding->works_unasked ? notes_collect_aside(binding) : 0;
}

static int publish(struct binding *binding, bool wait)
{
	uint64_t start = gpumap_clock_ns();
	struct gpumap_visit visit;
	int err, result;

	if (binding->context.handle) {
		err = gpumap_context_enter(&binding->context, &visit);
		if (err)
			return err;
		result = catch_up(binding, wait);
		if (!result && binding->works_unasked)
			result = copy_mirrors(binding);
		gpumap_context_leave(&visit);
		binding->faulted = gpumap_cuda_faulted(result);
		if (result)
			return gpumap_cuda_fail(result, "read the probe's results from the GPU");
	}
	__atomic_store_n(&binding->status->published_ns, start, __ATOMIC_RELEASE);
	if (wait)
		__atomic_store_n(&binding->counters->flushed, 1, __ATOMIC_RELEASE);
	return 0;
}

int binding_publish(struct binding *binding)
{
	return publish(binding, false);
}

int binding_flush(struct binding *binding)
{
	return publish(binding, true);
}

void binding_close(struct binding *binding)
{
	struct gpumap_visit visit;

	gpumap_client_close(binding->client);
	if (!binding->context.handle || gpumap_context_gone(&binding->context) ||
	    gpumap_context_enter(&binding->context, &visit))
		return;
	for (uint32_t i = 0; i < binding->layout.count; i++)
		if (binding->mirrors[i])
			gpumap_cuda.cuMemFree(binding->mirrors[i]);
	clock_close(binding);
	if (binding->collector_stream)
		gpumap_cuda.cuStreamDestroy(binding->collector_stream);
	if (binding->stream)
		gpumap_cuda.cuStreamDestroy(binding->stream);
	gpumap_context_leave(&visit);
}

int load_ptx(const char *ptx, void **module)
{
	char log[512] = "";
	int options[] = { CUDA_JIT_ERROR_LOG, CUDA_JIT_ERROR_LOG_SIZE };
	void *values[] = { log, (void *)(sizeof(log) - 1) };
	int result = gpumap_cuda.cuModuleLoadDataEx(module, ptx, 2, options, values);

	if (result && log[0])
		return gpumap_fail(EINVAL, "the driver cannot compile the PTX: %.*s",
				   (int)strcspn(log, "\n"), log);
	return result ? gpumap_cuda_fail(result, "load the PTX") : 0;
}
