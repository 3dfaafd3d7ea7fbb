// SPDX-License-Identifier: MIT
/*
 * A cubin has two tables of DWARF 2 line numbers for the same machine code: one gives the source's
 * lines, and the other those of its PTX. Both have a sequence for each function, in the same order.
 *
 * libdw is of no use for them: each function's addresses start at 0, which it would merge into one
 * range, and it drops NVIDIA's own opcode, which says where a function was inlined.
 */
#include <stdlib.h>
#include <string.h>

#include "lines.h"

enum opcode {
	EXTENDED,
	COPY,
	ADVANCE_ADDRESS,
	ADVANCE_LINE,
	SET_FILE,
	ADD_CONSTANT = 8,
	ADVANCE_FIXED,
};

#define END_SEQUENCE 1
#define SET_ADDRESS 2
#define SET_CALLER 0x90 /* to a row of this sequence, counted from 1; 0 for none */

struct row {
	uint64_t sequence, address;
	uint64_t file, line; /* the file is counted from 1 over all units */
};

struct table {
	vec(struct row) rows; /* in order of sequence and address */
	vec(char *) files;
	uint64_t sequences;
};

/* Past its end it reads zeroes. */
struct cursor {
	const uint8_t *at, *end;
};

struct unit {
	uint8_t address_step, line_range, first_special;
	int8_t line_base;
	struct cursor operand_counts;
	size_t files_before;
};

static uint64_t take(struct cursor *c, size_t bytes)
{
	uint64_t number = 0;

	for (size_t i = 0; i < bytes && c->at < c->end; i++)
		number |= (uint64_t)*c->at++ << (8 * i & 63);
	return number;
}

static struct cursor take_part(struct cursor *c, uint64_t bytes)
{
	const uint8_t *start = c->at;

	c->at = bytes < (uint64_t)(c->end - start) ? start + bytes : c->end;
	return (struct cursor){ start, c->at };
}

static uint64_t take_leb(struct cursor *c, bool is_signed)
{
	uint64_t number = 0, byte;
	unsigned int shift = 0;

	do {
		byte = take(c, 1);
		number |= (byte & 0x7f) << shift;
		shift += 7;
	} while (byte & 0x80 && shift < 64);
	return is_signed && byte & 0x40 && shift < 64 ? number | UINT64_MAX << shift : number;
}

static struct token take_text(struct cursor *c)
{
	struct token text = { (const char *)c->at, strnlen((const char *)c->at, c->end - c->at) };

	take_part(c, text.length + 1);
	return text;
}

static void read_files(struct table *table, struct cursor *c)
{
	vec(struct token) folders = { 0 };
	struct token name;

	while ((name = take_text(c)).length)
		*vec_push(folders) = name;
	while ((name = take_text(c)).length) {
		uint64_t index = take_leb(c, false) - 1;
		bool has_folder = index < folders.count && *name.at != '/';
		struct token folder = has_folder ? folders.at[index] : (struct token){ "", 0 };

		*vec_push(table->files) =
			xasprintf("%.*s%s%.*s", TOKEN(folder), has_folder ? "/" : "", TOKEN(name));
		take_leb(c, false);
		take_leb(c, false);
	}
	free(folders.at);
}

/* As lines_read() does, it gives a line of the toolkit's the place of its @caller. */
static void add_row(struct table *table, struct row row, const struct unit *unit, size_t caller)
{
	row.sequence = table->sequences;
	row.file += unit->files_before;
	if (row.file - 1 >= table->files.count)
		row.file = 0;
	if (caller < table->rows.count && row.file &&
	    is_toolkit_file(table->files.at[row.file - 1])) {
		row.file = table->rows.at[caller].file;
		row.line = table->rows.at[caller].line;
	}
	*vec_push(table->rows) = row;
}

static void read_sequence(struct table *table, const struct unit *unit, struct cursor *c)
{
	size_t first = table->rows.count, caller = SIZE_MAX;
	struct row row = { .file = 1, .line = 1 };

	while (c->at < c->end) {
		unsigned int opcode = take(c, 1);

		if (opcode >= unit->first_special) {
			opcode -= unit->first_special;
			row.address += (uint64_t)opcode / unit->line_range * unit->address_step;
			row.line += unit->line_base + (int)(opcode % unit->line_range);
			add_row(table, row, unit, caller);
		} else if (opcode == EXTENDED) {
			struct cursor operands = take_part(c, take_leb(c, false));

			opcode = take(&operands, 1);
			if (opcode == END_SEQUENCE)
				break;
			if (opcode == SET_ADDRESS)
				row.address = take(&operands, 8);
			if (opcode == SET_CALLER &&
			    (caller = take_leb(&operands, false) - 1) != SIZE_MAX)
				caller += first;
		} else if (opcode == COPY) {
			add_row(table, row, unit, caller);
		} else if (opcode == ADVANCE_ADDRESS) {
			row.address += take_leb(c, false) * unit->address_step;
		} else if (opcode == ADVANCE_LINE) {
			row.line += take_leb(c, true);
		} else if (opcode == SET_FILE) {
			row.file = take_leb(c, false);
		} else if (opcode == ADD_CONSTANT) {
			row.address += (255ULL - unit->first_special) / unit->line_range *
				       unit->address_step;
		} else if (opcode == ADVANCE_FIXED) {
			row.address += take(c, 2);
		} else {
			struct cursor counts = unit->operand_counts;

			take_part(&counts, opcode - 1);
			for (uint64_t count = take(&counts, 1); count--;)
				take_leb(c, false);
		}
	}
	table->sequences++;
}

