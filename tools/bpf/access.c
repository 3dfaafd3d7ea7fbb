// SPDX-License-Identifier: MIT
#include <string.h>

#include "access.h"
#include "insn.h"

struct access insn_access(const struct insn *insn, const struct site *site)
{
	if (BPF_CLASS(insn->code) == BPF_LDX)
		return (struct access){ insn->src, &site->src, insn->off, insn_size(insn) };
	return (struct access){ insn->dst, &site->dst, insn->off, insn_size(insn) };
}

struct access arg_access(const struct site *site, unsigned int arg, uint32_t size)
{
	return (struct access){ BPF_REG_1 + arg, &site->args[arg], 0, size };
}

struct access anywhere(struct access access, struct fact *vague)
{
	*vague = *access.fact;
	vague->known = false;
	access.fact = vague;
	return access;
}

struct access key_access(const struct site *site, const struct map_def *map)
{
	return arg_access(site, 1, map->key_size);
}

bool key_is_word(const struct map_def *map)
{
	return map->key_size <= 8 && !(map->key_size & (map->key_size - 1));
}

struct access vprintk_access(const struct site *site, unsigned int index)
{
	return (struct access){ BPF_REG_3, &site->args[2], 8 * (int64_t)index, 8 };
}

unsigned int vprintk_count(const struct site *site)
{
	uint32_t size = site->args[3].bits;

	return fact_is_constant(&site->args[3]) && size / 8 <= GPUMAP_PRINT_ARGS ? size / 8 : 0;
}

static bool fits(const struct access *access, uint32_t object_size)
{
	uint64_t start = access->fact->bits + access->off;

	return access->fact->known && start < object_size && access->size <= object_size - start;
}

static bool fits_frames(const struct access *access)
{
	return fits(access, FRAME_SIZE) && access->fact->bits + access->off >= access->fact->floor;
}

bool access_is_fixed(const struct access *access, unsigned int *frame, unsigned int *offset)
{
	const struct fact *fact = access->fact;

	if (fact->kinds != KIND_STACK || __builtin_popcount(fact->frames) != 1 ||
	    !fits_frames(access))
		return false;
	*frame = __builtin_ctz(fact->frames);
	*offset = fact->bits + access->off;
	return true;
}

int access_slot(const struct access *access)
{
	unsigned int frame, offset;

	if (access->size != 8 || !access_is_fixed(access, &frame, &offset) || offset % 8)
		return -1;
	return SLOT_REG(frame, offset);
}

uint64_t access_fits_maps(const struct object *obj, const struct access *access)
{
	uint64_t maps = 0;

	for_each_bit(i, access->fact->maps)
		if (fits(access, obj->maps.at[i].value_size))
			maps |= 1ULL << i;
	return maps;
}

bool access_is_proved(const struct object *obj, const struct access *access)
{
	if (access->fact->kinds == KIND_STACK)
		return fits_frames(access);
	return access->fact->kinds == KIND_VALUE &&
	       access_fits_maps(obj, access) == access->fact->maps;
}

bool access_constant(const struct object *obj, const struct access *access, uint64_t *bits)
{
	int index = fact_only_map(access->fact);
	const struct map_def *map = index < 0 ? NULL : &obj->maps.at[index];

	if (access->fact->kinds != KIND_VALUE || !map || !map->read_only ||
	    !access_is_proved(obj, access))
		return false;
	if (map->initial)
		memcpy(bits, (char *)map->initial + (access->fact->bits + access->off),
		       access->size);
	return true;
}

bool access_is_aligned(const struct object *obj, const struct access *access)
{
	const struct fact *fact = access->fact;

	if (access->size == 1)
		return true;
	/* A pointer that may be a number may have had its bits overwritten in a stack slot. */
	if (!fact->known || fact->kinds & KIND_NUMBER || (fact->bits + access->off) % access->size)
		return false;
	for_each_bit(i, fact->maps)
		if (obj->maps.at[i].storage == STORAGE_ARRAY && !obj->maps.at[i].section &&
		    obj->maps.at[i].value_size % access->size)
			return false;
	return true;
}

bool jump_may(const struct insn *insn, const struct site *site, bool be_taken)
{
	if (BPF_OP(insn->code) == BPF_JA)
		return be_taken;
	if (insn_tests_null(insn) && site->dst.kinds == KIND_VALUE && site->dst.entry &&
	    site->dst.known && !site->dst.bits)
		return be_taken == (BPF_OP(insn->code) == BPF_JNE);
	if (!fact_is_constant(&site->dst) || (insn_has_src(insn) && !fact_is_constant(&site->src)))
		return true;
	return jump_taken(insn, site->dst.bits,
			  insn_has_src(insn) ? site->src.bits : (uint64_t)insn->imm) == be_taken;
}

int alu_bounds_from(const struct insn *insn, const struct site *site)
{
	bool dst_points = site->dst.kinds & KIND_POINTERS;
	bool src_points = insn_has_src(insn) && site->src.kinds & KIND_POINTERS;

	if (!insn_is_wide(insn))
		return -1;
	switch (BPF_OP(insn->code)) {
	case BPF_MOV:
		return src_points && !insn->off ? insn->src : -1;
	case BPF_ADD:
		return dst_points ? insn->dst : src_points ? insn->src : -1;
	case BPF_SUB:
	case BPF_OR: /* how clang may add to an address whose low bits it knows */
		return dst_points && !src_points ? insn->dst : -1;
	default:
		return -1;
	}
}
