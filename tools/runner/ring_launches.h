/* SPDX-License-Identifier: MIT */
/* Holds back the events of a ring with GPU_WHOLE_LAUNCHES, and passes them on a launch at a time. */
#ifndef RUNNER_RING_LAUNCHES_H
#define RUNNER_RING_LAUNCHES_H

#include <gpumap/probe_context.h>

#include "ring.h"

struct held_launch;

struct launch_hold {
	event_fn fn;
	void *arg;
	vec(struct held_launch) held; /* the oldest first */
	size_t bytes, most_bytes;
	bool ends_are_late; /* a kernel/ probe marks them */
	size_t unended; /* launches that were delivered before their ends came */
	struct ring_counts counts;
};

/* An event_fn. */
void hold_take(void *hold, const void *data, uint32_t size);
/* Then the ring must not be read, so that it fills and stops. */
bool hold_is_full(const struct launch_hold *hold);
/* After the last record. @stopped says that the ring dropped some. */
void hold_finish(struct launch_hold *hold, bool stopped);

#endif
