// SPDX-License-Identifier: MIT
/*
 * Modules. A function is where its name stands in the image, and a variable is zeroed memory of a
 * fixed size. Nothing is compiled. An image that holds the text of STANDIN_REFUSE is bad PTX.
 */
#include <ctype.h>
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "module.h"
#include "tools/image/fatbin.h"

#define VARIABLE_SIZE 4096
#define SHARED_LIMIT 8 /* an attribute */
#define MAX_FILE (1 << 22)

static bool in_name(char c)
{
	return isalnum((unsigned char)c) || c == '_' || c == '$';
}

/* With @after, only where that character follows. */
static char *find_name(struct module *module, const char *name, char after)
{
	char *end = module->text + module->size;
	size_t length = strlen(name);

	for (char *at = module->text; length && (at = memmem(at, end - at, name, length)); at++)
		if (at > module->text && !in_name(at[-1]) &&
		    (after ? at[length] == after : !in_name(at[length])))
			return at;
	return NULL;
}

static void release(struct standin_object *object)
{
	free(object->start);
}

static size_t image_size(const char *image)
{
	struct fatbin_header fatbin = { .magic = FATBIN_MAGIC };
	Elf64_Ehdr cubin;

	if (!strncmp(image, ELFMAG, SELFMAG)) {
		memcpy(&cubin, image, sizeof(cubin));
		return cubin.e_shoff;
	}
	if (strncmp(image, (char *)&fatbin.magic, sizeof(fatbin.magic)) != 0)
		return strstr(image, ".version") ? strlen(image) : 0;
	memcpy(&fatbin, image, sizeof(fatbin));
	return fatbin.header_size + fatbin.body_size;
}

/* As the driver does, it compiles a library only when a kernel is asked for. */
static int load(void **out, const void *image, bool is_lazy)
{
	const char *bad = getenv("STANDIN_REFUSE");
	size_t size = image_size(image);
	bool refused = bad && memmem(image, size, bad, strlen(bad));
	struct module *module;

	if (!size || (refused && !is_lazy))
		return CUDA_INVALID_PTX;
	module = calloc(1, sizeof(*module) + size + 1);
	if (!module)
		return CUDA_OUT_OF_MEMORY;
	module->refused = refused;
	module->size = size;
	memcpy(module->text, image, size);
	standin_add(KIND_MODULE, module, sizeof(*module) + size, release)->context =
		is_lazy ? NULL : standin_current();
	*out = module;
	return 0;
}

char *standin_read(const char *path)
{
	FILE *file = fopen(path, "re");
	char *data = file ? calloc(1, MAX_FILE + 1) : NULL;

	if (data && !fread(data, 1, MAX_FILE, file)) {
		free(data);
		data = NULL;
	}
	if (file)
		fclose(file);
	return data;
}

static int load_file(void **out, const char *path, bool is_lazy)
{
	char *image = standin_read(path);
	int result = image ? load(out, image, is_lazy) : CUDA_NOT_FOUND;

	free(image);
	return result;
}

STANDIN_API(cuModuleLoadDataEx, void **out, const void *image, unsigned int count, int *options,
	    void **values)
{
	STANDIN_CALL(NEED_CONTEXT);
	(void)count, (void)options, (void)values;
	return load(out, image, false);
}

STANDIN_API(cuModuleLoadData, void **out, const void *image)
{
	return cuModuleLoadDataEx(out, image, 0, NULL, NULL);
}

STANDIN_API(cuModuleLoad, void **out, const char *path)
{
	STANDIN_CALL(NEED_CONTEXT);
	return load_file(out, path, false);
}

/* A library belongs to no context, and has variables in each. */
STANDIN_API(cuLibraryLoadData, void **out, const void *image, int *jit_options, void **jit_values,
	    unsigned int jit_count, int *options, void **values, unsigned int count)
{
	STANDIN_CALL(NEED_CONTEXT);
	(void)jit_options, (void)jit_values, (void)jit_count, (void)options, (void)values,
		(void)count;
	return load(out, image, true);
}

