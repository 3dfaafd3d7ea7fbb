// SPDX-License-Identifier: MIT
/*
 * Modules of PTX text. A function is where its name stands in the text, and a variable is zeroed
 * memory of a fixed size. Nothing is compiled, so nothing can be launched.
 */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "standin.h"

#define MAX_VARIABLES 8
#define VARIABLE_SIZE 4096

struct module {
	struct {
		const char *name; /* in the text */
		struct standin_object *memory;
	} variables[MAX_VARIABLES];
	char text[];
};

static bool in_name(char c)
{
	return isalnum((unsigned char)c) || c == '_' || c == '$';
}

static char *find_name(struct module *module, const char *name)
{
	for (char *at = module->text; *name && (at = strstr(at, name)); at++)
		if (at > module->text && !in_name(at[-1]) && !in_name(at[strlen(name)]))
			return at;
	return NULL;
}

static void release(struct standin_object *object)
{
	free(object->start);
}

STANDIN_API(cuModuleLoadDataEx, void **out, const void *image, unsigned int count, int *options,
	    void **values)
{
	size_t size = sizeof(struct module) + strlen(image) + 1;
	struct module *module;

	STANDIN_CALL(NEED_CONTEXT);
	(void)count, (void)options, (void)values;
	if (!strstr(image, ".version"))
		return CUDA_INVALID_PTX;
	module = calloc(1, size);
	if (!module)
		return CUDA_OUT_OF_MEMORY;
	memcpy(module->text, image, size - sizeof(*module));
	standin_add(KIND_MODULE, module, size, release);
	*out = module;
	return 0;
}

STANDIN_API(cuModuleLoadData, void **out, const void *image)
{
	return cuModuleLoadDataEx(out, image, 0, NULL, NULL);
}

STANDIN_API(cuModuleUnload, struct module *module)
{
	struct standin_object *object;

	STANDIN_CALL(NEED_CONTEXT);
	object = standin_find(KIND_MODULE, module, 1);
	if (!object)
		return CUDA_INVALID_HANDLE;
	for (int i = 0; i < MAX_VARIABLES && module->variables[i].name; i++)
		standin_drop(module->variables[i].memory);
	standin_drop(object);
	return 0;
}

STANDIN_API(cuModuleGetFunction, void **function, struct module *module, const char *name)
{
	STANDIN_CALL(NEED_CONTEXT);
	if (!standin_find(KIND_MODULE, module, 1))
		return CUDA_INVALID_HANDLE;
	*function = find_name(module, name);
	return *function ? 0 : CUDA_NOT_FOUND;
}

STANDIN_API(cuModuleGetGlobal_v2, uint64_t *address, size_t *size, struct module *module,
	    const char *name)
{
	int i = 0;

	STANDIN_CALL(NEED_CONTEXT);
	if (!standin_find(KIND_MODULE, module, 1))
		return CUDA_INVALID_HANDLE;
	name = find_name(module, name);
	if (!name)
		return CUDA_NOT_FOUND;
	while (module->variables[i].name && module->variables[i].name != name)
		if (++i == MAX_VARIABLES)
			return CUDA_OUT_OF_MEMORY;
	if (!module->variables[i].name) {
		module->variables[i].memory = standin_allocate(KIND_DEVICE_MEMORY, VARIABLE_SIZE);
		if (!module->variables[i].memory)
			return CUDA_OUT_OF_MEMORY;
		memset(module->variables[i].memory->start, 0, VARIABLE_SIZE);
		module->variables[i].name = name;
	}
	if (address)
		*address = (uintptr_t)module->variables[i].memory->start;
	if (size)
		*size = VARIABLE_SIZE;
	return 0;
}

/* A library is a module of the context that loaded it. */
STANDIN_API(cuLibraryLoadData, void **out, const void *image, int *jit_options, void **jit_values,
	    unsigned int jit_count, int *options, void **values, unsigned int count)
{
	(void)options, (void)values, (void)count;
	return cuModuleLoadDataEx(out, image, jit_count, jit_options, jit_values);
}

STANDIN_API(cuLibraryGetGlobal, uint64_t *address, size_t *size, void *library, const char *name)
{
	return cuModuleGetGlobal_v2(address, size, library, name);
}

STANDIN_API(cuLaunchKernel, void *function, unsigned int gx, unsigned int gy, unsigned int gz,
	    unsigned int bx, unsigned int by, unsigned int bz, unsigned int shared, void *stream,
	    void **params, void **extra)
{
	STANDIN_CALL(NEED_CONTEXT);
	(void)shared, (void)stream, (void)params, (void)extra;
	if (!standin_find(KIND_MODULE, function, 1))
		return CUDA_INVALID_HANDLE;
	return gx && gy && gz && bx && by && bz ? CUDA_NOT_SUPPORTED : CUDA_INVALID_VALUE;
}
