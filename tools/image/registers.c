// SPDX-License-Identifier: MIT
/*
 * Triton, and nvcc for 16-bit numbers, store everything as plain bits. What those are shows only in
 * the instructions that make them and use them, so that evidence is followed through the moves.
 *
 * A type that is wrong would have a probe take the integer -1 for a NaN. So where the evidence
 * disagrees, or covers only a part of what is stored, there is no type.
 */
#include <ctype.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "registers.h"

/* In a set of types: bits that come from where no type shows, such as memory. */
#define OPAQUE (1U << GPU_UNTYPED)
#define OTHER_FLOAT (1U << 15) /* such as the 8-bit ones */
#define MOST_ROUNDS 16 /* each carries the evidence over one more backward branch */

struct declaration {
	struct token name;
	const char *end; /* of its braces */
	size_t outer; /* the declaration before it that is in scope, counted from 1 */
	unsigned int bits;
	bool is_range; /* "%r<9>" */
};

struct holding {
	const struct declaration *declaration;
	struct token name;
	/* Sets of types. The first that has any counts. */
	unsigned int made, used, hinted;
	uint64_t step;
	bool varies;
	bool tests_nan, is_rounded; /* see read_rounding() */
};

enum move_kind {
	COPY,
	PART, /* of a wider register, or widened */
	PACK, /* of this and the moves next to it that have the same @to */
	SHARED_STORE,
	SHARED_LOAD,
};

struct move {
	enum move_kind kind;
	struct holding *to, *from;
};

struct registers {
	const struct ptx_function *function;
	vec(struct declaration) declarations;
	void *holdings;
	vec(struct move) moves;
	bool followed, at_rest;
};

unsigned int type_bits(const char *word)
{
	unsigned long bits;
	char *end;

	word += !strncmp(word, "bf", 2) || !strncmp(word, "tf", 2);
	if (!word[0] || !strchr("busf", word[0]) || !isdigit((unsigned char)word[1]))
		return 0;
	bits = strtoul(word + 1, &end, 10);
	return bits > 128 ? 0 : bits * (strncmp(end, "x2", 2) ? 1 : 2);
}

enum gpu_type type_named(const char *word)
{
	if (!type_bits(word))
		return GPU_UNTYPED;
	if (word[0] == 'b')
		return word[1] == 'f' ? GPU_BFLOAT16 : GPU_UNTYPED;
	if (word[0] == 'u' || word[0] == 's')
		return GPU_INTEGER;
	return !strncmp(word, "f16", 3) ? GPU_HALF :
	       !strncmp(word, "f64", 3) ? GPU_DOUBLE :
					  GPU_FLOAT;
}

/* From .reg to its semicolon. Returns the last declaration that is then in scope. */
static size_t declare(struct registers *r, struct token token, size_t outer)
{
	struct declaration next = { .end = r->function->end };

	while ((token = ptx_next(token)).length && !strchr(";{}", *token.at)) {
		if (*token.at == '.') {
			const char *type = (char *)memrchr(token.at, '.', token.length) + 1;

			next.bits = strncmp(type, "pred", 4) ? type_bits(type) : PREDICATE_BITS;
		} else if (!strchr(",<>0123456789", *token.at)) {
			next.name = token;
			next.is_range = *ptx_next(token).at == '<';
			next.outer = outer;
			*vec_push(r->declarations) = next;
			outer = r->declarations.count;
		}
	}
	return outer;
}

struct registers *registers_find(const struct ptx_function *function)
{
	struct registers *r = xcalloc(1, sizeof(*r));
	struct token token = { function->start, 0 };
	vec(size_t) scopes = { 0 };
	size_t last = 0;

	r->function = function;
	while ((token = ptx_next(token)).at < function->end) {
		if (token_is(token, ".reg") || !strncmp(token.at, ".reg.", 5)) {
			last = declare(r, (struct token){ token.at + 4, 0 }, last);
		} else if (*token.at == '{') {
			*vec_push(scopes) = last;
		} else if (*token.at == '}' && scopes.count) {
			for (scopes.count--; last > scopes.at[scopes.count];
			     last = r->declarations.at[last - 1].outer)
				r->declarations.at[last - 1].end = token.at;
		}
	}
	free(scopes.at);
	return r;
}

void registers_free(struct registers *r)
{
	tdestroy(r->holdings, free);
	free(r->declarations.at);
	free(r->moves.at);
	free(r);
}

