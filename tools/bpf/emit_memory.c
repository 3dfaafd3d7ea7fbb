// SPDX-License-Identifier: MIT
/* Translates loads, stores and atomics. */
#include <inttypes.h>

#include "emitter.h"

static const char *const atomic_names[16] = {
	[BPF_ADD >> 4] = "add.u", [BPF_OR >> 4] = "or.b",     [BPF_AND >> 4] = "and.b",
	[BPF_XOR >> 4] = "xor.b", [BPF_XCHG >> 4] = "exch.b", [BPF_CMPXCHG >> 4] = "cas.b",
};

void emit_address(struct emitter *e, const struct access *access)
{
	unsigned int reg = access->reg;

	put(e, "add.s64 #t1, #r%u, %" PRId64 ";", reg, access->off);
	if (access_is_proved(e->obj, access))
		return;
	put(e, "setp.eq.u64 #p, #n%u, 0;", reg);
	put_stop_if(e, GPUMAP_STOP_NULL);
	put(e, "sub.u64 #t2, #t1, #b%u; setp.ge.u64 #p, #t2, #n%u;", reg, reg);
	put(e, "add.u64 #t2, #t2, %u; setp.gt.or.u64 #p, #t2, #n%u, #p;", access->size, reg);
	put_stop_if(e, GPUMAP_STOP_LIMIT);
}

void emit_bytes(struct emitter *e, const struct access *access, unsigned int size)
{
	emit_address(e, access);
	put(e, "sub.u64 #t2, #t1, #b%u; sub.u64 #t2, #n%u, #t2; setp.gt.u64 #p, #r%u, #t2;",
	    access->reg, access->reg, size);
	put_stop_if(e, GPUMAP_STOP_LIMIT);
}

/* The one map that @access is always in, or NULL. */
static const struct map_def *only_map(const struct emitter *e, const struct access *access)
{
	int index =
		access->fact->kinds & (KIND_STACK | KIND_HANDLE) ? -1 : fact_only_map(access->fact);

	return index < 0 ? NULL : &e->obj->maps.at[index];
}

/* The host reads and writes maps while kernels run, so those accesses must reach it. */
static const char *qualifier(const struct access *access)
{
	if (!(access->fact->kinds & KIND_VALUE))
		return "";
	return access->fact->kinds & KIND_STACK ? ".volatile" : ".relaxed.sys.global";
}

static void put_misaligned(struct emitter *e, const struct access *access)
{
	put(e, "and.b64 #t2, #t1, %u; setp.ne.u64 #p, #t2, 0;", access->size - 1);
}

static void put_whole(struct emitter *e, const struct access *access, bool is_store)
{
	if (is_store)
		put(e, "st%s.u%u [#t1], #t0;", qualifier(access), 8 * access->size);
	else
		put(e, "ld%s.u%u #t0, [#t1];", qualifier(access), 8 * access->size);
}

static void put_bytes(struct emitter *e, const struct access *access, bool is_store)
{
	if (!is_store)
		put(e, "mov.b64 #t0, 0;");
	for (unsigned int i = 0; i < access->size; i++) {
		if (is_store)
			put(e, "shr.u64 #t2, #t0, %u; st%s.u8 [#t1+%u], #t2;", 8 * i,
			    qualifier(access), i);
		else
			put(e, "ld%s.u8 #t2, [#t1+%u]; shl.b64 #t2, #t2, %u; or.b64 #t0, #t0, #t2;",
			    qualifier(access), i, 8 * i);
	}
}

/* A misaligned access would fault the whole context, so it goes byte by byte. */
static void emit_transfer(struct emitter *e, const struct access *access, bool is_store)
{
	unsigned int label;

	emit_address(e, access);
	if (access_is_aligned(e->obj, access))
		return put_whole(e, access, is_store);
	label = e->labels++;
	put_misaligned(e, access);
	put(e, "@#p bra $gm_bytes%u;", label);
	put_whole(e, access, is_store);
	put(e, "bra $gm_moved%u;", label);
	put(e, "$gm_bytes%u:", label);
	put_bytes(e, access, is_store);
	put(e, "$gm_moved%u:", label);
}

void emit_load(struct emitter *e, const struct access *access)
{
	unsigned int frame, offset;
	uint64_t constant = 0;

	if (access_constant(e->obj, access, &constant))
		return put_constant(e, "#t0", constant);
	if (!in_registers(e, access, &frame, &offset))
		return emit_transfer(e, access, false);
	put(e, "shr.u64 #t0, #r%u, %u; and.b64 #t0, #t0, %#" PRIx64 ";", SLOT_REG(frame, offset),
	    offset % 8 * 8, low_bytes(access->size));
}

void emit_store(struct emitter *e, const struct access *access, int bounds)
{
	unsigned int frame, offset;

	if (in_registers(e, access, &frame, &offset)) {
		unsigned int slot = SLOT_REG(frame, offset), shift = offset % 8 * 8;
		uint64_t mask = low_bytes(access->size) << shift;

		put(e, "shl.b64 #t2, #t0, %u; and.b64 #t2, #t2, %#" PRIx64 ";", shift, mask);
		put(e, "and.b64 #r%u, #r%u, %#" PRIx64 "; or.b64 #r%u, #r%u, #t2;", slot, slot,
		    ~mask, slot, slot);
	} else {
		emit_transfer(e, access, true);
	}

	if (access_slot(access) >= 0) {
		put_bounds(e, access_slot(access), bounds);
	} else if (access_is_fixed(access, &frame, &offset)) {
		put_bounds(e, SLOT_REG(frame, offset), -1);
		put_bounds(e, SLOT_REG(frame, offset + access->size - 1), -1);
	}
}

