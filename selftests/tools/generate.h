/* SPDX-License-Identifier: MIT */
/*
 * Makes a random function from a seed. Its result depends on its memory and never on an address, so
 * both executors must agree on it. Some functions reach outside their memory, and must be stopped.
 */
#ifndef SELFTESTS_GENERATE_H
#define SELFTESTS_GENERATE_H

#include "synthetic.h"

#define MEMORY_SIZE 64
#define STACK_SIZE 64 /* of numbers, below one slot that pointers are spilled to */

/* r6 points to the memory, r8 counts a loop's turns, r9 is a passing pointer; the rest are numbers. */
static const uint8_t number_regs[] = { 0, 1, 2, 3, 4, 5, 7 };

struct generator {
	uint64_t state;
	struct function *function;
	vec(size_t) calls; /* of the one other function */
	bool in_callee, in_loop;
};

static uint64_t next_random(uint64_t *state)
{
	uint64_t mix = *state += 0x9e3779b97f4a7c15;

	mix = (mix ^ mix >> 30) * 0xbf58476d1ce4e5b9;
	mix = (mix ^ mix >> 27) * 0x94d049bb133111eb;
	return mix ^ mix >> 31;
}

/* Often at an edge. */
static uint64_t random_word(uint64_t *state)
{
	static const uint64_t edges[] = { 0,	     1,		 -1ULL,	     2,
					  31,	     32,	 63,	     64,
					  0x80,	     0x8000,	 1ULL << 31, -(1ULL << 31),
					  INT32_MAX, UINT32_MAX, 1ULL << 32, 1ULL << 63,
					  INT64_MAX };
	uint64_t word = next_random(state);

	return word % 3 ? next_random(state) >> (word >> 8 & 1 ? word >> 58 : 0) :
			  edges[(word >> 8) % ARRAY_SIZE(edges)];
}

static unsigned int below(struct generator *g, unsigned int limit)
{
	return next_random(&g->state) % limit;
}

#define PICK(g, ...) \
	((const int[]){ __VA_ARGS__ })[below(g, ARRAY_SIZE(((const int[]){ __VA_ARGS__ })))]

static int any_number(struct generator *g)
{
	return number_regs[below(g, ARRAY_SIZE(number_regs))];
}

static size_t put(struct generator *g, int code, int dst, int src, int off, int32_t imm)
{
	*vec_push(g->function->insns) = INSN(code, dst, src, off, imm);
	return g->function->insns.count - 1;
}

/* One draw at a time, since C leaves the order of arguments open. */
static size_t put_operation(struct generator *g, int code, int off)
{
	int dst = any_number(g), src = any_number(g);
	int32_t imm = random_word(&g->state);

	return code & BPF_X ? put(g, code, dst, src, off, 0) : put(g, code, dst, 0, off, imm);
}

static void put_alu(struct generator *g)
{
	int op = PICK(g, BPF_ADD, BPF_SUB, BPF_MUL, BPF_DIV, BPF_OR, BPF_AND, BPF_LSH, BPF_RSH,
		      BPF_MOD, BPF_XOR, BPF_MOV, BPF_ARSH);
	int class = PICK(g, BPF_ALU, BPF_ALU64), source = PICK(g, BPF_K, BPF_X, BPF_X), off = 0;

	if (op == BPF_DIV || op == BPF_MOD)
		off = below(g, 2);
	if (op == BPF_MOV && source == BPF_X)
		off = PICK(g, 0, 8, 16, class == BPF_ALU64 ? 32 : 0);
	put_operation(g, class | op | source, off);
}

static void put_unary(struct generator *g)
{
	int code = PICK(g, BPF_ALU | BPF_NEG, BPF_ALU64 | BPF_NEG, BPF_ALU | BPF_END | BPF_TO_LE,
			BPF_ALU | BPF_END | BPF_TO_BE, BPF_ALU64 | BPF_END, OP_LOAD_IMM64);
	int dst = any_number(g), bits = PICK(g, 16, 32, 64);
	uint64_t word = random_word(&g->state);

	put(g, code, dst, 0, 0,
	    code == OP_LOAD_IMM64   ? (int32_t)word :
	    BPF_OP(code) == BPF_END ? bits :
				      0);
	if (code == OP_LOAD_IMM64)
		put(g, 0, 0, 0, 0, word >> 32);
}

/* Returns the register, with @off, for an access of @size bytes. */
static int put_address(struct generator *g, int size, bool aligned, int *off)
{
	int base = PICK(g, 6, 10), mask = aligned ? 32 - size : 31;

	*off = base == 10 ? -8 - STACK_SIZE : 0;
	if (below(g, 3)) {
		*off += below(g, MEMORY_SIZE - size + 1) & (aligned ? -size : -1);
		return base;
	}
	if (base == 6 && !below(g, 12))
		mask = 127;
	*off += below(g, 25) & (aligned ? -size : -1);
	/* What may be outside comes from memory, for the checker refuses what certainly is. */
	if (mask == 127)
		put(g, BPF_LDX | BPF_MEM | BPF_B, 9, 6, below(g, MEMORY_SIZE), 0);
	else
		put(g, BPF_ALU64 | BPF_MOV | BPF_X, 9, any_number(g), 0, 0);
	put(g, BPF_ALU64 | BPF_AND, 9, 0, 0, mask);
	put(g, BPF_ALU64 | BPF_ADD | BPF_X, 9, base, 0, 0);
	if (below(g, 2)) {
		put(g, BPF_STX | BPF_MEM | BPF_DW, 10, 9, -8, 0);
		put(g, BPF_LDX | BPF_MEM | BPF_DW, 9, 10, -8, 0);
	}
	return 9;
}

