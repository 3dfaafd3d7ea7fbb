/* SPDX-License-Identifier: MIT */
/* Writes the code that runs memory probes at a function's accesses. */
#ifndef IMAGE_SITES_H
#define IMAGE_SITES_H

#include <gpumap/probe_context.h>

#include "rejoin.h"
#include "tallies.h"

/* One access, as far as it is the same each time. */
struct access_site {
	struct gpu_ctx ctx; /* a width or a space that varies is 0 */
	const struct ptx_function *kernel;
	unsigned int number; /* of its instruction, among those of the kernel that are accesses */
	const char *opcode;
	const char *file; /* NULL with no line information */
	unsigned long line;
	struct tallies *tallies; /* that its code may use, or NULL */
};

struct access_probe {
	size_t number;
	bool is_after;
	uint64_t words, changed_words; /* of the context: those that it may use, and write */
	const char *code; /* for any access */
	/*
	 * Returns its code for one access, to be freed, or NULL for none, and sets @site->ctx.site. If
	 * that code may go to DEFER_LABEL, it sets *@defers, and the lanes that do will run @code.
	 */
	char *(*code_at)(const struct access_probe *probe, struct access_site *site, bool *defers);
	void *arg;
	bool is_linked; /* the module is one of several units */

	bool is_called; /* set once some access needs its function */
};

/* The work on one kernel, and on its copies of the functions that it calls. */
struct site_writer {
	const struct ptx *ptx;
	const struct ptx_function *kernel;
	uint64_t kernel_id;
	struct access_probe *const *probes; /* up to a NULL */
	unsigned int accesses; /* so far */
	bool calls; /* some access calls a probe's function */
	bool may_tally; /* every thread gets to the kernel's end */
	struct tallies tallies; /* to be settled there, and freed */
};

/* The changes to @function's body, as rejoin_plan() gives them. @traits are its own. */
struct edits sites_plan(struct site_writer *writer, const struct ptx_function *function,
			unsigned int traits);

/* The function that accesses call for @probe. */
void sites_put_function(FILE *out, const struct ptx *ptx, const struct access_probe *probe);
/* A block that runs a probe's @code once, with no access. To be freed. */
char *access_inline(const char *code);

#endif
