/* SPDX-License-Identifier: MIT */
/* Translates checked programs to PTX. All results are to be freed. */
#ifndef BPF_EMIT_H
#define BPF_EMIT_H

#include "object.h"

/* As much of a struct gpumap_timed_table as the object reads. */
size_t table_size(const struct object *obj);
/* What a module needs at its top before any of the object's programs can go in it. */
char *emit_prelude(const struct object *obj);

/*
 * One call of @prog, as a block to paste into a function. If program_uses_context(), that function
 * must have the words of a struct gpu_ctx in the registers %gm_ctx0 and up. For a memory probe it
 * must have the lanes that make the access in %gm_callers, and bring them together afterwards.
 * It calls nothing and has no variable but the table, so its machine code can be moved.
 */
char *emit_program(const struct object *obj, const struct program *prog);

/*
 * site.c. The same for a memory probe at one access, where %gm_spread has been set by SPREAD, and
 * %gm_below to %lanemask_lt. It is NULL if the probe does nothing there. If the probe may need more than is fit to repeat at each
 * access, *@defers is set, and before its first effect the block goes to DEFER_LABEL, for all of
 * emit_program()'s to be run instead. Without @givens->place it does that at once.
 */
char *emit_site(const struct object *obj, const struct program *prog, const struct givens *givens,
		bool *defers);

#endif
