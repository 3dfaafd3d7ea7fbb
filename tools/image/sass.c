// SPDX-License-Identifier: MIT
/* sass_forms.h says how an instruction is laid out. */
#include <string.h>

#include "sass_forms.h"

#define GUARD 12, 4
#define RESULT 16, 8
#define FORM 9, 3
#define CONSTANT_OFFSET 38, 16
#define CONSTANT_BANK 54, 5
#define SECOND_CONDITION 87, 4
#define STALL 105, 4
#define KEEP_WARP 109, 1 /* a hint to the scheduler, which long stalls do not have */
#define SCOREBOARDS 110, 6
#define WAITS 116, 6

#define URZ 63
#define UPT 7
#define LONGEST_PROLOGUE 32
#define UNIFORMS_AT_ONCE 16
#define FIRST_SCRATCH 4

void sass_set(struct sass *insn, unsigned int first, unsigned int bits, uint64_t value)
{
	unsigned __int128 mask = (unsigned __int128)((1ULL << bits) - 1) << first;
	unsigned __int128 all = (unsigned __int128)insn->high << 64 | insn->low;

	all = (all & ~mask) | ((unsigned __int128)value << first & mask);
	*insn = (struct sass){ all, all >> 64 };
}

bool sass_is_unconditional(struct sass insn)
{
	return sass_field(insn, GUARD) == PT && sass_field(insn, SECOND_CONDITION) == PT;
}

bool sass_is_plain_exit(struct sass insn)
{
	sass_set(&insn, GUARD, 0);
	sass_set(&insn, SECOND_CONDITION, 0);
	return insn.low == 0x94d && !sass_field(insn, 64, 41);
}

bool sass_uses_surface(struct sass insn)
{
	return sass_opcode(insn) >= 0x193 && sass_opcode(insn) <= 0x1a0;
}

/* As an LDC, a MOV or an IMAD. */
static bool sets_stack_pointer(struct sass insn)
{
	return insn.low == 0x00000a00ff017b82 || insn.low == 0x00000a0000017a02 ||
	       insn.low == 0x00000a00ff017624;
}

/* For sm_87, ptxas first clears the convergence barriers, unless UR2 says that it has done so. */
static bool is_prologue(struct sass insn)
{
	return insn.low == 0x00000002ff007c0c || insn.low == 0x0000000100027882 ||
	       sass_opcode(insn) == SASS_BRA || sass_opcode(insn) == SASS_BMOV_FROM ||
	       sass_opcode(insn) == SASS_BMOV_TO;
}

int sass_find_start(const struct sass *code, size_t count)
{
	for (size_t i = 0; i + 1 < count && i < LONGEST_PROLOGUE; i++) {
		if (sets_stack_pointer(code[i]))
			return i;
		if (!is_prologue(code[i]) || (!i && sass_opcode(code[i]) == SASS_BRA))
			break;
	}
	return -1;
}

/* Arithmetic has one in two of its forms, and the opcodes after it have other uses for those bits. */
int sass_bank(struct sass insn)
{
	unsigned int form = sass_field(insn, FORM), opcode = sass_opcode(insn);
	bool has_one = opcode == SASS_LDC || (opcode < SASS_NOP && (form == 3 || form == 5));

	return has_one ? (int)sass_field(insn, CONSTANT_BANK) : -1;
}

void sass_move_constant(struct sass *insn, unsigned int bank, unsigned int further)
{
	sass_set(insn, CONSTANT_BANK, bank);
	sass_set(insn, CONSTANT_OFFSET, sass_field(*insn, CONSTANT_OFFSET) + further);
}

/* It errs towards too many: a result may be a pair, and a field that is unused reads as 0. */
void sass_uniform_writes(struct sass insn, uint64_t *registers, unsigned int *predicates)
{
	unsigned int opcode = sass_opcode(insn), result = sass_field(insn, 16, 6);
	bool is_uniform = opcode >= 0x80 && opcode < 0xc0;

	/* The others are R2UR, in its two forms, S2UR and REDUX. */
	if (!is_uniform && opcode != 0xca && (opcode < 0x1c2 || opcode > 0x1c4))
		return;
	*registers |= 3ULL << result & ~(1ULL << URZ);
	if (is_uniform)
		*predicates |= (1U << sass_field(insn, 81, 3) | 1U << sass_field(insn, 84, 3)) &
			       ~(1U << UPT);
}

/* The distance is in four-byte words, from the next instruction. */
void sass_aim(struct sass_code *code, size_t index, size_t target)
{
	int64_t words = 4 * ((int64_t)target - (int64_t)index - 1);

	if (code->sm >= 90) {
		sass_set(&code->at[index], RESULT, words);
		words >>= 8;
	}
	sass_set(&code->at[index], 34, 48, words);
}

