// SPDX-License-Identifier: MIT
/* cuGetProcAddress(). It does not use dlsym(), which a preloaded library may have hooked. */
#include <string.h>

#include "standin.h"

#define PER_THREAD_STREAM 2

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
extern const struct standin_export __start_standin_exports[], __stop_standin_exports[];
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void *find(const char *name, const char *suffix)
{
	size_t length = strlen(name);

	for (const struct standin_export *e = __start_standin_exports; e < __stop_standin_exports;
	     e++)
		if (!strncmp(e->name, name, length) && !strcmp(e->name + length, suffix))
			return e->address;
	return NULL;
}

static void *resolve(const char *name, int version, uint64_t flags)
{
	static const char *const suffixes[] = {
		"_v2_ptsz", "_v2_ptds", "_ptsz", "_ptds", "_v2", ""
	};
	void *address = NULL;

	if (version < 12000 && !strcmp(name, "cuGetProcAddress"))
		return find(name, "");
	for (size_t i = 0; !address && i < sizeof(suffixes) / sizeof(suffixes[0]); i++)
		if (flags == PER_THREAD_STREAM || !strstr(suffixes[i], "_pt"))
			address = find(name, suffixes[i]);
	return address;
}

STANDIN_API(cuGetProcAddress, const char *name, void **address, int version, uint64_t flags)
{
	*address = resolve(name, version, flags);
	return *address ? 0 : CUDA_NOT_FOUND;
}

/* This form succeeds for an unknown name too, and tells by @status. */
STANDIN_API(cuGetProcAddress_v2, const char *name, void **address, int version, uint64_t flags,
	    int *status)
{
	*address = resolve(name, version, flags);
	if (status)
		*status = !*address;
	return 0;
}
