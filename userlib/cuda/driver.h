/* SPDX-License-Identifier: MIT */
/*
 * The CUDA driver, opened at run time so that nothing here needs the toolkit to build or a GPU to
 * start.
 */
#ifndef GPUMAP_DRIVER_H
#define GPUMAP_DRIVER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base.h"

#define CUDA_LIBRARY "libcuda.so.1"

enum {
	CUDA_INVALID_VALUE = 1,
	CUDA_OUT_OF_MEMORY = 2,
	CUDA_NOT_INITIALIZED = 3,
	CUDA_DEINITIALIZED = 4,
	CUDA_NO_DEVICE = 100,
	CUDA_INVALID_DEVICE = 101,
	CUDA_INVALID_CONTEXT = 201,
	CUDA_INVALID_PTX = 218,
	CUDA_INVALID_HANDLE = 400,
	CUDA_NOT_FOUND = 500,
	CUDA_NOT_READY = 600,
	CUDA_CONTEXT_IS_DESTROYED = 709,
	CUDA_ALREADY_REGISTERED = 712,
	CUDA_NOT_REGISTERED = 713,
	CUDA_NOT_SUPPORTED = 801,
};

enum {
	CUDA_REGISTER_PORTABLE = 1,
	CUDA_REGISTER_DEVICEMAP = 2,
	CUDA_REGISTER_READ_ONLY = 8,
	CUDA_HOST_PORTABLE = 1,
	CUDA_HOST_DEVICEMAP = 2,
	CUDA_HOST_WRITE_COMBINED = 4,
	CUDA_POINTER_CONTEXT = 1,
	CUDA_STREAM_NON_BLOCKING = 1,
	CUDA_EVENT_UNTIMED = 2,
	CUDA_CAPTURE_RELAXED = 2,
	CUDA_JIT_ERROR_LOG = 5,
	CUDA_JIT_ERROR_LOG_SIZE = 6,
	CUDA_DEVICE_SM_COUNT = 16,
	CUDA_DEVICE_INTEGRATED = 18,
	CUDA_DEVICE_SM_MAJOR = 75,
	CUDA_DEVICE_SM_MINOR = 76,
	CUDA_DEVICE_CONCURRENT_MANAGED = 89,
	CUDA_DEVICE_USES_HOST_POINTERS = 91,
};

#define CUDA_STREAM_LEGACY ((void *)1)
#define CUDA_STREAM_PER_THREAD ((void *)2)

