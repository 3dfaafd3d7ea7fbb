/* SPDX-License-Identifier: MIT */
/* From the frames that an agent has read to a stack's text. */
#ifndef RUNNER_STACKS_H
#define RUNNER_STACKS_H

#include "symbols.h"

/* @frames is a REQUEST_STACK's file. The text is to be freed. *@was_cut is set if it was too deep. */
char *stack_text(struct symbols *symbols, pid_t pid, struct blob frames, bool *was_cut);
/* Writes @name as one frame: valid UTF-8, with \xNN for a semicolon or a control character. */
void put_frame_name(FILE *out, const char *name);

#endif
