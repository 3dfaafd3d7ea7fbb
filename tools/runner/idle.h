/* SPDX-License-Identifier: MIT */
/* How long no kernel ran, between the first and the last. Kernels overlap, and come in any order. */
#ifndef RUNNER_IDLE_H
#define RUNNER_IDLE_H

#include "tools/util.h"

/* Past this many, the older ones are joined in pairs. */
#define MOST_STRETCHES 16384

struct stretch {
	uint64_t start, end;
	uint64_t idle; /* within it, if it was joined from two */
};

struct busy_time {
	struct stretch *at; /* in order, and apart; to be freed */
	size_t count;
};

/* Returns the change in the idle time: the gap next to a new kernel, or less what it has filled. */
int64_t busy_add(struct busy_time *busy, uint64_t start, uint64_t end);

#endif
