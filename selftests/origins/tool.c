// SPDX-License-Identifier: MIT
/* Another profiler, which prints the ranges that it is told of. */
#include <stdio.h>

#include "nvtx.h"

static int push(const char *name)
{
	return fprintf(stderr, "the tool sees %s\n", name);
}

static const void *keep(const void *domain, const char *text)
{
	return "the tool's own string";
}

static int domain_push(const void *domain, const struct attributes *attributes)
{
	return push(attributes->message);
}

int InitializeInjectionNvtx2(export_fn get);

int InitializeInjectionNvtx2(export_fn get)
{
	const struct callbacks *callbacks = get(1);
	unsigned int count;
	void ***table;

	callbacks->function_table(CORE, &table, &count);
	*table[PUSH_A] = push;
	callbacks->function_table(CORE2, &table, &count);
	*table[REGISTER_A] = keep;
	*table[DOMAIN_PUSH] = domain_push;
	return 1;
}
