// SPDX-License-Identifier: MIT
/*
 * Works out what each register may hold before each instruction. Paths are merged where they meet,
 * not followed one by one, and a fact can only grow a few times, so the time is about linear.
 */
#include <stdlib.h>
#include <string.h>

#include "access.h"
#include "helper.h"
#include "insn.h"

#define KIND_NOUGHT (KIND_UNSET | KIND_ZERO)

/* In facts merged; a second or two. A fact that is kept counts for more, to bound memory too. */
#define MAX_WORK (1 << 28)
#define KEEPING_WORK 32

struct flow {
	const struct object *obj;
	struct program *prog;
	const struct givens *givens;
	size_t reg_count;
	struct fact *regs; /* on the path being walked */
	struct fact **merged; /* at each jump's target */
	bool *dirty;
	size_t lowest_dirty;
	size_t work;
};

static const struct fact any_number = { .kinds = KIND_NUMBER };
static const struct fact unset = { .kinds = KIND_UNSET };

static struct fact constant(uint64_t bits)
{
	if (!bits)
		return (struct fact){ .kinds = KIND_ZERO };
	return (struct fact){ .kinds = KIND_NUMBER, .known = true, .bits = bits };
}

/* Returns whether @into grew. */
static bool merge(struct fact *into, const struct fact *from)
{
	struct fact old = *into;

	if (!(into->kinds & ~KIND_NOUGHT)) {
		into->known = from->known;
		into->bits = from->bits;
		into->entry = from->entry;
	} else if (from->kinds & ~KIND_NOUGHT) {
		into->known &= from->known && from->bits == into->bits;
		if (from->entry != into->entry || from->maps != into->maps)
			into->entry = 0;
	}
	into->kinds |= from->kinds;
	into->maps |= from->maps;
	into->frames |= from->frames;
	if (from->floor > into->floor)
		into->floor = from->floor;
	return into->kinds != old.kinds || into->maps != old.maps || into->frames != old.frames ||
	       into->known != old.known || into->floor != old.floor || into->entry != old.entry;
}

static void reach(struct flow *flow, size_t pc)
{
	bool grew = !flow->merged[pc];

	flow->work += flow->reg_count * (grew ? KEEPING_WORK : 1);
	if (flow->work > MAX_WORK)
		return;
	if (grew) {
		flow->merged[pc] = xcalloc(flow->reg_count, sizeof(struct fact));
		memcpy(flow->merged[pc], flow->regs, flow->reg_count * sizeof(struct fact));
	}
	for (size_t i = 0; i < flow->reg_count; i++)
		grew |= merge(&flow->merged[pc][i], &flow->regs[i]);
	if (!grew)
		return;
	flow->dirty[pc] = true;
	if (pc < flow->lowest_dirty)
		flow->lowest_dirty = pc;
}

/* @pointer, moved by @by within its object. */
static struct fact moved(const struct insn *insn, struct fact pointer, const struct fact *by)
{
	/* An object starts at a multiple of 8 only if it is a frame. */
	bool exact = BPF_OP(insn->code) != BPF_OR || (pointer.kinds == KIND_STACK && by->bits < 8);

	pointer.known &= fact_is_constant(by) && exact;
	pointer.bits = alu_result(insn, pointer.bits, by->bits);
	if (pointer.kinds & ~KIND_POINTERS)
		pointer.kinds = (pointer.kinds & KIND_POINTERS) | KIND_NUMBER;
	return pointer;
}

static struct fact zero_or(uint64_t bits)
{
	struct fact fact = constant(bits);

	fact.kinds |= KIND_ZERO;
	return fact;
}

struct fact alu_fact(const struct insn *insn, const struct site *site)
{
	struct fact src = insn_has_src(insn) ? site->src : constant(insn->imm);
	bool is_move = BPF_OP(insn->code) == BPF_MOV;
	int from = alu_bounds_from(insn, site);

