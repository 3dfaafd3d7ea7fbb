// SPDX-License-Identifier: MIT
/*
 * Usage: accesses gpumap|ncu ROW, under that tool, which is to take only the kernel probed_add.
 *
 * Times a vector add whose accesses are counted. It checks its own results, and says what gpumap's must be.
 */
#include <chrono>

#include "../library.cuh"
#include "records.h"

#define THREADS (1U << 24)
#define BLOCK 256
#define TURNS 21
#define LAUNCHES 10
#define NCU_TURNS 5

typedef void (*kernel_fn)(const float *a, const float *b, float *c, uint32_t count);

static float *a, *b, *c;
static __device__ uint32_t wrong_sums;

#define ADD(name)                                                                             \
	static __global__ void name(const float *a, const float *b, float *c, uint32_t count) \
	{                                                                                     \
		uint32_t i = blockIdx.x * blockDim.x + threadIdx.x;                           \
                                                                                              \
		if (i < count)                                                                \
			c[i] = a[i] + b[i];                                                   \
	}

ADD(bare_add)
ADD(probed_add)

static __global__ void fill(float *a, float *b)
{
	uint32_t i = blockIdx.x * blockDim.x + threadIdx.x;

	a[i] = i % 1013;
	b[i] = i % 509 * 0.5f;
}

/* Also spoils the sums, so that the next kernel has to write them. */
static __global__ void check_sums(const float *a, const float *b, float *c)
{
	uint32_t i = blockIdx.x * blockDim.x + threadIdx.x;

	if (c[i] != a[i] + b[i])
		wrong_sums = 1;
	c[i] = -1;
}

/* Microseconds for each launch. The first is not timed: it keeps the GPU busy while the rest are queued. */
static double time_on_gpu(kernel_fn kernel)
{
	cudaEvent_t start, end;
	float ms;

	CUDA(cudaEventCreate(&start));
	CUDA(cudaEventCreate(&end));
	for (int i = 0; i <= LAUNCHES; i++) {
		kernel<<<THREADS / BLOCK, BLOCK>>>(a, b, c, THREADS);
		if (!i)
			CUDA(cudaEventRecord(start));
	}
	CUDA(cudaEventRecord(end));
	check_sums<<<THREADS / BLOCK, BLOCK>>>(a, b, c);
	CUDA(cudaDeviceSynchronize());
	CUDA(cudaEventElapsedTime(&ms, start, end));
	CUDA(cudaEventDestroy(start));
	CUDA(cudaEventDestroy(end));
	return 1e3 * ms / LAUNCHES;
}

/* Nsight Compute does its work inside the launch. */
static double time_on_host(void)
{
	auto start = std::chrono::steady_clock::now();

	probed_add<<<THREADS / BLOCK, BLOCK>>>(a, b, c, THREADS);
	CUDA(cudaDeviceSynchronize());
	return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
		.count();
}

static void time_variants(const char *row)
{
	static const char *const names[] = { "bare", "control", "gpumap" };
	unsigned long long accesses = 3ULL * THREADS * (TURNS + 1) * (LAUNCHES + 1);

	for (int turn = 0; turn <= TURNS; turn++) {
		for (int i = turn; i < turn + 3; i++) {
			double us = time_on_gpu(i % 3 == 2 ? probed_add : bare_add);

			if (turn)
				put_sample(row, 0, names[i % 3], us, 0);
		}
	}
	if (strstr(row, "coalesce"))
		expect_member("accesses", "moved", accesses * sizeof(float));
	else
		expect_member("accesses", "global", accesses);
}

int main(int argc, char **argv)
{
	uint32_t wrong;

	if (argc != 3)
		errx(2, "usage: accesses gpumap|ncu ROW");
	for (float **vector : { &a, &b, &c })
		CUDA(cudaMalloc(vector, THREADS * sizeof(float)));
	fill<<<THREADS / BLOCK, BLOCK>>>(a, b);
	if (!strcmp(argv[1], "ncu")) {
		time_on_host();
		for (int turn = 0; turn < NCU_TURNS; turn++)
			put_sample(argv[2], 0, "ncu", time_on_host(), 0);
		check_sums<<<THREADS / BLOCK, BLOCK>>>(a, b, c);
	} else {
		time_variants(argv[2]);
	}
	CUDA(cudaMemcpyFromSymbol(&wrong, wrong_sums, sizeof(wrong)));
	if (wrong)
		errx(1, "row %s: a sum is wrong", argv[2]);
	return 0;
}