static void put_memory(struct generator *g)
{
	static const int codes[] = { [1] = BPF_B, [2] = BPF_H, [4] = BPF_W, [8] = BPF_DW };
	int kind = PICK(g, BPF_LDX | BPF_MEM, BPF_LDX | BPF_MEMSX, BPF_ST | BPF_MEM,
			BPF_STX | BPF_MEM, BPF_STX | BPF_ATOMIC);
	bool atomic = kind == (BPF_STX | BPF_ATOMIC);
	int size = atomic ? PICK(g, 4, 8) : PICK(g, 1, 2, 4, kind == (BPF_LDX | BPF_MEMSX) ? 4 : 8);
	int op = PICK(g, BPF_ADD, BPF_OR, BPF_AND, BPF_XOR, BPF_XCHG, BPF_CMPXCHG),
	    reg = any_number(g), off;
	int base = put_address(g, size, atomic || below(g, 6), &off);

	if (BPF_CLASS(kind) == BPF_LDX)
		put(g, kind | codes[size], reg, base, off, 0);
	else if (BPF_CLASS(kind) == BPF_ST)
		put(g, kind | codes[size], base, 0, off, random_word(&g->state));
	else
		put(g, kind | codes[size], base, reg, off, atomic ? op | PICK(g, 0, BPF_FETCH) : 0);
}

static void put_start(struct generator *g)
{
	put(g, BPF_ALU64 | BPF_MOV | BPF_X, 6, 1, 0, 0);
	for (size_t i = 0; i < ARRAY_SIZE(number_regs); i++)
		put(g, BPF_LDX | BPF_MEM | BPF_DW, number_regs[i], 6, 8 * i, 0);
}

static void put_end(struct generator *g)
{
	for (size_t i = 1; i < ARRAY_SIZE(number_regs) + STACK_SIZE / 8; i++) {
		put(g, BPF_ALU64 | BPF_MUL, 0, 0, 0, 1000003);
		if (i >= ARRAY_SIZE(number_regs))
			put(g, BPF_LDX | BPF_MEM | BPF_DW, 1, 10,
			    -16 - 8 * (i - ARRAY_SIZE(number_regs)), 0);
		put(g, BPF_ALU64 | BPF_ADD | BPF_X, 0,
		    i < ARRAY_SIZE(number_regs) ? number_regs[i] : 1, 0, 0);
	}
	put(g, OP_EXIT, 0, 0, 0, 0);
}

static void put_block(struct generator *g, int statements);

/* NOLINTBEGIN(misc-no-recursion): blocks get shorter */

static void put_branch(struct generator *g, int statements)
{
	int op = PICK(g, BPF_JEQ, BPF_JGT, BPF_JGE, BPF_JSET, BPF_JNE, BPF_JSGT, BPF_JSGE, BPF_JLT,
		      BPF_JLE, BPF_JSLT, BPF_JSLE);
	int class = PICK(g, BPF_JMP, BPF_JMP32);
	size_t jump = put_operation(g, op | class | PICK(g, BPF_K, BPF_X), 0);

	put_block(g, statements);
	g->function->insns.at[jump].off = g->function->insns.count - jump - 1;
}

static void put_loop(struct generator *g, int statements)
{
	size_t top;

	put(g, BPF_ALU64 | BPF_MOV | BPF_X, 8, any_number(g), 0, 0);
	top = put(g, BPF_ALU64 | BPF_AND, 8, 0, 0, 7);
	g->in_loop = true;
	put_block(g, statements);
	g->in_loop = false;
	put(g, BPF_ALU64 | BPF_SUB, 8, 0, 0, 1);
	put(g, BPF_JMP | BPF_JSGT, 8, 0, top - g->function->insns.count, 0);
}

static void put_block(struct generator *g, int statements)
{
	for (int i = 0; i < statements; i++) {
		unsigned int kind = below(g, 40);

		if (kind < 5 && statements > 1) {
			put_branch(g, 1 + below(g, statements / 4 + 1) % (statements - 1));
		} else if (kind == 5 && statements > 4 && !g->in_loop) {
			put_loop(g, 4);
		} else if (kind == 6 && !g->in_callee && !g->calls.count) {
			put(g, BPF_ALU64 | BPF_MOV | BPF_X, 1, 6, 0, 0);
			*vec_push(g->calls) = put(g, OP_CALL, 0, BPF_PSEUDO_CALL, 0, 0);
		} else if (kind < 18) {
			put_memory(g);
		} else if (kind < 22) {
			put_unary(g);
		} else {
			put_alu(g);
		}
	}
}

/* NOLINTEND(misc-no-recursion) */

static void generate(struct function *function, uint64_t seed)
{
	struct generator g = { .state = seed, .function = function };

	*function = (struct function){ 0 };
	for (int i = 0; i < MEMORY_SIZE; i++)
		*vec_push(function->memory) = 0;
	put_start(&g);
	put_block(&g, 20);
	put_end(&g);
	if (!g.calls.count)
		return;
	function->insns.at[g.calls.at[0]].imm = function->insns.count - g.calls.at[0] - 1;
	free(g.calls.at);
	g.in_callee = true;
	put_start(&g);
	put_block(&g, 6);
	put_end(&g);
}

#endif