static void read_table(struct table *table, struct blob section)
{
	struct cursor all = { section.data, (uint8_t *)section.data + section.size };

	while (all.at < all.end) {
		struct cursor c = take_part(&all, take(&all, 4)), header;
		struct unit unit = { .files_before = table->files.count };
		uint64_t version = take(&c, 2);

		header = take_part(&c, take(&c, 4));
		unit.address_step = take(&header, 2);
		unit.line_base = (int8_t)take(&header, 1);
		unit.line_range = take(&header, 1);
		unit.first_special = take(&header, 1);
		if (version > 3 || !unit.line_range || !unit.first_special)
			return;
		unit.operand_counts = take_part(&header, unit.first_special - 1);
		read_files(table, &header);
		while (c.at < c.end)
			read_sequence(table, &unit, &c);
	}
}

static void free_table(struct table *table)
{
	vec_for_each(file, table->files)
		free(*file);
	free(table->files.at);
	free(table->rows.at);
}

/* The source's row for each of @count lines of PTX, to be freed. */
static const struct row **join(const struct table *source, const struct table *ptx, size_t count)
{
	const struct row **of_line = xcalloc(count, sizeof(void *)), *rows = source->rows.at;
	size_t next = 0;

	vec_for_each(row, ptx->rows) {
		while (next < source->rows.count && (rows[next].sequence < row->sequence ||
						     (rows[next].sequence == row->sequence &&
						      rows[next].address <= row->address)))
			next++;
		if (next && rows[next - 1].sequence == row->sequence && rows[next - 1].file &&
		    row->line - 1 < count)
			of_line[row->line - 1] = &rows[next - 1];
	}
	return of_line;
}

static void put_files(FILE *out, const struct table *source)
{
	for (size_t i = 0; i < source->files.count; i++) {
		fprintf(out, "\n.file %zu \"", i + 1);
		for (const uint8_t *at = (uint8_t *)source->files.at[i]; *at; at++)
			fprintf(out,
				*at < ' ' || *at > '~' || strchr("\"\\", *at) ? "\\%03o" : "%c",
				*at);
		fputs("\"\n", out);
	}
}

/*
 * A statement that the compiler has merged into another has no row. It is on the line of those before
 * and after it, if that is the same.
 */
static void fill_gaps(const struct row **of_line, size_t count)
{
	for (size_t last = 0, next = 1; next < count; next++) {
		if (!of_line[next])
			continue;
		if (of_line[last] && of_line[last]->sequence == of_line[next]->sequence &&
		    of_line[last]->file == of_line[next]->file &&
		    of_line[last]->line == of_line[next]->line)
			for (size_t i = last + 1; i < next; i++)
				of_line[i] = of_line[last];
		last = next;
	}
}

/*
 * Only a statement with an address gets a .loc. One that still has no row is on the line before it,
 * unless a .loc may have stood between them, where there is now a blank line.
 */
static void put_lines(FILE *out, const struct ptx *ptx, const struct row **of_line)
{
	const struct ptx_function *functions = ptx->functions.at;
	size_t next = 0, count = ptx->functions.count;
	const struct row *row = NULL;
	char before = ';';

	for (const char *at = ptx->text, *end; *at; at = end + !!*end, of_line++) {
		end = strchrnul(at, '\n');
		while (next < count && functions[next].end < at)
			next++;
		row = *of_line ?: at == end ? NULL : row;
		if (next < count && at >= functions[next].body && strchr(";{}:", before) &&
		    memchr(at, '[', end - at))
			fprintf(out, ".loc %lu %lu 0\n", row ? (unsigned long)row->file : 1,
				row ? (unsigned long)(row->line & INT32_MAX) : 0);
		fwrite(at, 1, end + !!*end - at, out);
		for (; at < end; at++)
			if (!strchr(" \t\r", *at))
				before = *at;
	}
}

char *lines_restore(const char *text, const struct line_tables *tables)
{
	struct table source = { 0 }, sass = { 0 };
	struct text restored;
	FILE *out = text_open(&restored);
	struct ptx ptx;

	read_table(&source, tables->source);
	read_table(&sass, tables->ptx);
	if (!ptx_scan(&ptx, text) && !ptx.files.count && source.files.count &&
	    source.sequences == sass.sequences) {
		const struct row **of_line;
		size_t count = 1;

		for (const char *at = text; (at = strchr(at, '\n')); at++)
			count++;
		of_line = join(&source, &sass, count);
		fill_gaps(of_line, count);
		put_lines(out, &ptx, of_line);
		put_files(out, &source);
		free(of_line);
	} else {
		fputs(text, out);
	}
	ptx_free(&ptx);
	free_table(&source);
	free_table(&sass);
	return text_close(&restored);
}
