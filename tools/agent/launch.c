// SPDX-License-Identifier: MIT
/*
 * Hooks the launches. A library loads into a context lazily, so this is where its table is due, and
 * launch probes go on the same stream. A launch that is being captured is left to graph.c.
 */
#include "hooks.h"
#include "launch.h"

struct cuda_launch_config {
	struct cuda_shape shape;
	void *stream;
};

/* From before the program's launch to after it. */
struct bracket {
	void *after; /* the kernel to follow with, or NULL */
	void *stream;
	uint64_t *gate;
	bool in_window; /* from window_enter() */
	struct launch_block block;
};

static int launch_ours(void *function, struct bracket *bracket)
{
	int result = gpumap_cuda.cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, bracket->stream,
						(void *[]){ &bracket->block }, NULL);

	if (result) {
		gpumap_cuda_fail(result, "launch a probe beside it");
		report_problem("a launch is missed: %s", gpumap_last_error());
	}
	return result;
}

static void open_bracket(struct bracket *bracket, const struct launch *launch, void *stream)
{
	static uint64_t launches;
	struct launcher launcher;
	int capturing = 0;
	size_t gate;

	bracket->after = NULL;
	bracket->in_window = launch->function && window_enter(launch->function, stream);
	registry_prepare();
	if (!launch_describe(launch, &bracket->block) || window_is_shut() ||
	    CALL(cuStreamIsCapturing, stream, &capturing) || capturing ||
	    !registry_launcher(&launcher))
		return;
	bracket->stream = stream;
	bracket->block.ctx.queued_ns = gpumap_clock_ns();
	/* Odd, and so no graph node's address. */
	bracket->block.tag = __atomic_add_fetch(&launches, 2, __ATOMIC_RELAXED) | 1;
	gate = bracket->block.tag / 2 % GATES;
	bracket->gate = &launcher.gates[gate];
	bracket->block.gate = launcher.gates_address + gate * sizeof(*bracket->gate);
	if (!launch_ours(launcher.before, bracket) && bracket->block.after)
		bracket->after = launcher.after;
}

static int close_bracket(struct bracket *bracket, int result)
{
	if (!bracket->after)
		return window_leave(bracket->in_window, result);
	/* The slot must be given back even so. */
	if (result)
		bracket->block.after = 0;
	launch_ours(bracket->after, bracket);
	/* It orders nothing: it says only that there is no more to wait for. */
	__atomic_store_n(bracket->gate, bracket->block.tag, __ATOMIC_RELAXED);
	return window_leave(bracket->in_window, result);
}

#define SHAPE_PARAMS                                                                        \
	void *function, unsigned int gx, unsigned int gy, unsigned int gz, unsigned int bx, \
		unsigned int by, unsigned int bz, unsigned int shared, void *stream, void **params
#define SHAPE_ARGS function, gx, gy, gz, bx, by, bz, shared, stream, params
#define SHAPED(extra) \
	(&(struct launch){ function, { { gx, gy, gz }, { bx, by, bz }, shared }, params, extra })

/* @usual is the stream that NULL stands for. */
#define LAUNCH_HOOKS(suffix, first, usual)                                                       \
	HOOK(cuLaunchKernel, suffix, first, SHAPE_PARAMS, void **extra)                          \
	{                                                                                        \
		struct bracket bracket;                                                          \
                                                                                                 \
		open_bracket(&bracket, SHAPED(extra), stream ? stream : usual);                  \
		return close_bracket(&bracket, REAL(cuLaunchKernel##suffix, SHAPE_ARGS, extra)); \
	}                                                                                        \
	HOOK(cuLaunchCooperativeKernel, suffix, 9000, SHAPE_PARAMS)                              \
	{                                                                                        \
		struct bracket bracket;                                                          \
                                                                                                 \
		open_bracket(&bracket, SHAPED(NULL), stream ? stream : usual);                   \
		return close_bracket(&bracket,                                                   \
				     REAL(cuLaunchCooperativeKernel##suffix, SHAPE_ARGS));       \
	}                                                                                        \
	HOOK(cuLaunchKernelEx, suffix, 11060, const struct cuda_launch_config *config,           \
	     void *function, void **params, void **extra)                                        \
	{                                                                                        \
		struct bracket bracket;                                                          \
                                                                                                 \
		bracket.after = NULL;                                                            \
		bracket.in_window = false;                                                       \
		if (config)                                                                      \
			open_bracket(&bracket,                                                   \
				     &(struct launch){ function, config->shape, params, extra }, \
				     config->stream ? config->stream : usual);                   \
		return close_bracket(&bracket, REAL(cuLaunchKernelEx##suffix, config, function,  \
						    params, extra));                             \
	}                                                                                        \
	HOOK(cuGraphLaunch, suffix, 10000, void *graph, void *stream)                            \
	{                                                                                        \
		bool in_window = window_enter(NULL, stream ? stream : usual);                    \
                                                                                                 \
		registry_prepare();                                                              \
		return window_leave(in_window, REAL(cuGraphLaunch##suffix, graph, stream));      \
	}

LAUNCH_HOOKS(, 4000, NULL)
LAUNCH_HOOKS(_ptsz, 7000, CUDA_STREAM_PER_THREAD)

/* Calls that CUDA has deprecated. Probes inside their kernels work. */
static void report_missed(const char *call, bool *told)
{
	registry_prepare();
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
