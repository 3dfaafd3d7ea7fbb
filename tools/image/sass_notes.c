// SPDX-License-Identifier: MIT
/*
 * A kernel's notes, as tools/wire/notes.h has them. In a graph of short kernels each cycle here delays
 * the next kernel. So this is not compiled, as a stub is: it has no uniform register and no branch,
 * and any lanes can run it together at no further cost. The start is noted here too, when the table has
 * had time to arrive in the cache.
 */
#include <gpumap/probe_layout.h>

#include "sass_forms.h"
#include "tools/wire/notes.h"

#define START(member) (offsetof(struct notes, starts) + offsetof(struct start_note, member))
#define END(member) (offsetof(struct notes, ends) + offsetof(struct end_note, member))

_Static_assert(END(threads) < 1 << 23, "an instruction's offset has 24 bits and a sign");

/*
 * Registers. Those of 64 bits and more are aligned. The stack pointer is left as it is, because
 * compute-sanitizer takes what lies below it as out of bounds, and runs its own checks on that stack.
 */
enum {
	LANES = 0,
	NOTES = SASS_NOTES_TABLE, /* until it is read from there */
	NOW = 4,
	ID = 6,
	LOWER = 8,
	SM,
	INDICES, /* the thread's, and the block's three */
	COUNT = 14,
	SLOT = 16,

	END_NOTE = 8,

	FACTOR = 0,
	START_NOTE = 4,
	KEPT = 8, /* started and kernel */
	SHAPE = 12, /* grid, block and programs */
	TOP = 20, /* of the stack */

	RUN = 16,
	THREADS = 20,
};

/* Predicates. */
enum {
	IS_FOLLOWER,
	HAS_TABLE,
	IS_LATER,
};

enum reduction {
	ADD,
	MAX = 2,
};

static struct sass and_number(unsigned int to, unsigned int a, uint32_t number)
{
	return form(0x812, to, a, number, 0x078e00ff | A_AND_B << 8); /* LOP3 */
}

/* @a * @b + @c. In the wide ones @to and @c are pairs. */
static struct sass imad(unsigned int to, unsigned int a, unsigned int b, unsigned int c)
{
	return form(0x224, to, a, b, 0x078e0200 | c);
}

static struct sass imad_wide(unsigned int to, unsigned int a, unsigned int b, unsigned int c)
{
	return form(0x225, to, a, b, 0x078e0000 | c);
}

/* The same, with a number for its second operand. */
static struct sass with_number(struct sass insn)
{
	sass_set(&insn, 9, 3, 4);
	return insn;
}

/* Its result is not needed by the next two. */
static void put_quick(struct sass_code *code, struct sass insn)
{
	sass_schedule(code, insn, 2, FIXED, FOR_NOTHING);
}

static void put_needed(struct sass_code *code, struct sass insn)
{
	sass_schedule(code, insn, REGISTER_STALL, FIXED, FOR_NOTHING);
}

static void put_slow(struct sass_code *code, struct sass insn)
{
	sass_schedule(code, insn, SCOREBOARD_STALL, WRITES_LATE, FOR_NOTHING);
}

static void put_stg(struct sass_code *code, unsigned int offset, unsigned int from,
		    unsigned int bytes)
{
	uint64_t scope = code->sm < 80 ? 0x10e100 : 0x100100;

	sass_schedule(code,
		      form(0x386, 0, START_NOTE, from | offset << 8, scope | size_field(bytes)), 4,
		      READS_LATE, FOR_NOTHING);
}

static void put_red(struct sass_code *code, enum reduction reduction, unsigned int address,
		    unsigned int offset, unsigned int from)
{
	uint64_t scope = code->sm < 80 ? 0x114500 : 0x10e500;

	sass_schedule(code, form(0x98e, 0, address, from | offset << 8, scope | reduction << 23), 4,
		      READS_LATE, FOR_NOTHING);
}

static void put_exit(struct sass_code *code, unsigned int guard)
{
	sass_schedule(code, flow(SASS_EXIT, guard), 5, FIXED, FOR_NOTHING);
}

