/* SPDX-License-Identifier: MIT */
/*
 * Finds the loads that the compiler would drop. Where several of a thread's elements have one address,
 * as in a broadcast, Triton writes the load for each, one after another. It may then use only one of
 * the results. If it uses them all, and they have no guard, the compiler still makes only the first.
 */
#ifndef IMAGE_NEEDLESS_H
#define IMAGE_NEEDLESS_H

#include "ptx.h"

/* The loads since any instruction that might come between two that are alike. It starts as zeroes. */
struct load_run {
	struct {
		char opcode[sizeof(((struct statement *)0)->opcode)];
		struct token address;
	} loads[128];
	size_t count;
};

/* Takes each opcode of @function in turn, and each label's colon. */
bool is_needless_load(struct load_run *run, const struct ptx_function *function, struct token token,
		      bool is_guarded);

#endif
