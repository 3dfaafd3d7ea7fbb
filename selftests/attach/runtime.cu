// SPDX-License-Identifier: MIT
/* A program on the CUDA runtime. It runs the jobs that its arguments name, and prints a checksum. */
#include <cooperative_groups.h>
#include <cstring>
#include <thread>
#include <vector>

#include "runtime.cuh"

__device__ unsigned int salt = 7;
__constant__ float weights[4];

/* Early returns, a barrier, dynamic shared memory, globals, and arithmetic that may fuse. */
__global__ void __launch_bounds__(BLOCK) early(int number, unsigned int *out)
{
	extern __shared__ float seen[];
	unsigned int i = blockIdx.x * blockDim.x + threadIdx.x;

	seen[threadIdx.x] = weights[i % 4] * i + 0.1f * number;
	__syncthreads();
	if (i % 5 == 4)
		return;
	out[i] += __float_as_uint(seen[BLOCK - 1 - threadIdx.x] * weights[1] + seen[0]) + salt;
}

__device__ __noinline__ void leave_if(bool leave)
{
	if (leave)
		asm volatile("exit;");
}

__device__ __noinline__ unsigned int after_leaving(unsigned int i, int every)
{
	leave_if(i % every == 0);
	return i * 3;
}

namespace jobs
{
template <int every> __global__ void quits(int number, unsigned int *out)
{
	unsigned int i = blockIdx.x * blockDim.x + threadIdx.x;

	out[i] += after_leaving(i, every) + number;
}
} // namespace jobs

__global__ void wide(int number, unsigned int *out)
{
	out[blockIdx.x * blockDim.x + threadIdx.x] += number;
}

__global__ void together(int number, unsigned int *out)
{
	cooperative_groups::grid_group grid = cooperative_groups::this_grid();
	unsigned int i = grid.thread_rank(), opposite;

	out[i] = i * number;
	grid.sync();
	opposite = out[grid.size() - 1 - i];
	grid.sync();
	out[i] += 3 * opposite;
}

__global__ void waits(int microseconds, unsigned int *out)
{
	unsigned long long start, now;

	asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
	do {
		asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
	} while (now - start < microseconds * 1000ULL);
	*out += 1;
}

__global__ void gather(int stride, unsigned int *out)
{
	unsigned int i = blockIdx.x * blockDim.x + threadIdx.x;

	out[WORDS / 2 + i] = out[i * stride] + i;
}

__device__ __noinline__ unsigned short peek(const unsigned short *anywhere)
{
	return *anywhere;
}

/* One access of each kind, each with a width of its own. One block. */
__global__ void kinds(int number, unsigned int *out)
{
	__shared__ __align__(1024) unsigned int tile[BLOCK];
	unsigned int i = threadIdx.x, low, high;
	uint4 four = ((uint4 *)out)[i];

	tile[i] = four.x + four.y + four.z + four.w + i;
	__syncthreads();
	low = peek((unsigned short *)&tile[i]) + peek((unsigned short *)out + i);
	/* A predicated store, in the middle of a chain of carries. */
	asm volatile(
		"{ .reg .pred odd; .reg .b64 to; setp.ne.u32 odd, %3, 0; cvta.to.global.u64 to, %4;\n"
		"add.cc.u32 %0, %2, 0xffffffc0; @!odd st.global.u8 [to+-1], %2; addc.u32 %1, 0, 0; }"
		: "=r"(low), "=r"(high)
		: "r"(low), "r"(i & 1), "l"((char *)out + 4097 + i));
	atomicAdd((unsigned long long *)out + 1024, low + high * number);
}

static void run_early(unsigned int *out)
{
	const float values[] = { 0.3f, 1.7f, 2.9f, 4.1f };
	unsigned int value = 11;

	CHECK(cudaMemcpyToSymbol(weights, values, sizeof(values)));
	early<<<BLOCKS, BLOCK, BLOCK * sizeof(float)>>>(1, out);
	CHECK(cudaMemcpyToSymbol(salt, &value, sizeof(value)));
	CHECK(cudaFuncSetAttribute(early, cudaFuncAttributeMaxDynamicSharedMemorySize, 60000));
	early<<<BLOCKS, BLOCK, 60000>>>(2, out);
}

static void run_quits(unsigned int *out)
{
	jobs::quits<2><<<BLOCKS, BLOCK>>>(1, out);
	jobs::quits<3><<<2 * BLOCKS, BLOCK>>>(1, out);
}

/* As many blocks as the GPU holds of a kernel with few registers, without asking about this one. */
static void run_together(unsigned int *out)
{
	int number = 5, sms, threads;
	void *params[] = { &number, &out };

	CHECK(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0));
	CHECK(cudaDeviceGetAttribute(&threads, cudaDevAttrMaxThreadsPerMultiProcessor, 0));
	CHECK(cudaLaunchCooperativeKernel((void *)together, sms * (threads / 512), 256, params));
}

/* Eight threads, each with 200 launches on a stream of its own. */
static void run_threads(unsigned int *out)
{
	std::vector<std::thread> threads;

	for (int t = 0; t < 8; t++)
		threads.emplace_back([=] {
			cudaStream_t stream;

			CHECK(cudaStreamCreate(&stream));
			for (int i = 0; i < 200; i++)
				wide<<<1, 32, 0, stream>>>(i, out + 32 * t);
			CHECK(cudaStreamSynchronize(stream));
		});
	for (std::thread &thread : threads)
		thread.join();
}

static void run_refused(unsigned int *out)
{
	wide<<<1, 1024, 1 << 20>>>(1, out);
	if (cudaGetLastError() == cudaSuccess)
		exit(1);
	wide<<<1, 1>>>(2, out);
}

static const struct {
	const char *name;
	void (*run)(unsigned int *out);
} all_jobs[] = {
	{ "early", run_early },
	{ "quits", run_quits },
	{ "wide", [](unsigned int *out) { wide<<<BLOCKS, 1024>>>(3, out); } },
	{ "together", run_together },
	{ "waits", [](unsigned int *out) { waits<<<1, 1>>>(20000, out); } },
	{ "coalesced", [](unsigned int *out) { gather<<<BLOCKS, BLOCK>>>(1, out); } },
	{ "strided", [](unsigned int *out) { gather<<<BLOCKS, BLOCK>>>(8, out); } },
	{ "kinds", [](unsigned int *out) { kinds<<<1, BLOCK>>>(1000, out); } },
	{ "threads", run_threads },
	{ "refused", run_refused },
	{ "replay", run_replay },
	{ "update", run_update },
	{ "built", run_built },
	{ "conditional", run_conditional },
	{ "dependent", run_dependent },
};

int main(int argc, char **argv)
{
	std::vector<unsigned int> host(WORDS);
	unsigned long long sum = 0;
	unsigned int *out;

	CHECK(cudaMalloc(&out, WORDS * sizeof(*out)));
	CHECK(cudaMemset(out, 0, WORDS * sizeof(*out)));
	for (int i = 1; i < argc; i++) {
		int found = 0;

		CHECK(cudaDeviceSynchronize());
		for (const auto &job : all_jobs)
			if (!strcmp(job.name, argv[i]) && ++found)
				job.run(out);
		CHECK(found ? cudaGetLastError() : cudaErrorInvalidValue);
	}
	CHECK(cudaDeviceSynchronize());
	CHECK(cudaMemcpy(host.data(), out, WORDS * sizeof(*out), cudaMemcpyDeviceToHost));
	for (unsigned int word : host)
		sum = sum * 31 + word;
	printf("checksum %llx\n", sum);
	return 0;
}
