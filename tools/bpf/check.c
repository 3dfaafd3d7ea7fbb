// SPDX-License-Identifier: MIT
/*
 * Refuses what is wrong on every path, and notes how each map and each frame is used. What is wrong
 * only on some paths is left to the checks at run time.
 */
#include <bpf/libbpf.h>

#include "checker.h"

_Static_assert(CONTEXT_WORDS < 64, "a program has a bit for each word");

static int check_set(const struct checker *c, const struct fact *fact)
{
	return fact->kinds == KIND_UNSET ? refuse(c, "this reads a register that was never set") :
					   0;
}

static void note_context(const struct checker *c, const struct access *access, enum use use)
{
	uint64_t words = (1ULL << CONTEXT_WORDS) - 1;
	unsigned int frame, offset;

	if (access_is_fixed(access, &frame, &offset)) {
		words &= -(1ULL << (offset - CONTEXT_FLOOR) / 8);
		/* A helper that is given bytes or text may read on to the end. */
		if (c->insn->code != OP_CALL || access->size > 1)
			words &= (2ULL << (offset + access->size - 1 - CONTEXT_FLOOR) / 8) - 1;
	}
	c->prog->context_words |= words;
	c->prog->changed_words |= use & USE_CHANGES ? words : 0;
}

void note_use(const struct checker *c, const struct access *access, enum use use)
{
	unsigned int frame, offset;

	if (access->fact->frames & 1U << c->prog->context_frame)
		note_context(c, access, use);
	if (access->fact->kinds & KIND_VALUE)
		for_each_bit(i, access->fact->maps)
			c->obj->maps.at[i].uses |= use;
	if (access_is_fixed(access, &frame, &offset)) {
		if (offset < c->prog->frame[frame].lowest)
			c->prog->frame[frame].lowest = offset & ~7U;
		return;
	}
	for_each_bit(i, access->fact->frames) {
		c->prog->frame[i].in_memory = true;
		c->prog->frame[i].lowest = c->prog->frame[i].floor;
	}
}

static int refuse_outside_frame(const struct checker *c, const struct access *access,
				const char *what)
{
	unsigned int frame = __builtin_ctz(access->fact->frames), floor = access->fact->floor;
	uint64_t start = access->fact->bits + access->off;

	if (frame < c->prog->context_frame)
		return refuse(c, "%s, %u bytes at r10%+lld, is outside the stack of %d bytes", what,
			      access->size, (long long)(start - FRAME_SIZE), FRAME_SIZE);
	return refuse(c, "%s, %u bytes at offset %lld, is outside the %u bytes of the %s", what,
		      access->size, (long long)(start - floor), FRAME_SIZE - floor,
		      frame == c->prog->context_frame ? "context, which is a struct gpu_ctx" :
							"record");
}

static int check_bounds(const struct checker *c, const struct access *access, const char *what)
{
	const struct fact *fact = access->fact;
	long long start = fact->bits + access->off;
	const struct map_def *map;

	if (!fact->known || fact->kinds & KIND_NUMBER)
		return 0;
	if (fact->kinds == KIND_STACK && __builtin_popcount(fact->frames) == 1 &&
	    !access_is_proved(c->obj, access))
		return refuse_outside_frame(c, access, what);
	if (fact->kinds & (KIND_STACK | KIND_HANDLE) || access_fits_maps(c->obj, access))
		return 0;
	map = &c->obj->maps.at[__builtin_ctzll(fact->maps)];
	return refuse(c, "%s, %u bytes at offset %lld, is outside the %u-byte value of `%s`", what,
		      access->size, start, map->value_size, map->name);
}

int check_access(const struct checker *c, struct access access, enum use use, const char *what)
{
	const struct fact *fact = access.fact;

	if (fact->kinds == KIND_HANDLE)
		return refuse(c, "%s is in a map itself: use bpf_map_lookup_elem to reach a value",
			      what);
	if (!(fact->kinds & KIND_POINTERS))
		return refuse(
			c,
			"%s is not in the probe's stack, context, globals or map values\n"
			"a number cannot be made a pointer; bpf_probe_read_user reads the program's memory",
			what);
	if (use & USE_CHANGES)
		for_each_bit(i, fact->maps)
			if (c->obj->maps.at[i].read_only)
				return refuse(c, "%s may change `%s`, which is read-only", what,
					      c->obj->maps.at[i].name);
	if (check_bounds(c, &access, what))
		return -EINVAL;
	note_use(c, &access, use);
	return 0;
}

int check_word(const struct checker *c, struct access access, enum use use, const char *what)
{
	unsigned int frame, offset;

	if (access_is_fixed(&access, &frame, &offset) && offset % access.size) {
		if (use & USE_ATOMICS)
			return refuse(c, "%s is not aligned to its %u bytes", what, access.size);
		c->prog->frame[frame].in_memory = true;
	}
	return check_access(c, access, use, what);
}

static void note_added(const struct checker *c, const struct access *access)
{
	uint64_t part = (access->fact->bits + access->off) / 4;

	for_each_bit(i, access->fact->maps) {
		if (access->fact->known && !(access->fact->kinds & KIND_NUMBER) && part < 63)
			c->obj->maps.at[i].added |= (access->size == 8 ? 3ULL : 1ULL) << part;
		else
			c->obj->maps.at[i].adds_anywhere = true;
	}
}

