/* SPDX-License-Identifier: MIT */
/* What the facts about a register say of its bounds, and of memory accesses through it. */
#ifndef BPF_ACCESS_H
#define BPF_ACCESS_H

#include "object.h"

/* @size bytes at @off from the register @reg. */
struct access {
	unsigned int reg;
	const struct fact *fact;
	int64_t off;
	uint32_t size;
};

/* Of a load, a store or an atomic. */
struct access insn_access(const struct insn *insn, const struct site *site);
/* Through a helper's argument, counted from 0. */
struct access arg_access(const struct site *site, unsigned int arg, uint32_t size);
/* The same, but at no known place. The result refers to @vague. */
struct access anywhere(struct access access, struct fact *vague);

struct access key_access(const struct site *site, const struct map_def *map);
/* Is its key read with one load? Any other is read through its address. */
bool key_is_word(const struct map_def *map);
/* Of bpf_trace_vprintk's array. */
struct access vprintk_access(const struct site *site, unsigned int index);
unsigned int vprintk_count(const struct site *site);

/* If so, its bits are its value. */
static inline bool fact_is_constant(const struct fact *fact)
{
	return !(fact->kinds & ~(KIND_UNSET | KIND_ZERO)) ||
	       (fact->kinds == KIND_NUMBER && fact->known);
}

/* The one number other than zero that it may be, or 0 if there is no such number. */
static inline uint64_t fact_step(const struct fact *fact)
{
	return (fact->kinds & ~(KIND_UNSET | KIND_ZERO)) == KIND_NUMBER && fact->known ?
		       fact->bits :
		       0;
}

/* The index of the one map that it can refer to, or -1. */
static inline int fact_only_map(const struct fact *fact)
{
	return __builtin_popcountll(fact->maps) == 1 ? __builtin_ctzll(fact->maps) : -1;
}

/* Is it always at one place within one frame? */
bool access_is_fixed(const struct access *access, unsigned int *frame, unsigned int *offset);
/* If it is always exactly one stack slot, that slot's register; else -1. */
int access_slot(const struct access *access);
/* Those of the fact's maps that it certainly lies within. */
uint64_t access_fits_maps(const struct object *obj, const struct access *access);
bool access_is_proved(const struct object *obj, const struct access *access);
/* Does it read constants at a known place? *@bits, which was zero, then has them. */
bool access_constant(const struct object *obj, const struct access *access, uint64_t *bits);
bool access_is_aligned(const struct object *obj, const struct access *access);

/* Which ways a jump can go, by what is known of its operands. */
bool jump_may(const struct insn *insn, const struct site *site, bool be_taken);

/* The register whose bounds the result of arithmetic inherits, or -1 for none. */
int alu_bounds_from(const struct insn *insn, const struct site *site);

#endif
