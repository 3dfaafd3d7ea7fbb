// SPDX-License-Identifier: MIT
/* A module with a variable, which a copy of it would not share. */
#include "../attach/runtime.cuh"

__device__ unsigned long long total;

__global__ void tally()
{
	atomicAdd(&total, 1);
}

bool tally_is_right(unsigned long long steps, cudaStream_t stream)
{
	unsigned long long seen;

	tally<<<1, BLOCK, 0, stream>>>();
	CHECK(cudaMemcpyFromSymbolAsync(&seen, total, sizeof(seen), 0, cudaMemcpyDeviceToHost,
					stream));
	CHECK(cudaStreamSynchronize(stream));
	return seen == steps * BLOCK;
}
