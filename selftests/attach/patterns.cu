// SPDX-License-Identifier: MIT
// Usage: patterns [float | half | bfloat16 | double | constant | linger]
//
// Kernels with well-known faults in how they reach memory. A comment names the line that is to blame.
// With an argument, they also make a NaN of that kind, or one runs for a second.
#include <cstdio>
#include <cstring>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <vector>

#define BLOCKS 256
#define THREADS 256
#define COUNT (BLOCKS * THREADS)
#define TILE 32
#define SIDE 256
#define PLANTED 12345

static __device__ __forceinline__ unsigned int me()
{
	return blockIdx.x * THREADS + threadIdx.x;
}

static __device__ __forceinline__ unsigned int scatter(unsigned int i)
{
	i *= 2654435761u;
	return (i ^ i >> 15) * 2246822519u >> 16;
}

__global__ void dense(const float *in, float *out)
{
	out[me()] = in[me()] + 1;
}

__global__ void strided(const float *in, float *out)
{
	float near = in[me()];
	float far = __ldg(&in[8 * me() + 1]); // sectors of strided

	out[me()] = near + far;
}

__global__ void shifted(const float *in, float *out)
{
	float value = in[me()];

	out[me() + 1] = value * 2; // sectors of shifted
}

__global__ void gathers(const float *in, float *out)
{
	float value = in[scatter(me())]; // sectors of gathers

	out[me()] = value + in[blockIdx.x];
}

__global__ void quads(const float *in, float *out)
{
	float4 value = ((const float4 *)in)[2 * me()]; // sectors of quads

	((float4 *)out)[me()] = make_float4(value.w, value.z, value.y + 1, value.x);
}

__global__ void ragged(const float *in, float *out)
{
	float sum = 0;

#pragma unroll 1
	for (unsigned int i = 0; i < scatter(me()) % 8; i++)
		sum += in[4 * me() + i]; // sectors of ragged
	out[me()] = sum;
}

__global__ void counts(const float *in, float *out)
{
	atomicAdd(&out[scatter(me()) % 64 * 4], in[me()]); // sectors of counts
}

template <int PADDING> static __device__ __forceinline__ void turn_tile(const float *in, float *out)
{
	__shared__ float tile[TILE][TILE + PADDING];
	unsigned int x = threadIdx.x % TILE, across = blockIdx.x % 8 * TILE,
		     down = blockIdx.x / 8 % 8 * TILE;

	for (unsigned int y = threadIdx.x / TILE; y < TILE; y += THREADS / TILE)
		tile[y][x] = in[(down + y) * SIDE + across + x];
	__syncthreads();
	for (unsigned int y = threadIdx.x / TILE; y < TILE; y += THREADS / TILE)
		out[(across + y) * SIDE + down + x] = tile[x][y]; // banks of transposes
}

__global__ void transposes(const float *in, float *out)
{
	turn_tile<0>(in, out);
}

__global__ void padded(const float *in, float *out)
{
	turn_tile<1>(in, out);
}

__global__ void reduces(const float *in, float *out)
{
	__shared__ volatile float sums[THREADS];

	sums[threadIdx.x] = in[me()];
	for (unsigned int step = 1; step < THREADS; step *= 2) {
		unsigned int at = 2 * step * threadIdx.x;

		__syncthreads();
		if (at < THREADS)
			sums[at] = sums[at] + sums[at + step]; // banks of reduces
	}
	if (!threadIdx.x)
		out[blockIdx.x] = sums[0];
}

template <typename T> static __device__ __forceinline__ void look_up(const float *in, float *out)
{
	__shared__ T table[THREADS];

	table[threadIdx.x] = ((const T *)in)[me()];
	__syncthreads();
	((T *)out)[me()] = table[scatter(me()) % THREADS]; // banks of words, pairs, rows, bytes
}

__global__ void words(const float *in, float *out)
{
	look_up<float>(in, out);
}

__global__ void pairs(const float *in, float *out)
{
	look_up<float2>(in, out);
}

__global__ void rows(const float *in, float *out)
{
	look_up<float4>(in, out);
}

__global__ void bytes(const float *in, float *out)
{
	look_up<char>(in, out);
}

__global__ void walks(const float *in, float *out)
{
	__shared__ float table[4 * THREADS];
	float sum = 0;

	for (unsigned int i = threadIdx.x; i < 4 * THREADS; i += THREADS)
		table[i] = in[i];
	__syncthreads();
#pragma unroll 1
	for (unsigned int i = 0; i < scatter(me()) % 8; i++)
		sum += table[(4 * threadIdx.x + i) % (4 * THREADS)]; // banks of walks
	out[me()] = sum;
}

