/* SPDX-License-Identifier: MIT */
/* Puts code at the entry, the exits and the memory accesses of a module's kernels. */
#ifndef IMAGE_PATCH_H
#define IMAGE_PATCH_H

#include "sites.h"

/* What the trampoline needs. CUDA 11 and 12 still default to sm_52. */
#define LEAST_SM 70
#define LEAST_MAJOR 6
#define LEAST_MINOR 4

#define MAX_PATCHED_SIZE (1 << 30)

/* What goes into one kernel. NULL is nothing. */
struct insert {
	char *entry;
	char *exit;
	struct access_probe **access; /* up to a NULL */
	bool uses_context;
	uint64_t id;
	unsigned int max_registers; /* 0 for no limit */
	bool hollow; /* or its body is left out, in a module that is only tried */

	/* Set by ptx_patch(). */
	const char *missed; /* what the kernel may do that the code does not see */
	bool syncs_grid;
};

static inline bool insert_is_empty(const struct insert *insert)
{
	return !insert->entry && !insert->exit && !insert->access;
}

/* Patching takes it to sm_70, whose threads are scheduled in another way. */
bool ptx_is_raised(const struct ptx *ptx);
/* Could probes go in? Returns 0, or a negative errno. */
int ptx_check(const struct ptx *ptx);

/*
 * @inserts has an item for each of the functions; the caller fills in those of the kernels.
 * @prelude goes before the first declaration. @foreign has the traits of the device functions in
 * the units that it is linked with. Returns the new text, or NULL after gpumap_fail().
 */
char *ptx_patch(const struct ptx *ptx, const char *prelude, unsigned int foreign,
		struct insert *inserts);

#endif
