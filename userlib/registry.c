// SPDX-License-Identifier: MIT
/*
 * The registry of contexts.
 *
 * The driver does not say when a context ends. A destroyed one's handle dangles and is used again,
 * a reset keeps the handle, and before CUDA 12 there is no id. So each context registers one page,
 * its witness. A registration ends with its context, and asking about it touches no handle.
 */
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "internal.h"

#define MAX_DEVICES 64

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gpumap_home *homes;
static unsigned long long last_id;
/* Our references to each device's primary context. They last until gpumap_close(). */
static unsigned int retained[MAX_DEVICES];

void gpumap_registry_after_fork(void)
{
	/* Another thread may have been halfway through a change, so nothing is followed or freed. */
	pthread_mutex_init(&lock, NULL);
	homes = NULL;
	for (int device = 0; device < MAX_DEVICES; device++)
		retained[device] = 0;
}

static int witness_owner(const struct gpumap_home *home, void **owner)
{
	return gpumap_cuda.cuPointerGetAttribute(owner, CUDA_POINTER_CONTEXT,
						 (uintptr_t)home->witness);
}

static bool has_died(const struct gpumap_home *home)
{
	void *owner = NULL;
	int result = witness_owner(home, &owner);

	if (!result)
		return owner != home->witness_owner;
	return result == CUDA_INVALID_VALUE || gpumap_cuda_ended(result);
}

static void end_holding(struct gpumap_holding *holding)
{
	gpumap_list_remove(&holding->link);
	holding->home = NULL;
	holding->ended(holding);
}

static struct gpumap_holding *newest_holding(const struct gpumap_home *home)
{
	if (gpumap_list_empty(&home->holdings))
		return NULL;
	return GPUMAP_OWNER(home->holdings.next, struct gpumap_holding, link);
}

static void forget(struct gpumap_home *home)
{
	struct gpumap_home **link = &homes;
	struct gpumap_holding *holding;

	while ((holding = newest_holding(home)))
		end_holding(holding);
	while (*link != home)
		link = &(*link)->next;
	*link = home->next;
	munmap(home->witness, sysconf(_SC_PAGESIZE));
	free(home);
}

void gpumap_registry_lock(void)
{
	pthread_mutex_lock(&lock);
	for (struct gpumap_home *home = homes, *next; home; home = next) {
		next = home->next;
		if (has_died(home))
			forget(home);
	}
}

void gpumap_registry_unlock(void)
{
	pthread_mutex_unlock(&lock);
}

static int plant_witness(struct gpumap_home *home)
{
	struct gpumap_visit visit;
	int result = gpumap_context_push(&home->context, &visit);

	if (result)
		return result;
	result = gpumap_cuda.cuCtxGetDevice(&home->device);
	if (!result)
		result = gpumap_cuda.cuMemHostRegister(home->witness, sysconf(_SC_PAGESIZE), 0);
	if (!result) {
		result = witness_owner(home, &home->witness_owner);
		if (result)
			gpumap_cuda.cuMemHostUnregister(home->witness);
	}
	gpumap_context_leave(&visit);
	return result;
}

