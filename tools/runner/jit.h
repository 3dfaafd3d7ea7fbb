/* SPDX-License-Identifier: MIT */
/* The driver's compiler, for stubs. A fault ends a context, so this belongs in a process of its own. */
#ifndef RUNNER_JIT_H
#define RUNNER_JIT_H

#include "tools/util.h"

/*
 * Compiles @ptx for a GPU of @sm, or for the first if that is 0. But it fails unless a small kernel
 * that has been spliced gives its known answers there. @cubin is to be freed.
 */
int jit_compile_checked(const char *ptx, unsigned int sm, struct blob *cubin);

#endif
