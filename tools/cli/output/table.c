// SPDX-License-Identifier: MIT
/*
 * Chooses a table's columns from the types of its key and value, and sorts its rows. A map can have
 * millions, so they are kept as the map's own bytes, and only one at a time is made into text.
 */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "table.h"

enum view {
	VIEW_PLAIN,
	VIEW_SHARE, /* of the column's total */
	VIEW_MEAN, /* over @base */
	VIEW_PERCENT, /* of @base */
	VIEW_SINCE, /* the earliest row's time */
	VIEW_CONTEXT,
};

struct column {
	const char *name; /* of a member, or NULL for all of the key or value */
	bool of_key;
	enum unit unit;
	enum view view;
	const char *base; /* another member */
};

struct stored_row {
	double lead, weight; /* what rows are sorted by, in this order */
	size_t order;
	int context; /* or -1 */
	char bytes[]; /* the key, then the value */
};

struct row {
	json_object *key, *value;
	int context;
};

struct sheet {
	struct row sample; /* the columns' names point into it */
	vec(struct column) columns;
	vec(struct column) hists;
	size_t first_value, values; /* the columns that show the value */
	struct column sorted_by;
	struct column led_by; /* a gpu_used_t or a gpu_first_t, if there is one */
	bool sorted, has_contexts;
	double total;

	char *rows; /* each a struct stored_row */
	size_t stride, kept, added;
};

static struct stored_row *stored_at(const struct sheet *sheet, size_t index)
{
	return (struct stored_row *)(sheet->rows + index * sheet->stride);
}

static struct row row_at(const struct table *table, size_t index)
{
	const struct stored_row *stored = stored_at(table->sheet, index);

	return (struct row){ value_to_json(&table->key, stored->bytes),
			     value_to_json(&table->value, stored->bytes + table->key.size),
			     stored->context };
}

static void row_put(struct row *row)
{
	json_object_put(row->key);
	json_object_put(row->value);
}

static json_object *cell_of(const struct row *row, const struct column *column)
{
	json_object *whole = column->of_key ? row->key : row->value;

	return column->name ? json_object_object_get(whole, column->name) : whole;
}

static bool is_amount(enum unit unit)
{
	return unit == UNIT_NS || unit == UNIT_BYTES;
}

static void add_column(struct sheet *sheet, struct column column, enum view view)
{
	column.view = view;
	*vec_push(sheet->columns) = column;
}

static void add_value(struct sheet *sheet, struct column column, const char *count,
		      const char *previous)
{
	if (unit_is_hist(column.unit)) {
		*vec_push(sheet->hists) = column;
		return;
	}
	column.base = previous;
	if (!sheet->led_by.unit &&
	    (column.unit == UNIT_FIRST || (column.unit == UNIT_USED && previous)))
		sheet->led_by = column;
	if ((column.unit == UNIT_PART || column.unit == UNIT_USED) && previous)
		return add_column(sheet, column, VIEW_PERCENT);
	if (column.unit == UNIT_FIRST && column.name == sheet->led_by.name)
		return add_column(sheet, column, VIEW_SINCE);
	add_column(sheet, column, VIEW_PLAIN);
	if (is_amount(column.unit) && !sheet->sorted) {
		sheet->sorted = true;
		sheet->sorted_by = column;
		add_column(sheet, column, VIEW_SHARE);
	}
	column.base = count;
	if (is_amount(column.unit) && count)
		add_column(sheet, column, VIEW_MEAN);
}

static bool has_members(json_object *value)
{
	return json_object_is_type(value, json_type_object) && json_object_object_length(value);
}

static void add_values(struct sheet *sheet, const struct table *table)
{
	struct column whole = { .unit = unit_of(&table->value, NULL) };
	const char *count = NULL, *previous = NULL;
	json_object *value = sheet->sample.value;

	if (unit_is_hist(whole.unit) || !has_members(value))
		return add_value(sheet, whole, NULL, NULL);
	json_object_object_foreach(value, name, member) {
		struct column column = { name, .unit = unit_of(&table->value, name) };

		(void)member;
		add_value(sheet, column, count, previous);
		count = column.unit == UNIT_COUNT ? name : count;
		previous = name;
	}
}

static enum unit name_unit(enum unit unit)
{
	return unit_is_name(unit) ? unit : UNIT_NONE;
}

/* Those that are one kind of name, or with UNIT_NONE the others. */
static void add_keys(struct sheet *sheet, const struct table *table, enum unit wanted)
{
	struct column column = { .of_key = true, .unit = unit_of(&table->key, NULL) };
	json_object *key = sheet->sample.key;

	if (!has_members(key)) {
		if (!table->single && name_unit(column.unit) == wanted)
			add_column(sheet, column, VIEW_PLAIN);
		return;
	}
	json_object_object_foreach(key, name, member) {
		(void)member;
		column.name = name;
		column.unit = unit_of(&table->key, name);
		if (name_unit(column.unit) == wanted)
			add_column(sheet, column, VIEW_PLAIN);
	}
}

