// SPDX-License-Identifier: MIT
/* A graph's copies, memsets, allocations and frees are recorded at each replay, as calls of no length. */
#include <stdlib.h>

#include "order.h"
#include "tools/agent/graph.h"
#include "tools/agent/memory/copy.h"

#define GRAPH_CALLS (1 << GPU_COPY | 1 << GPU_MEMSET | 1 << GPU_ALLOC | 1 << GPU_FREE)

struct graph_call {
	void *node;
	struct host_call call;
	bool is_disabled;
};

struct cuda_memset_node {
	uint64_t to;
	size_t pitch;
	unsigned int value, element;
	size_t width, height;
};

struct cuda_alloc_node {
	uint64_t pool[11], access[2];
	size_t size;
	uint64_t address;
};

bool graph_calls_are_wanted(void)
{
	return runner_hello()->calls & GRAPH_CALLS;
}

static struct host_call of_copy(const struct cuda_copy_3d *shape)
{
	struct copy copy = copy_of_3d(shape);

	return copy_as_call(&copy);
}

static struct host_call of_memset(const struct cuda_memset_node *set)
{
	return (struct host_call){ GPU_MEMSET, 0, set->to, set->element * set->width * set->height,
				   0 };
}

/* All zero for a node of another type. */
static struct host_call read_node(void *node, int type)
{
	struct cuda_memset_node set;
	struct cuda_alloc_node alloc;
	struct cuda_copy_3d shape;
	uint64_t address;

	if (type == CUDA_NODE_COPY && !CALL(cuGraphMemcpyNodeGetParams, node, &shape))
		return of_copy(&shape);
	if (type == CUDA_NODE_MEMSET && !CALL(cuGraphMemsetNodeGetParams, node, &set))
		return of_memset(&set);
	if (type == CUDA_NODE_ALLOC && !CALL(cuGraphMemAllocNodeGetParams, node, &alloc))
		return (struct host_call){ GPU_ALLOC, 0, alloc.address, alloc.size, 0 };
	if (type == CUDA_NODE_FREE && !CALL(cuGraphMemFreeNodeGetParams, node, &address))
		return (struct host_call){ GPU_FREE, 0, address, 0, 0 };
	return (struct host_call){ 0 };
}

static void report_inexact(const char *which)
{
	report(PROBLEM_INEXACT, "host probes may miss or mistake the copies of a graph that %s",
	       which);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the program has nested its graphs */
static void add_calls(struct graph *whole, void *graph)
{
	struct nodes nodes = { 0 };
	struct graph_call *calls;
	void *child;
	int type;

	if (list_nodes(graph, &nodes))
		nodes.count = 0;
	for (size_t i = 0; i < nodes.count && !CALL(cuGraphNodeGetType, nodes.at[i], &type); i++) {
		struct host_call call = read_node(nodes.at[i], type);

		if (type == CUDA_NODE_GRAPH &&
		    !CALL(cuGraphChildGraphNodeGetGraph, nodes.at[i], &child))
			add_calls(whole, child);
		if (type == CUDA_NODE_CONDITIONAL)
			report_inexact("has a conditional node");
		if (!call.call)
			continue;
		calls = reallocarray(whole->calls, whole->call_count + 1, sizeof(*calls));
		if (!calls) {
			report_inexact("there is no memory for");
			break;
		}
		whole->calls = calls;
		calls[whole->call_count++] = (struct graph_call){ nodes.at[i], call, false };
	}
	free(nodes.at);
}

/* An update pairs the nodes by their order, and those of the first graph go on standing for them. */
int graph_calls_read(struct graph *whole, void *graph, int result)
{
	struct graph old = whole ? *whole : (struct graph){ 0 };

	if (result || !whole || !graph_calls_are_wanted())
		return result;
	whole->calls = NULL;
	whole->call_count = 0;
	add_calls(whole, graph);
	for (size_t i = 0; i < old.call_count && old.call_count == whole->call_count; i++) {
		whole->calls[i].node = old.calls[i].node;
		whole->calls[i].is_disabled = old.calls[i].is_disabled;
	}
	free(old.calls);
	return 0;
}

static struct graph_call *call_of(void *exec, const void *node)
{
	struct graph *whole = graph_find(exec);

	for (size_t i = 0; whole && i < whole->call_count; i++)
		if (whole->calls[i].node == node)
			return &whole->calls[i];
	return NULL;
}

void graph_calls_enable(void *exec, void *node, bool enabled)
{
	struct graph_call *call = call_of(exec, node);

	if (call)
		call->is_disabled = !enabled;
}

int graph_calls_change(int result, void *exec, void *node, int type, const void *params)
{
	struct graph_call *call = result ? NULL : call_of(exec, node);
	const struct graph *whole = result ? NULL : graph_find(exec);

	if (call && (type == CUDA_NODE_COPY || type == CUDA_NODE_MEMSET))
		call->call = type == CUDA_NODE_COPY ? of_copy(params) : of_memset(params);
	if (whole && whole->call_count && type == CUDA_NODE_GRAPH)
		report_inexact("has had a child graph replaced");
	return result;
}

/* A free must come after its allocation, and nodes are listed in no stated order. */
void graph_calls_record(void *exec, void *stream)
{
	const struct graph *whole = graph_find(exec);
	uint64_t now = whole && whole->call_count ? gpumap_clock_ns() : 0;

	for (int frees = 0; now && frees < 2; frees++)
		for (const struct graph_call *node = whole->calls;
		     node < whole->calls + whole->call_count; node++)
			if ((node->call.call == GPU_FREE) == frees && !node->is_disabled &&
			    runner_hello()->calls >> node->call.call & 1)
				call_record((struct call_time){ now, now }, stream, node->call);
}

HOOK(cuGraphExecMemcpyNodeSetParams, , 10020, void *exec, void *node, const void *params,
     void *context)
{
	return graph_calls_change(REAL(cuGraphExecMemcpyNodeSetParams, exec, node, params, context),
				  exec, node, CUDA_NODE_COPY, params);
}

HOOK(cuGraphExecMemsetNodeSetParams, , 10020, void *exec, void *node, const void *params,
     void *context)
{
	return graph_calls_change(REAL(cuGraphExecMemsetNodeSetParams, exec, node, params, context),
				  exec, node, CUDA_NODE_MEMSET, params);
}
