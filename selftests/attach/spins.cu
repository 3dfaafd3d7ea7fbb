// SPDX-License-Identifier: MIT
/*
 * Usage: spins stream|streams|graph|loop. Launches kernels that last 2, 5, 20 and 200 us, LAUNCHES
 * times each, and prints how long they did by their own account: from the first thread's first
 * reading of the timer to the last thread's last.
 */
#include <string.h>

#include "runtime.cuh"

#define KINDS 4
#define LAUNCHES 200
#define STREAMS 4

struct span {
	unsigned long long start, end;
};

struct log {
	struct span spans[KINDS][LAUNCHES][BLOCKS];
	unsigned int turn;
};

static __device__ unsigned long long now()
{
	unsigned long long time;

	asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
	return time;
}

/* In a graph, @launch is the same in each replay, and the log's turn counts instead. */
template <int US> __global__ void spin(struct log *log, int kind, int launch)
{
	unsigned long long start = now(), end;

	launch += *(volatile unsigned int *)&log->turn;
	do
		end = now();
	while (end - start < 1000 * US);
	if (!threadIdx.x)
		log->spans[kind][launch][blockIdx.x] = { start, end };
}

__global__ void next_turn(struct log *log)
{
	log->turn++;
}

static void launch_all(struct log *log, int launch, cudaStream_t stream)
{
	spin<2><<<BLOCKS, BLOCK, 0, stream>>>(log, 0, launch);
	spin<5><<<BLOCKS, BLOCK, 0, stream>>>(log, 1, launch);
	spin<20><<<BLOCKS, BLOCK, 0, stream>>>(log, 2, launch);
	spin<200><<<BLOCKS, BLOCK, 0, stream>>>(log, 3, launch);
}

#if CUDART_VERSION >= 13000
__global__ void end_loop(const struct log *log, cudaGraphConditionalHandle loop)
{
	cudaGraphSetConditional(loop, log->turn < LAUNCHES);
}

static void loop(struct log *log, cudaStream_t stream)
{
	cudaGraphNodeParams node = { cudaGraphNodeTypeConditional };
	cudaGraphNode_t added;
	cudaGraph_t graph, body;
	cudaGraphExec_t exec;

	CHECK(cudaGraphCreate(&graph, 0));
	CHECK(cudaGraphConditionalHandleCreate(&node.conditional.handle, graph, 1,
					       cudaGraphCondAssignDefault));
	node.conditional.type = cudaGraphCondTypeWhile;
	node.conditional.size = 1;
	CHECK(cudaGraphAddNode(&added, graph, NULL, NULL, 0, &node));
	body = node.conditional.phGraph_out[0];
	CHECK(cudaStreamBeginCaptureToGraph(stream, body, NULL, NULL, 0,
					    cudaStreamCaptureModeGlobal));
	launch_all(log, 0, stream);
	next_turn<<<1, 1, 0, stream>>>(log);
	end_loop<<<1, 1, 0, stream>>>(log, node.conditional.handle);
	CHECK(cudaStreamEndCapture(stream, &body));
	CHECK(cudaGraphInstantiateWithFlags(&exec, graph, 0));
	CHECK(cudaGraphLaunch(exec, stream));
}
#else
static void loop(struct log *, cudaStream_t)
{
	exit(UNSUPPORTED);
}
#endif

static void replay(struct log *log, cudaStream_t stream)
{
	cudaGraphExec_t exec;
	cudaGraph_t graph;

	CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
	launch_all(log, 0, stream);
	next_turn<<<1, 1, 0, stream>>>(log);
	CHECK(cudaStreamEndCapture(stream, &graph));
	CHECK(cudaGraphInstantiateWithFlags(&exec, graph, 0));
	for (int i = 0; i < LAUNCHES; i++)
		CHECK(cudaGraphLaunch(exec, stream));
}

static unsigned long long total(const struct span (*launches)[BLOCKS])
{
	unsigned long long sum = 0;

	for (int i = 0; i < LAUNCHES; i++) {
		struct span all = launches[i][0];

		for (const struct span &block : launches[i])
			all = { min(all.start, block.start), max(all.end, block.end) };
		sum += all.end - all.start;
	}
	return sum;
}

int main(int argc, char **argv)
{
	const char *how = argc > 1 ? argv[1] : "stream";
	cudaStream_t streams[STREAMS];
	static struct log seen;
	struct log *log;

	CHECK(cudaMalloc(&log, sizeof(*log)));
	CHECK(cudaMemcpy(log, &seen, sizeof(seen), cudaMemcpyHostToDevice));
	for (cudaStream_t &stream : streams)
		CHECK(cudaStreamCreate(&stream));
	if (!strcmp(how, "loop"))
		loop(log, streams[0]);
	else if (!strcmp(how, "graph"))
		replay(log, streams[0]);
	else
		for (int i = 0; i < LAUNCHES; i++)
			launch_all(log, i, streams[strcmp(how, "streams") ? 0 : i % STREAMS]);
	CHECK(cudaMemcpy(&seen, log, sizeof(seen), cudaMemcpyDeviceToHost));
	printf("{\"type\":\"spins\",\"times\":[%llu,%llu,%llu,%llu]}\n", total(seen.spans[0]),
	       total(seen.spans[1]), total(seen.spans[2]), total(seen.spans[3]));
	return 0;
}
