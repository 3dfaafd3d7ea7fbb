// SPDX-License-Identifier: MIT
/*
 * A softmax over the columns of a matrix, with two faults for the ready-made probes to find. The tile
 * in `transpose` has no padding, and `exponentiate` does not subtract the largest score first.
 */
#include <cmath>
#include <cstdio>
#include <vector>

constexpr int SIDE = 1024, TILE = 32;

__global__ void transpose(float *rows, const float *columns)
{
	__shared__ float tile[TILE][TILE];
	int x = threadIdx.x, y = threadIdx.y, left = blockIdx.x * TILE, top = blockIdx.y * TILE;

	tile[y][x] = columns[(top + y) * SIDE + left + x];
	__syncthreads();
	rows[(left + y) * SIDE + top + x] = tile[x][y];
}

__global__ void exponentiate(float *rows)
{
	int at = blockIdx.x * SIDE + threadIdx.x;

	rows[at] = expf(rows[at]);
}

__global__ void normalise(float *shares, const float *rows)
{
	int start = blockIdx.x * SIDE;
	float sum = 0;

	for (int i = 0; i < SIDE; i++)
		sum += rows[start + i];
	shares[start + threadIdx.x] = rows[start + threadIdx.x] / sum;
}

int main()
{
	std::vector<float> host(SIDE * SIDE);
	size_t bytes = host.size() * sizeof(float);
	float *scores, *rows;
	int spoilt = 0;

	for (size_t i = 0; i < host.size(); i++)
		host[i] = i % 400000 ? i % 7 : 100;
	if (!cudaMalloc(&scores, bytes) && !cudaMalloc(&rows, bytes)) {
		cudaMemcpy(scores, host.data(), bytes, cudaMemcpyHostToDevice);
		transpose<<<dim3(SIDE / TILE, SIDE / TILE), dim3(TILE, TILE)>>>(rows, scores);
		exponentiate<<<SIDE, SIDE>>>(rows);
		normalise<<<SIDE, SIDE>>>(scores, rows);
		cudaMemcpy(host.data(), scores, bytes, cudaMemcpyDeviceToHost);
	}
	if (cudaError_t error = cudaGetLastError()) {
		fprintf(stderr, "softmax: %s\n", cudaGetErrorString(error));
		return 1;
	}
	for (float share : host)
		spoilt += std::isnan(share);
	printf("%d results are not numbers\n", spoilt);
	return 0;
}
