// SPDX-License-Identifier: MIT
/* Registers buffers with CUDA. */
#include <errno.h>

#include "internal.h"

/* Whole, for a copy across two registrations fails; portable, so that every context reaches it. */
static int pin(struct gpumap_buf *buf, const struct gpumap_context *context)
{
	unsigned int flags = CUDA_REGISTER_PORTABLE | CUDA_REGISTER_DEVICEMAP;
	int result;

	if (buf->registered && !gpumap_context_gone(&buf->context))
		return 0;
	if (buf->read_only)
		flags |= CUDA_REGISTER_READ_ONLY;
	result = gpumap_cuda.cuMemHostRegister(buf->ptr, buf->size, flags);
	buf->registered = !result;
	buf->context = *context;
	if (result == CUDA_NOT_SUPPORTED)
		return gpumap_fail(EOPNOTSUPP, "registering %s",
				   buf->read_only ?
					   "read-only memory is not supported by this GPU" :
					   "host memory is not supported: on Tegra it needs sm_72 or later");
	return result ? gpumap_cuda_fail(result, "register a buffer") : 0;
}

static int pin_in_current_context(struct gpumap_buf *buf, uint64_t *address)
{
	struct gpumap_context context;
	struct gpumap_visit visit;
	int err;

	err = gpumap_context_current(&context);
	if (!err)
		err = gpumap_context_enter(&context, &visit);
	if (err)
		return err;

	pthread_mutex_lock(&buf->lock);
	err = pin(buf, &context);
	if (!err && address) {
		int result = gpumap_cuda.cuMemHostGetDevicePointer(address, buf->ptr, 0);

		if (result)
			err = gpumap_cuda_fail(result, "get a buffer's device pointer");
	}
	pthread_mutex_unlock(&buf->lock);
	gpumap_context_leave(&visit);
	return err;
}

int gpumap_buf_register(struct gpumap_buf *buf)
{
	return pin_in_current_context(buf, NULL);
}

int gpumap_buf_device_ptr(struct gpumap_buf *buf, void **ptr)
{
	uint64_t address;
	int err = pin_in_current_context(buf, &address);

	if (!err)
		*ptr = (void *)(uintptr_t)address;
	return err;
}

int gpumap_buf_address(struct gpumap_buf *buf, enum gpumap_side side, uint64_t *address)
{
	if (side == GPUMAP_SIDE_GPU)
		return pin_in_current_context(buf, address);
	if (side != GPUMAP_SIDE_CPU)
		return gpumap_fail(EINVAL, "side %u is neither the GPU nor the CPU", side);
	*address = (uintptr_t)buf->ptr;
	return 0;
}

static int unpin(struct gpumap_buf *buf)
{
	struct gpumap_visit visit;
	int err, result;

	if (gpumap_context_gone(&buf->context))
		return 0;
	err = gpumap_context_enter(&buf->context, &visit);
	if (err)
		return err;
	/* An error here is that of a kernel, which has ended all the same. */
	gpumap_cuda.cuCtxSynchronize();
	result = gpumap_cuda.cuMemHostUnregister(buf->ptr);
	gpumap_context_leave(&visit);
	if (result && result != CUDA_NOT_REGISTERED)
		return gpumap_cuda_fail(result, "unregister a buffer");
	return 0;
}

int gpumap_buf_unregister(struct gpumap_buf *buf)
{
	int err = 0;

	pthread_mutex_lock(&buf->lock);
	if (buf->registered)
		err = unpin(buf);
	buf->registered = err;
	pthread_mutex_unlock(&buf->lock);
	return err;
}
