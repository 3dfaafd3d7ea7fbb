// SPDX-License-Identifier: MIT
/*
 * Each access gets a block for each probe, with a context of its own. All the lanes that come to the
 * instruction enter it, whatever its predicate, and leave it together. If any of them needs the
 * probe's function, they all make the call. rejoin.c sees to the warp's convergence further out.
 */
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "access.h"
#include "blocks.h"
#include "context.h"
#include "lines.h"
#include "needless.h"
#include "registers.h"
#include "sites.h"

#define FUNCTION "__gpumap_access%zu"
/* Above it, an address in shared memory has the block's rank in its cluster. */
#define SHARED_MASK 0xffffff
#define VALUE_WORDS (((1ULL << GPU_VALUE_WORDS) - 1) << WORD_OF(value))

/*
 * No lane has the top bit of %gm_below, but the JIT does not know that. If it saw that a warp's lanes
 * have the same shard, it would combine their adds once more, with a dozen instructions. Nor does it now
 * read the slow special register again at each access.
 */
#define DECLARATIONS                                                                                \
	"\t.reg .b64 %gm_at<2>, %gm_item, %gm_high;\n\t.reg .b16 %gm_short;\n"                      \
	"\t.reg .b32 %gm_word, %gm_carry, %gm_callers, %gm_deferred, %gm_spread, %gm_below;\n"      \
	"\t.reg .pred %gm_off, %gm_yes;\n\t" SPREAD(                                                \
		"%gm_spread",                                                                       \
		"%gm_word") "\n"                                                                    \
			    "\tmov.u32 %gm_below, %lanemask_lt; shr.u32 %gm_word, %gm_below, 31;\n" \
			    "\txor.b32 %gm_below, %gm_below, %gm_word; add.u32 %gm_spread, %gm_spread, %gm_word;\n"

/* What an instruction does at one address. */
struct touch {
	struct access_site site;
	unsigned int index; /* its address is in %gm_at<index> */
	struct token size; /* an operand that says how many bytes are read, or that none is */
	struct token value;
};

struct planner {
	struct site_writer *writer;
	const struct ptx_function *function;
	struct registers *registers;
	struct line_reader lines;
	bool keeps_carry; /* the function uses the carry flag, which a call does not preserve */
	struct blocks blocks; /* none unless the function may have tallies */
	const struct block *block, *lapped; /* the instruction's, and the last to count laps */
	struct load_run run;

	/* The instruction. */
	struct instruction insn;
	struct token guard; /* its '@', or no length */
	bool is_needless;
	FILE *out;
};

/* From "[base+offset]", where the base is a register, a variable or a number. */
static void put_address(const struct planner *p, unsigned int index)
{
	struct token token = ptx_next(
		(struct token){ p->insn.statement.operands[p->insn.address + index].at, 1 });

	fprintf(p->out, "\t%s %%gm_at%u, %.*s; add.s64 %%gm_at%u, %%gm_at%u, 0",
		register_bits(p->registers, token) == 32 ? "cvt.u64.u32" : "mov.u64", index,
		TOKEN(token), index, index);
	while ((token = ptx_next(token)).length && !strchr("];", *token.at))
		fprintf(p->out, "%.*s", TOKEN(token));
	fputs(";\n", p->out);
}

