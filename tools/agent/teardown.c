// SPDX-License-Identifier: MIT
/*
 * Hooks the calls that can end a context, and with it what probes keep in device memory.
 *
 * The driver waits for a context's kernels as it ends it, so then we may wait too. A call that only
 * drops one of several references must not, and so references are counted.
 */
#include <stdlib.h>

#include "context.h"
#include "hooks.h"
#include "standby/standby.h"

#define MAX_DEVICES 64

/* A green context, which holds its device's primary one; or a cuCtxAttach(). */
struct reference {
	void *handle;
	int device;
	struct reference *next;
};

static int retained[MAX_DEVICES];
static struct reference *references; /* under the contexts' lock */

/* Returns how many references to @device's primary context are left. */
static int count_primary(int device, int change)
{
	return (unsigned int)device < MAX_DEVICES ?
		       __atomic_add_fetch(&retained[device], change, __ATOMIC_RELAXED) :
		       0;
}

static void add_reference(void *handle, int device)
{
	struct reference *reference = malloc(sizeof(*reference));

	if (!reference)
		return;
	contexts_lock();
	*reference = (struct reference){ handle, device, references };
	references = reference;
	contexts_unlock();
}

static bool take_reference(void *handle, int *device)
{
	struct reference **link = &references, *reference;
	bool found;

	contexts_lock();
	while ((reference = *link) && reference->handle != handle)
		link = &reference->next;
	found = reference;
	if (found) {
		*device = reference->device;
		*link = reference->next;
	}
	contexts_unlock();
	free(reference);
	return found;
}

struct ending {
	void *handle;
	struct context *held;
};

/* Before a call that ends the context @handle. Returns what end() must be given. */
static struct ending begin(void *handle)
{
	struct context *context;

	standby_hold();
	context = context_hold(handle);
	if (context) {
		publisher_publish(context, true);
		window_forget(context);
	}
	return (struct ending){ handle, context };
}

/* Passes on @result. */
static int end(struct ending ending, int result, bool destroys)
{
	standby_ended(ending.handle);
	contexts_sweep(ending.held, destroys && !result);
	standby_release();
	return result;
}

static void *primary_of(int device)
{
	return contexts_first() || (door_is_open() && !gpumap_cuda_open()) ?
		       gpumap_context_primary(device) :
		       NULL;
}

/* Is this the last reference to @device's primary context? One too many is the driver's to refuse. */
static bool drop_primary(int device)
{
	int left = count_primary(device, -1);

	if (left < 0)
		count_primary(device, 1);
	return left <= 0;
}

HOOK(cuDevicePrimaryCtxRetain, , 7000, void **context, int device)
{
	int result = REAL(cuDevicePrimaryCtxRetain, context, device);

	count_primary(device, !result);
	return embedded_search(reserve_in(context, result), context);
}

#define RELEASE_HOOK(suffix, since)                                                         \
	HOOK(cuDevicePrimaryCtxRelease, suffix, since, int device)                          \
	{                                                                                   \
		struct ending ending;                                                       \
                                                                                            \
		if (!drop_primary(device) || publisher_is_stuck())                          \
			return REAL(cuDevicePrimaryCtxRelease##suffix, device);             \
		ending = begin(primary_of(device));                                         \
		return end(ending, REAL(cuDevicePrimaryCtxRelease##suffix, device), false); \
	}

RELEASE_HOOK(, 7000)
RELEASE_HOOK(_v2, 11000)

#define RESET_HOOK(suffix, since)                                                         \
	HOOK(cuDevicePrimaryCtxReset, suffix, since, int device)                          \
	{                                                                                 \
		struct ending ending = begin(primary_of(device));                         \
                                                                                          \
		return end(ending, REAL(cuDevicePrimaryCtxReset##suffix, device), false); \
	}

RESET_HOOK(, 7000)
RESET_HOOK(_v2, 11000)

#define DESTROY_HOOK(suffix, since)                                            \
	HOOK(cuCtxDestroy, suffix, since, void *context)                       \
	{                                                                      \
		struct ending ending;                                          \
		int device;                                                    \
                                                                               \
		while (take_reference(context, &device))                       \
			;                                                      \
		ending = begin(context);                                       \
		return end(ending, REAL(cuCtxDestroy##suffix, context), true); \
	}

DESTROY_HOOK(, 2000)
DESTROY_HOOK(_v2, 4000)

HOOK(cuCtxAttach, , 2000, void **context, unsigned int flags)
{
	int result = REAL(cuCtxAttach, context, flags);

	if (!result)
		add_reference(*context, -1);
	return result;
}

HOOK(cuCtxDetach, , 2000, void *context)
{
	struct ending ending;
	int device;

	if (take_reference(context, &device))
		return REAL(cuCtxDetach, context);
	ending = begin(context);
	return end(ending, REAL(cuCtxDetach, context), false);
}

HOOK(cuGreenCtxCreate, , 12040, void **green, void *resources, int device, unsigned int flags)
{
	int result = REAL(cuGreenCtxCreate, green, resources, device, flags);

	if (!result) {
		count_primary(device, 1);
		add_reference(*green, device);
	}
	return result;
}

HOOK(cuGreenCtxDestroy, , 12040, void *green)
{
	int device = -1, result;

	if (take_reference(green, &device) && drop_primary(device) && !publisher_is_stuck()) {
		struct ending ending = begin(primary_of(device));

		return end(ending, REAL(cuGreenCtxDestroy, green), false);
	}
	contexts_expire();
	standby_hold();
	result = REAL(cuGreenCtxDestroy, green);
	standby_ended(NULL);
	standby_release();
	return result;
}
