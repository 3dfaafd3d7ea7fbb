// SPDX-License-Identifier: MIT
/* Opens the CUDA driver, and makes calls in a context without disturbing the caller's. */
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>

#include "internal.h"

struct gpumap_cuda gpumap_cuda;

static pthread_once_t open_once = PTHREAD_ONCE_INIT;
static char open_error[256];

static pthread_mutex_t primary_lock = PTHREAD_MUTEX_INITIALIZER;
static struct gpumap_context primary;

static const char *result_text(int result)
{
	const char *text = NULL;

	gpumap_cuda.cuGetErrorString(result, &text);
	return text ? text : "unknown error";
}

static void open_driver(void)
{
	static const struct {
		const char *symbol;
		bool required;
		void *slot;
	} calls[] = {
#define X(name, suffix, required, params) { #name #suffix, required, &gpumap_cuda.name },
		CUDA_CALLS(X)
#undef X
	};
	void *library = dlopen(CUDA_LIBRARY, RTLD_NOW | RTLD_LOCAL);
	int result;

	if (!library) {
		snprintf(open_error, sizeof(open_error), "NVIDIA's driver is not installed (%s)",
			 dlerror());
		return;
	}
	for (size_t i = 0; i < sizeof(calls) / sizeof(calls[0]); i++) {
		void *address = dlsym(library, calls[i].symbol);

		if (!address && calls[i].required) {
			snprintf(open_error, sizeof(open_error),
				 "the driver lacks %s: gpumap needs that of CUDA 11.4 or later",
				 calls[i].symbol);
			return;
		}
		*(void **)calls[i].slot = address;
	}
	result = gpumap_cuda.cuInit(0);
	if (result)
		snprintf(open_error, sizeof(open_error), "%s (CUDA error %d)", result_text(result),
			 result);
}

int gpumap_cuda_open(void)
{
	pthread_once(&open_once, open_driver);
	return open_error[0] ? gpumap_fail(ENODEV, "no GPU: %s", open_error) : 0;
}

int gpumap_cuda_fail(int result, const char *what)
{
	int err = result == CUDA_OUT_OF_MEMORY ? ENOMEM :
		  result == CUDA_NOT_SUPPORTED ? EOPNOTSUPP :
		  result == CUDA_INVALID_VALUE ? EINVAL : EIO;

	return gpumap_fail(err, "cannot %s: %s (CUDA error %d)", what, result_text(result), result);
}

static int identify(struct gpumap_context *context)
{
	context->id = 0;
	return gpumap_cuda.cuCtxGetId ? gpumap_cuda.cuCtxGetId(context->handle, &context->id) : 0;
}

/* The reference is kept for the life of the process, as the CUDA runtime keeps its own. */
static int primary_context(struct gpumap_context *context)
{
	int result = 0;

	pthread_mutex_lock(&primary_lock);
	if (!primary.handle || gpumap_context_gone(&primary)) {
		result = gpumap_cuda.cuDevicePrimaryCtxRetain(&primary.handle, 0);
		if (!result)
			result = identify(&primary);
	}
	*context = primary;
	pthread_mutex_unlock(&primary_lock);
	return result;
}

int gpumap_context_current(struct gpumap_context *context)
{
	int err = gpumap_cuda_open();
	int result;

	if (err)
		return err;
	result = gpumap_cuda.cuCtxGetCurrent(&context->handle);
	if (!result)
		result = context->handle ? identify(context) : primary_context(context);
	return result ? gpumap_cuda_fail(result, "get a CUDA context") : 0;
}

bool gpumap_context_gone(const struct gpumap_context *context)
{
	struct gpumap_context now = *context;
	int result = identify(&now);

	return result == CUDA_DEINITIALIZED || result == CUDA_NOT_INITIALIZED ||
	       result == CUDA_CONTEXT_IS_DESTROYED || result == CUDA_INVALID_CONTEXT ||
	       (!result && now.id != context->id);
}

int gpumap_context_enter(const struct gpumap_context *context, struct gpumap_visit *visit)
{
	int result = gpumap_cuda.cuCtxPushCurrent(context->handle);

	if (result)
		return gpumap_cuda_fail(result, "enter the CUDA context");
	visit->capture_mode = CUDA_CAPTURE_RELAXED;
	gpumap_cuda.cuThreadExchangeStreamCaptureMode(&visit->capture_mode);
	return 0;
}

void gpumap_context_leave(struct gpumap_visit *visit)
{
	void *ours;

	gpumap_cuda.cuThreadExchangeStreamCaptureMode(&visit->capture_mode);
	gpumap_cuda.cuCtxPopCurrent(&ours);
}

int gpumap_cuda_upload(uint64_t to, const void *from, size_t size)
{
	void *stream;
	int result = gpumap_cuda.cuStreamCreate(&stream, CUDA_STREAM_NON_BLOCKING);

	if (!result) {
		result = gpumap_cuda.cuMemcpyHtoDAsync(to, from, size, stream);
		if (!result)
			result = gpumap_cuda.cuStreamSynchronize(stream);
		gpumap_cuda.cuStreamDestroy(stream);
	}
	return result ? gpumap_cuda_fail(result, "copy to the GPU") : 0;
}
