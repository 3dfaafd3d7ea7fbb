// SPDX-License-Identifier: MIT
/* What CUDA 12.3 to 12.5 added. Built without this file, the stand-in is an older driver. */
#include "module.h"

static int get_name(const char **name, const struct function *function, bool is_kernel)
{
	if (!standin_find(KIND_MODULE, function, 1) || function->is_kernel != is_kernel)
		return CUDA_INVALID_HANDLE;
	*name = function->name;
	return 0;
}

static int get_param(const struct function *function, size_t index, size_t *offset, size_t *size,
		     bool is_kernel)
{
	if (!standin_find(KIND_MODULE, function, 1) || function->is_kernel != is_kernel)
		return CUDA_INVALID_HANDLE;
	if (index >= function->param_count)
		return CUDA_INVALID_VALUE;
	*offset = function->params[index].offset;
	*size = function->params[index].size;
	return 0;
}

STANDIN_API(cuFuncGetName, const char **name, void *function)
{
	STANDIN_CALL(NEED_INIT);
	return get_name(name, function, false);
}

STANDIN_API(cuKernelGetName, const char **name, void *kernel)
{
	STANDIN_CALL(NEED_INIT);
	return get_name(name, kernel, true);
}

STANDIN_API(cuFuncGetParamInfo, void *function, size_t index, size_t *offset, size_t *size)
{
	STANDIN_CALL(NEED_INIT);
	return get_param(function, index, offset, size, false);
}

STANDIN_API(cuKernelGetParamInfo, void *kernel, size_t index, size_t *offset, size_t *size)
{
	STANDIN_CALL(NEED_INIT);
	return get_param(kernel, index, offset, size, true);
}

STANDIN_API(cuCtxRecordEvent, const struct standin_context *context, struct event *event)
{
	STANDIN_CALL(NEED_CONTEXT);
	if (!standin_find(KIND_EVENT, event, 1))
		return CUDA_INVALID_HANDLE;
	*event = (struct event){ standin_timer(), (context->primary ?: context)->stuck };
	return 0;
}