/* Without the ".x" of a vector's member. */
static struct token name_in(struct token item)
{
	struct token name = ptx_next((struct token){ item.at, 0 });
	const char *dot = memchr(name.at, '.', name.length);

	return (struct token){ name.at, dot ? (size_t)(dot - name.at) : name.length };
}

static bool declares(const struct declaration *d, struct token name)
{
	size_t stem = d->name.length;

	if (d->end < name.at || stem > name.length || memcmp(d->name.at, name.at, stem) != 0)
		return false;
	return d->is_range ? stem < name.length &&
				     stem + strspn(name.at + stem, "0123456789") == name.length :
			     stem == name.length;
}

static const struct declaration *declaration_of(const struct registers *r, struct token name)
{
	size_t low = 0, high = r->declarations.count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (r->declarations.at[middle].name.at < name.at)
			low = middle + 1;
		else
			high = middle;
	}
	for (; low; low = r->declarations.at[low - 1].outer)
		if (declares(&r->declarations.at[low - 1], name))
			return &r->declarations.at[low - 1];
	return NULL;
}

unsigned int register_bits(const struct registers *r, struct token item)
{
	const struct declaration *declaration = declaration_of(r, name_in(item));

	return declaration ? declaration->bits : 0;
}

static int compare_holdings(const void *left, const void *right)
{
	const struct holding *a = left, *b = right;

	if (a->declaration != b->declaration)
		return (uintptr_t)a->declaration < (uintptr_t)b->declaration ? -1 : 1;
	if (a->name.length != b->name.length)
		return a->name.length < b->name.length ? -1 : 1;
	return memcmp(a->name.at, b->name.at, a->name.length);
}

/* Compilers write a constant NaN or infinity as an integer. No program means these as integers. */
static unsigned int hint_of(uint64_t number)
{
	static const struct {
		uint64_t bits;
		enum gpu_type type;
	} hints[] = {
		{ 0x7c00, GPU_HALF },
		{ 0x7e00, GPU_HALF },
		{ 0x7c007c00, GPU_HALF },
		{ 0x7e007e00, GPU_HALF },
		{ 0x7f80, GPU_BFLOAT16 },
		{ 0x7fc0, GPU_BFLOAT16 },
		{ 0x7f807f80, GPU_BFLOAT16 },
		{ 0x7fc07fc0, GPU_BFLOAT16 },
		{ 0x7f800000, GPU_FLOAT },
		{ 0x7fc00000, GPU_FLOAT },
		{ 0x7ff0000000000000, GPU_DOUBLE },
		{ 0x7ff8000000000000, GPU_DOUBLE },
		{ 0xfff8000000000000, GPU_DOUBLE },
	};

	for (size_t i = 0; i < ARRAY_SIZE(hints); i++)
		if (hints[i].bits == number)
			return 1U << hints[i].type;
	return 0;
}

static void read_constant(struct holding *holding, unsigned int bits)
{
	const char *text = holding->name.at;
	char *end;

	holding->step = strtoull(text, &end, 0);
	holding->varies = end != text + holding->name.length;
	if (text[0] == '0' && text[1] && strchr("fFdD", text[1]))
		holding->made = 1U << (tolower(text[1]) == 'f' ? GPU_FLOAT : GPU_DOUBLE);
	else if (holding->varies)
		holding->made = OPAQUE;
	else if (bits >= 16 && bits <= 64 &&
		 holding->step >> (bits - 2)) /* a number of this width */
		holding->hinted = hint_of(holding->step);
}

/* A constant has one too, as wide as the @bits of its instruction. */
static struct holding *holding_of(struct registers *r, struct token item, unsigned int bits)
{
	struct holding key = { declaration_of(r, name_in(item)), name_in(item), .made = 0 };
	struct holding **found, *holding;

	if (!key.declaration)
		key = (struct holding){ (void *)item.at, item, .made = 0 };
	found = tfind(&key, &r->holdings, compare_holdings);
	if (found)
		return *found;
	holding = memcpy(xcalloc(1, sizeof(key)), &key, sizeof(key));
	must(tsearch(holding, &r->holdings, compare_holdings));
	if (key.declaration == (void *)item.at)
		read_constant(holding, bits);
	return holding;
}

/* What an opcode says of its operands. */
struct typing {
	unsigned int result, source; /* sets of one type, or of none */
	unsigned int bits;
	bool is_shared;
};

static struct typing typing_of(const struct statement *s)
{
	struct typing typing = { .is_shared = strstr(s->opcode, ".shared") };
	unsigned int count = 0;

