/* SPDX-License-Identifier: MIT */
/* Which line of the program's source an instruction comes from. */
#ifndef IMAGE_LINES_H
#define IMAGE_LINES_H

#include "ptx.h"

struct location {
	unsigned long file, line, column; /* line 0 is none */
};

struct inlining {
	struct location at, caller;
};

/* Follows the .loc directives of one function. It starts as zeroes, and @inlined is to be freed. */
struct line_reader {
	struct location now;
	vec(struct inlining) inlined;
};

/*
 * Takes in the .loc at @token. A line of the toolkit's own headers, such as the one in atomicAdd(), is
 * no help to anyone, so it stands for the line that it was inlined into.
 */
void lines_read(struct line_reader *reader, const struct ptx *ptx, struct token token);
bool is_toolkit_file(const char *path);

/* The sections of a cubin that say where its machine code comes from. */
struct line_tables {
	struct blob source; /* .debug_line */
	struct blob ptx; /* .nv_debug_line_sass */
};

/* line_tables.c. The PTX that a cubin keeps has lost its .loc and .file. Returns it with them. */
char *lines_restore(const char *ptx, const struct line_tables *tables);

#endif
