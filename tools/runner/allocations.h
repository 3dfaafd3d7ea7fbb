/* SPDX-License-Identifier: MIT */
/* A process's allocations, so that a host probe can be told how much a free gives back. */
#ifndef RUNNER_ALLOCATIONS_H
#define RUNNER_ALLOCATIONS_H

#include "tools/wire/journal.h"

/* Takes any call, and gives its bytes. *@known starts as NULL. */
uint64_t allocations_follow(void **known, const struct host_call *call);
void allocations_free(void *known);

#endif
