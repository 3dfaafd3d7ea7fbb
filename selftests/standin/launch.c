// SPDX-License-Identifier: MIT
/*
 * Launches. No kernel can run, so they are refused unless STANDIN_TRACE names a file. Each is then
 * a line of it, which is enough to tell what a hook did:
 *
 *	NAME grid=X stream=S table=T WORD=VALUE...
 *
 * T is the first word of the module's table in this context, or `none`. The words are those of the
 * packed arguments that are not zero. All values are in hexadecimal.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <gpumap/probe_layout.h>

#include "module.h"

#define PER_THREAD_STREAM ((void *)2)

int standin_pack(const struct launch *launch, void *packed)
{
	const struct function *function = launch->function;

	if (!standin_find(KIND_MODULE, function, 1))
		return CUDA_INVALID_HANDLE;
	for (int axis = 0; axis < 3; axis++)
		if (!launch->grid[axis] || !launch->block[axis])
			return CUDA_INVALID_VALUE;
	memset(packed, 0, MAX_PARAM_BYTES);
	for (size_t i = 0; launch->params && i < function->param_count; i++)
		memcpy((char *)packed + function->params[i].offset, launch->params[i],
		       function->params[i].size);
	if (launch->extra)
		memcpy(packed, launch->extra[1], function->param_bytes);
	return 0;
}

int standin_launch(const struct launch *launch, void *stream)
{
	static FILE *trace;
	uint64_t words[MAX_PARAM_BYTES / 8], *table;
	int result = standin_pack(launch, words);

	if (!trace && getenv("STANDIN_TRACE"))
		trace = fopen(getenv("STANDIN_TRACE"), "ae");
	if (result || !trace)
		return result ? result : CUDA_NOT_SUPPORTED;
	table = standin_variable(launch->function->module, GPUMAP_TABLE_SYMBOL);
	fprintf(trace, "%s grid=%x stream=%" PRIxPTR, launch->function->name, launch->grid[0],
		(uintptr_t)stream);
	if (table)
		fprintf(trace, " table=%" PRIx64, *table);
	else
		fputs(" table=none", trace);
	for (size_t i = 0; 8 * i < launch->function->param_bytes; i++)
		if (words[i])
			fprintf(trace, " %zu=%" PRIx64, i, words[i]);
	fputs(" \n", trace);
	return fflush(trace) ? CUDA_OUT_OF_MEMORY : 0;
}

#define SHAPE_PARAMS                                                                        \
	void *function, unsigned int gx, unsigned int gy, unsigned int gz, unsigned int bx, \
		unsigned int by, unsigned int bz, unsigned int shared, void *stream, void **params
#define SHAPE_ARGS(stream) function, gx, gy, gz, bx, by, bz, shared, stream, params

STANDIN_API(cuLaunchKernel, SHAPE_PARAMS, void **extra)
{
	STANDIN_CALL(NEED_CONTEXT);
	return standin_launch(
		&(struct launch){ function, { gx, gy, gz }, { bx, by, bz }, shared, params, extra },
		stream);
}

STANDIN_API(cuLaunchKernel_ptsz, SHAPE_PARAMS, void **extra)
{
	return cuLaunchKernel(SHAPE_ARGS(stream ? stream : PER_THREAD_STREAM), extra);
}

STANDIN_API(cuLaunchCooperativeKernel, SHAPE_PARAMS)
{
	return cuLaunchKernel(SHAPE_ARGS(stream), NULL);
}

struct config {
	unsigned int shape[7];
	void *stream;
};

STANDIN_API(cuLaunchKernelEx, const struct config *config, void *function, void **params,
	    void **extra)
{
	const unsigned int *s = config->shape;

	return cuLaunchKernel(function, s[0], s[1], s[2], s[3], s[4], s[5], s[6], config->stream,
			      params, extra);
}

STANDIN_API(cuStreamIsCapturing, void *stream, int *status)
{
	STANDIN_CALL(NEED_CONTEXT);
	(void)stream;
	*status = 0;
	return 0;
}
