/* SPDX-License-Identifier: MIT */
/* --metrics: the maps and the run's losses, in a file for node_exporter's textfile collector. */
#ifndef CLI_METRICS_H
#define CLI_METRICS_H

#include "series.h"
#include "tools/cli/session.h"

/* Without --interval. */
#define METRICS_INTERVAL_NS (5 * NS_PER_S)

/* Leaves the file as it is, but fails if it could not be replaced. */
int metrics_open(struct session *session, const char *path);
/* These two do nothing without --metrics. The second fails if the last write did. */
void metrics_write(struct session *session, bool running);
int metrics_close(struct session *session);

/* metrics_map.c. Adds a series for each number in @store, with @labels before its key's. */
void metrics_add_map(struct session *session, struct store *store, struct series_set *set,
		     const char *labels);

#endif