/* Sets %gm_off in the lanes that make no access, and the context's address, width and space. */
static void put_place(const struct planner *p, const struct touch *touch)
{
	size_t at = WORD_OF(address), what = WORD_OF(width);
	const struct gpu_ctx *ctx = &touch->site.ctx;
	FILE *out = p->out;

	fprintf(out, "\tmov.b64 %%gm_ctx%zu, %%gm_at%u;\n", at, touch->index);
	if (p->guard.length) {
		struct token first = ptx_next(p->guard),
			     name = *first.at == '!' ? ptx_next(first) : first;

		fprintf(out, "\t%s.pred %%gm_off, %.*s;\n", *first.at == '!' ? "mov" : "not",
			TOKEN(name));
	} else {
		fputs("\tmov.pred %gm_off, 0;\n", out);
	}
	if (ctx->instruction == GPU_MATRIX_ROW)
		fprintf(out,
			"\tmov.u32 %%gm_word, %%laneid; setp.ge.or.u32 %%gm_off, %%gm_word, %u, %%gm_off;\n",
			8 * p->insn.count);
	if (touch->size.length && register_bits(p->registers, touch->size) == PREDICATE_BITS)
		fprintf(out, "\tor.pred %%gm_off, %%gm_off, %.*s;\n", TOKEN(touch->size));
	else if (touch->size.length)
		fprintf(out,
			"\tmov.b32 %%gm_word, %.*s; setp.eq.or.u32 %%gm_off, %%gm_word, 0, %%gm_off;\n",
			TOKEN(touch->size));
	if (touch->size.length && !ctx->width)
		fprintf(out, "\tmad.wide.u32 %%gm_ctx%zu, %%gm_word, 1, %%gm_ctx%zu;\n", what,
			what);
	if (ctx->space == GPU_SHARED)
		fprintf(out, "\tand.b64 %%gm_ctx%zu, %%gm_ctx%zu, %#x;\n", at, at, SHARED_MASK);
	if (ctx->space)
		return;
	fprintf(out,
		"\tisspacep.local %%gm_yes, %%gm_at0; or.pred %%gm_off, %%gm_off, %%gm_yes;\n"
		"\tisspacep.global %%gm_yes, %%gm_at0; selp.b64 %%gm_item, %d, 0, %%gm_yes;\n"
		"\tisspacep.shared %%gm_yes, %%gm_at0; @%%gm_yes mov.b64 %%gm_item, %d;\n"
		"\t@%%gm_yes cvta.to.shared.u64 %%gm_high, %%gm_at0; @%%gm_yes and.b64 %%gm_ctx%zu, %%gm_high, %#x;\n"
		"\tsetp.eq.or.u64 %%gm_off, %%gm_item, 0, %%gm_off; mad.lo.u64 %%gm_ctx%zu, %%gm_item, 1 << 48, %%gm_ctx%zu;\n",
		GPU_GLOBAL, GPU_SHARED, at, SHARED_MASK, what, what);
}

/* Adds @item, with @member after it, to the context's value at @offset. A register may be wider. */
static void put_item(const struct planner *p, struct token item, const char *member,
		     unsigned int offset)
{
	unsigned int size = p->insn.element, bits = register_bits(p->registers, item);
	const char *type = strstr(p->insn.statement.opcode, ".f32") ||
					   strstr(p->insn.statement.opcode, ".f64") ?
				   "f" :
				   "b";
	size_t word = WORD_OF(value) + offset / 8;
	FILE *out = p->out;

	if (token_is(item, "_"))
		return;
	bits = bits ?: size < 4 ? 32 : 8 * size;
	if (bits == 128)
		fprintf(out, "\tmov.b128 {%%gm_item, %%gm_high}, %.*s;", TOKEN(item));
	else if (bits == 8)
		fprintf(out, "\tcvt.u64.u8 %%gm_item, %.*s%s;", TOKEN(item), member);
	else if (bits == 16)
		fprintf(out, "\tmov.b16 %%gm_short, %.*s%s; cvt.u64.u16 %%gm_item, %%gm_short;",
			TOKEN(item), member);
	else if (bits == 32)
		fprintf(out, "\tmov.%s32 %%gm_word, %.*s%s; cvt.u64.u32 %%gm_item, %%gm_word;",
			type, TOKEN(item), member);
	else
		fprintf(out, "\tmov.%s64 %%gm_item, %.*s%s;", type, TOKEN(item), member);
	if (size < 8)
		fprintf(out,
			" and.b64 %%gm_item, %%gm_item, %#llx; shl.b64 %%gm_item, %%gm_item, %u;",
			(1ULL << size % 8 * 8) - 1, offset % 8 * 8);
	fprintf(out, " or.b64 %%gm_ctx%zu, %%gm_ctx%zu, %%gm_item;\n", word, word);
	if (size == 16)
		fprintf(out, "\tmov.b64 %%gm_ctx%zu, %%gm_high;\n", word + 1);
}