	if (is_move && insn_is_wide(insn) && !insn->off)
		return src;
	if (from == insn->dst)
		return moved(insn, site->dst, &src);
	if (from >= 0)
		return moved(insn, src, &site->dst);
	if (fact_is_constant(&src) && (is_move || fact_is_constant(&site->dst)))
		return constant(alu_result(insn, site->dst.bits, src.bits));
	/* A truth times a size is still one of two numbers, and a warp's sum of those is a vote. */
	if (fact_step(&site->dst) && fact_is_constant(&src) && !alu_result(insn, 0, src.bits))
		return zero_or(alu_result(insn, site->dst.bits, src.bits));
	if (fact_step(&src) && fact_is_constant(&site->dst) && !alu_result(insn, site->dst.bits, 0))
		return zero_or(alu_result(insn, site->dst.bits, src.bits));
	return any_number;
}

/* At a site: copies the bytes of @access to @bytes, if they are the same each time. */
static bool read_known(const struct flow *flow, const struct access *access, void *bytes)
{
	const struct givens *givens = flow->givens;
	unsigned int frame, offset;

	if (!givens || !access_is_fixed(access, &frame, &offset))
		return false;
	for (uint8_t *to = bytes; to < (uint8_t *)bytes + access->size; to++, offset++) {
		const struct fact *slot = &flow->regs[SLOT_REG(frame, offset)];
		size_t at = offset - CONTEXT_FLOOR;

		if (fact_is_constant(slot))
			*to = slot->bits >> offset % 8 * 8;
		else if (frame == flow->prog->context_frame && ((uint8_t *)&givens->mask)[at] &&
			 !(flow->prog->changed_words >> at / 8 & 1))
			*to = ((uint8_t *)&givens->ctx)[at];
		else
			return false;
	}
	return true;
}

/*
 * A store to a fixed place replaces its slots' contents. Any other may change a slot's bits but
 * leaves its bounds, so a pointer spilled there is still one, and is checked when it is used.
 */
static void store(struct flow *flow, const struct access *access, const struct fact *value)
{
	unsigned int frame, offset;

	if (access_slot(access) >= 0) {
		flow->regs[access_slot(access)] = *value;
	} else if (access_is_fixed(access, &frame, &offset)) {
		struct fact *slot = &flow->regs[SLOT_REG(frame, offset)];
		uint64_t mask = low_bytes(access->size) << offset % 8 * 8;

		if (flow->givens && fact_is_constant(slot) && fact_is_constant(value) &&
		    offset % 8 + access->size <= 8)
			*slot = constant((slot->bits & ~mask) |
					 (value->bits << offset % 8 * 8 & mask));
		else
			*slot = flow->regs[SLOT_REG(frame, offset + access->size - 1)] = any_number;
	} else {
		flow->work += (size_t)FRAME_SLOTS * __builtin_popcount(access->fact->frames);
		for_each_bit(i, access->fact->frames)
			for (offset = 0; offset < FRAME_SIZE; offset += 8)
				merge(&flow->regs[SLOT_REG(i, offset)], &any_number);
	}
}

static struct fact loaded(const struct flow *flow, const struct insn *insn,
			  const struct access *access)
{
	uint64_t bits = 0;

	if (read_known(flow, access, &bits) ||
	    (flow->givens && access_constant(flow->obj, access, &bits)))
		return constant(BPF_MODE(insn->code) == BPF_MEMSX ?
					sign_extend(bits, 8 * access->size) :
					bits);
	return access_slot(access) < 0 ? any_number : flow->regs[access_slot(access)];
}

static void step_memory(struct flow *flow, const struct insn *insn, const struct site *site)
{
	struct access access = insn_access(insn, site);

	if (BPF_CLASS(insn->code) == BPF_LDX) {
		flow->regs[insn->dst] = loaded(flow, insn, &access);
	} else if (insn_is_atomic(insn)) {
		store(flow, &access, &any_number);
		if (atomic_fetch_reg(insn) >= 0)
			flow->regs[atomic_fetch_reg(insn)] = any_number;
	} else {
		struct fact value =
			BPF_CLASS(insn->code) == BPF_ST ? constant(insn->imm) : site->src;

		store(flow, &access, &value);
	}
}

static struct fact frame_pointer(unsigned int frame, unsigned int floor, unsigned int offset)
{
	return (struct fact){ .kinds = KIND_STACK,
			      .frames = 1 << frame,
			      .floor = floor,
			      .known = true,
			      .bits = offset };
}

static void fill_frame(struct flow *flow, unsigned int frame, struct fact with)
{
	for (unsigned int offset = 0; offset < FRAME_SIZE; offset += 8)
		flow->regs[SLOT_REG(frame, offset)] = with;
}

