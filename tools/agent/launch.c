// SPDX-License-Identifier: MIT
/*
 * Hooks the launches. A launch runs in its stream's context, which need not be the current one, and
 * launch probes go on the same stream. A launch that is being captured is left to graph.c.
 */
#include <string.h>

#include "fairness.h"
#include "hooks.h"
#include "launch.h"
#include "origin/order.h"
#include "standby/standby.h"
#include "stream.h"
#include "tools/wire/notes.h"

/* Far fewer than there are slots, here or in smload. */
#define LAUNCHES_TO_COLLECT 256

struct cuda_launch_config {
	struct cuda_shape shape;
	void *stream;
};

/* From before the program's launch to after it. */
struct bracket {
	struct queue queue;
	struct in_flight *in_flight; /* from window_enter() */
	bool has_turn;
	uint64_t *gate; /* NULL unless a kernel of ours is to follow */
	struct turn turn;
	struct launch_block block;
	struct graph *graph; /* that is replayed, if its origin is wanted */
	bool is_ordered;
	struct ordered ordered;
};

/* For the runner to name, should the GPU fault. Threads may race here: it is only a hint. */
static void note_kernel(struct context_status *status, uint64_t kernel)
{
	uint64_t newer = kernel;

	for (int i = 0; i < RECENT_KERNELS; i++) {
		uint64_t older = __atomic_load_n(&status->recent[i], __ATOMIC_RELAXED);

		if (older != newer)
			__atomic_store_n(&status->recent[i], newer, __ATOMIC_RELAXED);
		if (older == kernel)
			return;
		newer = older;
	}
}

int launch_beside(const struct queue *queue, void *function, void *block)
{
	void *current = NULL;
	bool elsewhere = !gpumap_cuda.cuCtxGetCurrent(&current) && current != queue->handle &&
			 !gpumap_cuda.cuCtxPushCurrent(queue->handle);
	int result = function ? gpumap_cuda.cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0,
							   queue->stream, &block, NULL) :
				notes_collect(&queue->context->binding, queue->stream, false);

	if (elsewhere)
		gpumap_cuda.cuCtxPopCurrent(&current);
	/* The publisher reports a fault. */
	if (result && !gpumap_cuda_faulted(result)) {
		gpumap_cuda_fail(result, "launch a probe beside it");
		report_problem("a launch is missed: %s", gpumap_last_error());
	}
	return result;
}

static void launch_before(struct bracket *bracket)
{
	static uint64_t launches;
	struct binding *binding = &bracket->queue.context->binding;
	struct launch_block *block = &bracket->block;
	size_t gate;

	/* Odd, and so no graph node's address. */
	block->tag = __atomic_add_fetch(&launches, 2, __ATOMIC_RELAXED) | 1;
	gate = block->tag / 2 % GATES;
	block->gate = STATUS_ADDRESS(binding, gates[gate]);
	block->running = running_address(bracket->queue.context, bracket->queue.stream);
	if (!launch_beside(&bracket->queue, bracket->queue.context->before, &bracket->block) &&
	    block->after)
		bracket->gate = &binding->status->gates[gate];
}

/*
 * Just before the program's launch and on its stream, the collector waits for nothing that the
 * launch would not, and the GPU is at work only while the program expects it to be.
 */
static void collect_if_due(struct bracket *bracket, bool is_graph)
{
	uint32_t *launches = &bracket->queue.context->binding.uncollected;

	if ((!is_graph &&
	     __atomic_add_fetch(launches, 1, __ATOMIC_RELAXED) < LAUNCHES_TO_COLLECT) ||
	    stream_is_capturing(bracket->queue.stream))
		return;
	/* Nobody has counted a graph's kernels, so the launch after it collects too. */
	__atomic_store_n(launches, is_graph ? LAUNCHES_TO_COLLECT : 0, __ATOMIC_RELAXED);
	launch_beside(&bracket->queue, NULL, NULL);
}

static void begin_replay(struct bracket *bracket, void *exec)
{
	const struct queue *queue = &bracket->queue;
	struct graph *graph = bracket->graph =
		!queue->context->order.mark || stream_is_capturing(queue->stream) ?
			NULL :
			graph_find(exec);
	struct origin origin;

	if (graph) {
		origin = origin_here(queue->stream, 0);
		replay_wait(graph, queue, &origin);
	}
	if (queue->context->binding.collector)
		collect_if_due(bracket, true);
	if (graph)
		order_replay(queue, graph->number, &origin);
}

