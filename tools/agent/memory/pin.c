// SPDX-License-Identifier: MIT
/* Hooks the driver's pinned allocator, which cudaHostAlloc and cudaMallocHost also go through. */
#include "memory.h"

#define SERVED_FLAGS (CUDA_HOST_PORTABLE | CUDA_HOST_DEVICEMAP)

/* What the driver would refuse is left for it to refuse, and is not counted. */
static bool serve(void **ptr, size_t size, unsigned int flags)
{
	struct block block = { .size = size, .use = USE_PINNED, .flags = flags };
	enum pin_outcome outcome = PIN_FLAGS;
	int device;

	if (!ptr || !size || !tally()->asked.pin || gpumap_cuda_open() ||
	    gpumap_cuda.cuCtxGetDevice(&device))
		return false;
	if (!(flags & ~SERVED_FLAGS))
		outcome = heap_alloc(&block);
	if (tally_add(&tally()->pin.outcomes[outcome], size) &&
	    (outcome == PIN_NO_ROOM || outcome == PIN_FAILED))
		report_problem("--pin passes an allocation on to the driver: %s",
			       gpumap_last_error());
	if (is_served(outcome))
		*ptr = (void *)(uintptr_t)block.start;
	return is_served(outcome);
}

HOOK(cuMemHostAlloc, , 2020, void **ptr, size_t size, unsigned int flags)
{
	return HOST_CALL(GPU_ALLOC_PINNED, NULL, *ptr, size,
			 serve(ptr, size, flags) ? 0 : REAL(cuMemHostAlloc, ptr, size, flags));
}

HOOK(cuMemAllocHost, _v2, 3020, void **ptr, size_t size)
{
	return HOST_CALL(GPU_ALLOC_PINNED, NULL, *ptr, size,
			 serve(ptr, size, 0) ? 0 : REAL(cuMemAllocHost_v2, ptr, size));
}

HOOK(cuMemHostGetFlags, , 2030, unsigned int *flags, void *ptr)
{
	int result = REAL(cuMemHostGetFlags, flags, ptr);
	struct block block;

	if (result || !heap_find((uintptr_t)ptr, &block))
		return result;
	if (block.use != USE_PINNED)
		return CUDA_INVALID_VALUE;
	/* With unified addressing, the driver says this of all that it has not write-combined. */
	*flags = CUDA_HOST_DEVICEMAP;
	return 0;
}

/* The first allocation in a buffer has the registration's address, and would unpin all of them. */
HOOK(cuMemHostUnregister, , 4000, void *ptr)
{
	struct block block;

	return heap_find((uintptr_t)ptr, &block) ? CUDA_INVALID_VALUE :
						   REAL(cuMemHostUnregister, ptr);
}

static int free_served(const struct block *block, const void *ptr)
{
	return (uintptr_t)ptr == block->start && block->use == USE_PINNED ?
		       free_after_kernels(block) :
		       CUDA_INVALID_VALUE;
}

HOOK(cuMemFreeHost, , 2000, void *ptr)
{
	struct block block;

	return HOST_CALL(GPU_FREE_PINNED, NULL, ptr, 0,
			 heap_find((uintptr_t)ptr, &block) ? free_served(&block, ptr) :
							     REAL(cuMemFreeHost, ptr));
}

/*
 * Only the driver knows every context that may be using the memory, and can wait for them without
 * breaking another thread's stream capture. So it is given a byte of its own to free. One more stays
 * until the context ends, since the driver is hundreds of times slower with nothing allocated.
 */
static int wait_as_the_driver_does(const struct block *block)
{
	void *byte;

	if (heap_first_free(block))
		REAL(cuMemHostAlloc, &byte, 1, block->flags);
	if (!REAL(cuMemHostAlloc, &byte, 1, block->flags))
		return REAL(cuMemFreeHost, byte);
	/* Memory is short, or a kernel has faulted, which the caller is to hear of. */
	return gpumap_context_wait_all() ? CUDA_OUT_OF_MEMORY : gpumap_cuda.cuCtxSynchronize();
}

int free_after_kernels(const struct block *block)
{
	struct gpumap_visit visit;
	int result = gpumap_context_push(&block->context, &visit);

	if (result)
		return result;
	result = wait_as_the_driver_does(block);
	gpumap_context_leave(&visit);
	if (result)
		return result;
	if (!heap_retire(block))
		return CUDA_INVALID_VALUE;
	heap_release(block);
	ordered_collect();
	heap_trim();
	return 0;
}