static int check_memory(const struct checker *c)
{
	struct access access = insn_access(c->insn, c->site);
	enum use add = access.size == 8 ? USE_ADD64 : USE_ADD32;

	if (BPF_CLASS(c->insn->code) == BPF_LDX)
		return check_word(c, access, USE_READ, "this load");
	if (BPF_CLASS(c->insn->code) == BPF_STX && check_set(c, &c->site->src))
		return -EINVAL;
	if (!insn_is_atomic(c->insn))
		return check_word(c, access, USE_WRITE, "this store");
	note_added(c, &access);
	return check_word(c, access, c->insn->imm == BPF_ADD ? add : USE_ATOMIC, "this atomic");
}

static int check_map(const struct checker *c, const struct map_def *map)
{
	const char *name = libbpf_bpf_map_type_str(map->declared_type);

	if (map->storage)
		return 0;
	return refuse(
		c,
		"map `%s` is of type %u%s%s%s, which is not supported\n"
		"use an array, a hash or a ring buffer; type 1512 has a value for each thread",
		map->name, map->declared_type, name ? " (" : "", name ? name : "", name ? ")" : "");
}

static int check_insn(const struct checker *c)
{
	const struct insn *insn = c->insn;

	if (insn->code == OP_CALL)
		return check_call(c);
	if (insn->code == OP_LOAD_IMM64)
		return insn->ref == REF_HANDLE ? check_map(c, &c->obj->maps.at[insn->target]) : 0;
	if (insn->ref == REF_CALLBACK && (!fact_is_constant(&c->site->src) ||
					  c->site->src.bits != CALLBACK_HANDLE(insn->target)))
		return refuse(c, CALLBACK_ADVICE);
	if (!insn_falls_through(insn))
		return 0;
	if (!insn_is_alu(insn) && !insn_is_jump(insn))
		return check_memory(c);
	if (insn_has_src(insn) && check_set(c, &c->site->src))
		return -EINVAL;
	return insn_is_alu(insn) && BPF_OP(insn->code) == BPF_MOV ? 0 : check_set(c, &c->site->dst);
}

const char *insn_stop_reason(const struct insn *insn, enum gpumap_stop why)
{
	const struct helper *helper = insn->code == OP_CALL ? helper_find(insn->imm) : NULL;

	if (insn_is_jump(insn))
		return "this loop was still running after 2^20 turns, or 2 seconds: give it a smaller bound";
	if (insn->ref == REF_RECORD)
		return "this record was lost: submit or discard it on every path";
	if (helper && (helper->shape == SHAPE_SUBMIT || helper->shape == SHAPE_DISCARD))
		return "this is no reserved record: test it for NULL, and submit or discard it once";
	if (why == GPUMAP_STOP_NULL)
		return "a pointer is NULL here, or is no pointer: test the result of bpf_map_lookup_elem first";
	if (insn_is_atomic(insn))
		return "this atomic is misaligned, or outside its value: check the index first";
	return "this access is outside its value or stack: check the index first";
}

static int check_shape(const struct map_def *map)
{
	if (map->storage == STORAGE_RING && map->declared_type != GPU_RINGBUF_MAP)
		return 0;
	if (!map->value_size || !map->max_entries)
		return gpumap_fail(EINVAL, "map `%s` needs a value type and max_entries",
				   map->name);
	if (map->storage == STORAGE_ARRAY && map->key_size != sizeof(uint32_t))
		return gpumap_fail(EINVAL, "map `%s` is an array, whose key is 4 bytes and not %u",
				   map->name, map->key_size);
	if (map->storage == STORAGE_RING && map->value_size > GPUMAP_RING_MAX_RECORD)
		return gpumap_fail(EINVAL, "map `%s` has records over the limit of %d bytes",
				   map->name, GPUMAP_RING_MAX_RECORD);
	if (map->storage == STORAGE_HASH &&
	    (!map->key_size || map->key_size > MAX_KEY_SIZE || map->max_entries > MAX_HASH_ENTRIES))
		return gpumap_fail(EINVAL,
				   "map `%s` needs a key of 1 to %d bytes, and at most %d entries",
				   map->name, MAX_KEY_SIZE, MAX_HASH_ENTRIES);
	if (map->value_size > INT32_MAX)
		return gpumap_fail(EINVAL, "map `%s` has values over the limit of 2 GiB",
				   map->name);
	return 0;
}

static int check_program(struct object *obj, struct program *prog)
{
	if (program_flow(obj, prog, NULL))
		return -EINVAL;
	prog->first_stop = obj->stop_count;
	obj->stop_count += prog->insns.count;
	for (unsigned int frame = 0; frame < prog->frames; frame++)
		prog->frame[frame].lowest = FRAME_SIZE;

	for (size_t pc = 0; pc < prog->insns.count; pc++) {
		struct checker c = { obj, prog, &prog->insns.at[pc], &prog->sites[pc] };

		if (c.site->reached && check_insn(&c))
			return -EINVAL;
	}
	return 0;
}

int object_check(struct object *obj)
{
	vec_for_each(map, obj->maps)
		if (map->storage && check_shape(map))
			return -EINVAL;
	vec_for_each(prog, obj->programs)
		if (prog->attach != ATTACH_NONE && check_program(obj, prog))
			return -EINVAL;
	return 0;
}
