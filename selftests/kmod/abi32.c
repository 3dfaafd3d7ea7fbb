// SPDX-License-Identifier: MIT
/* A 32-bit x86 client. It has no C library, since Debian's conflicts with the cross compilers. */
#include "abi_layout.h"

enum {
	SYS32_EXIT = 1,
	SYS32_OPEN = 5,
	SYS32_IOCTL = 54,
	READ_WRITE = 2
};

static long syscall32(long number, long first, long second, const void *third)
{
	__asm__ volatile("int $0x80"
			 : "+a"(number)
			 : "b"(first), "c"(second), "d"(third)
			 : "memory");
	return number;
}

static int allocates_and_queries(void)
{
	static const struct gpumap_ioc_alloc alloc = { .size = 4097, .label = "32" };
	static struct gpumap_ioc_query query;
	long fd = syscall32(SYS32_OPEN, (long)GPUMAP_DEVICE, READ_WRITE, 0);

	return !syscall32(SYS32_IOCTL, fd, GPUMAP_IOC_ALLOC, &alloc) &&
	       !syscall32(SYS32_IOCTL, fd, GPUMAP_IOC_QUERY, &query) && query.size == 8192 &&
	       query.label[0] == '3' && query.label[1] == '2';
}

void start(void);
void start(void)
{
	syscall32(SYS32_EXIT, !allocates_and_queries(), 0, 0);
}