static void put_value(const struct planner *p, struct token value)
{
	static const char *const members[] = { ".x", ".y", ".z", ".w" };
	unsigned int offset = 0;

	if (*value.at != '{' && p->insn.count > 1) {
		for (unsigned int i = 0; i < p->insn.count && i < ARRAY_SIZE(members); i++)
			put_item(p, value, members[i], i * p->insn.element);
		return;
	}
	for_each_item(item, value) {
		if (offset < p->insn.count * p->insn.element)
			put_item(p, item, "", offset);
		offset += p->insn.element;
	}
}

/* The words that go to a probe's function as arguments. The others are in the home. */
static uint64_t passed_words(const struct access_probe *probe)
{
	return probe->words & ~HOME_WORDS;
}

static void put_call(const struct planner *p, const struct access_probe *probe)
{
	fprintf(p->out,
		"\tsetp.ne.u32 %%gm_yes, %%gm_deferred, 0; vote.sync.any.pred %%gm_yes, %%gm_yes, %%gm_callers;\n"
		"\t@%%gm_yes call " FUNCTION ", (%%gm_home, %%gm_callers, %%gm_deferred",
		probe->number);
	for_each_bit(word, passed_words(probe))
		fprintf(p->out, ", %%gm_ctx%" PRIu64, word);
	fputs(");\n", p->out);
}

static void put_probe(const struct planner *p, struct touch *touch, struct access_probe *probe)
{
	bool defers = false, has_value = touch->value.length && probe->words & VALUE_WORDS;
	char *code = probe->code_at(probe, &touch->site, &defers);
	uint64_t words[sizeof(struct gpu_ctx) / 8];
	FILE *out = p->out;

	if (!code)
		return;
	memcpy(words, &touch->site.ctx, sizeof(words));
	fprintf(out, "\t{ .reg .b64 %%gm_ctx<%zu>;\n\tactivemask.b32 %%gm_callers;\n",
		ARRAY_SIZE(words));
	for_each_bit(word,
		     passed_words(probe) | 1ULL << WORD_OF(width) | (has_value ? VALUE_WORDS : 0))
		context_put_word(out, word, words[word]);
	put_place(p, touch);
	if (has_value)
		put_value(p, touch->value);
	fputs(defers ? "\tmov.b32 %gm_deferred, 0; @%gm_off bra $gm_done;\n" :
		       "\t@%gm_off bra $gm_done;\n",
	      out);
	context_put_moves(out, probe->words, false);
	fputs(code, out);
	context_put_moves(out, probe->changed_words & KEEP_WORDS, true);
	if (defers)
		fputs("\tbra $gm_done;\n" DEFER_LABEL ":\n\tmov.b32 %gm_deferred, 1;\n", out);
	fputs("$gm_done:\n\tbar.warp.sync %gm_callers;\n", out);
	if (defers)
		put_call(p, probe);
	fputs("\t}\n", out);
	probe->is_called |= defers;
	p->writer->calls |= defers;
	free(code);
}

/* The operand that has what is stored or, @after a load or an atomic, what was read. */
static struct token value_of(const struct instruction *insn, bool after)
{
	const struct statement *s = &insn->statement;
	size_t given = insn->address + 1 + !!strstr(s->opcode, ".cas");

	if (insn->form != GPU_PLAIN || insn->element * insn->count > 8 * GPU_VALUE_WORDS)
		return (struct token){ 0 };
	if (after && insn->access != GPU_STORE)
		return insn->address && !token_is(s->operands[0], "_") ? s->operands[0] :
									 (struct token){ 0 };
	return insn->access != GPU_LOAD && given < s->count ? s->operands[given] :
							      (struct token){ 0 };
}

/* An integer type in a load or a store means nothing: nvcc moves any bits as one. */
static enum gpu_type type_of(const struct planner *p)
{
	const struct instruction *insn = &p->insn;
	struct token value = value_of(insn, insn->access == GPU_LOAD);

	if (insn->type > GPU_INTEGER || (insn->type && insn->access == GPU_ATOMIC))
		return insn->type;
	return value.length ? register_type(p->registers, value, 8 * insn->element) : GPU_UNTYPED;
}

