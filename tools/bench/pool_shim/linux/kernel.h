/* SPDX-License-Identifier: MIT */
/* As much of the kernel's header as kmod/runs.c and kmod/place.c need to build in user space. */
#ifndef POOL_SHIM_KERNEL_H
#define POOL_SHIM_KERNEL_H

#include <stdbool.h>
#include <stdint.h>

typedef uint32_t u32;

#define BIT(bit) (1UL << (bit))

static inline u32 max3(u32 first, u32 second, u32 third)
{
	u32 most = first > second ? first : second;

	return most > third ? most : third;
}

#endif
