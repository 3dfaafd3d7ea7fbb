/* SPDX-License-Identifier: MIT */
/* The registry: every CUDA context that the library has met, and what it holds in each. */
#ifndef GPUMAP_REGISTRY_H
#define GPUMAP_REGISTRY_H

#include "driver.h"
#include "list.h"

/* Something of the driver's that ends with its context: a registration, a module, memory. */
struct gpumap_holding {
	struct gpumap_link link;
	struct gpumap_home *home;
	/* Gives it back to the driver, with its context current. Returns a CUresult. */
	int (*release)(struct gpumap_holding *holding);
	/* It is over, either way, and has no home. This may free it. */
	void (*ended)(struct gpumap_holding *holding);
};

/* One life of a context. */
struct gpumap_home {
	struct gpumap_context context;
	int device;
	bool is_fallback; /* it serves threads that have no context */
	void *witness;
	void *witness_owner;
	void *stream;
	struct gpumap_holding stream_holding;
	struct gpumap_link holdings; /* newest first */
	struct gpumap_home *next; /* in order of id */
};

/* It is held across driver calls, but not in waits for kernels. Taking it drops dead contexts. */
void gpumap_registry_lock(void);
void gpumap_registry_unlock(void);

/* Takes the lock and enters the thread's context, or does neither and fails. */
int gpumap_registry_enter(struct gpumap_home **home, struct gpumap_visit *visit);
void gpumap_registry_leave(struct gpumap_visit *visit);

/* The caller of these holds the lock. */
void gpumap_holding_add(struct gpumap_home *home, struct gpumap_holding *holding);
/* @what completes "cannot ...". */
int gpumap_holding_release(struct gpumap_holding *holding, const char *what);

/* These bring the current context, @home, up to date. The caller holds the lock. */
int gpumap_pins_restore(struct gpumap_home *home);
int gpumap_modules_load(struct gpumap_home *home);

/* The caller of these does not hold the lock. */
int gpumap_registry_wait(void);
int gpumap_registry_close(void);

/* A child has none of its parent's contexts. */
void gpumap_driver_after_fork(void);
void gpumap_registry_after_fork(void);
void gpumap_pins_after_fork(void);
void gpumap_modules_after_fork(void);

/* Was the driver open when this process was forked off? It cannot be used then. */
bool gpumap_cuda_forked(void);
/* Does a CUresult say that the context, or the whole driver, is no more? */
bool gpumap_cuda_ended(int result);
/* gpumap_context_enter() that returns a CUresult. */
int gpumap_context_push(const struct gpumap_context *context, struct gpumap_visit *visit);

/* The error of a refused cuMemHostRegister(). */
int gpumap_register_fail(int result, bool read_only);

#endif
