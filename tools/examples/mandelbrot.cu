// SPDX-License-Identifier: MIT
/*
 * An ordinary CUDA program with two faults for the ready-made probes to find. Blocks inside the set
 * run far longer than the rest, which leaves a tail, and `mirror` reads down columns.
 *
 *	mandelbrot [FRAMES]
 */
#include <cstdio>
#include <cstdlib>
#include <vector>

constexpr int SIDE = 1024, TILE = 32, LIMIT = 4000;

__global__ void iterate(int *counts)
{
	int column = blockIdx.x * TILE + threadIdx.x, row = blockIdx.y * TILE + threadIdx.y, n = 0;
	float re = 2.6f * column / SIDE - 2, im = 2.6f * row / SIDE - 1.3f, x = 0, y = 0;

	for (; n < LIMIT && x * x + y * y < 4; n++) {
		float next = x * x - y * y + re;

		y = 2 * x * y + im;
		x = next;
	}
	counts[row * SIDE + column] = n;
}

__global__ void mirror(int *image, const int *counts)
{
	int column = blockIdx.x * TILE + threadIdx.x, row = blockIdx.y * TILE + threadIdx.y;

	image[row * SIDE + column] = counts[column * SIDE + row];
}

static void check(cudaError_t result)
{
	if (result == cudaSuccess)
		return;
	fprintf(stderr, "mandelbrot: %s\n", cudaGetErrorString(result));
	exit(1);
}

int main(int argc, char **argv)
{
	int frames = argc > 1 ? atoi(argv[1]) : 10, inside = 0, *counts, *image;
	dim3 grid(SIDE / TILE, SIDE / TILE), block(TILE, TILE);
	std::vector<int> host(SIDE * SIDE);
	size_t bytes = host.size() * sizeof(int);

	if (frames < 1) {
		fprintf(stderr, "usage: mandelbrot [FRAMES]\n");
		return 2;
	}
	check(cudaMalloc(&counts, bytes));
	check(cudaMalloc(&image, bytes));
	for (int frame = 0; frame < frames; frame++) {
		iterate<<<grid, block>>>(counts);
		mirror<<<grid, block>>>(image, counts);
		check(cudaGetLastError());
	}
	check(cudaMemcpy(host.data(), image, bytes, cudaMemcpyDeviceToHost));
	for (int count : host)
		inside += count == LIMIT;
	printf("%d points are in the set\n", inside);
	return 0;
}
