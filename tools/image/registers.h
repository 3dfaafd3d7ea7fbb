/* SPDX-License-Identifier: MIT */
/* Works out what the registers of a function hold, as far as a memory probe is told of it. */
#ifndef IMAGE_REGISTERS_H
#define IMAGE_REGISTERS_H

#include <gpumap/probe_context.h>

#include "ptx.h"

#define PREDICATE_BITS 1

struct registers;

struct registers *registers_find(const struct ptx_function *function);
void registers_free(struct registers *registers);

/* Each of these takes a part of the function's own text. */

/* Of the register that @item starts with, or of each of its members. 0 if it is no register. */
unsigned int register_bits(const struct registers *registers, struct token item);
/* The one number other than zero that @item may be, or 0 if there is no such number. */
uint64_t register_step(struct registers *registers, struct token item);
/* Of the numbers in @operand, whose items have @bits each. */
enum gpu_type register_type(struct registers *registers, struct token operand, unsigned int bits);

/* Of a word such as "f16x2" in an opcode. Anything that is no type gives 0. */
unsigned int type_bits(const char *word);
/* GPU_UNTYPED for one such as "b32". */
enum gpu_type type_named(const char *word);

#endif
