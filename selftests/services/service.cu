// SPDX-License-Identifier: MIT
/*
 * A service that is never idle: each of its threads launches, captures and replays on a stream of its
 * own, and checks every result. It answers each line of its input once all have made another step.
 * The line "endless" starts a kernel that runs until the line "release", and "late" launches one that
 * nothing else does.
 */
#include <atomic>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

#include "../attach/runtime.cuh"

#define WORKERS 3
#define ROW (15 * 1024) /* words: more shared memory than a kernel gets unasked */
#define STEPS_TO_CAPTURE 500

bool tally_is_right(unsigned long long steps, cudaStream_t stream);

static std::atomic<unsigned long long> steps[WORKERS];
static std::atomic<bool> is_ending;

__global__ void reverse(unsigned int *row)
{
	extern __shared__ unsigned int copy[];

	for (unsigned int i = threadIdx.x; i < ROW; i += BLOCK)
		copy[i] = row[i];
	__syncthreads();
	for (unsigned int i = threadIdx.x; i < ROW; i += BLOCK)
		row[i] = copy[ROW - 1 - i] + 1;
}

__global__ void await(const volatile int *released)
{
	while (!*released)
		;
}

__global__ void late()
{
}

static void capture(cudaGraphExec_t *replay, unsigned int *row, cudaStream_t stream)
{
	cudaGraph_t graph;

	if (*replay)
		CHECK(cudaGraphExecDestroy(*replay));
	CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
	reverse<<<1, BLOCK, ROW * sizeof(*row), stream>>>(row);
	CHECK(cudaStreamEndCapture(stream, &graph));
	CHECK(cudaGraphInstantiateWithFlags(replay, graph, 0));
	CHECK(cudaGraphDestroy(graph));
}

static void work(int number)
{
	unsigned int *row, *seen;
	cudaGraphExec_t replay = NULL;
	cudaStream_t stream;

	CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
	CHECK(cudaMalloc(&row, ROW * sizeof(*row)));
	CHECK(cudaMallocHost(&seen, ROW * sizeof(*row)));
	for (unsigned int i = 0; i < ROW; i++)
		seen[i] = i;
	CHECK(cudaMemcpyAsync(row, seen, ROW * sizeof(*row), cudaMemcpyDefault, stream));
	for (unsigned long long step = 1; !is_ending; steps[number] = step++) {
		bool is_right = number || tally_is_right(step, stream);

		if (step % STEPS_TO_CAPTURE == 1)
			capture(&replay, row, stream);
		reverse<<<1, BLOCK, ROW * sizeof(*row), stream>>>(row);
		CHECK(cudaGetLastError());
		CHECK(cudaGraphLaunch(replay, stream));
		CHECK(cudaMemcpyAsync(seen, row, ROW * sizeof(*row), cudaMemcpyDefault, stream));
		CHECK(cudaStreamSynchronize(stream));
		for (unsigned int i = 0; i < ROW; i++)
			is_right &= seen[i] == (unsigned int)(i + 2 * step);
		if (!is_right) {
			fprintf(stderr, "step %llu of thread %d was wrong\n", step, number);
			exit(1);
		}
	}
}

static void await_steps()
{
	for (auto &count : steps)
		for (unsigned long long before = count; count == before;)
			std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

int main()
{
	std::vector<std::thread> workers;
	cudaStream_t aside;
	int *released;

	CHECK(cudaFuncSetAttribute(reverse, cudaFuncAttributeMaxDynamicSharedMemorySize,
				   ROW * sizeof(unsigned int)));
	CHECK(cudaStreamCreateWithFlags(&aside, cudaStreamNonBlocking));
	CHECK(cudaMallocHost(&released, sizeof(*released)));
	*released = 1;
	await<<<1, 1, 0, aside>>>(released);
	CHECK(cudaStreamSynchronize(aside));
	for (int i = 0; i < WORKERS; i++)
		workers.emplace_back(work, i);
	for (std::string line; std::getline(std::cin, line); std::cout << 0 << std::endl) {
		if (line == "endless") {
			*released = 0;
			await<<<1, 1, 0, aside>>>(released);
		} else if (line == "release") {
			*released = 1;
			CHECK(cudaStreamSynchronize(aside));
		} else if (line == "late") {
			late<<<1, BLOCK, 0, aside>>>();
		}
		await_steps();
	}
	is_ending = true;
	for (auto &worker : workers)
		worker.join();
	puts("all steps were right");
	return 0;
}