	for (const char *word = s->opcode; (word = strchr(word, '.'));) {
		bool is_tiny = *++word == 'e' && isdigit((unsigned char)word[1]);

		if (!is_tiny && !type_bits(word))
			continue;
		typing.source = is_tiny ? OTHER_FLOAT : 1U << type_named(word) & ~OPAQUE;
		typing.result = count++ ? typing.result : typing.source;
		typing.bits = type_bits(word);
	}
	/* The matrix instructions have a type for each operand. */
	if (count > 2)
		typing.source = 0;
	return typing;
}

static bool is_one_of(const struct statement *s, const char *names)
{
	size_t length = strcspn(s->opcode, ".");

	for (const char *at = names; (at = memmem(at, strlen(at), s->opcode, length)); at++)
		if (at[-1] == ' ' && at[length] == ' ')
			return true;
	return false;
}

static void add_moves(struct registers *r, const struct statement *s, enum move_kind kind,
		      size_t sources, unsigned int bits)
{
	for_each_item(to, s->operands[0])
		for (size_t i = 1; i <= sources && i < s->count; i++)
			for_each_item(from, s->operands[i])
				*vec_push(r->moves) = (struct move){ kind, holding_of(r, to, bits),
								     holding_of(r, from, bits) };
}

static bool read_move(struct registers *r, const struct statement *s, const struct typing *t)
{
	if (is_one_of(s, " mov ") && s->count == 2 && *s->operands[1].at == '{')
		add_moves(r, s, PACK, 1, t->bits / 2);
	else if (is_one_of(s, " mov shfl movmatrix "))
		add_moves(r, s, *s->operands[0].at == '{' ? PART : COPY, 1, t->bits);
	else if (is_one_of(s, " selp slct "))
		add_moves(r, s, COPY, 2, t->bits);
	else if (is_one_of(s, " prmt "))
		add_moves(r, s, PACK, 2, t->bits);
	else if (is_one_of(s, " cvt "))
		add_moves(r, s, PART, 1, t->bits);
	else
		return false;
	return true;
}

/*
 * Before sm_80, which is nvcc's default, a bfloat16 is made from a float's bits by integer arithmetic:
 * a test for a NaN, a choice of 0x7fff if it is one, and an add that rounds.
 */
static void read_rounding(struct registers *r, const struct statement *s)
{
	const struct token *at = s->operands;

	if (s->count == 3 && !strcmp(s->opcode, "setp.gt.u32"))
		holding_of(r, at[0], 0)->tests_nan |= token_is(at[2], "2139095040");
	else if (s->count == 4 && !strcmp(s->opcode, "selp.b16") && token_is(at[1], "32767"))
		holding_of(r, at[0], 16)->is_rounded |= holding_of(r, at[3], 0)->tests_nan;
	else if (s->count == 3 && !strcmp(s->opcode, "add.s16"))
		holding_of(r, at[0], 16)->is_rounded |= holding_of(r, at[1], 16)->is_rounded;
}

static void read_statement(struct registers *r, const struct statement *s)
{
	struct typing t = typing_of(s);
	bool is_float = (t.result | t.source) & ~(1U << GPU_INTEGER);
	bool is_transfer = is_one_of(s, " ld ldu st ldmatrix stmatrix ");

	if (!s->count || (!is_float && read_move(r, s, &t)))
		return;
	/* nvcc moves any bits as unsigned integers. */
	if (is_transfer && !is_float)
		t.result = t.source = 0;
	for (size_t i = 0; i < s->count; i++) {
		if (*s->operands[i].at == '[')
			continue;
		for_each_item(item, s->operands[i]) {
			struct holding *holding = holding_of(r, item, t.bits);

			holding->made |= i ? 0 : t.result ?: OPAQUE;
			holding->used |= i ? t.source : 0;
			holding->varies |= !i;
			if (is_transfer && t.is_shared && (i || strstr(s->opcode, ".b")))
				*vec_push(r->moves) = (struct move){ i ? SHARED_STORE : SHARED_LOAD,
								     holding, holding };
		}
	}
}

/* What a copy of it is made as. A constant's other uses say nothing of that copy. */
static unsigned int passed_on(const struct holding *h)
{
	if (h->is_rounded)
		return 1U << GPU_BFLOAT16;
	return h->made == OPAQUE ? h->used | OPAQUE : h->made;
}

