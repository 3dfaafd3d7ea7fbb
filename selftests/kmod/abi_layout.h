/* SPDX-License-Identifier: MIT */
/* The ABI as it was first released. This compiles for 32 and 64 bits, and only ever gains lines. */
#ifndef SELFTESTS_KMOD_ABI_LAYOUT_H
#define SELFTESTS_KMOD_ABI_LAYOUT_H

#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wpadded"
#include <gpumap/ioctl.h>
#pragma GCC diagnostic pop

#define NUMBER(call, number) _Static_assert(((call) & ~IOCSIZE_MASK) == (number), #call)
#define FIELD(type, field, offset, size)                                                  \
	_Static_assert(__builtin_offsetof(struct gpumap_ioc_##type, field) == (offset) && \
			       sizeof(((struct gpumap_ioc_##type *)0)->field) == (size),  \
		       #type "." #field)

NUMBER(GPUMAP_IOC_INFO, 0x8000bb40);
FIELD(info, abi_version, 0, 4);
FIELD(info, page_size, 4, 4);
FIELD(info, features, 8, 8);
FIELD(info, pool_size, 16, 8);
FIELD(info, pool_used, 24, 8);
FIELD(info, pool_waiting, 32, 8);
FIELD(info, largest_free, 40, 8);
FIELD(info, quota, 48, 8);
FIELD(info, quota_used, 56, 8);

NUMBER(GPUMAP_IOC_ALLOC, 0x4000bb41);
FIELD(alloc, size, 0, 8);
FIELD(alloc, align, 8, 8);
FIELD(alloc, flags, 16, 8);
FIELD(alloc, label, 24, 32);

NUMBER(GPUMAP_IOC_QUERY, 0x8000bb42);
FIELD(query, size, 0, 8);
FIELD(query, flags, 8, 8);
FIELD(query, id, 16, 8);
FIELD(query, phys, 24, 8);
FIELD(query, label, 32, 32);

NUMBER(GPUMAP_IOC_SHARE, 0x4000bb43);
FIELD(share, flags, 0, 8);

NUMBER(GPUMAP_IOC_EXPORT, 0x4000bb44);
FIELD(export, flags, 0, 8);

NUMBER(GPUMAP_IOC_NEXT, 0xc000bb45);
FIELD(next, id, 0, 8);
FIELD(next, flags, 8, 8);
FIELD(next, size, 16, 8);
FIELD(next, maps_offset, 24, 8);
FIELD(next, state, 32, 4);
FIELD(next, exports, 36, 4);
FIELD(next, uid, 40, 4);
FIELD(next, pid, 44, 4);
FIELD(next, label, 48, 32);

#endif
