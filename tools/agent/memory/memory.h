/* SPDX-License-Identifier: MIT */
/* --pin, --spill and --reserve: the target's allocations come from arenas, and not from the driver. */
#ifndef AGENT_MEMORY_H
#define AGENT_MEMORY_H

#include "tools/agent/hooks.h"
#include "tools/agent/origin/origin.h"
#include "tools/wire/pin.h"

enum cuda_memory_type {
	CUDA_MEMORY_HOST = 1,
	CUDA_MEMORY_DEVICE,
	CUDA_MEMORY_ARRAY,
	CUDA_MEMORY_UNIFIED,
};

enum {
	CUDA_POINTER_MEMORY_TYPE = 2,
	CUDA_POINTER_HOST_POINTER = 4,
	CUDA_POINTER_BUFFER_ID = 7,
	CUDA_POINTER_IS_MANAGED = 8,
	CUDA_POINTER_RANGE_START = 11,
	CUDA_POINTER_RANGE_SIZE = 12,
};

/* tally.c. What the run asks for and counts in. Without any of these options, it is all zero. */
struct pin_tally *tally(void);
/* Returns true the first time in the run. */
bool tally_add(struct pin_count *count, size_t size);

static inline bool is_served(enum pin_outcome outcome)
{
	return outcome == PIN_POOL || outcome == PIN_MEMFD;
}

/* heap.c. The memory that is served. As the driver's does, it ends with its context. */

enum block_use {
	USE_PINNED,
	USE_DEVICE,
	USE_ORDERED, /* device memory from a stream-ordered call */
};

struct block {
	size_t size;
	enum block_use use;
	unsigned int flags; /* of pinned memory */
	void *pool; /* the driver's pool that stream-ordered memory was asked of */

	uint64_t start; /* as kernels see it, and as the program was given it */
	void *host;
	size_t room; /* its size before any reuse */
	uint64_t id; /* never used again */
	enum pin_outcome source;
	struct gpumap_context context;
};

/* Allocates in the current context what the first part of @block asks for, and fills in the rest. */
enum pin_outcome heap_alloc(struct block *block);
/* Does @address point into a block that the program has? */
bool heap_find(uint64_t address, struct block *block);

/* In the blocks that the program takes for device memory. At 0, hooks have nothing to look up. */
extern _Atomic size_t spilled_bytes;

static inline bool heap_has_spilled(void)
{
	return spilled_bytes;
}

static inline bool heap_find_spilled(uint64_t address, struct block *block)
{
	return heap_has_spilled() && heap_find(address, block) && block->use != USE_PINNED;
}

/* Takes what --reserve asks for, unless a context of this process has it. */
void heap_reserve(void);

/* These return false if another thread, or the context's end, came first. */

/* Takes it from the program, but keeps its bytes from other use. */
bool heap_retire(const struct block *block);
/* Serves the request in @block from the bytes of a retired one, which is no smaller. */
bool heap_reuse(const struct block *retired, struct block *block);

/* Frees a retired block. It does not wait. */
void heap_release(const struct block *retired);
/* Gives back idle buffers. The driver may wait for running kernels when it unregisters them. */
void heap_trim(void);
/* True the first time that it is asked about the context of @block. */
bool heap_first_free(const struct block *block);

/* pin.c. Frees a block after the waits of the driver's own frees. Returns a CUresult. */
int free_after_kernels(const struct block *block);

/* ordered.c. Blocks that are allocated and freed in a stream's order. */

/* As heap_alloc(), in the context of @stream. */
enum pin_outcome ordered_alloc(struct block *block, void *stream);
/* Returns a CUresult. */
int ordered_free(const struct block *block, void *stream);
/* Releases the blocks whose frees their streams have reached. */
void ordered_collect(void);

/* headroom.c. Would the current GPU keep too little for the driver's own use after this request? */
bool gpu_is_short(const struct block *request);

#endif
