/* SPDX-License-Identifier: MIT */
/* What the library's benchmarks share. */
#ifndef BENCH_LIBRARY_CUH
#define BENCH_LIBRARY_CUH

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <algorithm>
#include <vector>

#include <gpumap.h>

#define EXIT_SKIPPED 4

#define CUDA(call) check_cuda(call, #call)

static inline void check_cuda(cudaError_t result, const char *call)
{
	if (result != cudaSuccess)
		errx(1, "%s: %s", call, cudaGetErrorString(result));
}

static inline void must(int err)
{
	if (err)
		errx(1, "%s", gpumap_last_error());
}

static inline double seconds(clockid_t clock = CLOCK_MONOTONIC)
{
	timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec + now.tv_nsec * 1e-9;
}

template <typename Work> static double time_of(Work work)
{
	double start = seconds();

	work();
	return seconds() - start;
}

static inline double median(std::vector<double> values)
{
	std::sort(values.begin(), values.end());
	return values[values.size() / 2];
}

static inline unsigned int parse_count(const char *text, unsigned int limit)
{
	char *end;
	unsigned long count = strtoul(text, &end, 10);

	if (*end || !count || count > limit)
		errx(2, "'%s' is not a number from 1 to %u", text, limit);
	return count;
}

/* Says what the figures are of. */
static inline cudaDeviceProp start_on_gpu(void)
{
	cudaError_t result = cudaSetDevice(0);
	cudaDeviceProp gpu;
	gpumap_buf *buf;

	if (result != cudaSuccess)
		errx(EXIT_SKIPPED, "skipped: no GPU: %s", cudaGetErrorString(result));
	CUDA(cudaFree(0));
	CUDA(cudaGetDeviceProperties(&gpu, 0));
	must(gpumap_buf_alloc(1, NULL, &buf));
	printf("%s, over %s\n", gpu.name, gpumap_buf_fallback(buf) ? "memfd" : "the pool");
	must(gpumap_buf_free(buf));
	return gpu;
}

#endif
