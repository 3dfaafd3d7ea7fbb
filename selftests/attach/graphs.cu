// SPDX-License-Identifier: MIT
/* The runtime program's second translation unit: graphs, and dependent launches. */
#include "runtime.cuh"

/* The order of these two shows in the result. */
__global__ void scale(int number, unsigned int *out)
{
	unsigned int i = blockIdx.x * blockDim.x + threadIdx.x;

#if __CUDA_ARCH__ >= 900
	asm volatile("griddepcontrol.launch_dependents;");
#endif
	out[i] = out[i] * 3 + number;
}

__global__ void shift(int number, unsigned int *out)
{
#if __CUDA_ARCH__ >= 900
	asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
	out[blockIdx.x * blockDim.x + threadIdx.x] += number;
}

static cudaStream_t new_stream(void)
{
	cudaStream_t stream;

	CHECK(cudaStreamCreate(&stream));
	return stream;
}

static cudaGraph_t capture(cudaStream_t stream, int number, unsigned int *out)
{
	cudaGraph_t graph;

	CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
	scale<<<BLOCKS, BLOCK, 0, stream>>>(number, out);
	shift<<<BLOCKS, BLOCK, 0, stream>>>(10 * number, out);
	CHECK(cudaStreamEndCapture(stream, &graph));
	return graph;
}

static cudaGraphExec_t instantiate(cudaGraph_t graph)
{
	cudaGraphExec_t exec;

	CHECK(cudaGraphInstantiateWithFlags(&exec, graph, 0));
	return exec;
}

/* The kernels are first used, and so loaded, in the capture. */
void run_replay(unsigned int *out)
{
	cudaStream_t stream = new_stream();
	cudaGraph_t graph = capture(stream, 1, out);
	cudaGraphExec_t exec = instantiate(graph), again = instantiate(graph);

	CHECK(cudaGraphDestroy(graph));
	for (int i = 0; i < 4; i++)
		CHECK(cudaGraphLaunch(exec, stream));
	CHECK(cudaGraphLaunch(again, stream));
}

#if CUDART_VERSION >= 12030
/* `scale` gets 1, 2, 7 in one block, and then is turned off. `shift` gets 10, 20, 20 and 20. */
void run_update(unsigned int *out)
{
	cudaStream_t stream = new_stream();
	cudaGraph_t graph = capture(stream, 1, out);
	cudaGraphExec_t exec = instantiate(graph);
	cudaGraphExecUpdateResultInfo info;
	cudaKernelNodeParams params;
	cudaGraphNode_t nodes[8];
	size_t count = 8;
	int number = 7;
	void *args[] = { &number, &out };

	CHECK(cudaGraphLaunch(exec, stream));
	CHECK(cudaGraphExecUpdate(exec, capture(stream, 2, out), &info));
	CHECK(cudaGraphLaunch(exec, stream));

	CHECK(cudaGraphGetNodes(graph, nodes, &count));
	CHECK(count == 2 ? cudaSuccess : cudaErrorUnknown);
	CHECK(cudaGraphKernelNodeGetParams(nodes[0], &params));
	params.kernelParams = args;
	params.gridDim = 1;
	CHECK(cudaGraphExecKernelNodeSetParams(exec, nodes[0], &params));
	CHECK(cudaGraphLaunch(exec, stream));
	CHECK(cudaGraphNodeSetEnabled(exec, nodes[0], 0));
	CHECK(cudaGraphLaunch(exec, stream));
}

/* Its body never runs, but nothing outside the GPU can know that. */
void run_conditional(unsigned int *out)
{
	cudaStream_t stream = new_stream();
	cudaGraph_t graph = capture(stream, 1, out);
	cudaGraphNodeParams params = { cudaGraphNodeTypeConditional };
	cudaGraphNode_t node;

	CHECK(cudaGraphConditionalHandleCreate(&params.conditional.handle, graph, 0,
					       cudaGraphCondAssignDefault));
	params.conditional.type = cudaGraphCondTypeIf;
	params.conditional.size = 1;
#if CUDART_VERSION >= 13000
	CHECK(cudaGraphAddNode(&node, graph, NULL, NULL, 0, &params));
#else
	CHECK(cudaGraphAddNode(&node, graph, NULL, 0, &params));
#endif
	CHECK(cudaGraphLaunch(instantiate(graph), stream));
}

/* In clusters, and with programmatic dependent launch: once on a stream, and twice from a graph. */
void run_dependent(unsigned int *out)
{
	cudaLaunchAttribute attributes[2] = {
		{ cudaLaunchAttributeClusterDimension },
		{ cudaLaunchAttributeProgrammaticStreamSerialization }
	};
	cudaLaunchConfig_t config = { BLOCKS, BLOCK, 0, new_stream(), attributes, 2 };
	cudaGraphExec_t exec;
	cudaGraph_t graph;
	int major;

	CHECK(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0));
	if (major < 9)
		exit(UNSUPPORTED);
	attributes[0].val.clusterDim = { 2, 1, 1 };
	attributes[1].val.programmaticStreamSerializationAllowed = 1;
	for (int captured = 0; captured < 2; captured++) {
		if (captured)
			CHECK(cudaStreamBeginCapture(config.stream, cudaStreamCaptureModeGlobal));
		scale<<<BLOCKS, BLOCK, 0, config.stream>>>(1, out);
		CHECK(cudaLaunchKernelEx(&config, shift, 10, out));
	}
	CHECK(cudaStreamEndCapture(config.stream, &graph));
	exec = instantiate(graph);
	for (int i = 0; i < 2; i++)
		CHECK(cudaGraphLaunch(exec, config.stream));
}
#else
void run_update(unsigned int *)
{
	exit(UNSUPPORTED);
}

void run_conditional(unsigned int *)
{
	exit(UNSUPPORTED);
}

void run_dependent(unsigned int *)
{
	exit(UNSUPPORTED);
}
#endif

/* A node that is added by hand, and then a captured graph as a child. Twice. */
void run_built(unsigned int *out)
{
	cudaStream_t stream = new_stream();
	int number = 5;
	void *args[] = { &number, &out };
	cudaKernelNodeParams params = { (void *)scale, BLOCKS, BLOCK, 0, args, NULL };
	cudaGraphNode_t first, child;
	cudaGraphExec_t exec;
	cudaGraph_t graph;

	CHECK(cudaGraphCreate(&graph, 0));
	CHECK(cudaGraphAddKernelNode(&first, graph, NULL, 0, &params));
	CHECK(cudaGraphAddChildGraphNode(&child, graph, &first, 1, capture(stream, 1, out)));
	exec = instantiate(graph);
	CHECK(cudaGraphLaunch(exec, stream));
	CHECK(cudaGraphExecChildGraphNodeSetParams(exec, child, capture(stream, 2, out)));
	CHECK(cudaGraphLaunch(exec, stream));
}
