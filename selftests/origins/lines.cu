// SPDX-License-Identifier: MIT
/*
 * Usage: lines shares|threads|one-stream|graphs|replays|held-up|pauses|copies|many COUNT
 *
 * Four functions launch one kernel in one shape, so only the order tells their launches apart. Each
 * has a length of its own, and a range of its name. The last line has what the kernels measured.
 */
#include <atomic>
#include <cstring>
#include <thread>
#include <vector>

#include <nvtx3/nvToolsExt.h>
#include <unistd.h>

#include "../attach/runtime.cuh"

#define FUNCTIONS 4

struct account {
	unsigned long long launches, ns;
};

static __device__ account accounts[FUNCTIONS];
static __device__ unsigned long long last_end, idle; /* of use only while kernels run in turn */
static char *scratch;

static __device__ unsigned long long now()
{
	unsigned long long time;

	asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
	return time;
}

__global__ void spin(int who, unsigned int ns)
{
	unsigned long long start = now(), end;

	while ((end = now()) - start < ns)
		;
	idle += last_end ? start - last_end : 0;
	last_end = end;
	atomicAdd(&accounts[who].launches, 1);
	atomicAdd(&accounts[who].ns, end - start);
}

__global__ void waiter(volatile int *flag)
{
	for (unsigned long long start = now(); !*flag && now() - start < 20000000000ULL;)
		;
}

__global__ void setter(volatile int *flag)
{
	*flag = 1;
}

static unsigned int unit_ns = 100000;
static int lines[FUNCTIONS];

