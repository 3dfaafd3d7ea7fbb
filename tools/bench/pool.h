/* SPDX-License-Identifier: MIT */
#ifndef BENCH_POOL_H
#define BENCH_POOL_H

#include <stddef.h>

#include "pool_shim/asm/page.h"
#include "pool_shim/linux/kernel.h"

#include "kmod/place.h"

#define POOL_PAGES ((512UL << 20) >> PAGE_SHIFT)

/* pool.c */
void *must_allocate(size_t count, size_t size);
void pool_init(struct gpumap_runs *pool); /* the caller frees pool->nodes */

/* pool_replay.c */
void report_failures(uint64_t seed);

/* pool_cost.c */
void report_allocator_cost(uint64_t seed);
void report_device_cost(uint64_t seed);

#endif