__global__ void bins(const float *in, float *out)
{
	__shared__ int table[THREADS];

	table[threadIdx.x] = 0;
	__syncthreads();
	atomicAdd(&table[scatter(me()) % THREADS], (int)in[me()]); // banks of bins
	__syncthreads();
	out[me()] = table[threadIdx.x];
}

__global__ void stages(const float *in, float *out)
{
#if __CUDA_ARCH__ >= 800
	__shared__ float4 tile[THREADS];
	unsigned int base = __cvta_generic_to_shared(tile), a, b, c, d;

	asm volatile("cp.async.cg.shared.global [%0], [%1], 16; cp.async.wait_all;"
		     :
		     : "r"(base + 16 * threadIdx.x), "l"(in + 4 * me())
		     : "memory");
	__syncthreads();
	asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
		     : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
		     : "r"(base + 64 * (threadIdx.x % 32)));
	((unsigned int *)out)[me()] = a ^ b ^ c ^ d;
#endif
}

// These have the bits of a NaN and of an infinity, and are neither.
__global__ void integers(const float *in, float *out)
{
	((int *)out)[me()] = -(int)in[me()] - 1;
	((short *)out)[2 * COUNT + me()] = 0x7f00 + (me() & 0xff);
}

template <typename T> __global__ void divides(const float *in, T *out, unsigned int bad)
{
	float below = me() == bad ? 0 : 2;

	out[me()] = (T)(in[me()] * below / below); // the first NaN
}

template <typename T> __global__ void spreads(T *data)
{
	data[COUNT + me()] = data[me() / 2] + data[me()]; // a later NaN
}

__global__ void plants(float *out, unsigned int bad)
{
	if (me() == bad)
		out[me()] = NAN; // a constant NaN
}

__global__ void lingers(const volatile float *in, float *out)
{
	unsigned long long start, now, loads = 0;

	asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
	do {
		loads += in[0] == 0;
		asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
	} while (now - start < 1000000000);
	*(unsigned long long *)out = loads;
}

static int linger(const float *in, float *out)
{
	unsigned long long loads;

	lingers<<<1, 1>>>(in, out);
	return cudaDeviceSynchronize() ||
	       cudaMemcpy(&loads, out, sizeof(loads), cudaMemcpyDeviceToHost) ||
	       printf("loads %llu\n", loads) < 0;
}

template <typename T> static void compute(const float *in, float *out, bool spoil)
{
	divides<<<BLOCKS, THREADS>>>(in, (T *)out, spoil ? PLANTED : COUNT);
	spreads<<<BLOCKS, THREADS>>>((T *)out);
}

int main(int argc, char **argv)
{
	void (*const kernels[])(const float *, float *) = {
		dense, strided, shifted, gathers, quads, ragged,   transposes, padded, reduces,
		words, pairs,	rows,	 bytes,	  walks, integers, counts,     bins,   stages
	};
	const char *kind = argc > 1 ? argv[1] : "";
	std::vector<float> numbers(8 * COUNT);
	float *in, *out;

	for (size_t i = 0; i < numbers.size(); i++)
		numbers[i] = i % 509;
	cudaMalloc(&in, 32 * COUNT);
	cudaMalloc(&out, 32 * COUNT);
	cudaMemcpy(in, numbers.data(), 32 * COUNT, cudaMemcpyHostToDevice);
	cudaMemset(out, 0, 32 * COUNT);
	if (!strcmp(kind, "linger"))
		return linger(in, out);
	for (auto kernel : kernels) {
		unsigned long long sum = 0;

		kernel<<<BLOCKS, THREADS>>>(in, out);
		if (cudaMemcpy(numbers.data(), out, 32 * COUNT, cudaMemcpyDeviceToHost))
			return 1;
		for (size_t i = 0; i < 32 * COUNT; i++)
			sum = sum * 31 + ((unsigned char *)numbers.data())[i];
		printf("checksum %016llx\n", sum);
	}
	compute<float>(in, out, !strcmp(kind, "float"));
	compute<__half>(in, out, !strcmp(kind, "half"));
	compute<__nv_bfloat16>(in, out, !strcmp(kind, "bfloat16"));
	compute<double>(in, out, !strcmp(kind, "double"));
	plants<<<BLOCKS, THREADS>>>(out, strcmp(kind, "constant") ? COUNT : PLANTED);
	return cudaDeviceSynchronize();
}
