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

#endif
