/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note OR MIT */
/*
 * The ABI of /dev/gpumap. Each open is one buffer and the fd is its handle.
 * The first mmap sizes it, or GPUMAP_IOC_ALLOC before that.
 *
 * Structs only grow at the end. Their size travels in the ioctl number: a
 * shorter one is zero-extended, and a longer one must have a zero tail.
 */
#ifndef _UAPI_GPUMAP_IOCTL_H
#define _UAPI_GPUMAP_IOCTL_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define GPUMAP_DEVICE "/dev/gpumap"
#define GPUMAP_ABI_VERSION 1
#define GPUMAP_LABEL_SIZE 32

/* Sizes are in bytes. */
struct gpumap_ioc_info {
	__u32 abi_version;
	__u32 page_size;
	__aligned_u64 features;
	__aligned_u64 pool_size;
	__aligned_u64 pool_used; /* includes pool_waiting */
	__aligned_u64 pool_waiting; /* closed, but a driver still holds the pages */
	__aligned_u64 largest_free;
	__aligned_u64 quota; /* of the calling user; 0 is no limit */
	__aligned_u64 quota_used;
};

/*
 * Fails with ENOSPC when the pool is full, ERANGE when enough is free but no
 * run is that long, and EDQUOT when the user is over quota.
 */
struct gpumap_ioc_alloc {
	__aligned_u64 size; /* rounded up to whole pages */
	__aligned_u64 align; /* physical, a power of two; 0 is a page */
	__aligned_u64 flags; /* must be 0 */
	char label[GPUMAP_LABEL_SIZE]; /* NUL-terminated */
};

#define GPUMAP_QUERY_READ_ONLY (1ULL << 0)

struct gpumap_ioc_query {
	__aligned_u64 size; /* whole pages; 0 until the buffer is sized */
	__aligned_u64 flags; /* GPUMAP_QUERY_* */
	__aligned_u64 id;
	__aligned_u64 phys; /* 0 for an unprivileged caller */
	char label[GPUMAP_LABEL_SIZE];
};

#define GPUMAP_IOC_MAGIC 0xBB

#define GPUMAP_IOC_INFO _IOR(GPUMAP_IOC_MAGIC, 0x40, struct gpumap_ioc_info)
#define GPUMAP_IOC_ALLOC _IOW(GPUMAP_IOC_MAGIC, 0x41, struct gpumap_ioc_alloc)
#define GPUMAP_IOC_QUERY _IOR(GPUMAP_IOC_MAGIC, 0x42, struct gpumap_ioc_query)

#endif
