// SPDX-License-Identifier: MIT
/* Answers a program that looks the driver's entry points up at run time. */
#include <dlfcn.h>
#include <string.h>

#include "hooks.h"

#define PER_THREAD_STREAM 2 /* a flag of cuGetProcAddress */

#if defined(__x86_64__)
#define DLSYM_VERSION "GLIBC_2.2.5"
#else
#define DLSYM_VERSION "GLIBC_2.17"
#endif

extern struct hook __start_gpumap_hooks[], __stop_gpumap_hooks[];
void *__wrap_dlsym(void *handle, const char *name) __attribute__((alias("real_dlsym")));

#define for_each_hook(hook) \
	for (struct hook * (hook) = __start_gpumap_hooks; (hook) < __stop_gpumap_hooks; (hook)++)

/* For dlsym.S. */
void *loader_dlsym;
void *dlsym_hook(void *handle, const char *name);

static void find_loader_dlsym(void)
{
	if (!__atomic_load_n(&loader_dlsym, __ATOMIC_RELAXED))
		__atomic_store_n(&loader_dlsym, dlvsym(RTLD_NEXT, "dlsym", DLSYM_VERSION),
				 __ATOMIC_RELAXED);
}

void *real_dlsym(void *handle, const char *name)
{
	void *(*lookup)(void *handle, const char *name);

	find_loader_dlsym();
	lookup = loader_dlsym;
	return lookup(handle, name);
}

void *hook_find(struct hook *hook)
{
	/* The handle is kept, so that the address stays good. */
	void *driver = dlopen(CUDA_LIBRARY, RTLD_LAZY | RTLD_NOLOAD);
	void *real = driver ? real_dlsym(driver, hook->symbol) : NULL;

	__atomic_store_n(&hook->real, real, __ATOMIC_RELAXED);
	return real;
}

/*
 * NULL leaves the answer to the loader. A search of the global scope finds our exports by itself,
 * and one for RTLD_NEXT is meant to get past them.
 */
void *dlsym_hook(void *handle, const char *name)
{
	find_loader_dlsym();
	if (handle == RTLD_NEXT || handle == RTLD_DEFAULT)
		return NULL;
	if (name[0] != 'c' || name[1] != 'u')
		return nvrtc_hook(handle, name);
	for_each_hook(hook)
		if (!strcmp(hook->symbol, name))
			return hook_real(hook) && real_dlsym(handle, name) == hook->real ?
				       hook->ours :
				       NULL;
	return NULL;
}

static bool is_per_thread(const struct hook *hook)
{
	return strstr(hook->symbol, "_ptsz") || strstr(hook->symbol, "_ptds");
}

static struct hook *choose(const char *name, int version, uint64_t flags)
{
	struct hook *best = NULL;

	for_each_hook(hook) {
		if (strcmp(hook->name, name) != 0 || hook->since > version ||
		    (is_per_thread(hook) && !(flags & PER_THREAD_STREAM)))
			continue;
		if (!best || hook->since > best->since ||
		    (hook->since == best->since && is_per_thread(hook)))
			best = hook;
	}
	return best;
}

static int substitute(int result, const char *name, void **function, int version, uint64_t flags);

HOOK(cuGetProcAddress, , 11030, const char *name, void **function, int version, uint64_t flags)
{
	int result = REAL(cuGetProcAddress, name, function, version, flags);

	if (!substitute(result, name, function, version, flags) && *function)
		embedded_lookup(name, function);
	return result;
}

HOOK(cuGetProcAddress, _v2, 12000, const char *name, void **function, int version, uint64_t flags,
     int *status)
{
	return substitute(REAL(cuGetProcAddress_v2, name, function, version, flags, status), name,
			  function, version, flags);
}

static int substitute(int result, const char *name, void **function, int version, uint64_t flags)
{
	struct hook *hook = result || !*function ? NULL : choose(name, version, flags);
	void *known = NULL;

	if (!hook)
		return result;
	/* A later driver may have a later function of this name, with other parameters. */
	REAL(cuGetProcAddress, name, &known, hook->since, flags);
	if (known == *function && hook_real(hook))
		*function = hook->ours;
	else
		report_problem(
			"%s of CUDA %d.%d is not one that gpumap knows, so what goes through it is missed",
			name, version / 1000, version % 1000 / 10);
	return result;
}
