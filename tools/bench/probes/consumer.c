// SPDX-License-Identifier: MIT
/* For --consumer. It checks every event, and times those of `drain`. Each ring has its own thread. */
#include <err.h>
#include <time.h>

#include <gpumap/consumer.h>

#include "records.h"
#include "rows.h"

#define LAP (1 << 23)

static void end_lap(void)
{
	static double last;
	struct timespec now;
	double seconds;

	clock_gettime(CLOCK_MONOTONIC, &now);
	seconds = now.tv_sec + now.tv_nsec * 1e-9;
	if (last) {
		put_sample("drain", 0, "gpumap", LAP / (seconds - last) / 1e6, 0);
		fflush(stdout);
	}
	last = seconds;
}

void gpumap_consume(const struct gpumap_event *event)
{
	static unsigned int drained;
	const struct event *record = event->data;

	if (event->size != sizeof(*record) || record->check != EVENT_CHECK(record->thread))
		errx(1, "`%s` has a torn event", event->map);
	if (event->map[0] == 'd' && drained++ % LAP == 0)
		end_lap();
}
