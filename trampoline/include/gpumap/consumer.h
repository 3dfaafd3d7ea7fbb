/* SPDX-License-Identifier: MIT */
/*
 * Takes a probe's events in C, where printing them would be too slow. Define gpumap_consume(), and:
 *
 *	cc -O2 -shared -fPIC consumer.c -o consumer.so
 *	gpumap run --consumer consumer.so probe.bpf.o -- ./app
 *
 * The library is loaded into gpumap's own process. Its destructors run after the last event.
 */
#ifndef GPUMAP_CONSUMER_H
#define GPUMAP_CONSUMER_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Fields are only ever added at the end. */
struct gpumap_event {
	size_t sz; /* of this struct */
	const char *map;
	const void *data; /* aligned to 16 bytes, and good until the call returns */
	uint32_t size;
};

/* Each ring of each CUDA context has a thread that calls this, so calls may overlap. */
__attribute__((visibility("default"))) void gpumap_consume(const struct gpumap_event *event);

#ifdef __cplusplus
}
#endif

#endif