static void replace(struct sass_code *code, size_t index, unsigned int opcode, bool is_flow)
{
	struct sass old = code->at[index], *insn = &code->at[index];

	*insn = (struct sass){ opcode, 0 };
	sass_set(insn, GUARD, sass_field(old, GUARD));
	if (is_flow)
		sass_set(insn, SECOND_CONDITION,
			 sass_opcode(old) == SASS_EXIT ? sass_field(old, SECOND_CONDITION) : PT);
	sass_set(insn, STALL, sass_field(old, STALL));
	sass_set(insn, KEEP_WARP, sass_field(old, KEEP_WARP));
	sass_set(insn, SCOREBOARDS, FIXED);
	sass_set(insn, WAITS, sass_field(old, WAITS));
	if (is_flow && sass_field(old, STALL) < 5) {
		sass_set(insn, STALL, 5);
		sass_set(insn, KEEP_WARP, 1);
	}
}

void sass_make_branch(struct sass_code *code, size_t index, size_t target)
{
	replace(code, index, 0x800 | SASS_BRA, true);
	sass_aim(code, index, target);
}

void sass_make_exit(struct sass_code *code, size_t index)
{
	replace(code, index, 0x800 | SASS_EXIT, true);
}

void sass_make_nop(struct sass_code *code, size_t index)
{
	replace(code, index, 0x800 | SASS_NOP, false);
}

size_t sass_append(struct sass_code *code, const struct sass *insns, size_t count)
{
	size_t first = code->count;

	for (size_t i = 0; i < count; i++)
		*vec_push(*code) = insns[i];
	return first;
}

size_t sass_schedule(struct sass_code *code, struct sass insn, unsigned int stall,
		     enum timing timing, unsigned int waits)
{
	sass_set(&insn, STALL, stall);
	sass_set(&insn, KEEP_WARP, stall < 12);
	sass_set(&insn, SCOREBOARDS, timing);
	sass_set(&insn, WAITS, waits);
	return sass_append(code, &insn, 1);
}

static size_t put(struct sass_code *code, struct sass insn, unsigned int stall, enum timing timing)
{
	return sass_schedule(code, insn, stall, timing, FOR_ALL);
}

size_t sass_branch(struct sass_code *code, unsigned int guard, size_t target)
{
	size_t index = put(code, flow(SASS_BRA, guard), 5, FIXED);

	sass_aim(code, index, target);
	return index;
}

void sass_exit(struct sass_code *code, unsigned int guard)
{
	put(code, flow(SASS_EXIT, guard), 5, FIXED);
}

void sass_wait(struct sass_code *code)
{
	put(code, form(0x800 | SASS_NOP, 0, 0, 0, 0), 1, FIXED);
}

/*
 * ptxas gives a store no scoreboard if only an EXIT follows it. Stores read their operands in order,
 * so this waits for one more, which no lane makes. Those to a surface have a queue of their own.
 */
void sass_drain(struct sass_code *code, bool surfaces)
{
	put(code, guarded(stl(0, RZ, 4), NOT | PT), PREDICATE_STALL, READS_LATE);
	if (surfaces)
		put(code, form(0x992, 0, 0, 0, 0x8000), REGISTER_STALL, READS_LATE); /* MEMBAR */
	sass_wait(code);
}

void sass_sync_warp(struct sass_code *code)
{
	put(code, form(0x800 | SASS_WARPSYNC, 0, 0, code->sm >= 90 ? 0 : UINT32_MAX, PT << 23), 5,
	    FIXED);
}

void sass_clear_barrier(struct sass_code *code, unsigned int barrier)
{
	put(code, form(0x200 | SASS_BMOV_FROM, RZ, barrier, 0, 0x100000), REGISTER_STALL, FIXED);
}

void sass_load_constant(struct sass_code *code, unsigned int to, unsigned int offset,
			unsigned int bytes)
{
	put(code, ldc(to, 0, offset, bytes), SCOREBOARD_STALL, WRITES_LATE);
}

void sass_prefetch_constant(struct sass_code *code, unsigned int offset)
{
	put(code, ldc(RZ, 0, offset, 4), 1, FIXED);
}

void sass_prefetch(struct sass_code *code, unsigned int address, unsigned int offset)
{
	put(code, ldg(code->sm, RZ, address, offset, 4), SCOREBOARD_STALL, READS_LATE);
}

void sass_set_stack(struct sass_code *code, unsigned int bytes)
{
	sass_load_constant(code, STACK_POINTER, SASS_STACK_TOP, 4);
	if (bytes) /* IADD3 */
		put(code, form(0x810, STACK_POINTER, STACK_POINTER, -bytes, 0x07ffe0ff),
		    REGISTER_STALL, FIXED);
}