#define FUNCTION(name, who)                                                                        \
	extern "C" __attribute__((noinline)) void name(cudaStream_t stream, cudaGraphExec_t graph) \
	{                                                                                          \
		nvtxRangePushA(#name);                                                             \
		lines[who] = __LINE__;                                                             \
		if (graph)                                                                         \
			CHECK(cudaGraphLaunch(graph, stream));                                     \
		else                                                                               \
			spin<<<1, 1, 0, stream>>>(who, (who + 1) * unit_ns);                       \
		nvtxRangePop();                                                                    \
	}

FUNCTION(first, 0)
FUNCTION(second, 1)
FUNCTION(third, 2)
FUNCTION(fourth, 3)

static void (*const functions[FUNCTIONS])(cudaStream_t, cudaGraphExec_t) = { first, second, third,
									     fourth };

static cudaStream_t new_stream()
{
	cudaStream_t stream;

	CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
	return stream;
}

/* A memset this large makes the driver launch a kernel of its own. */
static void launch_in_turn(int count, cudaStream_t stream, int from, int to)
{
	for (int i = 0; i < count; i++) {
		for (int who = from; who < to; who++)
			functions[who](stream, nullptr);
		if (i % 7 == 0)
			CHECK(cudaMemsetAsync(scratch, 0, 4 << 20, stream));
	}
}

template <typename Work> static void in_threads(Work work)
{
	std::vector<std::thread> threads;

	for (int who = 0; who < FUNCTIONS; who++)
		threads.emplace_back(work, who);
	for (auto &thread : threads)
		thread.join();
}

static cudaGraphExec_t capture(int who, int nodes)
{
	cudaStream_t stream = new_stream();
	cudaGraphExec_t exec;
	cudaGraph_t graph;

	CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
	for (int i = 0; i < nodes; i++)
		spin<<<1, 1, 0, stream>>>(who, (who + 1) * unit_ns);
	CHECK(cudaMemcpyAsync(scratch, scratch + 4096, 1000, cudaMemcpyDeviceToDevice, stream));
	CHECK(cudaMemsetAsync(scratch, 0, 300, stream));
	CHECK(cudaStreamEndCapture(stream, &graph));
	CHECK(cudaGraphInstantiateWithFlags(&exec, graph, 0));
	return exec;
}

/* Two graphs run at once beside plain launches, and one of them moves between two streams. */
static void run_graphs(int count)
{
	cudaStream_t streams[] = { new_stream(), new_stream(), new_stream(), new_stream() };
	cudaGraphExec_t graphs[2];

	first(streams[0], nullptr);
	graphs[0] = capture(1, 3);
	first(streams[0], nullptr);
	graphs[1] = capture(2, 2);
	for (int i = 0; i < count; i++) {
		first(streams[0], nullptr);
		second(streams[1], graphs[0]);
		third(streams[2 + i % 2], graphs[1]);
		fourth(streams[0], nullptr);
	}
}

/* One thread fills a queue behind a kernel, which waits for another thread's launch. */
static void run_held_up(int count)
{
	cudaStream_t full = new_stream(), other = new_stream();
	int *flag = (int *)scratch;

	setter<<<1, 1, 0, other>>>(flag + 1);
	first(full, nullptr);
	CHECK(cudaDeviceSynchronize());
	waiter<<<1, 1, 0, full>>>(flag);
	std::thread filler([=] {
		for (int i = 1; i < count; i++)
			first(full, nullptr);
	});
	usleep(500000);
	for (int i = 0; i < count; i++)
		setter<<<1, 1, 0, other>>>(flag + 1);
	setter<<<1, 1, 0, other>>>(flag);
	filler.join();
}

/* Thread N moves blocks of 1000 * (N + 1) bytes. */
static void copy_in_thread(int count, int who)
{
	size_t size = 1000 * (who + 1);
	cudaStream_t stream = new_stream();
	std::vector<char> pageable(size);
	cudaEvent_t event;
	char *device, *pinned;

	CHECK(cudaEventCreate(&event));
	for (int i = 0; i < count; i++) {
		CHECK(cudaMalloc(&device, 2 * size));
		CHECK(cudaMallocHost(&pinned, size));
		CHECK(cudaMemcpy(device, pageable.data(), size, cudaMemcpyHostToDevice));
		CHECK(cudaMemcpyAsync(device, pinned, size, cudaMemcpyDefault, stream));
		CHECK(cudaMemcpyAsync(device + size, device, size, cudaMemcpyDefault, stream));
		CHECK(cudaMemcpy2DAsync(pinned, 100, device, 200, 100, size / 100,
					cudaMemcpyDeviceToHost, stream));
		CHECK(cudaMemsetAsync(device, 0, size, stream));
		CHECK(cudaEventRecord(event, stream));
		CHECK(cudaEventSynchronize(event));
		CHECK(cudaStreamSynchronize(stream));
		CHECK(cudaFreeHost(pinned));
		CHECK(cudaFree(device));
	}
}

/* Prints the memory that this process and gpumap, its parent, have in use. */
static void print_memory()
{
	printf("memory");
	for (pid_t pid : { getpid(), getppid() }) {
		char path[64];
		long pages = 0;
		FILE *file;

		snprintf(path, sizeof(path), "/proc/%d/statm", pid);
		if (!(file = fopen(path, "r")) || fscanf(file, "%*d %ld", &pages) != 1)
			exit(1);
		fclose(file);
		printf(" %ld", pages * getpagesize() >> 10);
	}
	puts(" KiB");
}

int main(int argc, char **argv)
{
	const char *job = argc == 3 ? argv[1] : "";
	int count = argc == 3 ? atoi(argv[2]) : 0;
	account measured[FUNCTIONS];
	unsigned long long gaps = 0;

	CHECK(cudaMalloc(&scratch, 4 << 20));
	CHECK(cudaMemset(scratch, 0, 8));
	if (!strcmp(job, "shares")) {
		launch_in_turn(count, nullptr, 0, FUNCTIONS);
	} else if (!strcmp(job, "threads") || !strcmp(job, "one-stream")) {
		unit_ns = 10000;
		in_threads([=](int who) {
			launch_in_turn(count, *job == 't' ? new_stream() : nullptr, who, who + 1);
		});
	} else if (!strcmp(job, "graphs")) {
		run_graphs(count);
	} else if (!strcmp(job, "replays")) {
		unit_ns = 1500;
		cudaGraphExec_t graph = capture(0, 1000);

		for (int i = 0; i < count; i++)
			first(nullptr, graph);
	} else if (!strcmp(job, "held-up")) {
		unit_ns = 10000;
		run_held_up(count);
	} else if (!strcmp(job, "pauses")) {
		for (int i = 0; i < count; i++, usleep(5000)) {
			launch_in_turn(1, nullptr, 0, FUNCTIONS);
			CHECK(cudaDeviceSynchronize());
		}
	} else if (!strcmp(job, "copies")) {
		in_threads([=](int who) { copy_in_thread(count, who); });
	} else if (!strcmp(job, "many")) {
		unit_ns = 0;
		for (int i = 0; i < 5; i++) {
			launch_in_turn(count / 5 / FUNCTIONS, nullptr, 0, FUNCTIONS);
			CHECK(cudaDeviceSynchronize());
			print_memory();
		}
	} else {
		return 2;
	}
	CHECK(cudaDeviceSynchronize());
	CHECK(cudaMemcpyFromSymbol(measured, accounts, sizeof(measured)));
	if (!strcmp(job, "pauses"))
		CHECK(cudaMemcpyFromSymbol(&gaps, idle, sizeof(gaps)));
	printf("{\"type\":\"own\",\"idle\":%llu,\"functions\":[", gaps);
	for (int who = 0; who < FUNCTIONS; who++)
		printf("%s{\"launches\":%llu,\"ns\":%llu,\"line\":%d}", who ? "," : "",
		       measured[who].launches, measured[who].ns, lines[who]);
	puts("]}");
}
