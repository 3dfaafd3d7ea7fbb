// SPDX-License-Identifier: MIT
/*
 * Launch probes in graphs. Their nodes go in as a graph is instantiated or used for an update, so a
 * captured graph and a built one are alike, and the program's nodes keep their handles and edges.
 * Nodes and edges are only ever added, since a graph that allocates memory can lose neither.
 *
 * Nothing is kept here. A kernel's two nodes are known by their functions, and by their places: the
 * first has no other dependent, and the second no other dependency.
 */
#include <stdlib.h>

#include "graph.h"
#include "hooks.h"
#include "origin/order.h"

/* The start of a CUgraphNodeParams. */
struct cuda_node {
	int type;
	int reserved[3];
	union {
		struct cuda_kernel_node kernel;
		void *graph;
		char memset[1];
		struct {
			uint64_t flags, context;
			char shape[1];
		} copy;
	};
};

/* Kernel nodes without probes, and with. */
static bool has_met[2];

static struct context *context_of_node(const struct cuda_kernel_node *kernel)
{
	return kernel->context ? context_of(kernel->context) : context_current();
}

/* With no probes, the block is one that does nothing. */
static bool describe(void *node, const struct cuda_kernel_node *kernel, struct context *context,
		     const struct graph *whole, struct launch_block *block)
{
	struct launch launch = { kernel->function ? kernel->function : kernel->kernel,
				 kernel->shape, kernel->params, kernel->extra, .context = context };
	struct kernel_probes probes = launch_describe(&launch, block);

	if (!context || !has_probes(&probes)) {
		*block = (struct launch_block){ 0 };
		return false;
	}
	block->tag = block->after ? (uintptr_t)node : 0;
	block->running = running_address(context, node);
	block->graph = whole ? whole->number : 0;
	if (runner_hello()->skip || runner_hello()->count)
		block->off = STATUS_ADDRESS(&context->binding, graphs_off);
	return true;
}

/* In @exec, or in the graph itself if that is NULL. */
static int set_block(void *exec, void *ours, struct launch_block *block)
{
	struct cuda_kernel_node kernel;

	if (!ours || !read_kernel(ours, &kernel))
		return CUDA_INVALID_VALUE;
	kernel.params = (void *[]){ block };
	kernel.extra = NULL;
	return exec ? CALL(cuGraphExecKernelNodeSetParams, exec, ours, &kernel) :
		      CALL(cuGraphKernelNodeSetParams, ours, &kernel);
}

static int add_ours(void *graph, void *node, const struct context *context,
		    struct launch_block *block)
{
	void *params[] = { block };
	struct cuda_kernel_node kernel = { context->before,
					   { { 1, 1, 1 }, { 1, 1, 1 }, 0 },
					   .params = params };
	struct nodes earlier = { 0 }, later = { 0 };
	void *before, *after;
	int result;

	result = list_neighbours(node, BEFORE, &earlier) ?: list_neighbours(node, AFTER, &later);
	if (!result)
		result =
			CALL(cuGraphAddKernelNode, &before, graph, earlier.at, earlier.count, &kernel) ?:
				CALL(cuGraphAddDependencies, graph, &before, &node, 1);
	kernel.function = context->after;
	if (!result)
		result = CALL(cuGraphAddKernelNode, &after, graph, &node, 1, &kernel);
	for (size_t i = 0; i < later.count && !result; i++)
		result = CALL(cuGraphAddDependencies, graph, &after, &later.at[i], 1);
	free(earlier.at);
	free(later.at);
	return result;
}

static void report_missed(int result)
{
	if (!result)
		return;
	gpumap_cuda_fail(result, "put them beside it");
	report_problem("launch probes miss a node of a graph: %s", gpumap_last_error());
}

