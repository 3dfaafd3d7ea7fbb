/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note OR MIT */
/*
 * /dev/gpumap_test stands in for a GPU driver in test guests. Pins and
 * fragmentation belong to the open file, and end when it is closed.
 */
#ifndef GPUMAP_TEST_H
#define GPUMAP_TEST_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define GPUMAP_TEST_DEVICE "/dev/gpumap_test"

enum gpumap_test_method {
	GPUMAP_TEST_PIN_LONGTERM, /* discrete GPUs: pin_user_pages(FOLL_WRITE | FOLL_LONGTERM) */
	GPUMAP_TEST_PIN_SHORT, /* Thor: pin_user_pages(FOLL_WRITE) */
	GPUMAP_TEST_PIN_NVMAP, /* Xavier, Orin: get_user_pages(FOLL_FORCE | FOLL_WRITE) */
	GPUMAP_TEST_PIN_METHODS,
};

struct gpumap_test_pin {
	__aligned_u64 addr; /* page-aligned */
	__aligned_u64 size; /* rounded up to whole pages */
	__u32 method; /* enum gpumap_test_method */
	__u32 handle; /* out; never 0 */
	__aligned_u64 phys; /* out: of the first page */
	__aligned_u64 runs; /* out: physically contiguous pieces */
	__aligned_u64 cacheable; /* out: 1 if the mapping has the attributes of ordinary memory */
};

struct gpumap_test_unpin {
	__u32 handle;
};

/* Copies between @data and the pinned pages, as a device would: past the page tables. */
struct gpumap_test_io {
	__aligned_u64 data;
	__aligned_u64 offset;
	__aligned_u64 size;
	__u32 handle;
	__u32 reserved;
};

/* Leaves most memory free, but in no run of 16 pages, by holding one page of each. */
struct gpumap_test_fragment {
	__aligned_u64 held; /* out: bytes */
};

#define GPUMAP_TEST_IOC_PIN _IOWR(0xBB, 0xF0, struct gpumap_test_pin)
#define GPUMAP_TEST_IOC_UNPIN _IOW(0xBB, 0xF1, struct gpumap_test_unpin)
#define GPUMAP_TEST_IOC_READ _IOW(0xBB, 0xF2, struct gpumap_test_io)
#define GPUMAP_TEST_IOC_WRITE _IOW(0xBB, 0xF3, struct gpumap_test_io)
#define GPUMAP_TEST_IOC_FRAGMENT _IOR(0xBB, 0xF4, struct gpumap_test_fragment)

#endif
