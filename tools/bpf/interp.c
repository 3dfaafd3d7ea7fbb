// SPDX-License-Identifier: MIT
#include <string.h>

#include "machine.h"
#include "trampoline/ring.h"

void *machine_stop(struct machine *m, enum gpumap_stop why)
{
	gpumap_count(&m->counters->stops[m->prog->first_stop + m->pc][why]);
	m->state = RETURNED;
	return NULL;
}

uint64_t reg_room(const struct reg *reg, int64_t off)
{
	uint64_t at = reg->bits + off - reg->base;

	return at < reg->size ? reg->size - at : 0;
}

void *machine_address(struct machine *m, const struct access *access)
{
	const struct reg *reg = &m->regs[access->reg];

	if (reg_room(reg, access->off) < access->size)
		return machine_stop(m, reg->size ? GPUMAP_STOP_LIMIT : GPUMAP_STOP_NULL);
	return (void *)(uintptr_t)(reg->bits + access->off);
}

bool machine_load(struct machine *m, const struct access *access, struct reg *value)
{
	const void *from = machine_address(m, access);
	int slot = access_slot(access);

	if (!from)
		return false;
	*value = slot < 0 ? number(0) : m->regs[slot];
	value->bits = 0;
	memcpy(&value->bits, from, access->size);
	return true;
}

bool machine_store(struct machine *m, const struct access *access, struct reg value)
{
	void *to = machine_address(m, access);
	unsigned int frame, offset;

	if (!to)
		return false;
	memcpy(to, &value.bits, access->size);
	if (access_slot(access) >= 0) {
		m->regs[access_slot(access)] = value;
	} else if (access_is_fixed(access, &frame, &offset)) {
		m->regs[SLOT_REG(frame, offset)] = number(0);
		m->regs[SLOT_REG(frame, offset + access->size - 1)] = number(0);
	}
	return true;
}

static void run_atomic(struct machine *m, const struct insn *insn, const struct access *access)
{
	struct reg old;

	if (!machine_load(m, access, &old))
		return;
	if ((uintptr_t)machine_address(m, access) % access->size) {
		machine_stop(m, GPUMAP_STOP_LIMIT);
		return;
	}
	machine_store(m, access,
		      number(atomic_result(insn, old.bits, m->regs[insn->src].bits,
					   m->regs[BPF_REG_0].bits)));
	if (atomic_fetch_reg(insn) >= 0)
		m->regs[atomic_fetch_reg(insn)] = number(old.bits);
}

static void run_memory(struct machine *m, const struct insn *insn, const struct site *site)
{
	struct access access = insn_access(insn, site);
	struct reg value;

	if (insn_is_atomic(insn)) {
		run_atomic(m, insn, &access);
	} else if (BPF_CLASS(insn->code) != BPF_LDX) {
		machine_store(m, &access,
			      BPF_CLASS(insn->code) == BPF_ST ? number(insn->imm) :
								m->regs[insn->src]);
	} else if (machine_load(m, &access, &value)) {
		if (BPF_MODE(insn->code) == BPF_MEMSX)
			value.bits = sign_extend(value.bits, 8 * access.size);
		m->regs[insn->dst] = value;
	}
}

static struct reg immediate(const struct machine *m, const struct insn *insn)
{
	const struct map_def *map;
	uint64_t base;

	if (insn->ref != REF_VALUE)
		return number(insn->ref == REF_HANDLE ? MAP_HANDLE(insn->target) :
							(uint64_t)insn->imm);
	map = &m->obj->maps.at[insn->target];
	base = m->table->maps[insn->target].data;
	return (struct reg){ base + insn->imm, base, map->value_size };
}

static bool may_loop(struct machine *m)
{
	uint32_t before = m->turns++;

	if (before & m->turns & (TURNS_PER_CLOCK - 1))
		return true;
	if (!before)
		m->looping_since = gpumap_now();
	return m->turns <= MAX_LOOP_TURNS && gpumap_now() - m->looping_since <= MAX_LOOP_NS;
}

/* Returns the next instruction's index. */
static size_t step(struct machine *m, const struct insn *insn, const struct site *site)
{
	uint64_t src = insn_has_src(insn) ? m->regs[insn->src].bits : (uint64_t)insn->imm;
	struct reg *dst = &m->regs[insn->dst];

	if (insn_is_alu(insn)) {
		uint64_t bits = alu_result(insn, dst->bits, src);
		int from = alu_bounds_from(insn, site);

		*dst = from < 0 ? number(0) : m->regs[from];
		dst->bits = bits;
	} else if (insn_is_jump(insn)) {
		if (insn->target <= m->pc && !may_loop(m))
			machine_stop(m, GPUMAP_STOP_LIMIT);
		else if (jump_taken(insn, dst->bits, src))
			return insn->target;
	} else if (insn->code == OP_CALL) {
		m->regs[BPF_REG_0] = machine_call(m, insn, site);
		memset(&m->regs[BPF_REG_1], 0, 5 * sizeof(struct reg));
	} else if (insn->code == OP_EXIT) {
		m->state = RETURNED;
	} else if (insn->code == OP_LOAD_IMM64) {
		*dst = immediate(m, insn);
	} else {
		run_memory(m, insn, site);
	}
	return m->pc + 1;
}

static void start(struct machine *m, const struct gpu_ctx *ctx)
{
	const struct program *prog = m->prog;
	struct reg *first = &m->regs[BPF_REG_1];

	memset(m->stack, 0, prog->frames * sizeof(m->stack[0]));
	for (unsigned int frame = 0; frame < prog->frames; frame++) {
		uint64_t top = (uintptr_t)m->stack[frame] + FRAME_SIZE,
			 room = FRAME_SIZE - prog->frame[frame].floor;

		m->regs[REG(BPF_REG_10, frame)] = (struct reg){ top, top - room, room };
		m->places[frame] = RING_FULL;
	}
	*first = m->regs[REG(BPF_REG_10, prog->context_frame)];
	first->bits = first->base;
	memcpy((void *)(uintptr_t)first->bits, ctx, sizeof(*ctx));
}

static bool fires(const struct program *prog)
{
	if (prog->once == ONCE_A_GRID)
		return !gpumap_thread_number();
	if (prog->once == ONCE_A_BLOCK)
		return !gpumap_rank_in_block();
	return prog->once == ONCE_A_THREAD || !gpumap_lane_id();
}

bool program_run(const struct object *obj, const struct program *prog,
		 const struct gpumap_table *table, struct gpu_ctx *ctx)
{
	struct machine m;

	if (!fires(prog))
		return true;
	/* Most of the machine is for frames that this program does not have. */
	memset(&m, 0,
	       offsetof(struct machine, regs) + REG_COUNT(prog->frames) * sizeof(struct reg));
	m.obj = obj;
	m.prog = prog;
	m.table = table;
	m.counters = (void *)(uintptr_t)table->counters;
	start(&m, ctx);

	while (m.state == RUNNING)
		m.pc = step(&m, &prog->insns.at[m.pc], &prog->sites[m.pc]);
	for (unsigned int frame = prog->context_frame + 1; frame < prog->frames; frame++)
		machine_abandon(&m, frame);
	memcpy(ctx->keep,
	       (char *)m.stack[prog->context_frame] + CONTEXT_FLOOR +
		       offsetof(struct gpu_ctx, keep),
	       sizeof(ctx->keep));
	return m.state == RETURNED;
}
