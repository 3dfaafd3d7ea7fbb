/* SPDX-License-Identifier: MIT */
/* Works out what each function of a module does and calls, as far as patching cares. */
#ifndef IMAGE_SURVEY_H
#define IMAGE_SURVEY_H

#include "ptx.h"

enum trait {
	TRAIT_EXITS = 1 << 0, /* a device function that ends the thread */
	TRAIT_ACCESS = 1 << 1,
	TRAIT_UNSEEN_ACCESS = 1 << 2,
	TRAIT_INDIRECT_CALL = 1 << 3,
	TRAIT_FOREIGN_CALL = 1 << 4, /* into another translation unit */
	TRAIT_CARRY = 1 << 5,
	TRAIT_GRID_SYNC = 1 << 6,
	TRAIT_OLD_WARP_CODE = 1 << 7, /* shfl or vote without .sync, which sm_70 lacks */
};

struct survey {
	unsigned int own; /* enum trait */
	unsigned int all; /* with those of what it calls by name, however deep */
	vec(size_t) callees;
	vec(size_t) callers;
};

/* One for each of the functions. */
struct survey *survey_make(const struct ptx *ptx);
void survey_free(const struct ptx *ptx, struct survey *surveys);

/* The name or the register that is called, if @token starts a call. If not, it has no length. */
struct token call_target(struct token token);

#endif
