/* SPDX-License-Identifier: MIT */
/* Puts code at the entry and the exits of a module's kernels. */
#ifndef IMAGE_PATCH_H
#define IMAGE_PATCH_H

#include "ptx.h"

/* What goes into one function. NULL is nothing. */
struct insert {
	char *entry;
	char *exit;
	bool exit_needs_kernel; /* it uses registers that @entry declares */
	/* Set by ptx_patch(): a device function whose `exit` this kernel's code could not be put at. */
	const char *missed_in;
};

/*
 * @inserts has an item for each of the functions; the caller fills in those of the kernels.
 * @prelude goes before the first declaration. Returns the new text, or NULL after fail().
 */
char *ptx_patch(const struct ptx *ptx, const char *prelude, struct insert *inserts);

#endif