/* A size that is not a small constant is refused later, so any will do for it here. */
static struct fact reserved(struct flow *flow, const struct insn *insn, const struct fact *size)
{
	unsigned int floor = fact_is_constant(size) && size->bits <= FRAME_SIZE ?
				     (FRAME_SIZE - size->bits) & ~7U :
				     0;
	struct fact record = frame_pointer(insn->target, floor, floor);

	flow->prog->frame[insn->target].floor = floor;
	fill_frame(flow, insn->target, constant(0));
	record.kinds |= KIND_ZERO;
	return record;
}

static struct fact printed(const struct flow *flow, const struct site *site)
{
	struct fact all = any_number;

	for (unsigned int i = 0; i < vprintk_count(site); i++) {
		struct access access = vprintk_access(site, i);

		if (access_slot(&access) >= 0)
			merge(&all, &flow->regs[access_slot(&access)]);
	}
	return all;
}

/* All that the stack may hold in the @size bytes of an update's value. */
static struct fact held(const struct flow *flow, const struct site *site, uint32_t size)
{
	struct access access = arg_access(site, 2, size);
	struct fact all = constant(0);
	unsigned int frame, offset;

	if (!access_is_fixed(&access, &frame, &offset))
		return any_number;
	for (unsigned int at = offset & ~7U; at < offset + size; at += 8)
		merge(&all, &flow->regs[SLOT_REG(frame, at)]);
	return all;
}

/* With a key that is the same each time, a lookup may be sure to succeed, and at a known place. */
static struct fact looked_up(const struct flow *flow, const struct site *site)
{
	struct fact value = { .kinds = KIND_VALUE, .known = true, .maps = site->args[0].maps };
	int index = site->args[0].kinds == KIND_HANDLE ? fact_only_map(&site->args[0]) : -1;
	const struct map_def *map = index < 0 ? NULL : &flow->obj->maps.at[index];
	uint32_t key[MAX_KEY_SIZE / sizeof(uint32_t)] = { 0 };
	struct access access;

	if (flow->givens && map && map->storage != STORAGE_RING && !map->per_thread) {
		access = key_access(site, map);
		if (!read_known(flow, &access, key))
			value.entry = 0;
		else if (map->storage == STORAGE_ARRAY && *key < map->max_entries &&
			 *key < UINT16_MAX)
			value.entry = *key + 1;
		else if (map->cells && flow->givens->place)
			value.entry = flow->givens->place(flow->givens->arg, index, key) + 1;
	}
	value.kinds |= value.entry ? 0 : KIND_ZERO;
	return value;
}

static void step_call(struct flow *flow, const struct insn *insn, struct site *site)
{
	const struct helper *helper = helper_find(insn->imm);
	struct fact *result = &flow->regs[BPF_REG_0], vague;
	struct access access;

	*result = any_number;
	switch (helper ? helper->shape : SHAPE_SCALAR) {
	case SHAPE_LOOKUP:
		if (site->args[0].maps)
			*result = looked_up(flow, site);
		site->args[4] = *result;
		break;
	case SHAPE_SCALAR:
		if (helper && helper->is_boolean)
			*result = zero_or(1);
		break;
	case SHAPE_UPDATE:
		site->args[4] =
			fact_only_map(&site->args[0]) < 0 ?
				any_number :
				held(flow, site,
				     flow->obj->maps.at[fact_only_map(&site->args[0])].value_size);
		break;
	case SHAPE_RESERVE:
		*result = reserved(flow, insn, &site->args[1]);
		break;
	case SHAPE_VPRINTK:
		site->args[4] = printed(flow, site);
		break;
	case SHAPE_READ:
		access = anywhere(arg_access(site, 0, 1), &vague);
		store(flow, &access, &any_number);
		break;
	case SHAPE_XYZ:
		for (unsigned int arg = 0; arg < 3; arg++) {
			access = arg_access(site, arg, sizeof(uint64_t));
			store(flow, &access, &any_number);
		}
		break;
	default:
		break;
	}
	for (int reg = BPF_REG_1; reg <= BPF_REG_5; reg++)
		flow->regs[reg] = unset;
}