STANDIN_API(cuLibraryLoadFromFile, void **out, const char *path, int *jit_options,
	    void **jit_values, unsigned int jit_count, int *options, void **values,
	    unsigned int count)
{
	STANDIN_CALL(NEED_CONTEXT);
	(void)jit_options, (void)jit_values, (void)jit_count, (void)options, (void)values,
		(void)count;
	return load_file(out, path, true);
}

static int unload(const struct module *module, const char *call)
{
	struct standin_object *object = standin_find(KIND_MODULE, module, 1), *memory;

	if (!object)
		return CUDA_INVALID_HANDLE;
	for (const struct variable *v = module->variables;
	     v < module->variables + MAX_VARIABLES && v->name; v++) {
		memory = standin_find(KIND_DEVICE_MEMORY, v->memory, 1);
		if (!memory || memory->context->id != v->context)
			continue;
		if (memory->context->stuck)
			standin_trace("waited %s\n", call);
		standin_drop(memory);
	}
	standin_drop(object);
	return 0;
}

STANDIN_API(cuModuleUnload, void *module)
{
	STANDIN_CALL(NEED_CONTEXT);
	return unload(module, __func__);
}

STANDIN_API(cuLibraryUnload, void *library)
{
	STANDIN_CALL(NEED_INIT);
	return unload(library, __func__);
}

/* Reads ".param .u32 a" and ".param .align 8 .b8 b[16]". */
static void read_params(struct function *function, const char *at, const char *end)
{
	while ((at = strstr(at, ".param ")) && at < end && function->param_count < MAX_PARAMS) {
		const char *next = at + strcspn(at, ",)"), *bracket = memchr(at, '[', next - at);
		size_t size = bracket ? strtoul(bracket + 1, NULL, 10) :
					strtoul(at + strlen(".param .u"), NULL, 10) / 8;
		size_t align = bracket || !size ? 8 : size;
		size_t offset = (function->param_bytes + align - 1) / align * align;

		if (offset + size > MAX_PARAM_BYTES)
			return;
		function->params[function->param_count].offset = offset;
		function->params[function->param_count++].size = size;
		function->param_bytes = offset + size;
		at = next;
	}
}

/* A kernel takes a register for each 20 lines, unless its heading has a limit. */
static void read_kernel(struct function *function, const char *heading)
{
	const char *body = strchrnul(heading, '{'), *limit = strstr(heading, ".maxnreg");
	int lines = 0, most = limit && limit < body ? atoi(limit + strlen(".maxnreg")) : 255;

	read_params(function, heading, body);
	for (const char *at = body; *at && !(at[0] == '\n' && at[1] == '}'); at++)
		lines += *at == '\n';
	function->registers = 16 + lines / 20 < most ? 16 + lines / 20 : most;
}

static int get_function(struct function **out, struct module *module, const char *name,
			bool is_kernel)
{
	struct function *function = module->functions;
	const char *heading;

	if (!standin_find(KIND_MODULE, module, 1))
		return CUDA_INVALID_HANDLE;
	if (module->refused)
		return CUDA_INVALID_PTX;
	if (!find_name(module, name, 0) || strlen(name) >= MAX_NAME)
		return CUDA_NOT_FOUND;
	while (function->module &&
	       (strcmp(function->name, name) != 0 || function->is_kernel != is_kernel))
		if (++function == module->functions + MAX_FUNCTIONS)
			return CUDA_OUT_OF_MEMORY;
	*out = function;
	if (function->module)
		return 0;
	*function = (struct function){ .module = module, .is_kernel = is_kernel, .registers = 16 };
	snprintf(function->name, sizeof(function->name), "%s", name);
	heading = find_name(module, name, '(');
	if (heading)
		read_kernel(function, heading);
	return 0;
}

STANDIN_API(cuModuleGetFunction, struct function **function, struct module *module,
	    const char *name)
{
	STANDIN_CALL(NEED_CONTEXT);
	return get_function(function, module, name, false);
}

STANDIN_API(cuLibraryGetKernel, struct function **kernel, struct module *library, const char *name)
{
	STANDIN_CALL(NEED_INIT);
	return get_function(kernel, library, name, true);
}

STANDIN_API(cuKernelGetFunction, struct function **function, const struct function *kernel)
{
	STANDIN_CALL(NEED_CONTEXT);
	return get_function(function, kernel->module, kernel->name, false);
}

