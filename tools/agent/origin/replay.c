// SPDX-License-Identifier: MIT
/*
 * A graph's kernels belong to the call that replayed it. So each graph that can be launched has a
 * number, and a mark before each replay carries that and the call's origin.
 *
 * The driver runs a graph's replays one at a time, even on different streams. Our kernels before a
 * replay must wait for the last one likewise, which an event sees to.
 */
#include <stdlib.h>

#include "order.h"
#include "tools/agent/hooks.h"

#define BUCKET_BITS 8

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct graph *buckets[1 << BUCKET_BITS];

static void reset_lock(void)
{
	pthread_mutex_init(&lock, NULL);
}

static __attribute__((constructor)) void watch_forks(void)
{
	pthread_atfork(NULL, NULL, reset_lock);
}

static bool are_wanted(void)
{
	return !on_standby() && (runner_wants() & WANTS_ORIGINS || graph_calls_are_wanted());
}

static void graph_free(struct graph *graph)
{
	if (graph)
		free(graph->calls);
	free(graph);
}

struct graph *graph_new(void)
{
	static uint64_t graphs;
	struct graph *graph = are_wanted() ? calloc(1, sizeof(*graph)) : NULL;

	if (graph)
		graph->number = __atomic_add_fetch(&graphs, 1, __ATOMIC_RELAXED);
	return graph;
}

void graph_begin(struct graph *graph)
{
	if (graph && (graph->context = context_current()))
		graph->holds = order_before_graph(graph->context);
}

int graph_end(struct graph *graph, void *const *exec, int result)
{
	if (graph && graph->context)
		order_after_graph(graph->context, graph->number, graph->holds);
	if (!graph || result) {
		graph_free(graph);
		return result;
	}
	graph->exec = *exec;
	pthread_mutex_lock(&lock);
	graph->next = buckets[hash_of(*exec, BUCKET_BITS)];
	buckets[hash_of(*exec, BUCKET_BITS)] = graph;
	pthread_mutex_unlock(&lock);
	return 0;
}

/* Called locked. */
static struct graph **link_to(const void *exec)
{
	struct graph **link = &buckets[hash_of(exec, BUCKET_BITS)];

	while (*link && (*link)->exec != exec)
		link = &(*link)->next;
	return link;
}

struct graph *graph_find(void *exec)
{
	struct graph *graph;

	if (!are_wanted())
		return NULL;
	pthread_mutex_lock(&lock);
	graph = *link_to(exec);
	pthread_mutex_unlock(&lock);
	return graph;
}

void replay_wait(struct graph *graph, const struct queue *queue, const struct origin *origin)
{
	if (graph->event && graph->stream != origin->stream)
		CALL(cuStreamWaitEvent, queue->stream, graph->event, 0);
	graph->stream = origin->stream;
}

void replay_end(struct graph *graph, const struct queue *queue)
{
	struct gpumap_visit visit;

	if (graph->event_context != queue->context &&
	    !gpumap_context_push(&queue->context->id, &visit)) {
		if (graph->event)
			gpumap_cuda.cuEventDestroy(graph->event);
		if (gpumap_cuda.cuEventCreate(&graph->event, CUDA_EVENT_UNTIMED))
			graph->event = NULL;
		graph->event_context = queue->context;
		gpumap_context_leave(&visit);
	}
	if (graph->event)
		gpumap_cuda.cuEventRecord(graph->event, queue->stream);
}

/* Its graphs have gone with it. */
void replays_forget(const struct context *context)
{
	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < 1 << BUCKET_BITS; i++) {
		for (struct graph **link = &buckets[i], *graph; (graph = *link);) {
			if (graph->event_context == context) {
				graph->event_context = NULL;
				graph->event = NULL;
			}
			if (graph->context == context) {
				*link = graph->next;
				graph_free(graph);
			} else {
				link = &graph->next;
			}
		}
	}
	pthread_mutex_unlock(&lock);
}

HOOK(cuGraphExecDestroy, , 10000, void *exec)
{
	struct graph *graph = graph_find(exec);

	if (graph) {
		pthread_mutex_lock(&lock);
		*link_to(exec) = graph->next;
		pthread_mutex_unlock(&lock);
		if (graph->event)
			gpumap_cuda.cuEventDestroy(graph->event);
		graph_free(graph);
	}
	return REAL(cuGraphExecDestroy, exec);
}
