// SPDX-License-Identifier: MIT
/*
 * An ordinary CUDA program, which knows nothing of gpumap.
 *
 *	vector_add [THREADS [LAUNCHES]]
 */
#include <cstdio>
#include <cstdlib>
#include <vector>

__global__ void vector_add(const float *a, const float *b, float *sum, int n)
{
	int i = blockIdx.x * blockDim.x + threadIdx.x;

	if (i < n)
		sum[i] = a[i] + b[i];
}

static void check(cudaError_t result)
{
	if (result == cudaSuccess)
		return;
	fprintf(stderr, "vector_add: %s\n", cudaGetErrorString(result));
	exit(1);
}

int main(int argc, char **argv)
{
	int n = argc > 1 ? atoi(argv[1]) : 1024, launches = argc > 2 ? atoi(argv[2]) : 3;
	int block = 256;
	double total = 0;
	float *device;

	if (n < 1 || n > 1 << 28 || launches < 1) {
		fprintf(stderr, "usage: vector_add [THREADS [LAUNCHES]]\n");
		return 2;
	}
	/* Exactly n threads, so that a probe's counts are easy to check. */
	while (n % block)
		block--;

	std::vector<float> host(3 * (size_t)n);
	size_t bytes = host.size() * sizeof(float);

	for (int i = 0; i < n; i++) {
		host[i] = i * 0.5f;
		host[n + i] = i % 7;
	}
	check(cudaMalloc(&device, bytes));
	check(cudaMemcpy(device, host.data(), bytes, cudaMemcpyHostToDevice));
	for (int i = 0; i < launches; i++) {
		vector_add<<<n / block, block>>>(device, device + n, device + 2 * n, n);
		check(cudaGetLastError());
	}
	check(cudaMemcpy(host.data(), device, bytes, cudaMemcpyDeviceToHost));

	for (int i = 0; i < n; i++) {
		if (host[2 * n + i] != host[i] + host[n + i]) {
			fprintf(stderr, "vector_add: element %d is wrong\n", i);
			return 1;
		}
		total += host[2 * n + i];
	}
	printf("%d launches of %d threads: the sums add up to %.1f\n", launches, n, total);
	return 0;
}
