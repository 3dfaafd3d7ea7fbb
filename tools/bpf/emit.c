// SPDX-License-Identifier: MIT
/* A translated program's outline: declarations, the walk over instructions, and the way out. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>

#include "emitter.h"

void put(struct emitter *e, const char *fmt, ...)
{
	char line[256];
	va_list args;

	va_start(args, fmt);
	vsnprintf(line, sizeof(line), fmt, args);
	va_end(args);
	if (line[0] != '$')
		fputc('\t', e->out);
	for (const char *c = line; *c; c++) {
		if (*c == '#')
			fputs("%gm_", e->out);
		else
			fputc(*c, e->out);
	}
	fputc('\n', e->out);
}

/*
 * The JIT of CUDA 13.0 can fold x - 0x7fffffff into x + 0x7fffffff, in a division too. So it is never
 * shown that constant, but one that a grid's width, which is below 2^31, might have changed.
 */
void put_constant(struct emitter *e, const char *reg, uint64_t value)
{
	put(e, "mov.b64 %s, %#" PRIx64 ";", reg, value);
	if ((uint32_t)value != INT32_MAX && value >> 32 != INT32_MAX)
		return;
	put(e, "mov.u32 #w2, %%nctaid.x; shr.u32 #w2, #w2, 31; mov.b64 #t4, {#w2, #w2};");
	put(e, "xor.b64 %s, %s, #t4;", reg, reg);
}

void put_bounds(struct emitter *e, int to, int from)
{
	if (from < 0)
		put(e, "mov.b64 #b%d, 0; mov.b64 #n%d, 0;", to, to);
	else if (from != to)
		put(e, "mov.b64 #b%d, #b%d; mov.b64 #n%d, #n%d;", to, from, to, from);
}

size_t stop_offset(const struct emitter *e, size_t pc, enum gpumap_stop why)
{
	return offsetof(struct gpumap_counters, stops[e->prog->first_stop + pc][why]);
}

void put_stop_if(struct emitter *e, enum gpumap_stop why)
{
	e->can_stop = true;
	put(e, "mov.b64 #stop, %zu; @#p bra $gm_stop;", stop_offset(e, e->pc, why));
}

void put_table_load(struct emitter *e, const char *reg, size_t offset)
{
	if (!e->guard && offset >= offsetof(struct gpumap_table, maps))
		e->guard = offset;
	e->needs_table = true;
	put(e, "ld.const.b64 %s, [" GPUMAP_TABLE_SYMBOL "+%zu];", reg, offset);
}

void put_counters(struct emitter *e, const char *reg)
{
	put_table_load(e, reg, offsetof(struct gpumap_table, counters));
}

static void emit_immediate(struct emitter *e, const struct insn *insn)
{
	const struct map_def *map;

	if (insn->ref != REF_VALUE) {
		put_constant(e, "#t0",
			     insn->ref == REF_HANDLE ? MAP_HANDLE(insn->target) :
						       (uint64_t)insn->imm);
		put(e, "mov.b64 #r%u, #t0;", insn->dst);
		return put_bounds(e, insn->dst, -1);
	}
	map = &e->obj->maps.at[insn->target];
	put_map_address(e, "#t0", insn->target);
	put(e, "add.u64 #r%u, #t0, %#" PRIx64 ";", insn->dst, insn->imm);
	put(e, "mov.b64 #b%u, #t0; mov.b64 #n%u, %u;", insn->dst, insn->dst, map->value_size);
}

static void emit_insn(struct emitter *e, const struct insn *insn, const struct site *site)
{
	if (insn_is_alu(insn))
		emit_alu(e, insn, site);
	else if (insn_is_jump(insn))
		emit_jump(e, insn, site);
	else if (insn->code == OP_CALL)
		emit_call(e, insn, site);
	else if (insn->code == OP_EXIT)
		put(e, "bra $gm_leave;");
	else if (insn->code == OP_LOAD_IMM64)
		emit_immediate(e, insn);
	else
		emit_memory(e, insn, site);
}

