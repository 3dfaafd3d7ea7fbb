/* SPDX-License-Identifier: MIT */
/* Time series, and a file of them in Prometheus's text format. */
#ifndef CLI_SERIES_H
#define CLI_SERIES_H

#include "tools/util.h"

/* Of the maps, in one file. A histogram has one for each slot, and two more. */
#define MAX_SERIES 10000
#define HISTOGRAM_SLOTS 48 /* GPU_HIST_SLOTS */

enum metric_type {
	METRIC_COUNTER,
	METRIC_GAUGE,
	METRIC_HISTOGRAM,
};

/* The series of one name. */
struct family {
	char *help; /* which also tells it from another that wants its name */
	char *name;
	enum metric_type type;
	bool in_ns; /* its amounts are, and are written as seconds */
	bool unlimited;
	void *by_labels;
	vec(struct series *) series;
};

struct series_set {
	vec(struct family *) families;
	size_t count; /* that MAX_SERIES applies to */
	size_t left_out; /* since the last write */
};

/* @text in lower case with underscores, as a part of a name. To be freed. */
char *series_word(const char *text);
/* Writes `,NAME="VALUE"`. */
void series_put_label(FILE *out, const char *name, const char *value);

/* The one that has @model's help, or else a new one like @model, under a name that is free. */
struct family *family_get(struct series_set *set, const struct family *model);
/*
 * Gives a series its amount, or a histogram's HISTOGRAM_SLOTS, for the next write. Those of equal
 * @labels are added up. @labels is what series_put_label() wrote.
 */
void series_add(struct series_set *set, struct family *family, const char *labels,
		const long double *amounts);

/* Writes those that have been added since the last time, and forgets the others. */
void series_write(struct series_set *set, FILE *out);
void series_free(struct series_set *set);

#endif