STANDIN_API(cuFuncGetModule, struct module **module, const struct function *function)
{
	STANDIN_CALL(NEED_INIT);
	if (!standin_find(KIND_MODULE, function, 1) || function->is_kernel)
		return CUDA_INVALID_HANDLE;
	*module = function->module;
	return 0;
}

/* The variable's place in the table, which is empty if it has none yet. NULL if it is full. */
static struct variable *variable_slot(struct module *module, const char *name,
				      const struct standin_context *context)
{
	for (struct variable *v = module->variables; v < module->variables + MAX_VARIABLES; v++)
		if (!v->name || (v->name == name && v->context == context->id))
			return v;
	return NULL;
}

void *standin_variable(struct module *module, const char *name,
		       const struct standin_context *context)
{
	const struct variable *variable =
		variable_slot(module, find_name(module, name, 0), context);

	return variable ? variable->memory : NULL;
}

STANDIN_API(cuModuleGetGlobal_v2, uint64_t *address, size_t *size, struct module *module,
	    const char *name)
{
	struct standin_object *memory;
	struct variable *variable;

	STANDIN_CALL(NEED_CONTEXT);
	if (!standin_find(KIND_MODULE, module, 1))
		return CUDA_INVALID_HANDLE;
	name = find_name(module, name, 0);
	if (!name)
		return CUDA_NOT_FOUND;
	variable = variable_slot(module, name, standin_current());
	if (variable && !variable->name) {
		standin_would_wait(__func__);
		memory = standin_allocate(KIND_DEVICE_MEMORY, VARIABLE_SIZE);
		if (memory)
			*variable = (struct variable){ name, standin_current()->id,
						       memset(memory->start, 0, VARIABLE_SIZE) };
	}
	if (!variable || !variable->name)
		return CUDA_OUT_OF_MEMORY;
	if (address)
		*address = (uintptr_t)variable->memory;
	/* That of an array of bytes, where the text gives it. */
	name += strcspn(name, "[; \n");
	if (size)
		*size = *name == '[' && atol(name + 1) < VARIABLE_SIZE ? atol(name + 1) :
									 VARIABLE_SIZE;
	return 0;
}

STANDIN_API(cuLibraryGetGlobal, uint64_t *address, size_t *size, void *library, const char *name)
{
	return cuModuleGetGlobal_v2(address, size, library, name);
}

static int get_attribute(int *value, int attribute, const struct function *function, bool is_kernel)
{
	if (!standin_find(KIND_MODULE, function, 1) || function->is_kernel != is_kernel)
		return CUDA_INVALID_HANDLE;
	if (attribute == 0 /* the most threads */)
		*value = function->registers <= 64 ? 1024 : function->registers <= 128 ? 512 : 256;
	else if (attribute == SHARED_LIMIT)
		*value = function->shared_limit;
	else
		*value = attribute == 4 /* registers */ ? function->registers : 0;
	return 0;
}

STANDIN_API(cuFuncGetAttribute, int *value, int attribute, void *function)
{
	STANDIN_CALL(NEED_CONTEXT);
	return get_attribute(value, attribute, function, false);
}

STANDIN_API(cuFuncSetAttribute, struct function *function, int attribute, int value)
{
	STANDIN_CALL(NEED_CONTEXT);
	if (!standin_find(KIND_MODULE, function, 1) || attribute != SHARED_LIMIT)
		return CUDA_INVALID_VALUE;
	function->shared_limit = value;
	return 0;
}

STANDIN_API(cuModuleGetLoadingMode, int *mode)
{
	const char *setting = getenv("CUDA_MODULE_LOADING");

	*mode = setting && !strcmp(setting, "EAGER") ? 1 : 2;
	return 0;
}

STANDIN_API(cuKernelGetLibrary, struct module **library, const struct function *kernel)
{
	STANDIN_CALL(NEED_INIT);
	if (!standin_find(KIND_MODULE, kernel, 1) || !kernel->is_kernel)
		return CUDA_INVALID_HANDLE;
	*library = kernel->module;
	return 0;
}

STANDIN_API(cuKernelGetAttribute, int *value, int attribute, void *kernel, int device)
{
	STANDIN_CALL(NEED_INIT);
	(void)device;
	return get_attribute(value, attribute, kernel, true);
}