/* Names are long, so they go last. */
static struct sheet *lay_out(const struct table *table, const void *key, const void *value)
{
	struct sheet *sheet = xcalloc(1, sizeof(*sheet));

	sheet->stride =
		sizeof(struct stored_row) + (table->key.size + table->value.size + 7) / 8 * 8;
	sheet->sample.key = value_to_json(&table->key, key);
	sheet->sample.value = value_to_json(&table->value, value);
	add_keys(sheet, table, UNIT_NONE);
	sheet->first_value = sheet->columns.count;
	add_values(sheet, table);
	sheet->values = sheet->columns.count - sheet->first_value;
	add_keys(sheet, table, UNIT_RANGE);
	add_keys(sheet, table, UNIT_SITE);
	add_keys(sheet, table, UNIT_KERNEL);
	add_keys(sheet, table, UNIT_STACK);

	/* A hash has no order of its own. */
	if (!sheet->sorted && !table->ordered) {
		sheet->sorted = true;
		if (sheet->values)
			sheet->sorted_by = sheet->columns.at[sheet->first_value];
		else if (sheet->hists.count)
			sheet->sorted_by = sheet->hists.at[0];
	}
	return sheet;
}

static void add_context_column(struct sheet *sheet)
{
	struct column *end = vec_push(sheet->columns), *at = &sheet->columns.at[sheet->first_value];

	memmove(at + 1, at, (end - at) * sizeof(*at));
	*at = (struct column){ .name = "context", .view = VIEW_CONTEXT };
}

static bool is_ever_set(const struct table *table, const struct column *column)
{
	bool is_set = false;

	for (size_t i = 0; i < table->sheet->kept && !is_set; i++) {
		struct row row = row_at(table, i);

		is_set = json_object_get_boolean(cell_of(&row, column));
		row_put(&row);
	}
	return is_set;
}

static void drop_unused_columns(const struct table *table)
{
	struct sheet *sheet = table->sheet;
	size_t count = 0;

	vec_for_each(column, sheet->columns)
		if (column->unit != UNIT_RARE || !column->name || column->of_key ||
		    is_ever_set(table, column))
			sheet->columns.at[count++] = *column;
	sheet->values -= sheet->columns.count - count;
	sheet->columns.count = count;
}

static double weigh(const struct table *table, const void *value)
{
	const struct column *column = &table->sheet->sorted_by;
	struct row row = { .value = value_to_json(&table->value, value) };
	json_object *cell = cell_of(&row, column);
	double weight = 0;

	if (unit_is_hist(column->unit))
		weight = histogram_samples(cell);
	else if (json_object_is_type(cell, json_type_int))
		weight = json_object_get_double(cell);
	row_put(&row);
	return weight;
}

static double lead_in(const struct sheet *sheet, const struct row *row)
{
	const struct column *column = &sheet->led_by;
	double base =
		column->unit == UNIT_USED ?
			json_object_get_double(json_object_object_get(row->value, column->base)) :
			0;

	return base - json_object_get_double(cell_of(row, column));
}

static double lead_of(const struct table *table, const void *value)
{
	struct row row = { .value = value_to_json(&table->value, value) };
	double lead = lead_in(table->sheet, &row);

	row_put(&row);
	return lead;
}

static int compare_rows(const void *a, const void *b)
{
	const struct stored_row *x = a, *y = b;

	if (x->lead != y->lead)
		return x->lead < y->lead ? 1 : -1;
	if (x->weight != y->weight)
		return x->weight < y->weight ? 1 : -1;
	return (x->order > y->order) - (x->order < y->order);
}

/* Sorts the rows, and forgets those that will not be shown. */
static void keep_best(struct sheet *sheet, size_t most)
{
	if (sheet->sorted || sheet->led_by.unit)
		qsort(sheet->rows, sheet->kept, sheet->stride, compare_rows);
	if (most && most < sheet->kept)
		sheet->kept = most;
}

void table_add(struct table *table, const void *key, const void *value, int context)
{
	struct sheet *sheet = table->sheet = table->sheet ?: lay_out(table, key, value);
	struct stored_row *stored;

	sheet->rows = xgrow(sheet->rows, sheet->kept, sheet->stride);
	stored = stored_at(sheet, sheet->kept++);
	stored->lead = sheet->led_by.unit ? lead_of(table, value) : 0;
	stored->weight = sheet->sorted ? weigh(table, value) : 0;
	stored->order = sheet->added++;
	stored->context = context;
	memcpy(mempcpy(stored->bytes, key, table->key.size), value, table->value.size);
	sheet->total += stored->weight;
	sheet->has_contexts |= context >= 0;
	if (sheet->kept == 2 * table->most)
		keep_best(sheet, table->most);
}

static char *heading(const struct column *column)
{
	const char *name = column->name			   ?:
				   unit_noun(column->unit) ?:
				   column->of_key	   ? "key" :
							     "value";
	char *text;

	name = column->view == VIEW_SHARE ? "share" : column->view == VIEW_MEAN ? "mean" : name;
	text = printable(name, strlen(name), true);
	for (char *at = text; *at; at++)
		*at = (char)toupper((unsigned char)*at);
	return text;
}

