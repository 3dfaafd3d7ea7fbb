/* SPDX-License-Identifier: MIT */
/*
 * eBPF has no floating point, so a probe works on the bits of such numbers. Each function here takes
 * their @type: GPU_HALF, GPU_BFLOAT16, GPU_FLOAT or GPU_DOUBLE. <gpumap/probe.h> includes this file.
 */
#ifndef GPUMAP_PROBE_FLOAT_H
#define GPUMAP_PROBE_FLOAT_H

#include <gpumap/probe_context.h>

#define __GPU_INLINE static inline __attribute__((always_inline, unused))

enum gpu_class {
	GPU_ZERO,
	GPU_SUBNORMAL,
	GPU_NORMAL,
	GPU_INFINITE,
	GPU_NAN,
};

/* In bytes; 0 for a type that is not floating point. */
__GPU_INLINE unsigned int gpu_float_size(enum gpu_type type)
{
	return type == GPU_HALF || type == GPU_BFLOAT16 ? 2 :
	       type == GPU_FLOAT			? 4 :
	       type == GPU_DOUBLE			? 8 :
							  0;
}

__GPU_INLINE unsigned long long __gpu_sign(enum gpu_type type)
{
	return type == GPU_DOUBLE ? 1ULL << 63 : type == GPU_FLOAT ? 1ULL << 31 : 1ULL << 15;
}

/* The bits of the smallest normal number. */
__GPU_INLINE unsigned long long __gpu_least(enum gpu_type type)
{
	return type == GPU_DOUBLE ? 1ULL << 52 :
	       type == GPU_FLOAT  ? 1ULL << 23 :
	       type == GPU_HALF	  ? 1ULL << 10 :
				    1ULL << 7;
}

/* Also drops any bits above the number's own. */
__GPU_INLINE unsigned long long gpu_float_abs(enum gpu_type type, unsigned long long bits)
{
	return bits & (__gpu_sign(type) - 1);
}

__GPU_INLINE int gpu_is_nan(enum gpu_type type, unsigned long long bits)
{
	return gpu_float_abs(type, bits) > __gpu_sign(type) - __gpu_least(type);
}

__GPU_INLINE int gpu_is_inf(enum gpu_type type, unsigned long long bits)
{
	return gpu_float_abs(type, bits) == __gpu_sign(type) - __gpu_least(type);
}

/* @bits, in each of the numbers that a word has room for. */
__GPU_INLINE unsigned long long __gpu_each(enum gpu_type type, unsigned long long bits)
{
	return bits * (type == GPU_DOUBLE ? 1 : type == GPU_FLOAT ? 0x100000001 : 0x1000100010001);
}

/* The signs of the numbers in @word whose bits, with no sign, are within @gap of the largest. */
__GPU_INLINE unsigned long long __gpu_topmost(enum gpu_type type, unsigned long long word,
					      unsigned long long gap)
{
	unsigned long long signs = __gpu_each(type, __gpu_sign(type));

	return ((word & ~signs) + __gpu_each(type, gap)) & signs;
}

/* These take a word of ctx->value, with all its numbers at once, and set one bit for each NaN. */
__GPU_INLINE unsigned long long gpu_nans_in(enum gpu_type type, unsigned long long word)
{
	return __gpu_topmost(type, word, __gpu_least(type) - 1);
}

/* Or for each NaN and each infinity. */
__GPU_INLINE unsigned long long gpu_nonfinite_in(enum gpu_type type, unsigned long long word)
{
	return __gpu_topmost(type, word, __gpu_least(type));
}

__GPU_INLINE enum gpu_class gpu_float_class(enum gpu_type type, unsigned long long bits)
{
	return gpu_is_nan(type, bits)			      ? GPU_NAN :
	       gpu_is_inf(type, bits)			      ? GPU_INFINITE :
	       gpu_float_abs(type, bits) >= __gpu_least(type) ? GPU_NORMAL :
	       gpu_float_abs(type, bits)		      ? GPU_SUBNORMAL :
								GPU_ZERO;
}

/*
 * An unsigned number that rises as the floating-point one does, for gpu_warp_min() or a comparison.
 * Both zeroes have the same rank, and a NaN lies beyond the infinity of its sign.
 */
__GPU_INLINE unsigned long long gpu_float_rank(enum gpu_type type, unsigned long long bits)
{
	return bits & __gpu_sign(type) ? __gpu_sign(type) - gpu_float_abs(type, bits) :
					 __gpu_sign(type) + gpu_float_abs(type, bits);
}

/* The bits that have @rank. */
__GPU_INLINE unsigned long long gpu_float_of_rank(enum gpu_type type, unsigned long long rank)
{
	return rank < __gpu_sign(type) ? __gpu_sign(type) | (__gpu_sign(type) - rank) :
					 rank - __gpu_sign(type);
}

/* As `a < b` in C, so 0 if either is a NaN. */
__GPU_INLINE int gpu_float_less(enum gpu_type type, unsigned long long a, unsigned long long b)
{
	return !gpu_is_nan(type, a) && !gpu_is_nan(type, b) &&
	       gpu_float_rank(type, a) < gpu_float_rank(type, b);
}

/* Number @index of an access's value, where each has @size bytes: 1, 2, 4 or 8. */
__GPU_INLINE unsigned long long gpu_value_at(const struct gpu_ctx *ctx, unsigned int size,
					     unsigned int index)
{
	unsigned int offset = size * index;

	return ctx->value[offset / 8 % GPU_VALUE_WORDS] >> offset % 8 * 8 &
	       ~0ULL >> (64 - 8 * size);
}

#endif