static unsigned int types_in(const struct holding *h)
{
	if (h->is_rounded)
		return 1U << GPU_BFLOAT16;
	return h->made & ~OPAQUE ?: h->used ?: h->hinted;
}

static bool is_unknown(const struct holding *h)
{
	return h->made && !types_in(h);
}

static bool has_unknown_part(const struct registers *r, const struct move *move)
{
	const struct move *end = r->moves.at + r->moves.count;

	while (move > r->moves.at && move[-1].kind == PACK && move[-1].to == move->to)
		move--;
	for (const struct holding *to = move->to;
	     move < end && move->kind == PACK && move->to == to; move++)
		if (is_unknown(move->from))
			return true;
	return false;
}

static bool grow(unsigned int *set, unsigned int more)
{
	bool grew = more & ~*set;

	*set |= more;
	return grew;
}

static bool pass_back(struct registers *r)
{
	bool grew = false;

	for (size_t i = r->moves.count; i--;)
		if (r->moves.at[i].kind == COPY || r->moves.at[i].kind == PART)
			grew |= grow(&r->moves.at[i].from->used, r->moves.at[i].to->used);
	return grew;
}

static bool pass_step(const struct move *move)
{
	struct holding *to = move->to, old = *to;
	const struct holding *from = move->from;

	to->varies |= from->varies || move->kind != COPY ||
		      (to->step && from->step && to->step != from->step);
	to->step = to->step ?: from->step;
	return to->varies != old.varies || to->step != old.step;
}

/*
 * Triton rearranges a tile by storing it to shared memory and loading it again. So a load of plain bits
 * from there is hinted at by the run of stores before it, if each of those has a type.
 */
static bool pass_on(struct registers *r)
{
	enum move_kind last = SHARED_LOAD;
	unsigned int shared = 0;
	bool grew = false;

	vec_for_each(move, r->moves) {
		if (move->kind == SHARED_STORE) {
			shared = (last == SHARED_STORE ? shared : 0) |
				 (is_unknown(move->from) ? OPAQUE :
				  move->from->made	 ? types_in(move->from) :
							   0);
		} else if (move->kind == SHARED_LOAD) {
			grew |= grow(&move->to->hinted, shared & OPAQUE ? 0 : shared);
		} else if (move->kind == PACK && has_unknown_part(r, move)) {
			grew |= grow(&move->to->made, OPAQUE) | pass_step(move);
		} else {
			grew |= grow(&move->to->made, passed_on(move->from));
			grew |= grow(&move->to->hinted, move->from->hinted);
			grew |= pass_step(move);
		}
		last = move->kind >= SHARED_STORE ? move->kind : last;
	}
	return grew;
}

/* Returns whether the evidence has come to rest. */
static bool follow(struct registers *r)
{
	struct token token = { r->function->body, 0 };
	struct statement statement;
	int rounds = 0;

	if (r->followed)
		return r->at_rest;
	while ((token = ptx_next(token)).at < r->function->end) {
		if (!isalpha((unsigned char)*token.at) || !memchr(token.at, '.', token.length) ||
		    !ptx_statement(token, &statement))
			continue;
		read_rounding(r, &statement);
		read_statement(r, &statement);
		token = statement.end;
	}
	while (rounds < MOST_ROUNDS && pass_back(r))
		rounds++;
	while (rounds < MOST_ROUNDS && pass_on(r))
		rounds++;
	r->followed = true;
	r->at_rest = rounds < MOST_ROUNDS;
	return r->at_rest;
}

uint64_t register_step(struct registers *r, struct token item)
{
	return follow(r) && !holding_of(r, item, 32)->varies ? holding_of(r, item, 32)->step : 0;
}

enum gpu_type register_type(struct registers *r, struct token operand, unsigned int bits)
{
	static const uint8_t sizes[] = {
		[GPU_HALF] = 16, [GPU_BFLOAT16] = 16, [GPU_FLOAT] = 32, [GPU_DOUBLE] = 64
	};
	unsigned int types = 0;

	if (!follow(r))
		return GPU_UNTYPED;
	for_each_item(item, operand) {
		const struct holding *holding = holding_of(r, item, bits);

		if (is_unknown(holding))
			return GPU_UNTYPED;
		types |= types_in(holding);
	}
	for (enum gpu_type type = GPU_INTEGER; type <= GPU_DOUBLE; type++)
		if (types == 1U << type && sizes[type] <= bits)
			return type;
	return GPU_UNTYPED;
}
