/* SPDX-License-Identifier: MIT */
/*
 * How a test steers and inspects the stand-in for libcuda. It is no GPU: it runs no kernels, and its
 * "device" memory is the host's. It keeps the driver's records, and objects when they are misused.
 *
 * A test finds the struct with dlsym(library, STANDIN_STATE), and uses it while no call is under
 * way. Each knob starts from the environment variable of its name: STANDIN_FAIL_CALL and so on.
 */
#ifndef STANDIN_CONTROL_H
#define STANDIN_CONTROL_H

#include <stdbool.h>

#define STANDIN_STATE "standin_state"
#define STANDIN_NAME "gpumap stand-in (no GPU)"

struct standin_state {
	/* Knobs */
	long devices; /* 2 by default; with 0, cuInit() finds none */
	long fail_call; /* the call that brings @calls to this number fails */
	long no_registration; /* cuMemHostRegister() is not supported, as before Xavier */
	long distinct_pointers; /* device pointers of registered memory differ from the host's */
	long pin_method; /* enum gpumap_test_method, used in a guest that has /dev/gpumap_test */
	long device_memory; /* if not 0, the GPU is discrete and has this many bytes */
	long newer_nvmap; /* allocations and registrations above MemAvailable less CmaFree fail */
	long available; /* if not 0, the same, as though that came to this many bytes */
	long no_concurrent_managed; /* the CPU may not touch managed memory beside the GPU, as on Orin */
	long tick_ns; /* of the GPU's timer; 32 by default */
	long drift_ppm; /* of that timer, from the host's clock */
	long slow_events; /* no event is ever done, as on a GPU that another process keeps busy */
	long full_queue; /* launches wait with the lock held, and it goes to no other thread between them */
	long shut_down; /* every call fails as it does once the driver's exit handler has run */

	/* Counts */
	long calls;
	const char *failed; /* the name of the call that @fail_call hit */
	long objects; /* live registrations, allocations, streams and modules */
	long registrations; /* of those */
	long pinned; /* registrations that /dev/gpumap_test holds */
	long retained; /* references to primary contexts */
	long waits; /* for a whole context */
	long hazards; /* memory was taken from a busy context, or unmapped while registered */

	/* Pretends that a kernel runs in the current context, until something waits for it. */
	void (*make_busy)(void);
	bool (*is_busy)(void); /* in any context */
};

#endif
