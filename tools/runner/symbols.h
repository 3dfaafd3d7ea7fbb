/* SPDX-License-Identifier: MIT */
/* Names for addresses in the target's programs and libraries, through libdw. */
#ifndef RUNNER_SYMBOLS_H
#define RUNNER_SYMBOLS_H

#include <sys/types.h>

#include "tools/util.h"

struct source_frame {
	char *function; /* NULL if the file has no symbol there */
	char *file; /* NULL without line information */
	int line;
};

/* The functions that are at one address, from the innermost that was inlined on. At least one. */
struct code_place {
	uint64_t address;
	vec(struct source_frame) frames;
};

struct symbols {
	vec(struct symbol_file *) files;
};

/* @path is as process @pid has it, and @address as the file does. The result belongs to @symbols. */
const struct code_place *symbols_find(struct symbols *symbols, pid_t pid, const char *path,
				      uint64_t address);
void symbols_free(struct symbols *symbols);

#endif
