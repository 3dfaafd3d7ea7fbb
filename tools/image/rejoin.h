/* SPDX-License-Identifier: MIT */
/* Keeps a warp's lanes as together around probes as they are without them. */
#ifndef IMAGE_REJOIN_H
#define IMAGE_REJOIN_H

#include "survey.h"

/*
 * From sm_90 on, lanes can leave a bar.warp.sync as apart as they came. What unites them is the
 * convergence barrier that the JIT puts around it. It omits that in line, and a lane that is still
 * in a probe may use the same barrier. So after one sync, lanes call MEET for another.
 */
#define MEET "__gpumap_meet"
#define MEET_FUNCTION                                                 \
	".func " MEET "(.param .b32 lanes)\n{\n\t.reg .b32 %lanes;\n" \
	"\tld.param.b32 %lanes, [lanes]; bar.warp.sync %lanes;\n\tret;\n}\n"

/* Only a probe that reads what other threads write can make its lanes yield, and so part. */
bool may_yield(const char *code);
/*
 * Writes the entry probes in @code, each in its braces. If any may yield, the lanes meet between them,
 * and with @after_last at the end too. That last meeting alone can hang a warp, if some of its lanes
 * are still a probe behind.
 */
void put_with_meetings(FILE *out, const char *code, bool after_last);

struct edit {
	struct token old; /* it has no length if @text is only inserted */
	char *text;
};

struct edits {
	vec(struct edit) all; /* in the text's order */
};

enum rejoin_for {
	FOR_ACCESSES = 1 << 0,
	FOR_RETURNS = 1 << 1, /* which are to become branches to the exit probes */
};

/* The changes to @function's body. They are to be freed, and so is the text of each. */
struct edits rejoin_plan(const struct ptx *ptx, const struct survey *surveys,
			 const struct ptx_function *function, unsigned int wanted);

#endif
