// SPDX-License-Identifier: MIT
/* Hooks the driver's allocators of device memory, which cudaMalloc and its kin go through. */
#include "memory.h"

/* Of a row, as the driver's is: enough for a texture on every GPU. */
#define PITCH_ALIGN 512

/* One call of the program's. */
struct attempt {
	struct block block;
	void *stream; /* if it is stream-ordered */
	bool tried; /* spilling, with this outcome: */
	enum pin_outcome outcome;
};

/* What the driver would refuse as wrong is left for it to refuse, and is not counted. */
static bool try_spill(struct attempt *attempt, uint64_t *address)
{
	struct block *block = &attempt->block;
	int device, capturing = 0;

	if (attempt->tried || !address || !block->size || gpumap_cuda_open())
		return false;
	if (block->use == USE_ORDERED ? CALL(cuStreamIsCapturing, attempt->stream, &capturing) :
					gpumap_cuda.cuCtxGetDevice(&device))
		return false;
	attempt->tried = true;
	if (capturing) {
		attempt->outcome = PIN_GRAPH;
		return false;
	}
	if (block->use == USE_ORDERED) {
		attempt->outcome = ordered_alloc(block, attempt->stream);
	} else {
		ordered_collect();
		attempt->outcome = heap_alloc(block);
	}
	if (tally_add(&tally()->spill.outcomes[attempt->outcome], block->size) &&
	    !is_served(attempt->outcome))
		report_problem("--spill cannot serve an allocation: %s", gpumap_last_error());
	if (is_served(attempt->outcome))
		*address = block->start;
	return is_served(attempt->outcome);
}

/* Returns true if the driver need not be asked. */
static bool spill_before(struct attempt *attempt, uint64_t *address)
{
	enum spill_mode mode = tally()->asked.spill;

	return (mode == SPILL_ALWAYS || (mode && gpu_is_short(&attempt->block))) &&
	       try_spill(attempt, address);
}

/* Takes the driver's @result, and gives the program's. */
static int spill_after(struct attempt *attempt, uint64_t *address, int result)
{
	bool refused = result == CUDA_OUT_OF_MEMORY;

	if (refused && tally()->asked.spill && try_spill(attempt, address))
		return 0;
	if (attempt->outcome == PIN_GRAPH && (refused || tally()->asked.spill == SPILL_ALWAYS))
		tally_add(&tally()->spill.outcomes[PIN_GRAPH], attempt->block.size);
	if (attempt->tried && refused)
		tally_add(&tally()->refused, attempt->block.size);
	return result;
}

/* @call asks the driver. */
#define ALLOCATE(attempt, address, bytes, call)                    \
	HOST_CALL(GPU_ALLOC, (attempt)->stream, *(address), bytes, \
		  spill_before(attempt, address) ? 0 : spill_after(attempt, address, call))

HOOK(cuMemAlloc, _v2, 3020, uint64_t *address, size_t size)
{
	struct attempt attempt = { .block = { .size = size, .use = USE_DEVICE } };

	return ALLOCATE(&attempt, address, size, REAL(cuMemAlloc_v2, address, size));
}

HOOK(cuMemAllocPitch, _v2, 3020, uint64_t *address, size_t *pitch, size_t width, size_t height,
     unsigned int element)
{
	size_t row = (width + PITCH_ALIGN - 1) & -PITCH_ALIGN;
	struct attempt attempt = { .block.use = USE_DEVICE };
	int result;

	if (!pitch || (element != 4 && element != 8 && element != 16) ||
	    __builtin_mul_overflow(row, height, &attempt.block.size))
		attempt.block.size = 0;
	result =
		ALLOCATE(&attempt, address, (attempt.block.start || !pitch ? row : *pitch) * height,
			 REAL(cuMemAllocPitch_v2, address, pitch, width, height, element));
	if (pitch && attempt.block.start)
		*pitch = row;
	return result;
}

/* The driver does not wait when it frees stream-ordered memory: the program must have. */
static int free_at_once(const struct block *block)
{
	if (!heap_retire(block))
		return CUDA_INVALID_VALUE;
	heap_release(block);
	return 0;
}

static int free_spilled(const struct block *block, uint64_t address)
{
	if (address != block->start)
		return CUDA_INVALID_VALUE;
	return block->use == USE_ORDERED ? free_at_once(block) : free_after_kernels(block);
}

/* A free of NULL is how programs make the runtime start. */
#define FREE(stream, address, call) \
	((address) ? HOST_CALL(GPU_FREE, stream, address, 0, call) : (call))

HOOK(cuMemFree, _v2, 3020, uint64_t address)
{
	struct block block;

	return FREE(NULL, address,
		    heap_find_spilled(address, &block) ? free_spilled(&block, address) :
							 REAL(cuMemFree_v2, address));
}

/* @null_stream is what a stream of NULL stands for. */
#define ORDERED_HOOKS(suffix, null_stream)                                                       \
	HOOK(cuMemAllocAsync, suffix, 11020, uint64_t *address, size_t size, void *stream)       \
	{                                                                                        \
		struct attempt attempt = { .block = { .size = size, .use = USE_ORDERED },        \
					   .stream = stream ?: (null_stream) };                  \
                                                                                                 \
		return ALLOCATE(&attempt, address, size,                                         \
				REAL(cuMemAllocAsync##suffix, address, size, stream));           \
	}                                                                                        \
                                                                                                 \
	HOOK(cuMemAllocFromPoolAsync, suffix, 11020, uint64_t *address, size_t size, void *pool, \
	     void *stream)                                                                       \
	{                                                                                        \
		struct attempt attempt = {                                                       \
			.block = { .size = pool ? size : 0, .use = USE_ORDERED, .pool = pool },  \
			.stream = stream ?: (null_stream)                                        \
		};                                                                               \
                                                                                                 \
		return ALLOCATE(                                                                 \
			&attempt, address, size,                                                 \
			REAL(cuMemAllocFromPoolAsync##suffix, address, size, pool, stream));     \
	}                                                                                        \
                                                                                                 \
	HOOK(cuMemFreeAsync, suffix, 11020, uint64_t address, void *stream)                      \
	{                                                                                        \
		struct block block;                                                              \
                                                                                                 \
		return FREE(stream ?: (null_stream), address,                                    \
			    !heap_find_spilled(address, &block) ?                                \
				    REAL(cuMemFreeAsync##suffix, address, stream) :              \
			    address == block.start ?                                             \
				    ordered_free(&block, stream ?: (null_stream)) :              \
				    CUDA_INVALID_VALUE);                                         \
	}

ORDERED_HOOKS(, CUDA_STREAM_LEGACY)
ORDERED_HOOKS(_ptsz, CUDA_STREAM_PER_THREAD)