/* Without its file's folders. */
static char *site_text(json_object *cell)
{
	char *path = json_plain_text(cell), *text = must(strdup(basename(path)));

	free(path);
	return text;
}

static char *cell_text(const struct sheet *sheet, const struct row *row,
		       const struct column *column)
{
	json_object *cell = cell_of(row, column);
	double amount = json_object_get_double(cell), base = sheet->total;

	if (column->view == VIEW_CONTEXT)
		return row->context < 0 ? xasprintf("-") : xasprintf("%d", row->context);
	if (column->view == VIEW_SINCE)
		return xasprintf("+%s",
				 amount_text(stored_at(sheet, 0)->lead + amount, UNIT_NS).text);
	if (column->unit == UNIT_SITE)
		return site_text(cell);
	if (column->view == VIEW_PLAIN)
		return is_amount(column->unit) ?
			       must(strdup(amount_text(amount, column->unit).text)) :
			       json_plain_text(cell);
	if (column->view != VIEW_SHARE)
		base = json_object_get_double(json_object_object_get(row->value, column->base));
	if (base == 0)
		return xasprintf("-");
	return column->view == VIEW_MEAN ?
		       must(strdup(amount_text(amount / base, column->unit).text)) :
		       xasprintf("%.1f%%", 100 * amount / base);
}

/* Line 0 has the headings. The cells are to be freed. */
static void make_line(const struct table *table, size_t line, char **cells)
{
	const struct sheet *sheet = table->sheet;
	struct row row = line ? row_at(table, line - 1) : (struct row){ 0 };

	vec_for_each(column, sheet->columns)
		*cells++ = line ? cell_text(sheet, &row, column) : heading(column);
	row_put(&row);
}

static void measure(const struct table *table, struct cell_format *formats, char **cells)
{
	const struct sheet *sheet = table->sheet;
	struct row first = row_at(table, 0);

	for (size_t i = 0; i < sheet->columns.count; i++) {
		json_object *cell = cell_of(&first, &sheet->columns.at[i]);

		formats[i].left = sheet->columns.at[i].view == VIEW_PLAIN &&
				  !json_object_is_type(cell, json_type_int) &&
				  !json_object_is_type(cell, json_type_double);
	}
	row_put(&first);
	for (size_t line = 0; line <= sheet->kept; line++) {
		make_line(table, line, cells);
		for (size_t i = 0; i < sheet->columns.count; i++) {
			cell_measure(&formats[i], cells[i]);
			free(cells[i]);
		}
	}
}

static void print_rows(const struct table *table, FILE *out)
{
	size_t count = table->sheet->columns.count, width = terminal_width(out);
	struct cell_format *formats = xcalloc(count, sizeof(*formats));
	char **cells = xcalloc(count, sizeof(*cells));

	measure(table, formats, cells);
	fputc('\n', out);
	json_print_plain(out, json_text(table->name));
	fputs(":\n", out);
	for (size_t line = 0; line <= table->sheet->kept; line++) {
		make_line(table, line, cells);
		cells_print(cells, formats, count, width, out);
		for (size_t i = 0; i < count; i++)
			free(cells[i]);
	}
	free(cells);
	free(formats);
}

static void print_hist(const struct table *table, const struct row *row, const struct column *hist,
		       FILE *out)
{
	char *key = json_plain_text(row->key), *title, *clean;
	struct text text;

	fit_to_terminal(key, strlen(table->name) + strlen("[]:"), out);
	fputs(table->name, text_open(&text));
	if (!table->single)
		fprintf(text.out, "[%s]", key);
	if (hist->name)
		fprintf(text.out, ".%s", hist->name);
	if (row->context >= 0)
		fprintf(text.out, " in context %d", row->context);
	title = text_close(&text);
	clean = printable(title, strlen(title), true);
	fprintf(out, "\n%s:\n", clean);
	histogram_print(out, cell_of(row, hist), hist->unit);
	free(clean);
	free(title);
	free(key);
}

void table_print(struct table *table, FILE *out)
{
	struct sheet *sheet = table->sheet;

	if (!sheet)
		return;
	keep_best(sheet, table->most);
	drop_unused_columns(table);
	if (sheet->has_contexts)
		add_context_column(sheet);
	if (sheet->values)
		print_rows(table, out);
	for (size_t i = 0; sheet->hists.count && i < sheet->kept; i++) {
		struct row row = row_at(table, i);

		vec_for_each(hist, sheet->hists)
			print_hist(table, &row, hist, out);
		row_put(&row);
	}
	if (sheet->kept < sheet->added)
		fprintf(out, "and %zu more\n", sheet->added - sheet->kept);

	row_put(&sheet->sample);
	free(sheet->rows);
	free(sheet->columns.at);
	free(sheet->hists.at);
	free(sheet);
}