/* A fourth operand says how much of the source is read. Mostly that is all of it or nothing. */
static void describe_copy(const struct planner *p, struct touch *touch)
{
	const struct statement *s = &p->insn.statement;
	struct gpu_ctx *ctx = &touch->site.ctx;

	ctx->width = strtoul(s->operands[2].at, NULL, 0);
	ctx->access = touch->index ? GPU_LOAD : GPU_STORE;
	ctx->space = touch->index ? GPU_GLOBAL : GPU_SHARED;
	if (!touch->index || s->count <= 3U + p->insn.has_policy)
		return;
	touch->size = s->operands[3];
	if (register_bits(p->registers, touch->size) != PREDICATE_BITS)
		ctx->width = register_step(p->registers, touch->size);
}

static void put_touch(const struct planner *p, unsigned int index, bool after)
{
	struct site_writer *writer = p->writer;
	const struct instruction *insn = &p->insn;
	struct touch touch = {
		.site = {
			.ctx = { .kernel = writer->kernel_id, .width = insn->element * insn->count,
				 .access = insn->access, .space = insn->space, .instruction = p->is_needless ? GPU_NEEDLESS : insn->form },
			.kernel = writer->kernel,
			.number = writer->accesses,
			.opcode = insn->statement.opcode,
			.file = p->lines.now.line ? ptx_file(writer->ptx, p->lines.now.file) : NULL,
			.line = p->lines.now.line,
			.tallies = p->block && p->block->loop ? &writer->tallies : NULL,
		},
		.index = index,
		.value = value_of(insn, after),
	};

	if (insn->form == GPU_ASYNC_COPY)
		describe_copy(p, &touch);
	else if (insn->form == GPU_MATRIX_ROW)
		touch.site.ctx.width = 16;
	touch.site.ctx.value_size = touch.value.length ? touch.site.ctx.width : 0;
	for (struct access_probe *const *probe = writer->probes; *probe; probe++) {
		if ((*probe)->is_after != after)
			continue;
		if ((*probe)->words >> WORD_OF(type) & 1)
			touch.site.ctx.type = type_of(p);
		put_probe(p, &touch, *probe);
	}
}

/* The blocks that go before the instruction, or after it. A copy's source comes first. */
static char *blocks_for(struct planner *p, bool after)
{
	struct text text;

	p->out = text_open(&text);
	for (unsigned int index = 1 + (p->insn.form == GPU_ASYNC_COPY); index--;)
		put_touch(p, index, after);
	return text_close(&text);
}

static void put_blocks(const struct planner *p, const char *blocks)
{
	if (*blocks && p->keeps_carry)
		fprintf(p->out,
			"\taddc.u32 %%gm_carry, 0, 0;\n%s\tadd.cc.u32 %%gm_carry, %%gm_carry, 0xffffffff;\n",
			blocks);
	else
		fputs(blocks, p->out);
}

/* Its text is filled in later, when all the tallies are known. */
static void plan_lap(struct planner *p, struct token start, struct edits *edits)
{
	while (p->block && p->block->end <= start.at)
		p->block++;
	if (!p->block || !p->block->loop || p->block == p->lapped)
		return;
	p->lapped = p->block;
	*vec_push(edits->all) = (struct edit){ start, NULL };
}

/* Addresses are taken beforehand in any case, for a load may overwrite its own. */
static void plan_access(struct planner *p, struct token start, struct edits *edits)
{
	char *before = blocks_for(p, false), *after = blocks_for(p, true);
	struct text text;

	if (*before || *after) {
		fputc('\n', p->out = text_open(&text));
		for (unsigned int index = 0; index <= (p->insn.form == GPU_ASYNC_COPY); index++)
			put_address(p, index);
		put_blocks(p, before);
		fputc('\t', p->out);
		*vec_push(edits->all) = (struct edit){ start, text_close(&text) };
	}
	if (*after) {
		fputs(";\n", p->out = text_open(&text));
		put_blocks(p, after);
		*vec_push(edits->all) = (struct edit){ p->insn.statement.end, text_close(&text) };
	}
	free(before);
	free(after);
}

