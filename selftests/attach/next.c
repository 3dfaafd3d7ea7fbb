// SPDX-License-Identifier: MIT
/*
 * A user of RTLD_NEXT, built as a program and as two libraries that it links with. Each prints its
 * LEVEL and calls the next. An agent that made dlsym take it for the caller would break the chain.
 */
#include <dlfcn.h>
#include <stdio.h>

#ifndef LEVEL
#define LEVEL 3
#endif

void count_down(void);

void count_down(void)
{
	void (*next)(void) = dlsym(RTLD_NEXT, "count_down");

	printf("%d%c", LEVEL, next ? ' ' : '\n');
	if (next)
		next();
}

#if LEVEL == 3
int main(void)
{
	count_down();
	/* The last lookup failed, and nothing has taken its error away. */
	return !dlerror();
}
#endif
