// SPDX-License-Identifier: MIT
/* "Device" memory, which is the host's, and copies. */
#include <string.h>

#include "standin.h"

#define MEMORY (KIND_REGISTRATION | KIND_HOST_MEMORY | KIND_DEVICE_MEMORY)

/* The range as a host pointer, or NULL unless it lies in one piece of memory that the GPU has. */
static void *reach(uint64_t address, size_t size)
{
	char *start = (char *)(uintptr_t)address;
	struct standin_object *object = standin_find(MEMORY, start, 1);

	return object && size <= (size_t)(object->start + object->size - start) ? start : NULL;
}

static int copy(void *to, const void *from, size_t size)
{
	if (!to || !from)
		return CUDA_INVALID_VALUE;
	memcpy(to, from, size);
	return 0;
}

STANDIN_API(cuMemAlloc_v2, uint64_t *address, size_t size)
{
	struct standin_object *object;

	STANDIN_CALL(NEED_CONTEXT);
	if (!size)
		return CUDA_INVALID_VALUE;
	object = standin_allocate(KIND_DEVICE_MEMORY, size);
	if (!object)
		return CUDA_OUT_OF_MEMORY;
	*address = (uintptr_t)object->start;
	return 0;
}

STANDIN_API(cuMemFree_v2, uint64_t address)
{
	struct standin_object *object;

	STANDIN_CALL(NEED_INIT);
	object = standin_find(KIND_DEVICE_MEMORY, (void *)(uintptr_t)address, 1);
	if (!object || (uintptr_t)object->start != address)
		return CUDA_INVALID_VALUE;
	object->context->busy = false;
	standin_drop(object);
	return 0;
}

STANDIN_API(cuPointerGetAttribute, void *value, int attribute, uint64_t address)
{
	struct standin_object *object;

	STANDIN_CALL(NEED_INIT);
	object = standin_find(MEMORY, (void *)(uintptr_t)address, 1);
	if (!object || attribute != CUDA_POINTER_CONTEXT)
		return CUDA_INVALID_VALUE;
	*(void **)value = object->context;
	return 0;
}

STANDIN_API(cuMemcpyHtoD_v2, uint64_t to, const void *from, size_t size)
{
	STANDIN_CALL(NEED_CONTEXT);
	return copy(reach(to, size), from, size);
}

STANDIN_API(cuMemcpyDtoH_v2, void *to, uint64_t from, size_t size)
{
	STANDIN_CALL(NEED_CONTEXT);
	return copy(to, reach(from, size), size);
}

STANDIN_API(cuMemcpyHtoDAsync_v2, uint64_t to, const void *from, size_t size, void *stream)
{
	(void)stream;
	return cuMemcpyHtoD_v2(to, from, size);
}

STANDIN_API(cuMemcpyDtoHAsync_v2, void *to, uint64_t from, size_t size, void *stream)
{
	(void)stream;
	return cuMemcpyDtoH_v2(to, from, size);
}

STANDIN_API(cuMemsetD8_v2, uint64_t address, unsigned char byte, size_t size)
{
	void *to;

	STANDIN_CALL(NEED_CONTEXT);
	to = reach(address, size);
	if (!to)
		return CUDA_INVALID_VALUE;
	memset(to, byte, size);
	return 0;
}

STANDIN_API(cuMemsetD8Async, uint64_t address, unsigned char byte, size_t size, void *stream)
{
	(void)stream;
	return cuMemsetD8_v2(address, byte, size);
}