/* Name, symbol suffix, whether CUDA 11.4 has it, parameters. All return a CUresult. */
#define CUDA_CALLS(X)                                                                           \
	X(cuInit, , true, (unsigned int flags))                                                 \
	X(cuGetErrorString, , true, (int result, const char **text))                            \
	X(cuDriverGetVersion, , true, (int *version))                                           \
	X(cuDeviceGetCount, , true, (int *count))                                               \
	X(cuDeviceGetName, , true, (char *name, int size, int device))                          \
	X(cuDeviceGetAttribute, , true, (int *value, int attribute, int device))                \
	X(cuDevicePrimaryCtxRetain, , true, (void **context, int device))                       \
	X(cuDevicePrimaryCtxRelease, _v2, true, (int device))                                   \
	X(cuDevicePrimaryCtxGetState, , true, (int device, unsigned int *flags, int *active))   \
	X(cuCtxGetCurrent, , true, (void **context))                                            \
	X(cuCtxGetDevice, , true, (int *device))                                                \
	X(cuCtxGetId, , false, (void *context, unsigned long long *id))                         \
	X(cuCtxPushCurrent, _v2, true, (void *context))                                         \
	X(cuCtxPopCurrent, _v2, true, (void **context))                                         \
	X(cuCtxSynchronize, , true, (void))                                                     \
	X(cuThreadExchangeStreamCaptureMode, , true, (int *mode))                               \
	X(cuStreamCreate, , true, (void **stream, unsigned int flags))                          \
	X(cuStreamSynchronize, , true, (void *stream))                                          \
	X(cuStreamQuery, , true, (void *stream))                                                \
	X(cuStreamDestroy, _v2, true, (void *stream))                                           \
	X(cuStreamGetGreenCtx, , false, (void *stream, void **green))                           \
	X(cuEventCreate, , true, (void **event, unsigned int flags))                            \
	X(cuEventRecord, , true, (void *event, void *stream))                                   \
	X(cuEventQuery, , true, (void *event))                                                  \
	X(cuEventElapsedTime, , true, (float *ms, void *start, void *end))                      \
	X(cuEventDestroy, _v2, true, (void *event))                                             \
	X(cuMemHostRegister, _v2, true, (void *ptr, size_t size, unsigned int flags))           \
	X(cuMemHostUnregister, , true, (void *ptr))                                             \
	X(cuMemHostGetDevicePointer, _v2, true, (uint64_t * to, void *ptr, unsigned int flags)) \
	X(cuPointerGetAttribute, , true, (void *value, int attribute, uint64_t address))        \
	X(cuMemAlloc, _v2, true, (uint64_t * address, size_t size))                             \
	X(cuMemFree, _v2, true, (uint64_t address))                                             \
	X(cuMemcpyHtoDAsync, _v2, true,                                                         \
	  (uint64_t to, const void *from, size_t size, void *stream))                           \
	X(cuMemcpyDtoHAsync, _v2, true, (void *to, uint64_t from, size_t size, void *stream))   \
	X(cuLinkCreate, _v2, false,                                                             \
	  (unsigned int count, int *options, void **values, void **state))                      \
	X(cuLinkAddData, _v2, false,                                                            \
	  (void *state, int kind, const void *data, size_t size, const char *name,              \
	   unsigned int count, int *options, void **values))                                    \
	X(cuLinkComplete, , false, (void *state, void **cubin, size_t *size))                   \
	X(cuLinkDestroy, , false, (void *state))                                                \
	X(cuModuleLoadDataEx, , true,                                                           \
	  (void **module, const void *image, unsigned int count, int *options, void **values))  \
	X(cuModuleUnload, , true, (void *module))                                               \
	X(cuModuleGetFunction, , true, (void **function, void *module, const char *name))       \
	X(cuModuleGetGlobal, _v2, true,                                                         \
	  (uint64_t * address, size_t * size, void *module, const char *name))                  \
	X(cuLibraryGetGlobal, , false,                                                          \
	  (uint64_t * address, size_t * size, void *library, const char *name))                 \
	X(cuLaunchKernel, , true,                                                               \
	  (void *function, unsigned int gx, unsigned int gy, unsigned int gz, unsigned int bx,  \
	   unsigned int by, unsigned int bz, unsigned int shared, void *stream, void **params,  \
	   void **extra))

struct gpumap_cuda {
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define X(name, suffix, required, params) int(*name) params;
	CUDA_CALLS(X)
#undef X
};

/* Valid once gpumap_cuda_open() or gpumap_context_current() has succeeded. */
extern struct gpumap_cuda gpumap_cuda;

/* A reset keeps a primary context's handle, so only the id tells its lives apart. */
struct gpumap_context {
	void *handle;
	unsigned long long id; /* the registry's own; never 0, and never used again */
};

/* What gpumap_context_enter() changed in the thread. */
struct gpumap_visit {
	int capture_mode;
};

int gpumap_cuda_open(void);
/* Sets the last error to "cannot @what: the driver's words", and returns a negative errno. */
int gpumap_cuda_fail(int result, const char *what);

/* Does a CUresult say that the context, or the whole driver, is no more? */
bool gpumap_cuda_ended(int result);

/* Does it say that a kernel has faulted, which stops its context for good? */
bool gpumap_cuda_faulted(int result);

/* The handle of @device's primary context, or NULL if that is not alive. */
void *gpumap_context_primary(int device);
/*
 * The thread's context or, if it has none, device 0's primary one. A green context counts as its
 * device's primary one, whose memory and modules it shares.
 */
int gpumap_context_current(struct gpumap_context *context);
/* Was it destroyed or reset, or has the driver shut down? Its resources are gone then too. */
bool gpumap_context_gone(const struct gpumap_context *context);

/* Makes @context current, with calls allowed while other streams are being captured. */
int gpumap_context_enter(const struct gpumap_context *context, struct gpumap_visit *visit);
/* The same, but it returns a CUresult. */
int gpumap_context_push(const struct gpumap_context *context, struct gpumap_visit *visit);
void gpumap_context_leave(struct gpumap_visit *visit);

/* Waits for all its work. A kernel that faulted has ended too, so that is no error. */
int gpumap_context_wait(const struct gpumap_context *context);
int gpumap_context_wait_all(void);

/* For a new arena whose user waits for the GPU before each free: trimming then need not. */
void gpumap_arena_skip_waits(struct gpumap_arena *arena);

/* The current context's private non-blocking stream. It stays the library's. */
int gpumap_context_stream(void **stream);
/* Copies to the current context's memory without waiting for any of the program's streams. */
int gpumap_cuda_upload(uint64_t to, const void *from, size_t size);

#endif
