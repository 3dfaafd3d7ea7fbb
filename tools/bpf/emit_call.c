// SPDX-License-Identifier: MIT
/* Translates helper calls: checks the arguments, then pastes the trampoline's snippet. */
#include "emitter.h"

/* Makes @reg item @index of the print's struct probe_arg. Its bits are in %gm_t0. */
static void put_print_arg(struct emitter *e, unsigned int index, int reg)
{
	if (reg < 0)
		put(e, "mov.b64 #t2, 0;");
	else
		put(e, "sub.u64 #t2, #t0, #b%d; min.u64 #t2, #t2, #n%d; sub.u64 #t2, #n%d, #t2;",
		    reg, reg, reg);
	put(e, "st.local.v2.b64 [__gpumap_args+%u], {#t0, #t2};", 16 * index);
}

static void emit_print_arg(struct emitter *e, const struct site *site, unsigned int arg,
			   unsigned int index)
{
	struct access access = arg_access(site, arg, 1);

	emit_spill(e, &access);
	put(e, "mov.b64 #t0, #r%u;", access.reg);
	put_print_arg(e, index, access.reg);
}

static void emit_print(struct emitter *e, const struct helper *helper, const struct site *site)
{
	struct access format = arg_access(site, 0, 1);
	unsigned int count = helper->shape == SHAPE_PRINTK  ? 3 :
			     helper->shape == SHAPE_VPRINTK ? vprintk_count(site) :
							      0;

	emit_address(e, &format);
	put(e, "{ .local .align 16 .b8 __gpumap_args[%u];", 16 * (1 + count));
	emit_print_arg(e, site, 0, 0);
	if (helper->shape != SHAPE_PUTS)
		put(e,
		    "and.b64 #t0, #r2, 0xffffffff; min.u64 #t2, #t2, #t0; st.local.b64 [__gpumap_args+8], #t2;");
	for (unsigned int i = 0; i < count; i++) {
		struct access item = vprintk_access(site, i);

		if (helper->shape == SHAPE_PRINTK) {
			emit_print_arg(e, site, 2 + i, 1 + i);
		} else {
			emit_load(e, &item);
			put_print_arg(e, 1 + i, access_slot(&item));
		}
	}
	put_table_load(e, "#a0", offsetof(struct gpumap_table, caller));
	put(e, "mov.b64 #a1, %d; cvta.local.u64 #a2, __gpumap_args; mov.b64 #a3, %u;",
	    helper->shape == SHAPE_PUTS ? GPUMAP_OP_PUTS : GPUMAP_OP_PRINTK, count);
	put_snippet(e->out, "print");
	put(e, "}");
}

static void emit_read(struct emitter *e, const struct site *site)
{
	struct access to = arg_access(site, 0, 1);

	put(e, "and.b64 #r2, #r2, 0xffffffff;");
	emit_bytes(e, &to, BPF_REG_2);
	put(e, "mov.b64 #a0, #t1; mov.b64 #a1, #r2; mov.b64 #a2, #r3;");
	put_snippet(e->out, "read");
}

static void emit_xyz(struct emitter *e, const struct helper *helper, const struct site *site)
{
	for (unsigned int axis = 0; axis < 3; axis++) {
		struct access access = arg_access(site, axis, sizeof(uint64_t));

		put(e, "mov.b64 #a0, %u;", axis);
		put_snippet(e->out, helper->snippet);
		put(e, "mov.b64 #t0, #ret;");
		emit_store(e, &access, -1);
	}
	put(e, "mov.b64 #ret, 0;");
}

static void emit_helper(struct emitter *e, const struct insn *insn, const struct helper *helper,
			const struct site *site)
{
	switch (helper->shape) {
	case SHAPE_LOOKUP:
	case SHAPE_UPDATE:
	case SHAPE_DELETE:
		return emit_map_call(e, helper, site);
	case SHAPE_PERF_OUTPUT:
	case SHAPE_RING_OUTPUT:
		return emit_output(e, helper, site);
	case SHAPE_RESERVE:
		return emit_reserve(e, insn->target);
	case SHAPE_SUBMIT:
	case SHAPE_DISCARD:
		return emit_finish_record(e, site, helper->shape == SHAPE_SUBMIT);
	case SHAPE_PRINTK:
	case SHAPE_VPRINTK:
	case SHAPE_PUTS:
		return emit_print(e, helper, site);
	case SHAPE_READ:
		return emit_read(e, site);
	case SHAPE_PID:
		return put_table_load(e, "#ret", offsetof(struct gpumap_table, pid_tgid));
	case SHAPE_KTIME:
		put_table_load(e, "#a0", offsetof(struct gpumap_timed_table, segments));
		put(e, "mov.b64 #a1, #r1;");
		return put_snippet(e->out, helper->takes_number ? "host_time_at" : "host_time");
	case SHAPE_RANDOM:
		put(e, "mov.b64 #a0, {%zu, #turns};", e->prog->first_stop + e->pc);
		return put_snippet(e->out, "random");
	case SHAPE_SCALAR:
		put(e, "mov.b64 #a0, #r1; cvt.u64.u32 #a1, #lanes; mov.b64 #a2, %d;",
		    fact_is_constant(&site->args[0]));
		return put_snippet(e->out, helper->snippet);
	case SHAPE_XYZ:
		return emit_xyz(e, helper, site);
	case SHAPE_EXIT:
		e->can_exit = e->needs_table = true;
		return put(e, "mov.b32 #ended, 1; bra $gm_leave;");
	}
}

void emit_call(struct emitter *e, const struct insn *insn, const struct site *site)
{
	const struct helper *helper = helper_find(insn->imm);

	put(e, "// %s", helper->name);
	put_bounds(e, BPF_REG_0, -1);
	emit_helper(e, insn, helper, site);
	put(e, "mov.b64 #r0, #ret;");
	for (int reg = BPF_REG_1; reg <= BPF_REG_5; reg++) {
		put(e, "mov.b64 #r%d, 0;", reg);
		put_bounds(e, reg, -1);
	}
}
