/* SPDX-License-Identifier: MIT */
/*
 * The few machine instructions of sm_70 to sm_90 that splicing reads and writes. NVIDIA does not
 * document them; the tests have nvdisasm read back all that is written.
 */
#ifndef IMAGE_SASS_H
#define IMAGE_SASS_H

#include "fatbin.h"
#include "tools/util.h"

struct sass {
	uint64_t low, high;
};

struct sass_code {
	unsigned int sm;
	struct sass *at;
	size_t count;
};

enum sass_opcode {
	SASS_PMTRIG = 0x001,
	SASS_ENDCOLLECTIVE = 0x11b,
	SASS_NOP = 0x118,
	SASS_BSYNC = 0x141,
	SASS_BREAK = 0x142,
	SASS_CALL_ABS = 0x143,
	SASS_CALL_REL = 0x144,
	SASS_BSSY = 0x145,
	SASS_YIELD = 0x146,
	SASS_BRA = 0x147,
	SASS_WARPSYNC = 0x148,
	SASS_BRX = 0x149,
	SASS_EXIT = 0x14d,
	SASS_RET = 0x150,
	SASS_BMOV_FROM = 0x155,
	SASS_BMOV_TO = 0x156,
	SASS_BPT = 0x15c,
	SASS_NANOSLEEP = 0x15d,
	SASS_LDC = 0x182,
	SASS_USETMAXREG = 0x1c8,
};

enum sass_special {
	SASS_LANE = 0,
	SASS_THREAD = 0x20, /* its three indices, packed */
	SASS_BLOCK_X = 0x25,
	SASS_LOWER_LANES = 0x39,
	SASS_SM = 0x43,
};

#define RZ 255
#define STACK_POINTER 1
#define SASS_STACK_TOP 0x28 /* in constant bank 0 */
#define SASS_ADDRESS_BANK 4 /* that cubin_add_constants() adds to */
/* A guard is a predicate's number, perhaps with NOT. */
#define PT 7
#define NOT 8

static inline unsigned int uniform_words(uint64_t registers, unsigned int predicates)
{
	return __builtin_popcountll(registers) + !!predicates;
}

static inline uint64_t sass_field(struct sass insn, unsigned int first, unsigned int bits)
{
	return ((unsigned __int128)insn.high << 64 | insn.low) >> first & ((1ULL << bits) - 1);
}

void sass_set(struct sass *insn, unsigned int first, unsigned int bits, uint64_t value);

/* Without the three bits that say what form its operands have. */
static inline unsigned int sass_opcode(struct sass insn)
{
	return insn.low & 0x1ff;
}

/* Whether it runs in every lane that comes to it. For an EXIT or a branch. */
bool sass_is_unconditional(struct sass insn);
bool sass_is_plain_exit(struct sass insn);
bool sass_uses_surface(struct sass insn);
/* The index of the instruction that first sets the stack pointer, or -1 if the start is strange. */
int sass_find_start(const struct sass *code, size_t count);
/* The bank of its constant operand, or -1 if it has none. */
int sass_bank(struct sass insn);
void sass_move_constant(struct sass *insn, unsigned int bank, unsigned int further);
/* Adds the uniform registers and predicates that @insn may write to the masks. */
void sass_uniform_writes(struct sass insn, uint64_t *registers, unsigned int *predicates);

/* These change the instruction at @index, and keep its conditions and what it waits for. */
void sass_aim(struct sass_code *code, size_t index, size_t target);
void sass_make_branch(struct sass_code *code, size_t index, size_t target);
void sass_make_exit(struct sass_code *code, size_t index);
void sass_make_nop(struct sass_code *code, size_t index);

/*
 * These append. Each waits for those before it, so any may follow any other. That is slow for long
 * code, but right with no scheduler.
 */
size_t sass_append(struct sass_code *code, const struct sass *insns, size_t count);
/* Returns its index, for sass_aim(). */
size_t sass_branch(struct sass_code *code, unsigned int guard, size_t target);
void sass_exit(struct sass_code *code, unsigned int guard);
/* Waits until no earlier instruction will read or write a register, even one with no scoreboard. */
void sass_drain(struct sass_code *code, bool surfaces);
void sass_wait(struct sass_code *code);
void sass_sync_warp(struct sass_code *code);
void sass_clear_barrier(struct sass_code *code, unsigned int barrier);
/* Points the stack pointer @bytes below the top of the thread's stack. */
void sass_set_stack(struct sass_code *code, unsigned int bytes);
void sass_move(struct sass_code *code, unsigned int to, uint32_t value);
void sass_read_special(struct sass_code *code, unsigned int to, enum sass_special special);
/* Into a pair of registers. */
void sass_read_timer(struct sass_code *code, unsigned int guard, unsigned int to);
void sass_active_lanes(struct sass_code *code, unsigned int to);
/* P0 becomes whether @a & @b is not 0, or ~@a if @b is RZ. */
void sass_test(struct sass_code *code, unsigned int a, unsigned int b);
void sass_to_predicates(struct sass_code *code, unsigned int from);
void sass_load_constant(struct sass_code *code, unsigned int to, unsigned int offset,
			unsigned int bytes);
/* These have the caches fetch a word of bank 0, or of global memory, and do not wait for it. */
void sass_prefetch_constant(struct sass_code *code, unsigned int offset);
void sass_prefetch(struct sass_code *code, unsigned int address, unsigned int offset);
/* At @offset from the stack pointer. */
void sass_store(struct sass_code *code, unsigned int guard, unsigned int offset, unsigned int from,
		unsigned int bytes);
/* To and from registers, from @first on: one for each of @registers, and one if there are @predicates. */
void sass_copy_uniforms(struct sass_code *code, unsigned int first, uint64_t registers,
			unsigned int predicates);
void sass_return_uniforms(struct sass_code *code, unsigned int first, uint64_t registers,
			  unsigned int predicates);
/* The same with words at the bottom of the stack. R4 and up are lost. */
void sass_save_uniforms(struct sass_code *code, uint64_t registers, unsigned int predicates);
void sass_restore_uniforms(struct sass_code *code, uint64_t registers, unsigned int predicates);
/* Ends a section as ptxas does, for the GPU fetches ahead. */
void sass_finish(struct sass_code *code);

/*
 * sass_notes.c. Ends the threads, with notes for the kernel/ @programs. The table's address is in the
 * registers SASS_NOTES_TABLE. At the top of the first thread's stack are the entry's time, and then the
 * kernel's id.
 */
#define SASS_NOTES_TABLE 2
#define SASS_NOTED_BYTES 16
void sass_put_notes(struct sass_code *code, uint64_t programs);

#endif
