/* SPDX-License-Identifier: MIT */
/* Loads a patched module in the original's place. */
#ifndef AGENT_LOAD_H
#define AGENT_LOAD_H

#include "agent.h"
#include "tools/wire/bundle.h"

/* The arguments of any of the loaders. */
struct load {
	void **handle;
	bool is_library;
	const void *image;
	const char *path;
	int *jit_options, *library_options;
	void **jit_values, **library_values;
	unsigned int jit_count, library_count;
	struct part wanted; /* a PART_WANTED, if it has data */
};

/* replace.c. Returns false if the original is to be loaded. */
bool load_patched(const struct load *load);
/* A patched fatbin that loads in the current context, or NULL. It stays mapped for good. */
const void *try_patched(const void *image);

/* embedded.c. What @image was before it was patched in place; usually itself. */
const void *embedded_original(const void *image);

/* image.c. The bytes that the driver would read at @image. */
const void *image_extent(const void *image, size_t *size);
bool image_is_wrapper(const void *image);
/*
 * A bundle of the code at @image, or -1 if none of it could be probed on a GPU of @sm, or launch a
 * kernel past the launch probes. @size is that of the file which it was read from, or 0.
 */
int image_bundle(const void *image, size_t size, unsigned int sm);

/* link.c. Links a bundle's units. */
int link_bundle(const struct mapping *bundle, struct mapping *cubin);
/* Tells the runner what @cubin was made from, and closes the bundle @fd. */
void tell_origin(int fd, const void *cubin);

#endif
