// SPDX-License-Identifier: MIT
/* Hooks the loaders: a patched module takes the original's place, which stays the way out. */
#include "hooks.h"
#include "load.h"
#include "standby/standby.h"

/* @call loads the original. */
#define LOAD(load, call) (load_patched(load) ? 0 : standby_loaded(load, call))

HOOK(cuModuleLoad, , 2000, void **module, const char *path)
{
	struct load load = { module, .path = path };

	return LOAD(&load, REAL(cuModuleLoad, module, path));
}

HOOK(cuModuleLoadData, , 2000, void **module, const void *image)
{
	struct load load = { module, .image = image };

	return LOAD(&load, REAL(cuModuleLoadData, module, image));
}

HOOK(cuModuleLoadFatBinary, , 2000, void **module, const void *image)
{
	struct load load = { module, .image = image };

	return LOAD(&load, REAL(cuModuleLoadFatBinary, module, image));
}

HOOK(cuModuleLoadDataEx, , 2010, void **module, const void *image, unsigned int count, int *options,
     void **values)
{
	struct load load = { module, .image = image, .jit_options = options, .jit_values = values,
			     .jit_count = count };

	return LOAD(&load, REAL(cuModuleLoadDataEx, module, image, count, options, values));
}

#define LIBRARY_HOOK(name, source)                                                                 \
	HOOK(name, , 12000, void **library, const void *source, int *jit_options,                  \
	     void **jit_values, unsigned int jit_count, int *options, void **values,               \
	     unsigned int count)                                                                   \
	{                                                                                          \
		struct load load = { library,                                                      \
				     true,                                                         \
				     .source = (source),                                           \
				     .jit_options = jit_options,                                   \
				     options,                                                      \
				     jit_values,                                                   \
				     values,                                                       \
				     jit_count,                                                    \
				     count };                                                      \
                                                                                                   \
		return LOAD(&load, REAL(name, library, source, jit_options, jit_values, jit_count, \
					options, values, count));                                  \
	}

LIBRARY_HOOK(cuLibraryLoadData, image)
LIBRARY_HOOK(cuLibraryLoadFromFile, path)

#define UNLOAD_HOOK(name, since)                              \
	HOOK(name, , since, void *handle)                     \
	{                                                     \
		struct mapping image = tables_remove(handle); \
		int result;                                   \
                                                              \
		standby_unloading(handle);                    \
		result = REAL(name, handle);                  \
		mapping_close(&image);                        \
		return result;                                \
	}

UNLOAD_HOOK(cuModuleUnload, 2000)
UNLOAD_HOOK(cuLibraryUnload, 12000)