static int wrap_kernel(void *graph, void *node, const struct graph *whole)
{
	struct cuda_kernel_node kernel;
	struct launch_block block;
	struct context *context;
	void *before;
	bool probed;
	int result;

	if (!read_kernel(node, &kernel))
		return CUDA_INVALID_VALUE;
	context = context_of_node(&kernel);
	/* A graph's launch prepares only its stream's context. */
	if (context && context != context_current())
		context_prepare(context);
	probed = describe(node, &kernel, context, whole, &block);
	__atomic_store_n(&has_met[probed], true, __ATOMIC_RELAXED);
	if (!probed || !context)
		return 0;
	before = find_ours(node, BEFORE);
	if (before)
		return set_block(NULL, before, &block) ?:
			       set_block(NULL, find_ours(node, AFTER), &block);
	result = gpumap_cuda.cuCtxPushCurrent(kernel.context ?: context->id.handle);
	if (result)
		return result;
	result = add_ours(graph, node, context, &block);
	gpumap_cuda.cuCtxPopCurrent(&(void *){ NULL });
	return result;
}

/* The driver does not show the kernels in such a node. */
static void meet_conditional(void)
{
	struct context *context = context_current();

	if (context)
		tables_fill(context, NULL, NULL);
	if (runner_wants() & WANTS_LAUNCH_PROBES)
		report_problem("launch probes miss the kernels inside a graph's conditional node, "
			       "and kernel/ probes may lack their times");
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the program has nested its graphs */
static void wrap_graph(void *graph, const struct graph *whole)
{
	struct nodes nodes = { 0 };
	int type, result;
	void *child;

	if (!graph || !runner_wants())
		return;
	result = list_nodes(graph, &nodes);
	report_missed(result);
	/* Since the last time, a kernel may have been changed or taken out. */
	for (size_t i = 0; !result && i < nodes.count; i++) {
		if (side_of(nodes.at[i]) == NOT_OURS)
			continue;
		report_missed(set_block(NULL, nodes.at[i], &(struct launch_block){ 0 }));
		nodes.at[i] = NULL;
	}
	for (size_t i = 0; !result && i < nodes.count; i++) {
		if (!nodes.at[i] || CALL(cuGraphNodeGetType, nodes.at[i], &type))
			continue;
		if (type == CUDA_NODE_KERNEL)
			report_missed(wrap_kernel(graph, nodes.at[i], whole));
		else if (type == CUDA_NODE_GRAPH &&
			 !CALL(cuGraphChildGraphNodeGetGraph, nodes.at[i], &child))
			wrap_graph(child, whole);
		else if (type == CUDA_NODE_CONDITIONAL)
			meet_conditional();
	}
	free(nodes.at);
}

/* Passes on @result, that of the program's own change to @node. */
static int follow_change(int result, void *exec, void *node, const struct cuda_kernel_node *kernel)
{
	struct cuda_kernel_node old;
	struct launch_block block;
	void *before;
	bool probed;

	if (result || !runner_wants())
		return result;
	/* A node cannot move to another context. */
	read_kernel(node, &old);
	probed = describe(node, kernel, context_of_node(&old), graph_find(exec), &block);
	before = runner_wants() & WANTS_LAUNCH_PROBES ? find_ours(node, BEFORE) : NULL;
	if (before)
		report_missed(set_block(exec, before, &block) ?:
				      set_block(exec, find_ours(node, AFTER), &block));
	else if (probed)
		report_problem(
			"launch probes miss a node of a graph, whose kernel was changed to one that they name\n"
			"name its first kernel too");
	return 0;
}

/* Passes on @result, that of an update from a whole graph. */
static int follow_update(void *exec, void *graph, int result)
{
	if (result == CUDA_GRAPH_UPDATE_FAILED &&
	    __atomic_load_n(&has_met[false], __ATOMIC_RELAXED) &&
	    __atomic_load_n(&has_met[true], __ATOMIC_RELAXED))
		report_problem(
			"the driver refused to update a graph\n"
			"launch probes cause that if they name only one of two kernels that change places: name both");
	return graph_calls_read(graph_find(exec), graph, result);
}

#define WRAPPING_HOOK(name, suffix, since, call, ...) \
	HOOK(name, suffix, since, __VA_ARGS__)        \
	{                                             \
		wrap_graph(graph, graph_find(exec));  \
		return call;                          \
	}

#define INSTANTIATING_HOOK(name, suffix, since, call, ...)                           \
	HOOK(name, suffix, since, __VA_ARGS__)                                       \
	{                                                                            \
		struct graph *whole = graph_new();                                   \
                                                                                     \
		wrap_graph(graph, whole);                                            \
		graph_begin(whole);                                                  \
		return graph_end(whole, exec, graph_calls_read(whole, graph, call)); \
	}

INSTANTIATING_HOOK(cuGraphInstantiate, , 10000,
		   REAL(cuGraphInstantiate, exec, graph, bad, log, size), void **exec, void *graph,
		   void **bad, char *log, size_t size)
INSTANTIATING_HOOK(cuGraphInstantiate, _v2, 11000,
		   REAL(cuGraphInstantiate_v2, exec, graph, bad, log, size), void **exec,
		   void *graph, void **bad, char *log, size_t size)
INSTANTIATING_HOOK(cuGraphInstantiateWithFlags, , 11040,
		   REAL(cuGraphInstantiateWithFlags, exec, graph, flags), void **exec, void *graph,
		   unsigned long long flags)
INSTANTIATING_HOOK(cuGraphInstantiateWithParams, , 12000,
		   REAL(cuGraphInstantiateWithParams, exec, graph, params), void **exec,
		   void *graph, void *params)
INSTANTIATING_HOOK(cuGraphInstantiateWithParams, _ptsz, 12000,
		   REAL(cuGraphInstantiateWithParams_ptsz, exec, graph, params), void **exec,
		   void *graph, void *params)
WRAPPING_HOOK(cuGraphExecUpdate, , 10020,
	      follow_update(exec, graph, REAL(cuGraphExecUpdate, exec, graph, bad, outcome)),
	      void *exec, void *graph, void **bad, int *outcome)
WRAPPING_HOOK(cuGraphExecUpdate, _v2, 12000,
	      follow_update(exec, graph, REAL(cuGraphExecUpdate_v2, exec, graph, outcome)),
	      void *exec, void *graph, void *outcome)
WRAPPING_HOOK(cuGraphExecChildGraphNodeSetParams, , 11010,
	      graph_calls_change(REAL(cuGraphExecChildGraphNodeSetParams, exec, node, graph), exec,
				 node, CUDA_NODE_GRAPH, NULL),
	      void *exec, void *node, void *graph)

/* The older struct is shorter, but its end is read only if it has no function, which is refused. */
#define SET_KERNEL_HOOK(suffix, since)                                                          \
	HOOK(cuGraphExecKernelNodeSetParams, suffix, since, void *exec, void *node,             \
	     const struct cuda_kernel_node *kernel)                                             \
	{                                                                                       \
		return follow_change(                                                           \
			REAL(cuGraphExecKernelNodeSetParams##suffix, exec, node, kernel), exec, \
			node, kernel);                                                          \
	}

SET_KERNEL_HOOK(, 10010)
SET_KERNEL_HOOK(_v2, 12000)

HOOK(cuGraphExecNodeSetParams, , 12020, void *exec, void *node, struct cuda_node *params)
{
	int result;

	if (params && params->type == CUDA_NODE_GRAPH)
		wrap_graph(params->graph, graph_find(exec));
	result = REAL(cuGraphExecNodeSetParams, exec, node, params);
	if (params)
		graph_calls_change(result, exec, node, params->type,
				   params->type == CUDA_NODE_COPY ? params->copy.shape :
								    params->memset);
	return params && params->type == CUDA_NODE_KERNEL ?
		       follow_change(result, exec, node, &params->kernel) :
		       result;
}

HOOK(cuGraphNodeSetEnabled, , 11060, void *exec, void *node, unsigned int enabled)
{
	int result = REAL(cuGraphNodeSetEnabled, exec, node, enabled);
	struct cuda_kernel_node kernel;

	if (!result)
		graph_calls_enable(exec, node, enabled);
	if (result || !(runner_wants() & WANTS_LAUNCH_PROBES) || !read_kernel(node, &kernel))
		return result;
	for (enum side side = BEFORE; side <= AFTER; side++) {
		void *ours = find_ours(node, side);

		if (ours)
			report_missed(CALL(cuGraphNodeSetEnabled, exec, ours, enabled));
	}
	return 0;
}
