/* SPDX-License-Identifier: MIT */
/* gpumap bench. Its programs are in tools/bench/probes, where records.h has what they report. */
#ifndef CLI_BENCH_H
#define CLI_BENCH_H

#include "tools/cli/output/json.h"

enum job {
	JOB_KERNELS,
	JOB_MAILBOX,
	JOB_TRITON,
	JOB_PROCESSES,
	JOB_SPILL,
	JOB_GPT2,
	JOB_ACCESSES,
	JOB_TRITON_ACCESSES,
	JOB_STEPS,
	JOB_VISITS,
};

/* How gpumap's median is held against the target. */
enum measure {
	TIMES_BARE,
	TIMES_LIMIT,
	OVER_BARE,
	AT_LEAST,
};

struct row {
	const char *name;
	enum job job;
	const char *unit;
	enum measure measure;
	double target; /* 0 for a cost that is only shown */
	const char *title;
};

/* run.c. Adds the rows' samples to an array, once all results are seen to be right. */
int bench_run(const struct row *const *rows, size_t count, json_object *samples);

/* table.c. Prints a line for each size of launch that @row has samples of. */
void bench_print_heading(FILE *out);
void bench_print_row(FILE *out, const struct row *row, json_object *samples, bool json);
void bench_print_legend(FILE *out);

static inline const char *text_in(json_object *record, const char *key)
{
	const char *text = json_object_get_string(json_object_object_get(record, key));

	return text ? text : "";
}

static inline int64_t number_in(json_object *record, const char *key)
{
	return json_object_get_int64(json_object_object_get(record, key));
}

/* NULL past the end, and of what is no array. */
static inline json_object *item_at(json_object *array, size_t index)
{
	return json_object_is_type(array, json_type_array) ?
		       json_object_array_get_idx(array, index) :
		       NULL;
}

#endif
