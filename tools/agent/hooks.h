/* SPDX-License-Identifier: MIT */
/*
 * The driver's entry points that the agent stands in front of. A program finds one by linking to
 * it, by dlsym or by cuGetProcAddress, and a row here covers all three.
 */
#ifndef AGENT_HOOKS_H
#define AGENT_HOOKS_H

#include "agent.h"

struct hook {
	const char *name; /* as cuGetProcAddress knows it */
	const char *symbol;
	int since; /* the CUDA version from which @name means this symbol */
	void *ours;
	void *real; /* once it has been looked up */
} __attribute__((aligned(64)));

void *hook_find(struct hook *hook);

/* The driver's function. NULL if the program has not loaded the driver, or it is too old. */
static inline void *hook_real(struct hook *hook)
{
	return __atomic_load_n(&hook->real, __ATOMIC_RELAXED) ?: hook_find(hook);
}

/*
 * Heads the definition of a hook, and adds its row to the table, which the linker gathers. In the
 * body, REAL(symbol, arguments) calls the driver's function.
 */
#define HOOK(name, suffix, since, ...)                                                          \
	EXPORT int name##suffix(__VA_ARGS__);                                                   \
	static struct hook name##suffix##_row                                                   \
		__attribute__((used, section("gpumap_hooks"))) = { #name, #name #suffix, since, \
								   name##suffix, NULL };        \
	int name##suffix(__VA_ARGS__)

#define REAL(symbol, ...)                                             \
	({                                                            \
		__typeof__(symbol) *real_ = hook_real(&symbol##_row); \
		real_ ? real_(__VA_ARGS__) : CUDA_NOT_INITIALIZED;    \
	})

#endif
