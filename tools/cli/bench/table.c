// SPDX-License-Identifier: MIT
/* Turns the benchmark's samples into medians, spreads and ratios. */
#include <stdlib.h>
#include <string.h>

#include "bench.h"

/* A launch of fewer threads is too short to judge a ratio below FINE by. */
#define FINE 1.1
#define FINE_THREADS (1 << 24)

enum variant {
	BARE,
	CONTROL,
	LIMIT,
	GPUMAP,
	BPFTIME,
	BPFTIME_DEVICE,
	NCU,
	PROFILER,
	VARIANTS
};

static const char *const variant_names[] = {
	"bare", "control", "limit", "gpumap", "bpftime", "bpftime_device", "ncu", "profiler",
};

struct figure {
	size_t count;
	double median;
	double spread; /* from the first quartile to the third */
	bool scaled;
};

struct line {
	const struct row *row;
	uint32_t threads;
	struct figure of[VARIANTS];
	double result;
	const char *verdict;
};

static int compare(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

static struct figure figure_of(const struct line *line, enum variant variant, json_object *samples)
{
	double *values = xcalloc(json_object_array_length(samples), sizeof(*values));
	struct figure figure = { 0 };
	json_object *sample;

	for (size_t i = 0; (sample = item_at(samples, i)); i++) {
		if (strcmp(text_in(sample, "row"), line->row->name) != 0 ||
		    strcmp(text_in(sample, "of"), variant_names[variant]) != 0 ||
		    number_in(sample, "threads") != line->threads)
			continue;
		values[figure.count++] =
			json_object_get_double(json_object_object_get(sample, "value"));
		figure.scaled |= number_in(sample, "scaled");
	}
	if (figure.count) {
		qsort(values, figure.count, sizeof(*values), compare);
		figure.median = values[figure.count / 2];
		figure.spread = values[figure.count * 3 / 4] - values[figure.count / 4];
	}
	free(values);
	return figure;
}

/* @variant's median, as the row's target is stated. */
static double measured(const struct line *line, enum variant variant)
{
	double median = line->of[variant].median;

	switch (line->row->measure) {
	case TIMES_BARE:
		return median / line->of[BARE].median;
	case TIMES_LIMIT:
		return median / line->of[LIMIT].median;
	case OVER_BARE:
		return median - line->of[BARE].median;
	default:
		return median;
	}
}

static const char *judge(const struct line *line)
{
	const struct row *row = line->row;

	if (!row->target)
		return "no target";
	if (row->target < FINE && line->threads && line->threads < FINE_THREADS)
		return "not judged";
	return (row->measure == AT_LEAST ? line->result >= row->target :
					   line->result <= row->target) ?
		       "met" :
		       "missed";
}

static void add_real(json_object *object, const char *key, double value)
{
	char text[32];

	snprintf(text, sizeof(text), "%.5g", value);
	json_object_object_add(object, key, json_object_new_double_s(value, text));
}

static void print_json(FILE *out, const struct line *line)
{
	static const char *const measures[] = { "times bare", "times limit", "over bare", "rate" };
	json_object *record = json_record("bench");

	json_add_text(record, "name", line->row->name);
	json_add_text(record, "title", line->row->title);
	json_add_number(record, "threads", line->threads);
	json_add_text(record, "unit", line->row->unit);
	for (int i = 0; i < VARIANTS; i++) {
		json_object *figure;

		if (!line->of[i].count)
			continue;
		figure = json_add_object(record, variant_names[i]);
		add_real(figure, "median", line->of[i].median);
		add_real(figure, "spread", line->of[i].spread);
		json_add_number(figure, "samples", line->of[i].count);
		json_add_bool(figure, "scaled", line->of[i].scaled);
	}
	json_add_text(record, "measure", measures[line->row->measure]);
	add_real(record, "result", line->result);
	add_real(record, "target", line->row->target);
	json_add_text(record, "verdict", line->verdict);
	json_print_line(out, record);
}

static void print_figure(FILE *out, const struct figure *figure, int width)
{
	char text[32] = "-";

	if (figure->count)
		snprintf(text, sizeof(text), "%s%.*f", figure->scaled ? "~" : "",
			 figure->median < 0.1 ? 4 :
			 figure->median < 100 ? 2 :
						0,
			 figure->median);
	fprintf(out, "%*s", width, text);
}

static void print_text(FILE *out, const struct line *line)
{
	static const char *const measures[] = { "x bare", "x limit", "more", "" };
	const struct row *row = line->row;

	fprintf(out, "%-16s", row->name);
	if (line->threads)
		fprintf(out, "   2^%-2d", __builtin_ctz(line->threads));
	fprintf(out, "%*s %-4s", line->threads ? 0 : 7, "", row->unit);
	for (int i = 0; i < VARIANTS; i++)
		print_figure(out, &line->of[i],
			     i == PROFILER	     ? 9 :
			     i < BPFTIME || i == NCU ? 8 :
						       13);
	fprintf(out, "%8.2f%9.3f %-7s ", line->of[GPUMAP].spread, line->result,
		measures[row->measure]);
	if (row->target)
		fprintf(out, "%s %-5g ", row->measure == AT_LEAST ? ">=" : "<=", row->target);
	fprintf(out, "%s\n", line->verdict);
}

void bench_print_heading(FILE *out)
{
	fputs("row             threads unit    bare control   limit  gpumap     bpftime*   on device*     ncu profiler  spread   result         target\n",
	      out);
}

void bench_print_row(FILE *out, const struct row *row, json_object *samples, bool json)
{
	static const uint32_t sizes[] = { 0, 1 << 20, 1 << 24 };

	for (size_t size = 0; size < ARRAY_SIZE(sizes); size++) {
		struct line line = { .row = row, .threads = sizes[size] };

		for (int i = 0; i < VARIANTS; i++)
			line.of[i] = figure_of(&line, i, samples);
		if (!line.of[GPUMAP].count)
			continue;
		line.result = measured(&line, GPUMAP);
		line.verdict = judge(&line);
		(json ? print_json : print_text)(out, &line);
	}
}

void bench_print_legend(FILE *out)
{
	fputs("\nFigures are medians; spread is the range of the middle half of gpumap's samples.\n"
	      "control is bare, timed again. limit is the same work written by hand in CUDA.\n"
	      "ncu is a launch under Nsight Compute, taking the same counters. It is timed by the host.\n"
	      "profiler is the program under torch.profiler.\n"
	      "* A reimplementation of bpftime's design, and not its code. ~ is scaled up from one warp.\n"
	      "  bpftime has its maps in host memory, and `on device` has them in device memory.\n",
	      out);
}
