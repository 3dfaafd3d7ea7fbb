// SPDX-License-Identifier: MIT
/* The stand-in's start, its knobs, and the gate that every call passes. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "standin.h"

/* For the knob full_queue. */
#define KERNEL_US 50000
#define WAKING_NS 2000000

__attribute__((visibility("default"))) struct standin_state standin_state;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* As with the real driver, a child of an initialised process cannot use it. */
static pid_t initialised_by;

static long knob(const char *name, long fallback)
{
	const char *text = getenv(name);

	return text ? strtol(text, NULL, 0) : fallback;
}

static void take_lock(void)
{
	pthread_mutex_lock(&lock);
}

static void drop_lock(void)
{
	pthread_mutex_unlock(&lock);
}

static __attribute__((constructor)) void start(void)
{
	standin_state = (struct standin_state){
		.devices = knob("STANDIN_DEVICES", 2),
		.fail_call = knob("STANDIN_FAIL_CALL", 0),
		.no_registration = knob("STANDIN_NO_REGISTRATION", 0),
		.distinct_pointers = knob("STANDIN_DISTINCT_POINTERS", 0),
		.pin_method = knob("STANDIN_PIN_METHOD", 0),
		.device_memory = knob("STANDIN_DEVICE_MEMORY", 0),
		.newer_nvmap = knob("STANDIN_NEWER_NVMAP", 0),
		.available = knob("STANDIN_AVAILABLE", 0),
		.no_concurrent_managed = knob("STANDIN_NO_CONCURRENT_MANAGED", 0),
		.tick_ns = knob("STANDIN_TICK_NS", 32),
		.slow_events = knob("STANDIN_SLOW_EVENTS", 0),
		.drift_ppm = knob("STANDIN_DRIFT_PPM", 0),
		.full_queue = knob("STANDIN_FULL_QUEUE", 0),
		.shut_down = knob("STANDIN_SHUT_DOWN", 0),
		.make_busy = standin_make_busy,
		.is_busy = standin_any_busy,
	};
	pthread_atfork(take_lock, drop_lock, drop_lock);
}

/* The real lock goes to whoever asks first, and a thread that has slept is slow to ask. */
static void take_lock_unfairly(const char *name)
{
	static uint64_t launched_ns;

	for (take_lock(); gettid() != getpid() && standin_timer() - launched_ns < WAKING_NS;
	     take_lock()) {
		drop_lock();
		usleep(1);
	}
	if (gettid() == getpid() && !strcmp(name, "cuLaunchKernel")) {
		usleep(KERNEL_US);
		launched_ns = standin_timer();
	}
}

int standin_enter(const char *name, enum standin_need need)
{
	if (standin_state.full_queue)
		take_lock_unfairly(name);
	else
		take_lock();
	if (++standin_state.calls == standin_state.fail_call) {
		standin_state.failed = name;
		return CUDA_OUT_OF_MEMORY;
	}
	if (standin_state.shut_down)
		return CUDA_DEINITIALIZED;
	if (need >= NEED_INIT && initialised_by != getpid())
		return CUDA_NOT_INITIALIZED;
	if (need == NEED_CONTEXT && !standin_current())
		return CUDA_INVALID_CONTEXT;
	if (need == NEED_CONTEXT && !standin_current()->alive)
		return CUDA_CONTEXT_IS_DESTROYED;
	return need == NEED_CONTEXT ? standin_watch(name) : 0;
}

void standin_leave(const int *result)
{
	(void)result;
	drop_lock();
}

STANDIN_API(cuInit, unsigned int flags)
{
	STANDIN_CALL(NEED_NOTHING);
	if (flags || standin_state.devices > STANDIN_MAX_DEVICES)
		return CUDA_INVALID_VALUE;
	if (standin_state.devices <= 0)
		return CUDA_NO_DEVICE;
	if (!initialised_by)
		initialised_by = getpid();
	return initialised_by == getpid() ? 0 : CUDA_NOT_INITIALIZED;
}

STANDIN_API(cuDriverGetVersion, int *version)
{
	*version = STANDIN_DRIVER_VERSION;
	return 0;
}

STANDIN_API(cuGetErrorString, int result, const char **text)
{
	static const struct {
		int result;
		const char *text;
	} errors[] = {
		{ 0, "stand-in: no error" },
		{ CUDA_INVALID_VALUE, "stand-in: invalid argument" },
		{ CUDA_OUT_OF_MEMORY, "stand-in: out of memory" },
		{ CUDA_NOT_INITIALIZED, "stand-in: not initialised" },
		{ CUDA_DEINITIALIZED, "stand-in: shut down" },
		{ CUDA_NO_DEVICE, "stand-in: no device" },
		{ CUDA_INVALID_DEVICE, "stand-in: invalid device" },
		{ CUDA_INVALID_CONTEXT, "stand-in: invalid context" },
		{ CUDA_INVALID_PTX, "stand-in: invalid PTX" },
		{ CUDA_INVALID_HANDLE, "stand-in: invalid handle" },
		{ CUDA_NOT_FOUND, "stand-in: name not found" },
		{ STANDIN_FAULT, "stand-in: an illegal memory access" },
		{ CUDA_CONTEXT_IS_DESTROYED, "stand-in: context is destroyed" },
		{ CUDA_ALREADY_REGISTERED, "stand-in: already registered" },
		{ CUDA_NOT_REGISTERED, "stand-in: not registered" },
		{ CUDA_NOT_SUPPORTED, "stand-in: not supported" },
	};

	*text = NULL;
	for (size_t i = 0; i < sizeof(errors) / sizeof(errors[0]); i++)
		if (errors[i].result == result)
			*text = errors[i].text;
	return *text ? 0 : CUDA_INVALID_VALUE;
}