/* Returns a CUresult. */
static int find_or_adopt(void *handle, struct gpumap_home **out)
{
	size_t page = sysconf(_SC_PAGESIZE);
	struct gpumap_home **link = &homes, *home;
	int result = CUDA_OUT_OF_MEMORY;

	while (*link && (*link)->context.handle != handle)
		link = &(*link)->next;
	*out = *link;
	if (*out)
		return 0;

	home = calloc(1, sizeof(*home));
	if (!home)
		return result;
	home->context = (struct gpumap_context){ handle, ++last_id };
	gpumap_list_init(&home->holdings);
	home->witness = mmap(NULL, page, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	if (home->witness == MAP_FAILED)
		goto free_home;
	madvise(home->witness, page, MADV_DONTFORK);
	result = plant_witness(home);
	if (result)
		goto unmap;
	*out = *link = home;
	return 0;

unmap:
	munmap(home->witness, page);
free_home:
	free(home);
	return result;
}

/* This also brings a primary context back after a reset. */
static int retain_primary(int device, void **handle)
{
	int result;

	if (device < 0 || device >= MAX_DEVICES)
		return CUDA_INVALID_DEVICE;
	result = gpumap_cuda.cuDevicePrimaryCtxRetain(handle, device);
	retained[device] += !result;
	return result;
}

static int fallback_home(struct gpumap_home **out)
{
	void *handle;
	int result;

	for (*out = homes; *out; *out = (*out)->next)
		if ((*out)->is_fallback)
			return 0;
	result = retain_primary(0, &handle);
	if (!result)
		result = find_or_adopt(handle, out);
	if (!result)
		(*out)->is_fallback = true;
	return result;
}

/* After cudaDeviceReset() the primary context is still current, and dead until it is retained. */
static int revive(void *handle, struct gpumap_home **out)
{
	void *primary;
	int device, result;

	if (gpumap_cuda.cuCtxGetDevice(&device))
		device = 0;
	result = retain_primary(device, &primary);
	if (result)
		return result;
	if (primary == handle)
		return find_or_adopt(handle, out);
	retained[device] -= !gpumap_cuda.cuDevicePrimaryCtxRelease(device);
	return CUDA_CONTEXT_IS_DESTROYED;
}

static int current_home(struct gpumap_home **home)
{
	void *handle;
	int result = gpumap_cuda.cuCtxGetCurrent(&handle);

	if (!result)
		result = handle ? find_or_adopt(handle, home) : fallback_home(home);
	if (result == CUDA_CONTEXT_IS_DESTROYED && handle)
		result = revive(handle, home);
	if (result == CUDA_NOT_SUPPORTED)
		return gpumap_register_fail(result, false);
	return result ? gpumap_cuda_fail(result, "use the current CUDA context") : 0;
}

int gpumap_registry_enter(struct gpumap_home **home, struct gpumap_visit *visit)
{
	int err = gpumap_cuda_open();

	if (err)
		return err;
	gpumap_registry_lock();
	err = current_home(home);
	if (!err)
		err = gpumap_context_enter(&(*home)->context, visit);
	if (err)
		gpumap_registry_unlock();
	return err;
}

void gpumap_registry_leave(struct gpumap_visit *visit)
{
	gpumap_context_leave(visit);
	gpumap_registry_unlock();
}

int gpumap_context_current(struct gpumap_context *context)
{
	struct gpumap_home *home = NULL;
	int err = gpumap_cuda_open();

	if (err)
		return err;
	gpumap_registry_lock();
	err = current_home(&home);
	if (!err && home)
		*context = home->context;
	gpumap_registry_unlock();
	return err;
}

/* The first context whose id is @id or higher. */
static bool next_context(unsigned long long id, struct gpumap_context *context)
{
	struct gpumap_home *home;

	gpumap_registry_lock();
	for (home = homes; home && home->context.id < id; home = home->next)
		;
	if (home)
		*context = home->context;
	gpumap_registry_unlock();
	return home;
}

bool gpumap_context_gone(const struct gpumap_context *context)
{
	struct gpumap_context next;

	return !next_context(context->id, &next) || next.id != context->id;
}

/* Without the lock: a kernel may be waiting for a thread that needs it. */
int gpumap_registry_wait(void)
{
	struct gpumap_context context = { 0 };
	int err = 0;

	while (!err && next_context(context.id + 1, &context))
		err = gpumap_context_wait(&context);
	return err;
}

void gpumap_holding_add(struct gpumap_home *home, struct gpumap_holding *holding)
{
	holding->home = home;
	gpumap_list_add(&home->holdings, &holding->link);
}

int gpumap_holding_release(struct gpumap_holding *holding, const char *what)
{
	struct gpumap_visit visit;
	int result = gpumap_context_push(&holding->home->context, &visit);

	if (!result) {
		result = holding->release(holding);
		gpumap_context_leave(&visit);
	}
	if (result && !gpumap_cuda_ended(result))
		return gpumap_cuda_fail(result, what);
	end_holding(holding);
	return 0;
}

static int move_out(struct gpumap_home *home)
{
	struct gpumap_holding *holding;
	struct gpumap_visit visit;
	int result;

	while ((holding = newest_holding(home))) {
		int err = gpumap_holding_release(holding, "release what a context holds");

		if (err)
			return err;
	}
	result = gpumap_context_push(&home->context, &visit);
	if (!result) {
		result = gpumap_cuda.cuMemHostUnregister(home->witness);
		gpumap_context_leave(&visit);
	}
	if (result && !gpumap_cuda_ended(result))
		return gpumap_cuda_fail(result, "leave a CUDA context");
	forget(home);
	return 0;
}

int gpumap_context_add(void)
{
	struct gpumap_home *home = NULL;
	struct gpumap_visit visit;
	int err = gpumap_registry_enter(&home, &visit);

	if (err)
		return err;
	err = gpumap_pins_restore(home);
	if (!err)
		err = gpumap_modules_load(home);
	gpumap_registry_leave(&visit);
	return err;
}

static int restore_pins_in(struct gpumap_home *home)
{
	struct gpumap_visit visit;
	int err = gpumap_context_enter(&home->context, &visit);

	if (err)
		return err;
	err = gpumap_pins_restore(home);
	gpumap_context_leave(&visit);
	return err;
}

int gpumap_context_remove(void)
{
	struct gpumap_home *home;
	int err, result;
	void *handle;

	err = gpumap_cuda_open();
	if (!err)
		err = gpumap_registry_wait();
	if (err)
		return err;
	result = gpumap_cuda.cuCtxGetCurrent(&handle);
	if (result)
		return gpumap_cuda_fail(result, "use the current CUDA context");

	gpumap_registry_lock();
	for (home = homes; home; home = home->next)
		if (handle ? home->context.handle == handle : home->is_fallback)
			break;
	if (home)
		err = move_out(home);
	if (!err && homes)
		err = restore_pins_in(homes);
	gpumap_registry_unlock();
	return err;
}

static int release_primaries(void)
{
	for (int device = 0; device < MAX_DEVICES; device++) {
		for (; retained[device]; retained[device]--) {
			int result = gpumap_cuda.cuDevicePrimaryCtxRelease(device);

			if (result && !gpumap_cuda_ended(result))
				return gpumap_cuda_fail(result, "release a primary context");
		}
	}
	return 0;
}

int gpumap_registry_close(void)
{
	int err = 0;

	gpumap_registry_lock();
	while (!err && homes)
		err = move_out(homes);
	if (!err)
		err = release_primaries();
	gpumap_registry_unlock();
	return err;
}