/* @token is an opcode, or a label's colon. Returns the last token that has been dealt with. */
static struct token plan_statement(struct planner *p, struct token token, struct edits *edits)
{
	struct token start = { p->guard.length ? p->guard.at : token.at, 0 };
	struct statement whole;

	p->is_needless = is_needless_load(&p->run, p->function, token, p->guard.length);
	if (*token.at == ':' || !ptx_statement(token, &whole) || whole.end.at >= p->function->end)
		return token;
	if (access_decode(token, &p->insn) == ACCESS_SEEN) {
		p->writer->accesses++;
		plan_lap(p, start, edits);
		plan_access(p, start, edits);
	}
	return (struct token){ whole.end.at, 0 };
}

struct edits sites_plan(struct site_writer *writer, const struct ptx_function *function,
			unsigned int traits)
{
	struct planner p = { writer, function, registers_find(function),
			     .keeps_carry = traits & TRAIT_CARRY };
	struct token token = { function->body, 0 };
	struct edits edits = { 0 };
	char *start;

	if (function->is_kernel && writer->may_tally && blocks_find(&p.blocks, function))
		p.block = p.blocks.all.at;
	*vec_push(edits.all) = (struct edit){ token, NULL };
	while ((token = ptx_next(token)).at < function->end) {
		if (*token.at == '@' || *token.at == ';')
			p.guard = (struct token){ token.at, *token.at == '@' };
		else if (token_is(token, ".loc"))
			lines_read(&p.lines, writer->ptx, token);
		else if (*token.at == ':' || token_is(token, "bra") || token_is(token, "call") ||
			 (isalpha((unsigned char)*token.at) && memchr(token.at, '.', token.length)))
			token = plan_statement(&p, token, &edits);
	}

	start = p.block && writer->tallies.count ? tallies_start(&writer->tallies) : NULL;
	edits.all.at->text = xasprintf("%s%s", DECLARATIONS, start ?: "");
	vec_for_each(edit, edits.all)
		if (!edit->text)
			edit->text = start ? tallies_lap(&writer->tallies) : must(strdup(""));
	free(start);
	blocks_free(&p.blocks);
	free(p.lines.inlined.at);
	registers_free(p.registers);
	return edits;
}

void sites_put_function(FILE *out, const struct ptx *ptx, const struct access_probe *probe)
{
	fprintf(out,
		"\n.func " FUNCTION "(.param .b64 home, .param .b32 lanes, .param .b32 deferred",
		probe->number);
	for_each_bit(word, passed_words(probe))
		fprintf(out, ", .param .b64 word%" PRIu64, word);
	fputs(")\n{\n\t.reg .b64 %gm_home;\n\t.reg .b32 %gm_callers, %deferred;\n\t.reg .pred %off;\n"
	      "\tld.param.b64 %gm_home, [home]; ld.param.b32 %gm_callers, [lanes];\n"
	      "\tld.param.b32 %deferred, [deferred]; setp.eq.u32 %off, %deferred, 0; @%off bra $done;\n",
	      out);
	context_put_fetch(out, probe->words);
	for_each_bit(word, passed_words(probe))
		fprintf(out, "\tld.param.b64 %%gm_ctx%" PRIu64 ", [word%" PRIu64 "];\n", word,
			word);
	fputs(probe->code, out);
	context_put_moves(out, probe->changed_words & KEEP_WORDS, true);
	fputs("$done:\n\tbar.warp.sync %gm_callers; call " MEET ", (%gm_callers);\n\tret;\n}\n",
	      out);
	/*
	 * The JIT fits a function into the registers that its caller leaves free, and fails if those are
	 * too few. One whose address is taken saves what it uses instead. But then any kernel that calls
	 * through a pointer is given registers for it, probed or not.
	 */
	if (!probe->is_linked && !strstr(ptx->text, ".callprototype"))
		fprintf(out, ".global .u64 " FUNCTION "_address = " FUNCTION ";\n", probe->number,
			probe->number);
}

char *access_inline(const char *code)
{
	return xasprintf("\t{ .reg .b32 %%gm_callers; activemask.b32 %%gm_callers;\n"
			 "%s\tbar.warp.sync %%gm_callers; }\n",
			 code);
}
