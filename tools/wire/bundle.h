/* SPDX-License-Identifier: MIT */
/*
 * A file of parts, which is how GPU code travels between the agent and the runner, and how it lies
 * in the cache. Each part's data is aligned to 16 bytes, and has a NUL after it.
 */
#ifndef WIRE_BUNDLE_H
#define WIRE_BUNDLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum part_kind {
	PART_IMAGE = 1, /* what a loader takes */
	PART_UNIT, /* or an input of the linker, whose CUjitInputType is the @detail */
	PART_OPTION, /* of the linker: the @detail is its number, and the data its 64-bit value */
	PART_KERNEL, /* a struct kernel_cost, a name, a NUL, and what its probes miss */
	PART_PRODUCT, /* the cubin that the other parts were made into */
	PART_REFUSAL, /* why the driver would not have the last round's module */
	PART_LEFT_OUT, /* as a PART_KERNEL, with why it has no probes */
	PART_RAISED, /* with no data: the PTX was for a GPU before sm_70 */
	PART_LINKED, /* after units: the image that the program has them linked into */
	PART_SITE, /* this and the next are the runner's own: see attach_memory.c */
	PART_CELL,
	PART_WANTED, /* names, each with a NUL: no other kernel of the image will be launched */
};

enum {
	CUDA_INPUT_CUBIN,
	CUDA_INPUT_PTX,
	CUDA_INPUT_FATBIN,
};

/* As the driver tells them. All are 0 if it has not. */
struct kernel_figures {
	uint32_t registers;
	uint32_t local_bytes; /* for each thread: its stack, and the registers that were spilled */
	uint32_t max_threads;
};

struct kernel_cost {
	struct kernel_figures bare, probed;
};

struct part {
	uint32_t kind;
	uint32_t detail;
	uint64_t size;
	const char *data;
};

int write_all(int fd, const void *data, size_t size);
/* Returns the fd of a file in memory that has these bytes. */
int memfd_of(const void *data, size_t size);

/* Returns the fd of a new, empty one. */
int bundle_create(void);
int bundle_add(int fd, struct part part);
int bundle_add_text(int fd, enum part_kind kind, const char *text);
int bundle_add_kernel(int fd, enum part_kind kind, const struct kernel_cost *cost, const char *name,
		      const char *missed);

/* Steps to the next part of a bundle in memory, or to the first if @part has no data. */
bool bundle_next(const void *bundle, size_t size, struct part *part);

#define bundle_for_each(item, file) \
	for (struct part item = { 0 }; bundle_next((file).data, (file).size, &item);)

/* For the data of a PART_WANTED. */
bool names_have(const char *names, size_t size, const char *name);
/* May the kernel @name be launched from what is made of this bundle? */
bool bundle_wants(const void *bundle, size_t size, const char *name);

/* The name in a PART_KERNEL or a PART_LEFT_OUT, or NULL if @part is neither. @missed may be NULL. */
const char *part_kernel(const struct part *part, struct kernel_cost *cost, const char **missed);

#endif
