// SPDX-License-Identifier: MIT
/*
 * To the driver, a copy between spilled memory and other host memory is one from host to host. It
 * waits for the stream and then copies, even in an asynchronous call. So the stream is given a host
 * function that copies. Unlike a kernel, that needs no room on a GPU that may be full.
 */
#include <stdlib.h>
#include <string.h>

#include "copy.h"
#include "tools/agent/stream.h"

/* The driver also takes about this much of pageable memory without waiting. */
#define STAGE_BYTES (1 << 20)

enum place {
	PLACE_SPILLED,
	PLACE_PINNED,
	PLACE_PAGEABLE,
	PLACE_GPU,
	PLACE_OTHER,
};

/* Bytes from the first to the last. 0 if the copy is empty, or its rows or layers overlap. */
static size_t span(const struct copy *copy, const struct copy_end *end)
{
	size_t bytes;

	if (!copy->width || !copy->height || !copy->depth || end->pitch < copy->width ||
	    end->rows < copy->height ||
	    __builtin_mul_overflow(copy->depth - 1, end->rows, &bytes) ||
	    __builtin_add_overflow(bytes, copy->height - 1, &bytes) ||
	    __builtin_mul_overflow(bytes, end->pitch, &bytes) ||
	    __builtin_add_overflow(bytes, copy->width, &bytes))
		return 0;
	return bytes;
}

static bool overruns(const struct copy *copy, const struct copy_end *end)
{
	struct block block;

	return heap_find_spilled(end->address, &block) &&
	       span(copy, end) > block.start + block.size - end->address;
}

bool copy_overruns(const struct copy *copy)
{
	return overruns(copy, &copy->to) || overruns(copy, &copy->from);
}

struct facts {
	unsigned int type, managed;
	uint64_t host, id;
};

static int ask_driver(uint64_t address, struct facts *facts)
{
	int names[] = { CUDA_POINTER_MEMORY_TYPE, CUDA_POINTER_IS_MANAGED,
			CUDA_POINTER_HOST_POINTER, CUDA_POINTER_BUFFER_ID };
	void *values[] = { &facts->type, &facts->managed, &facts->host, &facts->id };

	*facts = (struct facts){ 0 };
	return CALL(cuPointerGetAttributes, 4, names, values, address);
}

/* Spilled and managed memory count as the device's, as they do for the program. */
static bool is_on_device(const struct copy_end *end)
{
	struct facts facts;
	struct block block;

	if (end->type != CUDA_MEMORY_UNIFIED)
		return end->type != CUDA_MEMORY_HOST;
	return heap_find_spilled(end->address, &block) ||
	       (!ask_driver(end->address, &facts) &&
		(facts.managed || facts.type == CUDA_MEMORY_DEVICE));
}

struct host_call copy_as_call(const struct copy *copy)
{
	static const enum gpu_direction directions[2][2] = {
		{ GPU_HOST_TO_HOST, GPU_HOST_TO_DEVICE },
		{ GPU_DEVICE_TO_HOST, GPU_DEVICE_TO_DEVICE }
	};

	return (struct host_call){
		copy->is_memset ? GPU_MEMSET : GPU_COPY,
		copy->is_memset ? 0 :
				  directions[is_on_device(&copy->from)][is_on_device(&copy->to)],
		copy->to.address, copy->width * copy->height * copy->depth, 0
	};
}

/* For host memory, it also gives the CPU's address. What is wrong is left for the driver to refuse. */
static enum place place_of(const struct copy *copy, const struct copy_end *end, uint64_t *host)
{
	size_t bytes = span(copy, end);
	struct facts first, last;
	struct block block;

	if (!bytes || !end->address)
		return PLACE_OTHER;
	if (heap_find_spilled(end->address, &block)) {
		*host = (uintptr_t)block.host + (end->address - block.start);
		return PLACE_SPILLED;
	}
	if (ask_driver(end->address, &first) || first.managed)
		return PLACE_OTHER;
	if (first.type == CUDA_MEMORY_DEVICE)
		return PLACE_GPU;
	if (!first.type) {
		*host = end->address;
		return end->type == CUDA_MEMORY_DEVICE ? PLACE_OTHER : PLACE_PAGEABLE;
	}
	*host = first.host;
	return !ask_driver(end->address + bytes - 1, &last) && last.id == first.id && first.host ?
		       PLACE_PINNED :
		       PLACE_OTHER;
}

static bool has_spilled_end(const struct copy *copy)
{
	struct block block;

	return heap_find_spilled(copy->to.address, &block) ||
	       heap_find_spilled(copy->from.address, &block);
}

static bool is_device_memory(const struct copy *copy, const struct copy_end *end)
{
	uint64_t host;
	enum place place = end->type == CUDA_MEMORY_ARRAY ? PLACE_GPU : place_of(copy, end, &host);

	return place == PLACE_SPILLED || place == PLACE_GPU;
}

bool copy_is_between_devices(const struct copy *copy)
{
	return has_spilled_end(copy) && is_device_memory(copy, &copy->to) &&
	       is_device_memory(copy, &copy->from);
}

static void *row_of(const struct copy_end *end, size_t layer, size_t row)
{
	return (void *)(uintptr_t)(end->address + (layer * end->rows + row) * end->pitch);
}

static void copy_rows(const struct copy *copy)
{
	for (size_t layer = 0; layer < copy->depth; layer++)
		for (size_t row = 0; row < copy->height; row++)
			memmove(row_of(&copy->to, layer, row), row_of(&copy->from, layer, row),
				copy->width);
}

static void run_queued(void *copy)
{
	copy_rows(copy);
	free(copy);
}

/* The program may reuse pageable memory as soon as its call returns. The bytes go behind @copy. */
static void stage(struct copy *copy)
{
	struct copy in = *copy;

	in.to = (struct copy_end){ CUDA_MEMORY_HOST, (uintptr_t)(copy + 1), copy->width,
				   copy->height };
	copy_rows(&in);
	copy->from = in.to;
}

bool copy_queue(const struct copy *copy, void *stream)
{
	struct copy on_host = *copy, *queued;
	enum place to, from;
	size_t staged = 0;
	int capturing = 0;

	if (!has_spilled_end(copy))
		return false;
	to = place_of(copy, &copy->to, &on_host.to.address);
	from = place_of(copy, &copy->from, &on_host.from.address);
	if (from == PLACE_PAGEABLE)
		staged = copy->width * copy->height * copy->depth;
	/* A graph keeps the driver's own node, since the program may look at it or update it. */
	if (to > PLACE_PINNED || from > PLACE_PAGEABLE || staged > STAGE_BYTES ||
	    CALL(cuStreamIsCapturing, stream, &capturing) || capturing)
		return false;
	queued = malloc(sizeof(*queued) + staged);
	if (!queued)
		return false;
	*queued = on_host;
	if (staged)
		stage(queued);
	if (!COPY_IN_TURN(stream, CALL(cuLaunchHostFunc, stream, run_queued, queued)))
		return true;
	free(queued);
	return false;
}
