// SPDX-License-Identifier: MIT
/*
 * The least that a program does with the library, in plain C.
 *
 *	cc hello.c $(pkg-config --cflags --libs gpumap) -o hello
 */
#include <err.h>
#include <stdio.h>

#include <gpumap.h>

int main(void)
{
	struct gpumap_buf *buf;
	void *on_gpu;

	if (gpumap_buf_alloc(8 << 20, NULL, &buf))
		errx(1, "%s", gpumap_last_error());
	printf("8 MiB at %p, from %s\n", gpumap_buf_ptr(buf),
	       gpumap_buf_backing(buf) == GPUMAP_BACKING_POOL ? "the pool" : "memfd");
	if (gpumap_buf_device_ptr(buf, &on_gpu))
		printf("not pinned: %s\n", gpumap_last_error());
	else
		printf("kernels find it at %p\n", on_gpu);
	return gpumap_buf_free(buf) != 0;
}
