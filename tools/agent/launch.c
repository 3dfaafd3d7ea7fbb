// SPDX-License-Identifier: MIT
/* Hooks the launches. A library loads into a context lazily, so this is where its table is due. */
#include "hooks.h"

#define SHAPE_PARAMS                                                                        \
	void *function, unsigned int gx, unsigned int gy, unsigned int gz, unsigned int bx, \
		unsigned int by, unsigned int bz, unsigned int shared, void *stream, void **params
#define SHAPE_ARGS function, gx, gy, gz, bx, by, bz, shared, stream, params

#define LAUNCH_HOOKS(suffix, first)                                                              \
	HOOK(cuLaunchKernel, suffix, first, SHAPE_PARAMS, void **extra)                          \
	{                                                                                        \
		registry_prepare();                                                              \
		return REAL(cuLaunchKernel##suffix, SHAPE_ARGS, extra);                          \
	}                                                                                        \
	HOOK(cuLaunchCooperativeKernel, suffix, 9000, SHAPE_PARAMS)                              \
	{                                                                                        \
		registry_prepare();                                                              \
		return REAL(cuLaunchCooperativeKernel##suffix, SHAPE_ARGS);                      \
	}                                                                                        \
	HOOK(cuLaunchKernelEx, suffix, 11060, const void *config, void *function, void **params, \
	     void **extra)                                                                       \
	{                                                                                        \
		registry_prepare();                                                              \
		return REAL(cuLaunchKernelEx##suffix, config, function, params, extra);          \
	}                                                                                        \
	HOOK(cuGraphLaunch, suffix, 10000, void *graph, void *stream)                            \
	{                                                                                        \
		registry_prepare();                                                              \
		return REAL(cuGraphLaunch##suffix, graph, stream);                               \
	}

LAUNCH_HOOKS(, 4000)
LAUNCH_HOOKS(_ptsz, 7000)
