/* SPDX-License-Identifier: MIT */
/* Array maps as a kernel uses them: direct, bounds-checked access, with Linux's error codes. */
#ifndef GPUMAP_ARRAY_H
#define GPUMAP_ARRAY_H

#include <gpumap/arch.h>
#include <gpumap/map_layout.h>

/* Which of a key's values is the calling thread's. It may be past the last. */
GPUMAP_FN uint64_t gpumap_array_column(const struct gpumap_array *array)
{
	return array->type == GPUMAP_MAP_PER_THREAD_ARRAY ? gpumap_thread_number() : 0;
}

/* Returns the value, or NULL if the key or the calling thread is out of range. */
GPUMAP_FN void *gpumap_array_lookup(const struct gpumap_array *array, uint32_t key)
{
	uint64_t column = gpumap_array_column(array);
	uint64_t index = (uint64_t)key * array->threads + column;

	if (key >= array->max_entries || column >= array->threads)
		return (void *)0;
	return (void *)(uintptr_t)(array->values + index * array->value_size);
}

/* A value is not written atomically, but each aligned word of it is. */
GPUMAP_FN void gpumap_array_copy(uint8_t *to, const uint8_t *from, uint32_t size)
{
	uint32_t width = size % 8 == 0 ? 8 : size % 4 == 0 ? 4 : 1;
	bool aligned = (uintptr_t)from % width == 0;

	for (uint32_t at = 0; at < size; at += width) {
		uint64_t word = 0;

		if (aligned && width == 8)
			__builtin_memcpy(&word, __builtin_assume_aligned(from + at, 8), 8);
		else
			for (uint32_t i = 0; i < width; i++)
				word |= (uint64_t)from[at + i] << 8 * i;

		if (width == 8)
			gpumap_store((uint64_t *)(to + at), word);
		else if (width == 4)
			gpumap_store32((uint32_t *)(to + at), (uint32_t)word);
		else
			gpumap_store8(to + at, (uint8_t)word);
	}
}

/* Returns 0, -EINVAL for unknown flags, -E2BIG if out of range, or -EEXIST for GPUMAP_NOEXIST. */
GPUMAP_FN int gpumap_array_update(const struct gpumap_array *array, uint32_t key, const void *value,
				  uint64_t flags)
{
	void *slot = gpumap_array_lookup(array, key);

	if (flags > GPUMAP_EXIST)
		return -GPUMAP_EINVAL;
	if (!slot)
		return -GPUMAP_E2BIG;
	if (flags == GPUMAP_NOEXIST)
		return -GPUMAP_EEXIST;
	gpumap_array_copy((uint8_t *)slot, (const uint8_t *)value, array->value_size);
	return 0;
}

#endif
