// SPDX-License-Identifier: MIT
/*
 * A program to probe, which does as its arguments say, in order, and then prints a checksum.
 *
 *	step N		launches step(N) over 2^20 threads
 *	small N		the same over 3 blocks of 50 threads
 *	streams N	the same as step, once on each of four streams
 *	shapes		launches a kernel with parameters of every kind
 *	sh COMMAND	waits for the GPU, then runs COMMAND
 *	reset, _exit, abort
 */
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <unistd.h>
#include <vector>

#define THREADS (1 << 20)

/* Some of a warp's threads leave early, and the rest meet at a barrier. */
__global__ void step(int number, unsigned int *out)
{
	__shared__ unsigned int seen[256];
	unsigned int i = blockIdx.x * blockDim.x + threadIdx.x;

	if (threadIdx.x % 5 == 4)
		return;
	seen[threadIdx.x] = i * 2654435761U + number;
	__syncthreads();
	out[i] += seen[threadIdx.x / 5 * 5];
}

struct triple {
	int a, b, c;
};

__global__ void shapes(char small, short medium, float real, triple three, long large,
		       unsigned int *out)
{
	*out += small + medium + (int)real + three.c + large;
}

static void check(cudaError_t result)
{
	if (result == cudaSuccess)
		return;
	fprintf(stderr, "target: %s\n", cudaGetErrorString(result));
	exit(1);
}

static unsigned int *allocate(void)
{
	unsigned int *out;

	check(cudaMalloc(&out, 4 * THREADS * sizeof(*out)));
	check(cudaMemset(out, 0, 4 * THREADS * sizeof(*out)));
	check(cudaDeviceSynchronize());
	return out;
}

int main(int argc, char **argv)
{
	std::vector<unsigned int> host(THREADS);
	unsigned int *out = allocate();
	uint64_t sum = 0;

	for (int i = 1; i < argc; i++) {
		std::string verb = argv[i];
		cudaStream_t stream;

		if (verb == "step") {
			step<<<THREADS / 256, 256>>>(atoi(argv[++i]), out);
		} else if (verb == "small") {
			step<<<3, 50>>>(atoi(argv[++i]), out);
		} else if (verb == "streams") {
			for (int s = 0; s < 4; s++) {
				check(cudaStreamCreate(&stream));
				step<<<THREADS / 256, 256, 0, stream>>>(atoi(argv[i + 1]),
									out + s * THREADS);
			}
			i++;
		} else if (verb == "shapes") {
			check(cudaMemcpy(out + 1, "seen", 4, cudaMemcpyHostToDevice));
			shapes<<<1, 1>>>(-3, 1234, 1.5f, triple{ 7, 8, 9 }, -(1L << 40), out);
		} else if (verb == "sh") {
			check(cudaDeviceSynchronize());
			if (system(argv[++i]))
				return 1;
		} else if (verb == "reset") {
			check(cudaDeviceReset());
			out = allocate();
		} else if (verb == "_exit") {
			_exit(0);
		} else {
			abort();
		}
		check(cudaGetLastError());
	}
	check(cudaMemcpy(host.data(), out, THREADS * sizeof(*out), cudaMemcpyDeviceToHost));
	for (unsigned int word : host)
		sum = sum * 31 + word;
	printf("checksum %llx\n", (unsigned long long)sum);
	return 0;
}