/* The time and the count share a sector, so they arrive in order. */
static void put_end(struct sass_code *code)
{
	put_slow(code, ldg(code->sm, NOTES, NOTES, offsetof(struct gpumap_timed_table, notes), 8));
	put_slow(code, ldc(ID, 0, GRID_ID, 8));
	put_quick(code, read_timer(NOW));
	put_quick(code, active_lanes(LANES));
	put_slow(code, s2r(LOWER, SASS_LOWER_LANES));
	put_slow(code, s2r(SM, SASS_SM));
	put_slow(code, s2r(INDICES, SASS_THREAD));
	for (int axis = 0; axis < 3; axis++)
		put_slow(code, s2r(INDICES + 1 + axis, SASS_BLOCK_X + axis));
	put_slow(code, form(0x309, COUNT, 0, LANES, 0)); /* POPC */
	put_quick(code, mov(COUNT + 1, 0));

	sass_schedule(code, lop3(IS_FOLLOWER, RZ, A_AND_B, LOWER, LANES, RZ), 2, FIXED, FOR_ALL);
	put_quick(code, lop3(HAS_TABLE, RZ, ANY_OF, NOTES, NOTES + 1, RZ));
	put_quick(code, lop3(PT, INDICES, ANY_OF, INDICES, INDICES + 1, INDICES + 2));
	put_quick(code, and_number(SLOT, ID, NOTE_SLOTS - 1));
	put_needed(code, and_number(SM, SM, NOTE_SHARDS - 1));
	put_quick(code, lop3(IS_LATER, RZ, ANY_OF, INDICES, INDICES + 3, RZ));
	put_needed(code, with_number(imad(SM, SM, NOTE_SLOTS, SLOT)));
	put_quick(code, with_number(imad_wide(END_NOTE, SM, sizeof(struct end_note), NOTES)));
	put_exit(code, IS_FOLLOWER);
	put_exit(code, NOT | HAS_TABLE);
	put_red(code, MAX, END_NOTE, END(latest), NOW);
	put_red(code, ADD, END_NOTE, END(threads), COUNT);
	put_exit(code, IS_LATER);
}

/* In each sector, what the collector looks for is written last. */
static void put_start(struct sass_code *code, uint64_t programs)
{
	sass_schedule(code, ldc(TOP, 0, SASS_STACK_TOP, 4), SCOREBOARD_STALL, WRITES_LATE,
		      FOR_OPERANDS);
	put_quick(code, with_number(imad_wide(START_NOTE, SLOT, sizeof(struct start_note), NOTES)));
	put_needed(code, with_number(imad_wide(NOTES, SLOT, sizeof(uint64_t), NOTES)));
	for (int axis = 0; axis < 3; axis++) {
		put_slow(code, ldc(SHAPE + axis, 0, GRID_SIZES + 4 * axis, 4));
		put_slow(code, ldc(SHAPE + 3 + axis, 0, BLOCK_SIZES + 4 * axis, 4));
	}
	put_quick(code, mov(SHAPE + 6, programs));
	put_quick(code, mov(SHAPE + 7, programs >> 32));
	sass_schedule(code, ldl(KEPT, TOP, -SASS_NOTED_BYTES, SASS_NOTED_BYTES), SCOREBOARD_STALL,
		      WRITES_LATE, FOR_ALL);

	/* Only a grid's x needs more than 16 bits, and a block has at most 1,024 threads. */
	put_needed(code, imad(FACTOR, SHAPE + 2, SHAPE + 3, RZ));
	put_needed(code, imad(FACTOR, FACTOR, SHAPE + 4, RZ));
	put_quick(code, imad(FACTOR, FACTOR, SHAPE + 5, RZ));
	put_stg(code, START(grid), SHAPE, 16);
	put_stg(code, START(block[1]), SHAPE + 4, 16);
	put_stg(code, START(launch), ID, 8);
	sass_schedule(code, imad_wide(THREADS, SHAPE, SHAPE + 1, RZ), REGISTER_STALL, FIXED,
		      FOR_ALL);
	put_quick(code, imad(RUN + 1, THREADS + 1, FACTOR, RZ));
	put_needed(code, imad_wide(THREADS, THREADS, FACTOR, RZ));
	put_quick(code, with_number(imad(THREADS + 1, RUN + 1, 1, THREADS + 1)));
	put_quick(code, mov(RUN, 1));
	put_needed(code, with_number(imad(RUN + 1, ID, 1, RZ)));
	put_stg(code, START(started), KEPT, 16);
	put_red(code, ADD, START_NOTE, START(threads), THREADS);
	put_red(code, ADD, NOTES, offsetof(struct notes, runs), RUN);
	put_exit(code, PT);
}

void sass_put_notes(struct sass_code *code, uint64_t programs)
{
	put_end(code);
	put_start(code, programs);
}
