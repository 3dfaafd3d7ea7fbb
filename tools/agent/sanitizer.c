// SPDX-License-Identifier: MIT
/*
 * GCC's AddressSanitizer ends a program in which any library comes before its own, for fear that it
 * has a malloc. The agent has none. A program's own defaults come before these.
 */
#include "agent.h"

EXPORT const char *__asan_default_options(void);

const char *__asan_default_options(void)
{
	return "verify_asan_link_order=0";
}
