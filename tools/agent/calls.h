/* SPDX-License-Identifier: MIT */
/* The driver's calls that only the agent makes, beside those of gpumap_cuda. None goes to a hook. */
#ifndef AGENT_CALLS_H
#define AGENT_CALLS_H

#include "userlib/cuda/driver.h"

enum {
	CUDA_LIMIT_STACK = 0,
	CUDA_FUNCTION_MAX_THREADS = 0,
	CUDA_FUNCTION_LOCAL_SIZE = 3,
	CUDA_FUNCTION_REGISTERS = 4,
	CUDA_NODE_KERNEL = 0,
	CUDA_NODE_COPY = 1,
	CUDA_NODE_MEMSET = 2,
	CUDA_NODE_GRAPH = 4,
	CUDA_NODE_ALLOC = 10,
	CUDA_NODE_FREE = 11,
	CUDA_NODE_CONDITIONAL = 13,
	CUDA_POOL_RESERVED = 5,
	CUDA_POOL_USED = 7,
	CUDA_GRAPH_UPDATE_FAILED = 910,
};

struct cuda_shape {
	unsigned int grid[3];
	unsigned int block[3];
	unsigned int shared;
};

/* Before CUDA 12 it ends after @extra. */
struct cuda_kernel_node {
	void *function;
	struct cuda_shape shape;
	void **params;
	void **extra;
	void *kernel; /* counts if there is no @function */
	void *context;
};

/* Symbol, parameters. */
#define AGENT_CALLS(X)                                                                             \
	X(cuDriverGetVersion, (int *version))                                                      \
	X(cuCtxGetCurrent, (void **context))                                                       \
	X(cuCtxGetLimit, (size_t * value, int limit))                                              \
	X(cuCtxRecordEvent, (void *context, void *event))                                          \
	X(cuStreamQuery, (void *stream))                                                           \
	X(cuStreamIsCapturing, (void *stream, int *status))                                        \
	X(cuStreamGetCtx, (void *stream, void **context))                                          \
	X(cuStreamWaitEvent, (void *stream, void *event, unsigned int flags))                      \
	X(cuLaunchHostFunc, (void *stream, void (*fn)(void *arg), void *arg))                      \
	X(cuPointerGetAttributes,                                                                  \
	  (unsigned int count, int *names, void **values, uint64_t address))                       \
	X(cuMemGetInfo_v2, (size_t * free, size_t * total))                                        \
	X(cuDeviceGetMemPool, (void **pool, int device))                                           \
	X(cuMemPoolGetAttribute, (void *pool, int attribute, void *value))                         \
	X(cuStreamGetFlags, (void *stream, unsigned int *flags))                                   \
	X(cuFuncGetName, (const char **name, void *function))                                      \
	X(cuFuncGetParamInfo, (void *function, size_t index, size_t *offset, size_t *size))        \
	X(cuFuncGetAttribute, (int *value, int attribute, void *function))                         \
	X(cuFuncSetAttribute, (void *function, int attribute, int value))                          \
	X(cuModuleGetLoadingMode, (int *mode))                                                     \
	X(cuKernelGetLibrary, (void **library, void *kernel))                                      \
	X(cuFuncGetModule, (void **module, void *function))                                        \
	X(cuKernelGetName, (const char **name, void *kernel))                                      \
	X(cuKernelGetParamInfo, (void *kernel, size_t index, size_t *offset, size_t *size))        \
	X(cuKernelGetAttribute, (int *value, int attribute, void *kernel, int device))             \
	X(cuKernelGetFunction, (void **function, void *kernel))                                    \
	X(cuLibraryLoadData,                                                                       \
	  (void **library, const void *image, int *jit_options, void **jit_values,                 \
	   unsigned int jit_count, int *options, void **values, unsigned int count))               \
	X(cuLibraryGetKernel, (void **kernel, void *library, const char *name))                    \
	X(cuLibraryGetKernelCount, (unsigned int *count, void *library))                           \
	X(cuModuleGetFunctionCount, (unsigned int *count, void *module))                           \
	X(cuLibraryUnload, (void *library))                                                        \
	X(cuLinkCreate_v2, (unsigned int count, int *options, void **values, void **state))        \
	X(cuLinkAddData_v2, (void *state, int kind, const void *data, size_t size,                 \
			     const char *name, unsigned int count, int *options, void **values))   \
	X(cuLinkComplete, (void *state, void **cubin, size_t *size))                               \
	X(cuLinkDestroy, (void *state))                                                            \
	X(cuGraphGetNodes, (void *graph, void **nodes, size_t *count))                             \
	X(cuGraphNodeGetType, (void *node, int *type))                                             \
	X(cuGraphChildGraphNodeGetGraph, (void *node, void **graph))                               \
	X(cuGraphAddDependencies, (void *graph, void *const *from, void *const *to, size_t count)) \
	X(cuGraphRemoveDependencies,                                                               \
	  (void *graph, void *const *from, void *const *to, size_t count))                         \
	X(cuGraphMemcpyNodeGetParams, (void *node, void *params))                                  \
	X(cuGraphMemsetNodeGetParams, (void *node, void *params))                                  \
	X(cuGraphMemAllocNodeGetParams, (void *node, void *params))                                \
	X(cuGraphMemFreeNodeGetParams, (void *node, void *params))                                 \
	X(cuGraphDestroyNode, (void *node))                                                        \
	X(cuGraphNodeGetDependencies, (void *node, void **nodes, size_t *count))                   \
	X(cuGraphNodeGetDependencies_v2, (void *node, void **nodes, void *edges, size_t *count))   \
	X(cuGraphNodeGetDependentNodes, (void *node, void **nodes, size_t *count))                 \
	X(cuGraphNodeGetDependentNodes_v2, (void *node, void **nodes, void *edges, size_t *count)) \
	X(cuGraphAddKernelNode, (void **node, void *graph, void *const *after, size_t count,       \
				 const struct cuda_kernel_node *params))                           \
	X(cuGraphKernelNodeGetParams, (void *node, struct cuda_kernel_node *params))               \
	X(cuGraphKernelNodeGetParams_v2, (void *node, struct cuda_kernel_node *params))            \
	X(cuGraphKernelNodeSetParams, (void *node, const struct cuda_kernel_node *params))         \
	X(cuGraphExecKernelNodeSetParams,                                                          \
	  (void *exec, void *node, const struct cuda_kernel_node *params))                         \
	X(cuGraphNodeSetEnabled, (void *exec, void *node, unsigned int enabled))

struct agent_calls {
#define X(name, params) int(*name) params;
	AGENT_CALLS(X)
#undef X
};

extern const struct agent_calls *agent_calls_found;
const struct agent_calls *agent_calls_find(void);

/* For once the program has loaded the driver. A call that the driver is too old for is NULL. */
static inline const struct agent_calls *agent_calls(void)
{
	return __atomic_load_n(&agent_calls_found, __ATOMIC_ACQUIRE) ?: agent_calls_find();
}

#define CALL(name, ...) \
	(agent_calls()->name ? agent_calls()->name(__VA_ARGS__) : CUDA_NOT_SUPPORTED)

#endif