void sass_move(struct sass_code *code, unsigned int to, uint32_t value)
{
	put(code, mov(to, value), REGISTER_STALL, FIXED);
}

void sass_read_special(struct sass_code *code, unsigned int to, enum sass_special special)
{
	put(code, s2r(to, special), SCOREBOARD_STALL, WRITES_LATE);
}

void sass_read_timer(struct sass_code *code, unsigned int guard, unsigned int to)
{
	put(code, guarded(read_timer(to), guard), PREDICATE_STALL, FIXED);
}

void sass_active_lanes(struct sass_code *code, unsigned int to)
{
	put(code, active_lanes(to), PREDICATE_STALL, FIXED);
}

void sass_test(struct sass_code *code, unsigned int a, unsigned int b)
{
	put(code, lop3(0, RZ, b == RZ ? NOT_A : A_AND_B, a, b, RZ), PREDICATE_STALL, FIXED);
}

void sass_to_predicates(struct sass_code *code, unsigned int from)
{
	put(code, form(0x804, 0, from, 0x7f, 0), PREDICATE_STALL, FIXED); /* R2P */
}

void sass_store(struct sass_code *code, unsigned int guard, unsigned int offset, unsigned int from,
		unsigned int bytes)
{
	put(code, guarded(stl(offset, from, bytes), guard), SCOREBOARD_STALL, READS_LATE);
}

void sass_copy_uniforms(struct sass_code *code, unsigned int first, uint64_t registers,
			unsigned int predicates)
{
	for_each_bit(number, predicates) /* PLOP3 */
		put(code, form(0x81c, 0, 0, 0, 0x03f0f008 | number << 17 | number << 4),
		    predicates >> number == 1 ? PREDICATE_STALL : 2, FIXED);
	if (predicates) /* P2R */
		put(code, form(0x803, first++, RZ, 0x7f, 0), REGISTER_STALL, FIXED);
	for_each_bit(number, registers) /* MOV */
		put(code, form(0xc02, first++, 0, number, 0x08000f00),
		    registers >> number == 1 ? REGISTER_STALL : 2, FIXED);
}

void sass_return_uniforms(struct sass_code *code, unsigned int first, uint64_t registers,
			  unsigned int predicates)
{
	if (predicates)
		sass_to_predicates(code, first++);
	for_each_bit(number, predicates) /* VOTEU.ANY */
		put(code, form(0x886, URZ, 0, 0, 0x100 | number << 17 | number << 23), 2, FIXED);
	for_each_bit(number, registers) /* R2UR */
		put(code, form(code->sm >= 90 ? 0x2ca : 0x3c2, number, first++, 0, 0xe0000), 2,
		    code->sm >= 90 ? FIXED : WRITES_LATE);
	put(code, form(0x800 | SASS_NOP, 0, 0, 0, 0), PREDICATE_STALL, FIXED);
}

/* Takes the lowest few out of *@registers. */
static uint64_t next_batch(uint64_t *registers)
{
	uint64_t all = *registers;

	for (int i = 0; i < UNIFORMS_AT_ONCE; i++)
		*registers &= *registers - 1;
	return all ^ *registers;
}

void sass_save_uniforms(struct sass_code *code, uint64_t registers, unsigned int predicates)
{
	for (unsigned int word = 0; registers || predicates; predicates = 0) {
		uint64_t batch = next_batch(&registers);

		sass_copy_uniforms(code, FIRST_SCRATCH, batch, predicates);
		for (unsigned int i = 0; i < uniform_words(batch, predicates); i++)
			sass_schedule(code, stl(4 * word++, FIRST_SCRATCH + i, 4), 4, READS_LATE,
				      FOR_NOTHING);
	}
}

void sass_restore_uniforms(struct sass_code *code, uint64_t registers, unsigned int predicates)
{
	for (unsigned int word = 0; registers || predicates; predicates = 0) {
		uint64_t batch = next_batch(&registers);

		for (unsigned int i = 0; i < uniform_words(batch, predicates); i++)
			sass_schedule(code, ldl(FIRST_SCRATCH + i, STACK_POINTER, 4 * word++, 4), 4,
				      WRITES_LATE, FOR_NOTHING);
		sass_return_uniforms(code, FIRST_SCRATCH, batch, predicates);
	}
}

void sass_finish(struct sass_code *code)
{
	sass_branch(code, PT, code->count);
	for (size_t end = (code->count + 15) / 8 * 8; code->count < end;)
		sass_append(code, &(struct sass){ 0x7918, 0x000fc00000000000 }, 1);
}
