// SPDX-License-Identifier: MIT
/* Checks the arguments of helper calls. */
#include <string.h>

#include "checker.h"

static int check_handle(const struct checker *c, const struct helper *helper, unsigned int arg,
			bool wants_ring)
{
	const struct fact *handle = &c->site->args[arg];

	if (!(handle->kinds & KIND_HANDLE) || handle->kinds & KIND_VALUE)
		return refuse(c, "argument %u of %s is not a map", arg + 1, helper->name);
	for_each_bit(i, handle->maps)
		if ((c->obj->maps.at[i].storage == STORAGE_RING) != wants_ring)
			return refuse(c, "%s needs %s, and `%s` is none", helper->name,
				      wants_ring ? "a ring buffer or a perf event array" :
						   "an array or a hash",
				      c->obj->maps.at[i].name);
	return 0;
}

/* Of an update's value. */
static bool starts_as_zeroes(const struct checker *c, struct access value)
{
	const struct map_def *source;

	if (value.fact->kinds != KIND_VALUE)
		return c->site->args[4].kinds == KIND_ZERO;
	if (fact_only_map(value.fact) < 0 || !access_is_proved(c->obj, &value))
		return false;
	source = &c->obj->maps.at[fact_only_map(value.fact)];
	for (uint32_t i = 0; source->initial && i < value.size; i++)
		if (((const char *)source->initial)[value.fact->bits + i])
			return false;
	return source->section;
}

static int check_map_call(const struct checker *c, const struct helper *helper)
{
	if (check_handle(c, helper, 0, false))
		return -EINVAL;
	for_each_bit(i, c->site->args[0].maps) {
		struct map_def *map = &c->obj->maps.at[i];
		bool is_hash = map->storage == STORAGE_HASH;

		if ((key_is_word(map) ? check_word : check_access)(c, key_access(c->site, map),
								   USE_READ, "the key"))
			return -EINVAL;
		if (helper->id == HELPER_FIND)
			map->has_sites |= c->prog->attach == ATTACH_MEMORY;
		else
			map->is_searched |= helper->shape != SHAPE_UPDATE ||
					    !fact_is_constant(&c->site->args[3]) ||
					    c->site->args[3].bits != BPF_NOEXIST;
		if (helper->shape == SHAPE_DELETE && is_hash)
			map->uses |= USE_DELETE;
		if (helper->shape != SHAPE_UPDATE)
			continue;
		map->uses |= is_hash ? USE_INSERT : USE_WRITE;
		map->sources |= c->site->args[2].maps;
		map->inserts_data |= !starts_as_zeroes(c, arg_access(c->site, 2, map->value_size));
		if (check_access(c, arg_access(c->site, 2, map->value_size), USE_READ, "the value"))
			return -EINVAL;
	}
	return 0;
}

/* Of bytes whose number is another argument. That is checked again at run time. */
static int check_bytes(const struct checker *c, unsigned int arg, unsigned int size_arg,
		       enum use use, const char *what)
{
	const struct fact *size = &c->site->args[size_arg];
	uint64_t bytes = fact_is_constant(size) && size->bits ? size->bits : 1;

	return check_access(c, arg_access(c->site, arg, bytes > UINT32_MAX ? UINT32_MAX : bytes),
			    use, what);
}

static int check_output(const struct checker *c, const struct helper *helper)
{
	struct output_args args = helper_output_args(helper);

	return check_handle(c, helper, args.ring, true) ||
			       check_bytes(c, args.data, args.size, USE_READ, "the event") ?
		       -EINVAL :
		       0;
}

static int check_reserve(const struct checker *c, const struct helper *helper)
{
	struct frame_use *record = &c->prog->frame[c->insn->target];
	const struct fact *ring = &c->site->args[0], *size = &c->site->args[1];

	if (check_handle(c, helper, 0, true))
		return -EINVAL;
	if (ring->kinds != KIND_HANDLE || fact_only_map(ring) < 0)
		return refuse(c, "%s needs to be given one ring by its name" MERGE_ADVICE,
			      helper->name);
	if (!fact_is_constant(size) || !size->bits || size->bits > FRAME_SIZE)
		return refuse(
			c,
			"%s needs a constant size of 1 to %d bytes: use bpf_ringbuf_output for any other",
			helper->name, FRAME_SIZE);
	record->ring = fact_only_map(ring);
	record->size = size->bits;
	record->lowest = record->floor;
	return 0;
}

static int check_print(const struct checker *c, const struct helper *helper)
{
	const struct fact *size = &c->site->args[3];

	c->obj->calls_host = true;
	if (helper->shape == SHAPE_VPRINTK) {
		if (!fact_is_constant(size) || (uint32_t)size->bits != 8 * vprintk_count(c->site))
			return refuse(
				c,
				"%s needs an array of a constant size, with at most %d arguments" MERGE_ADVICE,
				helper->name, GPUMAP_PRINT_ARGS);
		for (unsigned int i = 0; i < vprintk_count(c->site); i++)
			if (check_word(c, vprintk_access(c->site, i), USE_READ, "the array"))
				return -EINVAL;
	}
	/* Any argument that points somewhere may be for a %s. */
	for (unsigned int arg = helper->shape == SHAPE_PRINTK ? 2 : 4;
	     helper->shape != SHAPE_PUTS && arg < 5; arg++) {
		struct access access = arg_access(c->site, arg, 1);

		note_use(c, &access, USE_READ);
	}
	return check_access(c, arg_access(c->site, 0, 1), USE_READ, "the text");
}

static int check_read(const struct checker *c)
{
	struct fact vague;
	struct access access = anywhere(arg_access(c->site, 0, 1), &vague);

	note_use(c, &access, USE_WRITE);
	return check_bytes(c, 0, 1, USE_WRITE, "the destination");
}

int check_call(const struct checker *c)
{
	const struct helper *helper = helper_find(c->insn->imm);
	const char *name = helper_linux_name(c->insn->imm);

	if (!helper)
		return refuse(c, "helper %lld (%s) is not supported on the GPU",
			      (long long)c->insn->imm, name ? name : "unknown");
	if (helper->danger && !c->obj->unsafe)
		return refuse(c, "%s (helper %d) %s: pass --unsafe to allow it", helper->name,
			      helper->id, helper->danger);

	switch (helper->shape) {
	case SHAPE_LOOKUP:
	case SHAPE_UPDATE:
	case SHAPE_DELETE:
		return check_map_call(c, helper);
	case SHAPE_PERF_OUTPUT:
	case SHAPE_RING_OUTPUT:
		return check_output(c, helper);
	case SHAPE_RESERVE:
		return check_reserve(c, helper);
	case SHAPE_SUBMIT:
	case SHAPE_DISCARD:
		if (!(c->site->args[0].frames >> (c->prog->context_frame + 1)))
			return refuse(c, "%s needs what bpf_ringbuf_reserve returned",
				      helper->name);
		return 0;
	case SHAPE_PRINTK:
	case SHAPE_VPRINTK:
	case SHAPE_PUTS:
		return check_print(c, helper);
	case SHAPE_READ:
		return check_read(c);
	case SHAPE_KTIME:
		c->obj->reads_clock = true;
		return 0;
	case SHAPE_SCALAR:
		c->obj->reads_timer |= !strcmp(helper->snippet, "now");
		return 0;
	case SHAPE_XYZ:
		for (unsigned int arg = 0; arg < 3; arg++)
			if (check_word(c, arg_access(c->site, arg, sizeof(uint64_t)), USE_WRITE,
				       "the result"))
				return -EINVAL;
		return 0;
	default:
		return 0;
	}
}
