// SPDX-License-Identifier: MIT
/*
 * A copy must have its original's attributes, which the program may change between any two launches.
 * Comparing them takes longer than a launch, so that is done only after some attribute has changed.
 */
#include "tools/agent/hooks.h"
#include "visit.h"

/* What cuFuncSetAttribute() can change: the limit and the share of shared memory, and clusters. */
static const int settable[] = { 8, 9, 11, 12, 13, 14, 15 };

static uint64_t era = 1;

void attributes_expire(void)
{
	__atomic_fetch_add(&era, 1, __ATOMIC_RELEASE);
}

/* A CUkernel has them for each context. Gives a CUresult. */
static int copy_all(void *function, void *copy)
{
	int result = 0, wanted, value;

	if (CALL(cuFuncGetAttribute, &wanted, settable[0], function))
		result = CALL(cuKernelGetFunction, &function, function);
	for (size_t i = 0; i < sizeof(settable) / sizeof(settable[0]) && !result; i++)
		if (!CALL(cuFuncGetAttribute, &wanted, settable[i], function) &&
		    (CALL(cuFuncGetAttribute, &value, settable[i], copy) || value != wanted))
			result = CALL(cuFuncSetAttribute, copy, settable[i], wanted);
	return result;
}

bool attributes_follow(void *function, void *copy, const struct context *context, uint64_t *seen)
{
	uint64_t now = __atomic_load_n(&era, __ATOMIC_ACQUIRE);
	struct gpumap_visit visited;
	int result;

	if (__atomic_load_n(seen, __ATOMIC_ACQUIRE) == now)
		return true;
	if (gpumap_context_push(&context->id, &visited))
		return false;
	result = copy_all(function, copy);
	gpumap_context_leave(&visited);
	if (!result)
		__atomic_store_n(seen, now, __ATOMIC_RELEASE);
	return !result;
}

/* Libraries set the same value before each launch. Without a visit, asking is not worth its time. */
#define SETS(get, set)                                                                       \
	({                                                                                   \
		int old, is_same = VISIT_GET(is_on) && !(get) && old == value, result = set; \
                                                                                             \
		if (!is_same && on_standby())                                                \
			attributes_expire();                                                 \
		result;                                                                      \
	})

HOOK(cuFuncSetAttribute, , 9000, void *function, int attribute, int value)
{
	return SETS(CALL(cuFuncGetAttribute, &old, attribute, function),
		    REAL(cuFuncSetAttribute, function, attribute, value));
}

HOOK(cuKernelSetAttribute, , 12000, int attribute, int value, void *kernel, int device)
{
	return SETS(CALL(cuKernelGetAttribute, &old, attribute, kernel, device),
		    REAL(cuKernelSetAttribute, attribute, value, kernel, device));
}
