// SPDX-License-Identifier: MIT
/* The driver program's kernel, for nvcc to wrap in each kind of image, and two more with long names. */
extern "C" __global__ void add(int number, unsigned int *out)
{
	out[blockIdx.x * blockDim.x + threadIdx.x] += number;
}

namespace filters
{
template <typename T, int taps> __global__ void blur(T *data)
{
	data[threadIdx.x] *= taps;
}

template __global__ void blur<float, 3>(float *);
template __global__ void blur<int, 5>(int *);
} // namespace filters
