// SPDX-License-Identifier: MIT
/* Hooks the calls that can end a context, and with it what probes keep in device memory. */
#include "hooks.h"

#define TEARDOWN_HOOK(name, suffix, since, type, context)         \
	HOOK(name, suffix, since, type which)                     \
	{                                                         \
		int result;                                       \
                                                                  \
		registry_teardown_begin(context);                 \
		result = REAL(name##suffix, which);               \
		registry_teardown_end(result ? NULL : (context)); \
		return result;                                    \
	}

TEARDOWN_HOOK(cuCtxDestroy, , 2000, void *, which)
TEARDOWN_HOOK(cuCtxDestroy, _v2, 4000, void *, which)
TEARDOWN_HOOK(cuDevicePrimaryCtxRelease, , 7000, int, NULL)
TEARDOWN_HOOK(cuDevicePrimaryCtxRelease, _v2, 11000, int, NULL)
TEARDOWN_HOOK(cuDevicePrimaryCtxReset, , 7000, int, NULL)
TEARDOWN_HOOK(cuDevicePrimaryCtxReset, _v2, 11000, int, NULL)
