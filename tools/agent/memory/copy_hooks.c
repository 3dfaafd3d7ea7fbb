// SPDX-License-Identifier: MIT
/*
 * Hooks copies and memsets. The driver gives spilled memory the right bytes in the right order, but
 * it makes the host wait as it does for pinned memory, where it would not for device memory.
 * Whatever its memory, a copy must also stay out of the time of another thread's kernel.
 */
#include "copy.h"
#include "tools/agent/fairness.h"
#include "tools/agent/stream.h"

struct cuda_copy_2d {
	struct {
		size_t x, y;
		enum cuda_memory_type type;
		const void *host;
		uint64_t device;
		void *array;
		size_t pitch;
	} from, to;
	size_t width, height;
};

static struct copy linear(enum cuda_memory_type to_type, uint64_t to,
			  enum cuda_memory_type from_type, uint64_t from, size_t size)
{
	return (struct copy){
		{ to_type, to, size, 1 }, { from_type, from, size, 1 }, size, 1, 1, false
	};
}

#define LINEAR(to_type, from_type) \
	linear(CUDA_MEMORY_##to_type, (uintptr_t)to, CUDA_MEMORY_##from_type, (uintptr_t)from, size)

/* Where @end, of a copy in two or three dimensions, starts after @skipped rows. An array has no address. */
#define ADDRESS(end, skipped)                                                              \
	((end).type == CUDA_MEMORY_ARRAY ?                                                 \
		 0 :                                                                       \
		 ((end).type == CUDA_MEMORY_HOST ? (uintptr_t)(end).host : (end).device) + \
			 (skipped) * (end).pitch + (end).x)
#define END_2D(end)                                                           \
	{                                                                     \
		(end).type, ADDRESS(end, (end).y), (end).pitch, shape->height \
	}
#define END_3D(end)                                                                              \
	{                                                                                        \
		(end).type, ADDRESS(end, (end).z *(end).rows + (end).y), (end).pitch, (end).rows \
	}

static struct copy of_2d(const struct cuda_copy_2d *shape)
{
	if (!shape)
		return (struct copy){ 0 };
	return (struct copy){
		END_2D(shape->to), END_2D(shape->from), shape->width, shape->height, 1, false
	};
}

struct copy copy_of_3d(const struct cuda_copy_3d *shape)
{
	if (!shape)
		return (struct copy){ 0 };
	return (struct copy){ END_3D(shape->to), END_3D(shape->from), shape->width,
			      shape->height,	 shape->depth,	      false };
}

/* A memset behaves as a copy from an array does: its bytes come from the GPU. */
static struct copy of_memset(uint64_t to, size_t pitch, size_t width, size_t height)
{
	return (struct copy){ { CUDA_MEMORY_DEVICE, to, pitch, height },
			      { .type = CUDA_MEMORY_ARRAY },
			      width,
			      height,
			      1,
			      true };
}

#define UNWRAP(...) __VA_ARGS__

/* There are a hundred hooks here, which would each get a copy. */
static __attribute__((noinline)) void record_copy(struct call_time time, void *stream,
						  struct copy copy)
{
	call_record(time, stream, copy_as_call(&copy));
}

#define COPY_CALL(kind, stream, description, expression) \
	GIVING_WAY(RECORDING(kind, expression, record_copy(time_, stream, description)))

/* @null_stream is what a stream of NULL stands for. */
#define ASYNC_HOOK(name, suffix, since, null_stream, kind, params, args, description)            \
	HOOK(name, suffix, since, UNWRAP params, void *stream)                                   \
	{                                                                                        \
		bool has_spilled = heap_has_spilled();                                           \
		struct copy copy = description;                                                  \
                                                                                                 \
		if (has_spilled && copy_overruns(&copy))                                         \
			return CUDA_INVALID_VALUE;                                               \
		return COPY_CALL(kind, stream ?: (null_stream), copy,                            \
				 has_spilled && copy_queue(&copy, stream ?: (null_stream)) ?     \
					 0 :                                                     \
					 COPY_IN_TURN(stream ?: (null_stream),                   \
						      REAL(name##suffix, UNWRAP args, stream))); \
	}

/* Between device memory, the driver's plain call is its @async one on the default stream. */
#define SYNC_HOOK(name, suffix, since, null_stream, async, kind, params, args, description)   \
	HOOK(name, suffix, since, UNWRAP params)                                              \
	{                                                                                     \
		struct copy copy = description;                                               \
                                                                                              \
		if (heap_has_spilled() && copy_overruns(&copy))                               \
			return CUDA_INVALID_VALUE;                                            \
		if (heap_has_spilled() && copy_is_between_devices(&copy))                     \
			return async(UNWRAP args, NULL);                                      \
		return COPY_CALL(kind, null_stream, copy,                                     \
				 COPY_IN_TURN(null_stream, REAL(name##suffix, UNWRAP args))); \
	}

#define HOOKS_OF(kind, name, suffix, async_suffix, since, ...)                              \
	ASYNC_HOOK(name##Async, async_suffix, since, CUDA_STREAM_LEGACY, kind, __VA_ARGS__) \
	ASYNC_HOOK(name##Async, async_suffix##_ptsz, 7000, CUDA_STREAM_PER_THREAD, kind,    \
		   __VA_ARGS__)                                                             \
	SYNC_HOOK(name, suffix, since, CUDA_STREAM_LEGACY, name##Async##async_suffix, kind, \
		  __VA_ARGS__)                                                              \
	SYNC_HOOK(name, suffix##_ptds, 7000, CUDA_STREAM_PER_THREAD,                        \
		  name##Async##async_suffix##_ptsz, kind, __VA_ARGS__)
#define HOOKS(...) HOOKS_OF(GPU_COPY, __VA_ARGS__)

/* The calls from here on are hooked only for host probes and for turns. */
#define PLAIN_HOOK(name, suffix, since, stream, params, args, description)               \
	HOOK(name, suffix, since, UNWRAP params)                                         \
	{                                                                                \
		return COPY_CALL(GPU_COPY, stream, description,                          \
				 COPY_IN_TURN(stream, REAL(name##suffix, UNWRAP args))); \
	}
#define ARRAY_HOOKS(name, params, args, to_type, from_type)                                       \
	PLAIN_HOOK(name, _v2, 3020, CUDA_STREAM_LEGACY, params, args, LINEAR(to_type, from_type)) \
	PLAIN_HOOK(name, _v2_ptds, 7000, CUDA_STREAM_PER_THREAD, params, args,                    \
		   LINEAR(to_type, from_type))
#define ASYNC_ARRAY_HOOKS(name, params, args, to_type, from_type)                 \
	ARRAY_HOOKS(name, params, args, to_type, from_type)                       \
	PLAIN_HOOK(name##Async, _v2, 3020, stream ?: CUDA_STREAM_LEGACY,          \
		   (UNWRAP params, void *stream), (UNWRAP args, stream),          \
		   LINEAR(to_type, from_type))                                    \
	PLAIN_HOOK(name##Async, _v2_ptsz, 7000, stream ?: CUDA_STREAM_PER_THREAD, \
		   (UNWRAP params, void *stream), (UNWRAP args, stream),          \
		   LINEAR(to_type, from_type))

/* The first copy of a batch has all of the call's time. */
static void record_batch(struct call_time time, void *stream, const uint64_t *to,
			 const uint64_t *from, const size_t *sizes, size_t count)
{
	for (size_t i = 0; i < count; i++, time.start = time.end)
		record_copy(
			time, stream,
			linear(CUDA_MEMORY_UNIFIED, to[i], CUDA_MEMORY_UNIFIED, from[i], sizes[i]));
}

#define BATCHED_ARRAY 2
#define BATCHED_TYPE(end) ((end).type == BATCHED_ARRAY ? CUDA_MEMORY_ARRAY : CUDA_MEMORY_UNIFIED)

/* With an array at an end, its size is in elements, which are counted as bytes. */
struct cuda_batched_3d {
	struct {
		int type;
		uint64_t address, rest[3];
	} from, to;
	size_t width, height, depth;
	unsigned int order, flags;
};

static void record_3d_batch(struct call_time time, void *stream, const struct cuda_batched_3d *list,
			    size_t count)
{
	for (const struct cuda_batched_3d *op = list; op < list + count;
	     op++, time.start = time.end)
		record_copy(time, stream,
			    linear(BATCHED_TYPE(op->to), op->to.address, BATCHED_TYPE(op->from),
				   op->from.address, op->width * op->height * op->depth));
}

/* CUDA 12.8's calls have one more parameter. */
#define BATCH_HOOKS(suffix, since, null_stream, failed_param, failed_arg)                         \
	HOOK(cuMemcpyBatchAsync, suffix, since, uint64_t *to, uint64_t *from, size_t *sizes,      \
	     size_t count, void *attributes, size_t *indexes, size_t attribute_count,             \
	     UNWRAP failed_param void *stream)                                                    \
	{                                                                                         \
		return GIVING_WAY(RECORDING(                                                      \
			GPU_COPY,                                                                 \
			COPY_IN_TURN(stream ?: (null_stream),                                     \
				     REAL(cuMemcpyBatchAsync##suffix, to, from, sizes, count,     \
					  attributes, indexes, attribute_count,                   \
					  UNWRAP failed_arg stream)),                             \
			record_batch(time_, stream ?: (null_stream), to, from, sizes, count)));   \
	}                                                                                         \
	HOOK(cuMemcpy3DBatchAsync, suffix, since, size_t count, struct cuda_batched_3d *list,     \
	     UNWRAP failed_param uint64_t flags, void *stream)                                    \
	{                                                                                         \
		return GIVING_WAY(                                                                \
			RECORDING(GPU_COPY,                                                       \
				  COPY_IN_TURN(stream ?: (null_stream),                           \
					       REAL(cuMemcpy3DBatchAsync##suffix, count, list,    \
						    UNWRAP failed_arg flags, stream)),            \
				  record_3d_batch(time_, stream ?: (null_stream), list, count))); \
	}

#define MEMSET_HOOKS(bits)                                                                       \
	HOOKS_OF(GPU_MEMSET, cuMemsetD##bits, _v2, , 3020,                                       \
		 (uint64_t to, uint##bits##_t value, size_t count), (to, value, count),          \
		 of_memset(to, count * sizeof(value), count * sizeof(value), 1))                 \
	HOOKS_OF(GPU_MEMSET, cuMemsetD2D##bits, _v2, , 3020,                                     \
		 (uint64_t to, size_t pitch, uint##bits##_t value, size_t width, size_t height), \
		 (to, pitch, value, width, height),                                              \
		 of_memset(to, pitch, width * sizeof(value), height))

/* clang-format off */
HOOKS(cuMemcpy, , , 4000, (uint64_t to, uint64_t from, size_t size),
      (to, from, size), LINEAR(UNIFIED, UNIFIED))
HOOKS(cuMemcpyDtoD, _v2, _v2, 3020, (uint64_t to, uint64_t from, size_t size),
      (to, from, size), LINEAR(DEVICE, DEVICE))
HOOKS(cuMemcpyHtoD, _v2, _v2, 3020, (uint64_t to, const void *from, size_t size),
      (to, from, size), LINEAR(DEVICE, HOST))
HOOKS(cuMemcpyDtoH, _v2, _v2, 3020, (void *to, uint64_t from, size_t size),
      (to, from, size), LINEAR(HOST, DEVICE))
HOOKS(cuMemcpyPeer, , , 4000,
      (uint64_t to, void *to_context, uint64_t from, void *from_context, size_t size),
      (to, to_context, from, from_context, size), LINEAR(DEVICE, DEVICE))
HOOKS(cuMemcpy2D, _v2, _v2, 3020, (const struct cuda_copy_2d *shape), (shape), of_2d(shape))
HOOKS(cuMemcpy3D, _v2, _v2, 3020, (const struct cuda_copy_3d *shape), (shape), copy_of_3d(shape))
HOOKS(cuMemcpy3DPeer, , , 4000, (const struct cuda_copy_3d *shape), (shape), copy_of_3d(shape))
SYNC_HOOK(cuMemcpy2DUnaligned, _v2, 3020, CUDA_STREAM_LEGACY, cuMemcpy2DAsync_v2, GPU_COPY,
	  (const struct cuda_copy_2d *shape), (shape), of_2d(shape))
SYNC_HOOK(cuMemcpy2DUnaligned, _v2_ptds, 7000, CUDA_STREAM_PER_THREAD, cuMemcpy2DAsync_v2_ptsz,
	  GPU_COPY, (const struct cuda_copy_2d *shape), (shape), of_2d(shape))
MEMSET_HOOKS(8)
MEMSET_HOOKS(16)
MEMSET_HOOKS(32)
ARRAY_HOOKS(cuMemcpyAtoA, (void *to, size_t to_offset, void *from, size_t offset, size_t size),
	    (to, to_offset, from, offset, size), ARRAY, ARRAY)
ARRAY_HOOKS(cuMemcpyAtoD, (uint64_t to, void *from, size_t offset, size_t size),
	    (to, from, offset, size), DEVICE, ARRAY)
ARRAY_HOOKS(cuMemcpyDtoA, (void *to, size_t offset, uint64_t from, size_t size),
	    (to, offset, from, size), ARRAY, DEVICE)
ASYNC_ARRAY_HOOKS(cuMemcpyAtoH, (void *to, void *from, size_t offset, size_t size),
		  (to, from, offset, size), HOST, ARRAY)
ASYNC_ARRAY_HOOKS(cuMemcpyHtoA, (void *to, size_t offset, const void *from, size_t size),
		  (to, offset, from, size), ARRAY, HOST)
BATCH_HOOKS(, 12080, CUDA_STREAM_LEGACY, (size_t *failed,), (failed,))
BATCH_HOOKS(_ptsz, 12080, CUDA_STREAM_PER_THREAD, (size_t *failed,), (failed,))
BATCH_HOOKS(_v2, 13000, CUDA_STREAM_LEGACY, (), ())
BATCH_HOOKS(_v2_ptsz, 13000, CUDA_STREAM_PER_THREAD, (), ())
