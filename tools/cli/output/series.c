// SPDX-License-Identifier: MIT
/*
 * A series keeps its place for as long as it is given amounts. So past the limit it is the new ones
 * that are left out, and no counter comes and goes as a hash's order changes.
 */
#include <ctype.h>
#include <math.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "series.h"

struct series {
	char *labels;
	bool is_fresh;
	long double amounts[]; /* which hold any 64-bit integer exactly */
};

char *series_word(const char *text)
{
	struct text word;
	FILE *out = text_open(&word);
	bool started = false, gap = false;

	for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
		if (*at > 127 || !isalnum(*at)) {
			gap = true;
			continue;
		}
		if (started && (gap || (isupper(*at) && islower(at[-1]))))
			fputc('_', out);
		fputc(tolower(*at), out);
		started = true;
		gap = false;
	}
	return text_close(&word);
}

static void put_escaped(FILE *out, const char *text, const char *special)
{
	char *valid = printable(text, strlen(text), false);

	for (const char *at = valid; *at; at++) {
		if (strchr(special, *at))
			fputc('\\', out);
		fputc(*at == '\n' ? 'n' : *at, out);
	}
	free(valid);
}

void series_put_label(FILE *out, const char *name, const char *value)
{
	fprintf(out, ",%s=\"", name);
	put_escaped(out, value, "\\\"\n");
	fputc('"', out);
}

static bool is_taken(const struct series_set *set, const char *name)
{
	vec_for_each(family, set->families)
		if (!strcmp((*family)->name, name))
			return true;
	return false;
}

struct family *family_get(struct series_set *set, const struct family *model)
{
	const char *suffix = model->type == METRIC_COUNTER ? "_total" : "";
	struct family *family;

	vec_for_each(known, set->families)
		if (!strcmp((*known)->help, model->help))
			return *known;
	family = xcalloc(1, sizeof(*family));
	*family = *model;
	family->help = must(strdup(model->help));
	family->name = xasprintf("gpumap_%s%s", model->name, suffix);
	for (unsigned int number = 2; is_taken(set, family->name); number++) {
		free(family->name);
		family->name = xasprintf("gpumap_%s_%u%s", model->name, number, suffix);
	}
	*vec_push(set->families) = family;
	return family;
}

static size_t amount_count(const struct family *family)
{
	return family->type == METRIC_HISTOGRAM ? HISTOGRAM_SLOTS : 1;
}

static size_t weight(const struct family *family)
{
	return family->unlimited ? 0 : family->type == METRIC_HISTOGRAM ? HISTOGRAM_SLOTS + 2 : 1;
}

static int compare(const void *a, const void *b)
{
	return strcmp(((const struct series *)a)->labels, ((const struct series *)b)->labels);
}

/* NULL if there is no room for it. */
static struct series *series_get(struct series_set *set, struct family *family, const char *labels)
{
	struct series **found =
		tfind(&(struct series){ .labels = (char *)labels }, &family->by_labels, compare);
	struct series *series;

	if (found)
		return *found;
	if (set->count + weight(family) > MAX_SERIES)
		return NULL;
	set->count += weight(family);
	series = xcalloc(1, sizeof(*series) + amount_count(family) * sizeof(long double));
	series->labels = must(strdup(labels));
	must(tsearch(series, &family->by_labels, compare));
	*vec_push(family->series) = series;
	return series;
}

void series_add(struct series_set *set, struct family *family, const char *labels,
		const long double *amounts)
{
	struct series *series = series_get(set, family, labels);

	/* Two gauges have no sum. */
	if (!series || (series->is_fresh && family->type == METRIC_GAUGE)) {
		set->left_out += weight(family);
		return;
	}
	for (size_t i = 0; i < amount_count(family); i++)
		series->amounts[i] = amounts[i] + (series->is_fresh ? series->amounts[i] : 0);
	series->is_fresh = true;
}

static void put_amount(FILE *out, long double amount, bool in_ns)
{
	if (isnan(amount))
		fputs("NaN", out);
	else if (in_ns)
		fprintf(out, "%.9Lf", amount / NS_PER_S);
	else
		fprintf(out, "%.20Lg", amount);
}

/* Slot N ends at 2^N - 1. A histogram keeps no sum, and a reader would take a missing one for 0. */
static void put_histogram(FILE *out, const struct family *family, const struct series *series)
{
	const char *labels = series->labels + 1;
	long double count = 0;

	for (size_t slot = 0; slot < HISTOGRAM_SLOTS; slot++) {
		count += series->amounts[slot];
		fprintf(out, "%s_bucket{%s,le=\"", family->name, labels);
		if (slot == HISTOGRAM_SLOTS - 1)
			fputs("+Inf", out);
		else
			put_amount(out, (1ULL << slot) - 1, family->in_ns);
		fprintf(out, "\"} %.0Lf\n", count);
	}
	fprintf(out, "%s_sum{%s} NaN\n", family->name, labels);
	fprintf(out, "%s_count{%s} %.0Lf\n", family->name, labels, count);
}

static void put_series(FILE *out, const struct family *family, const struct series *series)
{
	if (family->type == METRIC_HISTOGRAM)
		return put_histogram(out, family, series);
	fprintf(out, "%s{%s} ", family->name, series->labels + 1);
	put_amount(out, series->amounts[0], family->in_ns);
	fputc('\n', out);
}

static void drop_stale(struct series_set *set, struct family *family)
{
	size_t kept = 0;

	vec_for_each(series, family->series) {
		if ((*series)->is_fresh) {
			(*series)->is_fresh = false;
			family->series.at[kept++] = *series;
			continue;
		}
		tdelete(*series, &family->by_labels, compare);
		set->count -= weight(family);
		free((*series)->labels);
		free(*series);
	}
	family->series.count = kept;
}

void series_write(struct series_set *set, FILE *out)
{
	static const char *const types[] = { "counter", "gauge", "histogram" };

	vec_for_each(at, set->families) {
		struct family *family = *at;

		drop_stale(set, family);
		if (!family->series.count)
			continue;
		fprintf(out, "# HELP %s ", family->name);
		put_escaped(out, family->help, "\\\n");
		fprintf(out, "\n# TYPE %s %s\n", family->name, types[family->type]);
		vec_for_each(series, family->series)
			put_series(out, family, *series);
	}
	set->left_out = 0;
}

void series_free(struct series_set *set)
{
	vec_for_each(family, set->families) {
		while ((*family)->series.count)
			drop_stale(set, *family);
		free((*family)->series.at);
		free((*family)->name);
		free((*family)->help);
		free(*family);
	}
	free(set->families.at);
}
