// SPDX-License-Identifier: MIT
/*
 * Usage: alloc [--size MIB]
 *
 * gpumap's memory beside the driver's and malloc's: what an allocation costs, and how fast the CPU
 * and the GPU's copies get at it. Figures are medians, and the rivals take turns.
 */
#include <errno.h>

#include "library.cuh"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define REPEATS 15
#define PAIRS 31

static void driver_pair(size_t size)
{
	void *ptr;

	CUDA(cudaHostAlloc(&ptr, size, cudaHostAllocDefault));
	CUDA(cudaFreeHost(ptr));
}

static void gpumap_pair(size_t size)
{
	void *ptr;

	must(gpumap_alloc(size, NULL, &ptr));
	must(gpumap_free(ptr));
}

/* Microseconds for one allocation and its free, in batches of 5 ms or more. */
static double time_pair(void (*pair)(size_t), size_t size)
{
	std::vector<double> times;

	pair(size);
	for (long count = 1; times.size() < REPEATS;) {
		double time = time_of([&] {
			for (long i = 0; i < count; i++)
				pair(size);
		});

		if (time < 5e-3)
			count *= 2;
		else
			times.push_back(1e6 * time / count);
	}
	return median(times);
}

static void report_allocation(const char *name, size_t size)
{
	double cold = time_pair(driver_pair, size), warm, ours;
	void *theirs_live, *ours_live;

	CUDA(cudaHostAlloc(&theirs_live, 4 * KIB, cudaHostAllocDefault));
	must(gpumap_alloc(4 * KIB, NULL, &ours_live));
	warm = time_pair(driver_pair, size);
	ours = time_pair(gpumap_pair, size);
	CUDA(cudaFreeHost(theirs_live));
	must(gpumap_free(ours_live));
	printf("%-20s %9.3f %12.1f %9.0f x %12.2f %9.0f x\n", name, ours, cold, cold / ours, warm,
	       warm / ours);
}

static char *device_memory;

static void expect_filled(const char *memory, size_t size, char byte)
{
	if (memory[0] != byte || memcmp(memory, memory + 1, size - 1))
		errx(1, "the memory holds the wrong bytes");
}

/* Each of these returns seconds, and checks that @byte ends up in all of the memory. */
static double cpu_write(char *memory, size_t size, char byte)
{
	double time = time_of([&] { memset(memory, byte, size); });

	expect_filled(memory, size, byte);
	return time;
}

static double cpu_read(char *memory, size_t size, char byte)
{
	memset(memory, byte, size);
	return time_of([&] { expect_filled(memory, size, byte); });
}

static double copy_to_gpu(char *memory, size_t size, char byte)
{
	double time;

	memset(memory, byte, size);
	time = time_of(
		[&] { CUDA(cudaMemcpy(device_memory, memory, size, cudaMemcpyHostToDevice)); });
	memset(memory, ~byte, size);
	CUDA(cudaMemcpy(memory, device_memory, size, cudaMemcpyDeviceToHost));
	expect_filled(memory, size, byte);
	return time;
}

static double copy_from_gpu(char *memory, size_t size, char byte)
{
	double time;

	CUDA(cudaMemset(device_memory, byte, size));
	CUDA(cudaDeviceSynchronize());
	time = time_of(
		[&] { CUDA(cudaMemcpy(memory, device_memory, size, cudaMemcpyDeviceToHost)); });
	expect_filled(memory, size, byte);
	return time;
}

static void compare(const char *name, double (*time)(char *, size_t, char), char *ours,
		    const char *rival, char *theirs, size_t size)
{
	std::vector<double> our_times, their_times, ratios;
	static char byte;

	/* A shared machine's bandwidth drifts, so each ratio is of two neighbouring runs. */
	for (int i = 0; i < PAIRS; i++) {
		if (i % 2)
			their_times.push_back(time(theirs, size, ++byte));
		our_times.push_back(time(ours, size, ++byte));
		if (i % 2 == 0)
			their_times.push_back(time(theirs, size, ++byte));
		ratios.push_back(their_times[i] / our_times[i]);
	}
	printf("%-30s %7.1f %7.1f %7.3f  %s\n", name, 1e-9 * size / median(our_times),
	       1e-9 * size / median(their_times), median(ratios), rival);
}

static void report_access(size_t size)
{
	char *ours, *plain, *pinned;
	gpumap_buf *buf;
	int err;

	/* The pool may be smaller. */
	while ((err = gpumap_buf_alloc(size, NULL, &buf)) && size > MIB &&
	       (err == -ENOSPC || err == -ERANGE || err == -EDQUOT))
		size /= 2;
	must(err);
	ours = (char *)gpumap_buf_ptr(buf);
	plain = (char *)malloc(size);
	if (!plain)
		errx(1, "out of memory");
	CUDA(cudaHostAlloc(&pinned, size, cudaHostAllocDefault));
	CUDA(cudaMalloc(&device_memory, size));

	printf("\nGB/s over %4zu MiB %19s %7s %7s\n", size / MIB, "gpumap", "rival", "ratio");
	compare("CPU writes, not registered", cpu_write, ours, "malloc", plain, size);
	compare("CPU reads, not registered", cpu_read, ours, "malloc", plain, size);
	must(gpumap_buf_register(buf));
	compare("CPU writes, registered", cpu_write, ours, "malloc", plain, size);
	compare("CPU reads, registered", cpu_read, ours, "malloc", plain, size);
	compare("copy to the GPU", copy_to_gpu, ours, "cudaHostAlloc", pinned, size);
	compare("copy from the GPU", copy_from_gpu, ours, "cudaHostAlloc", pinned, size);

	CUDA(cudaFree(device_memory));
	CUDA(cudaFreeHost(pinned));
	free(plain);
	must(gpumap_buf_free(buf));
}

int main(int argc, char **argv)
{
	size_t size = 64 * MIB;

	if (argc == 3 && !strcmp(argv[1], "--size"))
		size = parse_count(argv[2], 16384) * MIB;
	else if (argc != 1)
		errx(2, "usage: alloc [--size MIB]");
	start_on_gpu();
	printf("%-20s %9s %24s %24s\n", "allocate + free, us", "gpumap", "cudaHostAlloc, cold",
	       "with another live");
	report_allocation("4 KiB", 4 * KIB);
	report_allocation("2 MiB", 2 * MIB);
	report_access(size);
	return 0;
}
