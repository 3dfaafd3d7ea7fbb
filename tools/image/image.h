/* SPDX-License-Identifier: MIT */
/* Gets at the GPU code in a program, a library, a fatbin, a cubin or a PTX file. */
#ifndef IMAGE_IMAGE_H
#define IMAGE_IMAGE_H

#include "tools/util.h"

#define MAX_PLAIN_SIZE (1 << 30) /* of a fatbin's entry, once it is decompressed */

/* What the driver loads as one. */
struct module {
	char *ptx; /* NULL if none suits the GPU */
	const char *why_no_ptx;
	struct blob cubin; /* with no data if none suits the GPU */
	const char *ptx_entry, *cubin_entry; /* their headers, if they are from a fatbin */
	vec(char *) kernels; /* in its machine code, for that GPU or else for another */
	bool launches; /* that code names a function by which the GPU launches kernels */
};

/* A result other than 0 ends the walk. */
typedef int (*module_fn)(void *arg, const struct module *module);

/*
 * Calls @fn for each module in @image, with the newest PTX that a GPU of @sm can run, or the newest
 * of all if @sm is 0. Returns @fn's last result, or a negative errno.
 */
int image_walk(struct blob image, unsigned int sm, module_fn fn, void *arg);

/*
 * What the driver is to load for @code, to be freed. What came from the fatbin's @entry stays one,
 * since its header has the options that PTX is to be compiled with, such as those of -G.
 */
struct blob image_wrap(const char *entry, struct blob code);

/* Where a program or a library has its struct fatbin_wrappers. Returns their size, or 0. */
size_t image_wrappers(struct blob file, uint64_t *address);

#endif
