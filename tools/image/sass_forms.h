/* SPDX-License-Identifier: MIT */
/*
 * Instructions, before they are scheduled. One has its opcode in bits 0-11, its guard in 12-15, its
 * result in 16-23, its first operand in 24-31, its second from 32, and its third from 64.
 */
#ifndef IMAGE_SASS_FORMS_H
#define IMAGE_SASS_FORMS_H

#include "sass.h"

/* In constant bank 0. */
enum {
	BLOCK_SIZES = 0,
	GRID_SIZES = 0xc,
	GRID_ID = 0x30,
};

/* Cycles until a result can be used: in a register, in a predicate, and as a scoreboard. */
#define REGISTER_STALL 6
#define PREDICATE_STALL 15
#define SCOREBOARD_STALL 2

/* A slow instruction holds a scoreboard until it has written its result, and one until it has read. */
enum timing {
	FIXED = 077,
	WRITES_LATE = 010,
	READS_LATE = 017,
};

enum {
	FOR_NOTHING = 0,
	FOR_OPERANDS = 2,
	FOR_ALL = 077,
};

/* The GPU has no interlocks: the next instruction waits @stall cycles, and this one for @waits. */
size_t sass_schedule(struct sass_code *code, struct sass insn, unsigned int stall,
		     enum timing timing, unsigned int waits);

static inline struct sass form(unsigned int opcode, unsigned int result, unsigned int first,
			       uint32_t second, uint64_t high)
{
	return (struct sass){ opcode | PT << 12 | result << 16 | (uint64_t)first << 24 |
				      (uint64_t)second << 32,
			      high };
}

static inline struct sass guarded(struct sass insn, unsigned int guard)
{
	sass_set(&insn, 12, 4, guard);
	return insn;
}

static inline struct sass flow(unsigned int opcode, unsigned int guard)
{
	return guarded(form(0x800 | opcode, 0, 0, 0, PT << 23), guard);
}

static inline uint64_t size_field(unsigned int bytes)
{
	return (bytes == 1 ? 0 : bytes == 2 ? 2 : 2 + __builtin_ctz(bytes)) << 9;
}

static inline struct sass ldc(unsigned int to, unsigned int bank, unsigned int offset,
			      unsigned int bytes)
{
	return form(0xa00 | SASS_LDC, to, RZ, bank << 22 | offset << 6, size_field(bytes));
}

static inline struct sass ldg(unsigned int sm, unsigned int to, unsigned int address,
			      unsigned int offset, unsigned int bytes)
{
	return form(0x381, to, address, offset << 8,
		    (sm < 80 ? 0x1ee100 : 0x1e0100) | size_field(bytes));
}

static inline struct sass ldl(unsigned int to, unsigned int base, unsigned int offset,
			      unsigned int bytes)
{
	return form(0x983, to, base, offset << 8, 0x100000 | size_field(bytes));
}

/* At @offset from the stack pointer. */
static inline struct sass stl(unsigned int offset, unsigned int from, unsigned int bytes)
{
	return form(0x387, 0, STACK_POINTER, from | offset << 8, 0x100000 | size_field(bytes));
}

static inline struct sass mov(unsigned int to, uint32_t value)
{
	return form(0x802, to, 0, value, 0xf00);
}

static inline struct sass s2r(unsigned int to, enum sass_special special)
{
	return form(0x919, to, 0, 0, special << 8);
}

/* Into a pair of registers. */
static inline struct sass read_timer(unsigned int to)
{
	return form(0x805, to, 0, 0, 0x15200); /* CS2R */
}

static inline struct sass active_lanes(unsigned int to)
{
	return form(0x806, to, 0, 0, 0x038e0100); /* VOTE.ANY */
}

/* The truth tables of LOP3. */
enum logic {
	NOT_A = 0x0f,
	A_AND_B = 0xc0,
	ANY_OF = 0xfe,
};

/* @predicate becomes whether the result is not 0. */
static inline struct sass lop3(unsigned int predicate, unsigned int to, enum logic logic,
			       unsigned int a, unsigned int b, unsigned int c)
{
	return form(0x212, to, a, b, 0x07800000 | predicate << 17 | logic << 8 | c);
}

#endif