static struct fact immediate_fact(const struct insn *insn)
{
	if (insn->ref == REF_HANDLE)
		return (struct fact){ .kinds = KIND_HANDLE, .maps = 1ULL << insn->target };
	if (insn->ref == REF_VALUE)
		return (struct fact){ .kinds = KIND_VALUE,
				      .maps = 1ULL << insn->target,
				      .known = true,
				      .bits = insn->imm };
	return constant(insn->imm);
}

/* The one thing learnt from a branch is that a pointer is not NULL. */
static void step_jump(struct flow *flow, const struct insn *insn, const struct site *site)
{
	bool tests_null = site->dst.kinds & KIND_POINTERS && insn_tests_null(insn);
	struct fact tested = site->dst;

	tested.kinds &= ~KIND_NOUGHT;
	if (tests_null && BPF_OP(insn->code) == BPF_JNE)
		flow->regs[insn->dst] = tested;
	if (jump_may(insn, site, true))
		reach(flow, insn->target);
	flow->regs[insn->dst] = tests_null && BPF_OP(insn->code) == BPF_JEQ ? tested : site->dst;
}

static void step(struct flow *flow, const struct insn *insn, struct site *site)
{
	site->reached = true;
	flow->work += 4;
	if (insn->code == OP_CALL) {
		memcpy(site->args, &flow->regs[BPF_REG_1], sizeof(site->args));
		return step_call(flow, insn, site);
	}
	site->dst = flow->regs[insn->dst];
	site->src = flow->regs[insn->src];
	if (insn_is_alu(insn))
		flow->regs[insn->dst] = alu_fact(insn, site);
	else if (insn_is_jump(insn))
		step_jump(flow, insn, site);
	else if (insn->code == OP_LOAD_IMM64)
		flow->regs[insn->dst] = immediate_fact(insn);
	else if (insn->code != OP_EXIT)
		step_memory(flow, insn, site);
}

static void walk(struct flow *flow, size_t pc)
{
	struct program *prog = flow->prog;

	memcpy(flow->regs, flow->merged[pc], flow->reg_count * sizeof(struct fact));
	do {
		step(flow, &prog->insns.at[pc], &prog->sites[pc]);
		if (prog->insns.at[pc].code == OP_EXIT ||
		    (insn_is_jump(&prog->insns.at[pc]) &&
		     !jump_may(&prog->insns.at[pc], &prog->sites[pc], false)))
			return;
	} while (!prog->sites[++pc].is_target);
	reach(flow, pc);
}

static void start(struct flow *flow)
{
	unsigned int context = flow->prog->context_frame;

	for (size_t i = 0; i < flow->reg_count; i++)
		flow->regs[i] = unset;
	flow->regs[BPF_REG_1] = frame_pointer(context, CONTEXT_FLOOR, CONTEXT_FLOOR);
	for (unsigned int frame = 0; frame < flow->prog->frames; frame++) {
		flow->regs[REG(BPF_REG_10, frame)] = frame_pointer(frame, 0, FRAME_SIZE);
		fill_frame(flow, frame, frame == context ? any_number : constant(0));
	}
	reach(flow, 0);
}

int program_flow(const struct object *obj, struct program *prog, const struct givens *givens)
{
	size_t count = prog->insns.count;
	struct flow flow = {
		.obj = obj,
		.prog = prog,
		.givens = givens,
		.reg_count = REG_COUNT(prog->frames),
		.regs = xcalloc(REG_COUNT(prog->frames), sizeof(struct fact)),
		.merged = xcalloc(count, sizeof(struct fact *)),
		.dirty = xcalloc(count, sizeof(bool)),
	};
	bool *next;

	prog->sites = xcalloc(count, sizeof(struct site));
	vec_for_each(insn, prog->insns)
		if (insn_is_jump(insn))
			prog->sites[insn->target].is_target = true;

	start(&flow);
	while (flow.work <= MAX_WORK &&
	       (next = memchr(flow.dirty + flow.lowest_dirty, true, count - flow.lowest_dirty))) {
		*next = false;
		flow.lowest_dirty = next - flow.dirty;
		walk(&flow, next - flow.dirty);
	}

	for (size_t pc = 0; pc < count; pc++)
		free(flow.merged[pc]);
	free(flow.merged);
	free(flow.dirty);
	free(flow.regs);
	if (flow.work > MAX_WORK)
		return gpumap_fail(
			EINVAL, "%s has too many branches to check: split it into smaller programs",
			prog->name);
	return 0;
}