static void note_origin(struct bracket *bracket, const struct launch *launch,
			const struct kernel_probes *probes)
{
	struct journal_entry *entry = &bracket->ordered.entry;

	*entry = (struct journal_entry){ .queued_ns = gpumap_clock_ns(),
					 .origin =
						 origin_here(bracket->queue.stream, probes->kernel),
					 .launch.kernel = probes->kernel };
	memcpy(entry->launch.grid, launch->shape.grid, sizeof(entry->launch.grid));
	memcpy(entry->launch.block, launch->shape.block, sizeof(entry->launch.block));
	memcpy((char *)&bracket->block.ctx + offsetof(struct gpu_ctx, stack), &entry->origin,
	       sizeof(entry->origin));
}

/* Most launches need no bracket. If this is one of them, does the little that it does need. */
static bool passes_through(void *function, void *stream)
{
	const struct hello_reply *hello;
	struct context *context;
	uint64_t kernel;

	if (on_standby())
		return standby_sleeps_through(function, stream);
	hello = runner_hello();
	if (hello->wants & WANTS_LAUNCH_PROBES || hello->skip || hello->count)
		return false;
	context = context_of(stream_context(stream));
	if (!context || !function_is_unprobed(function, context, &kernel))
		return false;
	context_prepare(context);
	note_kernel(context->binding.status, kernel);
	return true;
}

/* @launch is NULL for that of a graph, @exec. */
static void open_bracket(struct bracket *bracket, struct launch *launch, void *exec, void *stream)
{
	struct kernel_probes probes = { .named = true };
	const struct hello_reply *hello = runner_hello();
	unsigned int wants = hello->wants;
	bool probed, shared, has_window = hello->skip || hello->count;

	bracket->queue.context = NULL;
	bracket->in_flight = NULL;
	bracket->has_turn = false;
	bracket->gate = NULL;
	bracket->graph = NULL;
	bracket->is_ordered = false;
	if (wants & WANTS_CONTEXTS) {
		bracket->queue.stream = stream;
		bracket->queue.handle = stream_context(stream);
		bracket->queue.context = context_of(bracket->queue.handle);
	} else {
		contexts_give_up();
	}
	if (launch && wants) {
		launch->context = bracket->queue.context;
		probes = launch_describe(launch, &bracket->block);
	}
	if (!bracket->queue.context)
		return;
	context_prepare(bracket->queue.context);
	if (launch)
		note_kernel(bracket->queue.context->binding.status, probes.kernel);

	if (!launch)
		begin_replay(bracket, exec);
	else if (bracket->queue.context->binding.collector)
		collect_if_due(bracket, false);

	probed = has_probes(&probes);
	shared = wants & WANTS_LAUNCH_PROBES && threads_take_turns() && any_launch_probes();
	if ((probed || shared || probes.is_journaled || (probes.named && has_window)) &&
	    stream_is_capturing(stream))
		return;
	if (probes.named && has_window &&
	    !window_enter(bracket->queue.context, !launch || wants & WANTS_IMAGES,
			  &bracket->in_flight))
		probed = probes.is_journaled = false;
	if ((probed || probes.is_journaled) && wants & WANTS_ORIGINS)
		note_origin(bracket, launch, &probes);
	if (probed)
		bracket->block.ctx.queued_ns = gpumap_clock_ns();
	bracket->has_turn = probed || shared;
	if (bracket->has_turn)
		turn_take(&bracket->turn, bracket->queue.context, stream);
	if (probed)
		launch_before(bracket);
	bracket->is_ordered = probes.is_journaled;
	if (bracket->is_ordered)
		order_enter(&bracket->queue, &bracket->ordered);
}

/* Passes on @result, that of the program's launch. */
static int close_bracket(struct bracket *bracket, int result)
{
	if (bracket->is_ordered)
		order_leave(bracket->queue.context, &bracket->ordered, result);
	if (bracket->graph)
		replay_end(bracket->graph, &bracket->queue);
	if (bracket->gate) {
		/* The slot must be given back even so. */
		if (result)
			bracket->block.after = 0;
		launch_beside(&bracket->queue, bracket->queue.context->after, &bracket->block);
		/* It orders nothing: it says only that there is no more to wait for. */
		__atomic_store_n(bracket->gate, bracket->block.tag, __ATOMIC_RELAXED);
	}
	if (bracket->has_turn)
		turn_end(&bracket->turn);
	if (bracket->in_flight)
		window_leave(bracket->in_flight, bracket->queue.stream);
	return result;
}

#define SHAPE_PARAMS                                                                        \
	void *function, unsigned int gx, unsigned int gy, unsigned int gz, unsigned int bx, \
		unsigned int by, unsigned int bz, unsigned int shared, void *stream, void **params