static void emit_start(struct emitter *e)
{
	unsigned int regs = REG_COUNT(e->prog->frames);

	put(e, ".reg .b64 #r<%u>, #b<%u>, #n<%u>;", regs, regs, regs);
	put(e, ".reg .b64 #t<5>, #a<10>, #ret, #stop, #since, #place<%u>;", e->prog->frames);
	put(e, ".reg .b32 #w<3>, #turns, #lanes, #ended;");
	put(e, ".reg .pred #p;");
	/* Lanes that come from different accesses can fall into step in the function that they call. */
	if (e->prog->attach == ATTACH_MEMORY)
		put(e, "mov.b32 #lanes, %s;", e->at_site ? "-1" : "#callers");
	else
		put(e, "activemask.b32 #lanes;");
	if (!e->at_site)
		put(e, ".reg .b32 #below; mov.u32 #below, %%lanemask_lt;");
	if (e->prog->once == ONCE_A_WARP)
		put(e, "mov.u32 #w0, %%laneid;");
	/* Not as one lop3: ptxas 13.0 then drops what the entry kept, in a kernel with no branch. */
	if (e->prog->once >= ONCE_A_BLOCK)
		put(e,
		    "mov.u32 #w0, %%tid.x; mov.u32 #w1, %%tid.y; mov.u32 #w2, %%tid.z; or.b32 #w0, #w0, #w1; or.b32 #w0, #w0, #w2;");
	for (int axis = 'x'; e->prog->once == ONCE_A_GRID && axis <= 'z'; axis++)
		put(e, "mov.u32 #w1, %%ctaid.%c; or.b32 #w0, #w0, #w1;", axis);
	if (e->prog->once != ONCE_A_THREAD)
		put(e, "setp.ne.u32 #p, #w0, 0; @#p bra $gm_return;");
	/* Each launch finds the table uncached, so the test is of a word that is needed anyway. */
	if (e->needs_table) {
		put_table_load(e, "#t0", e->guard);
		put(e, "setp.eq.u64 #p, #t0, 0; @#p bra $gm_return;");
	}
	put(e, "mov.b32 #turns, 0; mov.b32 #ended, 0; mov.b64 #since, 0;");
	for (int reg = BPF_REG_0; reg < BPF_REG_6; reg++) {
		put(e, "mov.b64 #r%d, 0;", reg);
		put_bounds(e, reg, -1);
	}
	emit_frames(e);
}

static void emit_end(struct emitter *e)
{
	if (e->can_stop) {
		put(e, "$gm_stop:");
		put_counters(e, "#a0");
		put(e, "add.u64 #a0, #a0, #stop;");
		put_snippet(e->out, "count");
	}
	put(e, "$gm_leave:");
	for (unsigned int frame = e->prog->context_frame + 1; frame < e->prog->frames; frame++)
		if (e->prog->sites[e->prog->frame[frame].pc].reached)
			emit_abandon(e, frame);
	emit_keep(e);
	if (e->can_exit)
		put(e, "setp.ne.u32 #p, #ended, 0; @#p exit;");
	put(e, "$gm_return:");
	/* The kernel was compiled to start with its warps together. */
	if (e->prog->attach != ATTACH_EXIT && e->prog->attach != ATTACH_MEMORY)
		put(e, "bar.warp.sync #lanes;");
}

char *emit_block(struct emitter *e, const bool *deferred)
{
	const struct program *prog = e->prog;
	struct text body, text;

	/* The body comes first, for it decides what must be declared. */
	e->out = text_open(&body);
	for (e->pc = 0; e->pc < prog->insns.count; e->pc++) {
		const struct site *site = &prog->sites[e->pc];

		if (site->reached && site->is_target)
			put(e, "$gm_pc%zu:", e->pc);
		if (site->reached && deferred && deferred[e->pc])
			put(e, "bra " DEFER_LABEL ";");
		else if (site->reached)
			emit_insn(e, &prog->insns.at[e->pc], site);
	}
	emit_end(e);

	e->out = text_open(&text);
	put(e, "{ // gpumap: program %td", e->index);
	emit_start(e);
	fputs(text_close(&body), e->out);
	free(body.data);
	put(e, "}");
	return text_close(&text);
}

char *emit_program(const struct object *obj, const struct program *prog)
{
	return emit_block(
		&(struct emitter){ .obj = obj, .prog = prog, .index = prog - obj->programs.at },
		NULL);
}

size_t table_size(const struct object *obj)
{
	if (object_has(obj, ATTACH_KERNEL))
		return sizeof(struct gpumap_timed_table);
	return obj->reads_clock ? offsetof(struct gpumap_timed_table, notes) :
				  offsetof(struct gpumap_table, maps[obj->maps.count]);
}

char *emit_prelude(const struct object *obj)
{
	return xasprintf(".visible .const .align 8 .b8 " GPUMAP_TABLE_SYMBOL "[%zu];\n",
			 table_size(obj));
}