/* Local memory has no atomics, and needs none. Leaves the old value in %gm_t4. */
static void emit_stack_atomic(struct emitter *e, const struct insn *insn,
			      const struct access *access)
{
	emit_load(e, access);
	put(e, "mov.b64 #t4, #t0;");
	if (insn->imm == BPF_CMPXCHG) {
		put(e, "and.b64 #t2, #r0, %#" PRIx64 ";", low_bytes(access->size));
		put(e, "setp.eq.u64 #p, #t0, #t2; selp.b64 #t0, #r%u, #t0, #p;", insn->src);
	} else if (insn->imm == BPF_XCHG) {
		put(e, "mov.b64 #t0, #r%u;", insn->src);
	} else {
		put(e, "%s64 #t0, #t0, #r%u;", atomic_names[insn->imm >> 4], insn->src);
	}
	emit_store(e, access, -1);
}

/* Is it the same word in every lane, and each time? */
static bool is_known_word(const struct map_def *map, const struct access *access)
{
	return (access->fact->entry || (map->storage == STORAGE_ARRAY && map->max_entries == 1)) &&
	       access->fact->known && !(access->fact->kinds & KIND_NUMBER);
}

/* How many bits of its address tell apart the words that @access may be to, in any one shard. */
static unsigned int word_bits(const struct map_def *map, const struct access *access)
{
	unsigned int bits = 0;

	if (is_known_word(map, access))
		return 0;
	if (map->storage != STORAGE_ARRAY)
		return 32;
	while ((uint64_t)access->size << bits < array_size(map))
		bits++;
	return bits;
}

/*
 * As in Linux, only an atomic that returns a value orders other accesses. The map is this context's
 * own, even in host memory, so the GPU is scope enough. Result as above.
 */
static void emit_map_atomic(struct emitter *e, const struct insn *insn, const struct site *site,
			    const struct access *access)
{
	const struct map_def *map = only_map(e, access);
	const char *name = atomic_names[insn->imm >> 4];
	unsigned int bits = 8 * access->size;
	const char *value = bits == 64 ? "#t0" : "#w0", *expected = bits == 64 ? "#r0" : "#w1";

	/* A probe that fires once for a warp, or less often, has no other lane to combine with. */
	if (map && map->combined && e->prog->once == ONCE_A_THREAD) {
		if (e->at_site && is_known_word(map, access) && !map->per_thread &&
		    access->fact->kinds == KIND_VALUE && fact_step(&site->src))
			return emit_count(e, insn, site, access);
		put(e, "mov.b64 #a0, #t1; mov.b64 #a1, #r%u; mov.b64 #a2, %d; mov.b64 #a3, %d;",
		    insn->src, bits == 64, fact_is_constant(&site->src));
		put(e, "mov.b64 #a4, %u;", word_bits(map, access));
		put_constant(e, "#a5", fact_step(&site->src));
		return put_snippet(e->out, "add");
	}
	put(e, "mov.b64 #t0, #r%u; cvt.u32.u64 #w0, #t0; cvt.u32.u64 #w1, #r0;", insn->src);
	if (atomic_fetch_reg(insn) < 0)
		return put(e, "red.relaxed.gpu.global.%s%u [#t1], %s;", name, bits, value);
	if (insn->imm == BPF_CMPXCHG)
		put(e, "atom.acq_rel.gpu.global.%s%u %s, [#t1], %s, %s;", name, bits, value,
		    expected, value);
	else
		put(e, "atom.acq_rel.gpu.global.%s%u %s, [#t1], %s;", name, bits, value, value);
	put(e, "%s #t4, %s;", bits == 64 ? "mov.b64" : "cvt.u64.u32", value);
}

static void emit_atomic(struct emitter *e, const struct insn *insn, const struct site *site,
			const struct access *access)
{
	bool on_stack = access->fact->kinds & KIND_STACK, on_map = access->fact->kinds & KIND_VALUE;
	unsigned int label = e->labels++;

	emit_address(e, access);
	if (!access_is_aligned(e->obj, access)) {
		put_misaligned(e, access);
		put_stop_if(e, GPUMAP_STOP_LIMIT);
	}
	if (on_stack && on_map)
		put(e, "isspacep.local #p, #t1; @#p bra $gm_local%u;", label);
	if (on_map)
		emit_map_atomic(e, insn, site, access);
	if (on_stack && on_map)
		put(e, "bra $gm_changed%u; $gm_local%u:", label, label);
	if (on_stack)
		emit_stack_atomic(e, insn, access);
	if (on_stack && on_map)
		put(e, "$gm_changed%u:", label);

	if (atomic_fetch_reg(insn) >= 0) {
		put(e, "mov.b64 #r%d, #t4;", atomic_fetch_reg(insn));
		put_bounds(e, atomic_fetch_reg(insn), -1);
	}
}

void emit_memory(struct emitter *e, const struct insn *insn, const struct site *site)
{
	struct access access = insn_access(insn, site);

	if (insn_is_atomic(insn)) {
		emit_atomic(e, insn, site, &access);
	} else if (BPF_CLASS(insn->code) == BPF_ST) {
		put_constant(e, "#t0", insn->imm);
		emit_store(e, &access, -1);
	} else if (BPF_CLASS(insn->code) == BPF_STX) {
		put(e, "mov.b64 #t0, #r%u;", insn->src);
		emit_store(e, &access, insn->src);
	} else {
		emit_load(e, &access);
		if (BPF_MODE(insn->code) == BPF_MEMSX)
			put(e, "cvt.s64.s%u #t0, #t0;", 8 * access.size);
		put(e, "mov.b64 #r%u, #t0;", insn->dst);
		put_bounds(e, insn->dst, access_slot(&access));
	}
}