#define SHAPE_ARGS function, gx, gy, gz, bx, by, bz, shared, stream, params
#define SHAPED(extra)                                                  \
	(&(struct launch){ function,                                   \
			   { { gx, gy, gz }, { bx, by, bz }, shared }, \
			   params,                                     \
			   extra,                                      \
			   .context = NULL })

/* `function` may be a graph. A visit may have @call made with another one, and then once more. */
#define BRACKETED(described, stream, call)                                \
	({                                                                \
		struct launch *launch = described;                        \
		struct passage passage;                                   \
		struct bracket bracket;                                   \
		int result;                                               \
                                                                          \
		standby_before(&passage, launch, stream);                 \
		open_bracket(&bracket, launch, function, stream);         \
		do {                                                      \
			function = launch ? launch->function : function;  \
			result = call;                                    \
		} while (standby_retry(&passage, launch, result));        \
		standby_after(&passage, close_bracket(&bracket, result)); \
		if (!launch && !result)                                   \
			graph_calls_record(function, stream);             \
		result;                                                   \
	})

#define LAUNCHED(described, stream, call) \
	GIVING_WAY(passes_through(function, stream) ? call : BRACKETED(described, stream, call))

/* @usual is the stream that NULL stands for. */
#define LAUNCH_HOOKS(suffix, first, usual)                                                        \
	HOOK(cuLaunchKernel, suffix, first, SHAPE_PARAMS, void **extra)                           \
	{                                                                                         \
		return LAUNCHED(SHAPED(extra), stream ? stream : usual,                           \
				REAL(cuLaunchKernel##suffix, SHAPE_ARGS, extra));                 \
	}                                                                                         \
	HOOK(cuLaunchCooperativeKernel, suffix, 9000, SHAPE_PARAMS)                               \
	{                                                                                         \
		return LAUNCHED(SHAPED(NULL), stream ? stream : usual,                            \
				REAL(cuLaunchCooperativeKernel##suffix, SHAPE_ARGS));             \
	}                                                                                         \
	HOOK(cuLaunchKernelEx, suffix, 11060, const struct cuda_launch_config *config,            \
	     void *function, void **params, void **extra)                                         \
	{                                                                                         \
		if (!config)                                                                      \
			return REAL(cuLaunchKernelEx##suffix, config, function, params, extra);   \
		return LAUNCHED((&(struct launch){ function, config->shape, params, extra,        \
						   .context = NULL }),                            \
				config->stream ? config->stream : usual,                          \
				REAL(cuLaunchKernelEx##suffix, config, function, params, extra)); \
	}                                                                                         \
	HOOK(cuGraphLaunch, suffix, 10000, void *graph, void *stream)                             \
	{                                                                                         \
		void *function = graph;                                                           \
                                                                                                  \
		return GIVING_WAY(BRACKETED(NULL, stream ? stream : usual,                        \
					    REAL(cuGraphLaunch##suffix, graph, stream)));         \
	}

LAUNCH_HOOKS(, 4000, NULL)
LAUNCH_HOOKS(_ptsz, 7000, CUDA_STREAM_PER_THREAD)

/* Calls that CUDA has deprecated. Probes inside their kernels work. */
static void report_missed(const char *call, bool *told)
{
	struct context *context = context_current();

	visit_missed();
	if (context) {
		tables_fill(context, NULL, NULL);
		context_prepare(context);
	}
	if (runner_wants() & WANTS_LAUNCH_PROBES && !__atomic_exchange_n(told, 1, __ATOMIC_RELAXED))
		report_problem("launch probes miss the launches by %s", call);
}

#define MISSED_HOOK(name, since, args, ...)  \
	HOOK(name, , since, __VA_ARGS__)     \
	{                                    \
		static bool told;            \
                                             \
		report_missed(#name, &told); \
		return args;                 \
	}

MISSED_HOOK(cuLaunch, 2000, REAL(cuLaunch, function), void *function)
MISSED_HOOK(cuLaunchGrid, 2000, REAL(cuLaunchGrid, function, x, y), void *function, int x, int y)
MISSED_HOOK(cuLaunchGridAsync, 2000, REAL(cuLaunchGridAsync, function, x, y, stream),
	    void *function, int x, int y, void *stream)
MISSED_HOOK(cuLaunchCooperativeKernelMultiDevice, 9000,
	    REAL(cuLaunchCooperativeKernelMultiDevice, list, count, flags), void *list,
	    unsigned int count, unsigned int flags)
