// SPDX-License-Identifier: MIT
/* A buffer from gpumap.ko with no library: open, mmap, cudaHostRegister. Usage: bare [DEVICE] */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define COUNT (1 << 20)

static __global__ void add_index(int *numbers)
{
	int i = blockIdx.x * blockDim.x + threadIdx.x;

	numbers[i] += i;
}

static void check(cudaError_t result, const char *what)
{
	if (result != cudaSuccess)
		errx(1, "cannot %s: %s", what, cudaGetErrorString(result));
}

int main(int argc, char **argv)
{
	const char *path = argc > 1 ? argv[1] : "/dev/gpumap";
	size_t size = COUNT * sizeof(int);
	int *numbers, *on_gpu;
	int fd = open(path, O_RDWR);

	if (fd < 0)
		err(1, "cannot open %s (is gpumap.ko loaded?)", path);
	/* Each open is one buffer, and the first mmap sizes it. */
	numbers = (int *)mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (numbers == MAP_FAILED)
		err(1, "cannot map %zu bytes", size);
	for (int i = 0; i < COUNT; i++)
		numbers[i] = 7;

	check(cudaHostRegister(numbers, size, cudaHostRegisterMapped), "register the buffer");
	check(cudaHostGetDevicePointer(&on_gpu, numbers, 0), "get its device pointer");
	add_index<<<COUNT / 256, 256>>>(on_gpu);
	check(cudaGetLastError(), "launch the kernel");
	check(cudaDeviceSynchronize(), "run the kernel");
	for (int i = 0; i < COUNT; i++)
		if (numbers[i] != 7 + i)
			errx(1, "number %d is %d", i, numbers[i]);
	printf("the GPU changed %d numbers in place in %s\n", COUNT, path);

	check(cudaHostUnregister(numbers), "unregister the buffer");
	munmap(numbers, size);
	close(fd);
	return 0;
}
