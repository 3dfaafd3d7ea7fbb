// SPDX-License-Identifier: MIT
/* The CPU executor's helper calls: the trampoline's own functions, compiled for the host. */
#include <errno.h>
#include <string.h>

#include "machine.h"
#include "trampoline/hash.h"
#include "trampoline/helpers.h"
#include "trampoline/ring.h"

#define ARG(m, index) ((m)->regs[BPF_REG_1 + (index)])

static void *pointer(uint64_t bits)
{
	return (void *)(uintptr_t)bits;
}

/* The map that argument @arg is the handle of, or -1 if that has stopped the probe. */
static int map_of(struct machine *m, const struct site *site, unsigned int arg)
{
	for_each_bit(i, site->args[arg].maps)
		if (ARG(m, arg).bits == MAP_HANDLE(i))
			return i;
	machine_stop(m, GPUMAP_STOP_NULL);
	return -1;
}

static uint64_t on_hash(struct machine *m, const struct helper *helper, int index,
			const void *bytes, const void *value)
{
	const struct map_def *map = &m->obj->maps.at[index];
	struct hash hash = { pointer(m->table->maps[index].data),
			     map->key_size,
			     map->value_size,
			     map->max_entries,
			     map->slots,
			     map->uses & USE_DELETE };
	struct hash_key key = { word_of(bytes, map->key_size, 0), bytes };

	if (helper->shape == SHAPE_LOOKUP)
		return (uintptr_t)hash_lookup(&hash, key);
	return hash_change(&hash, key, value, value ? ARG(m, 3).bits : 0);
}

static uint64_t on_array(struct machine *m, const struct helper *helper, int index,
			 const void *bytes, const void *value)
{
	const struct map_def *map = &m->obj->maps.at[index];
	struct gpumap_array array = { m->table->maps[index].data, map->value_size, map->max_entries,
				      map->threads, array_type(map) };
	uint32_t key = word_of(bytes, sizeof(key), 0);

	if (helper->shape == SHAPE_LOOKUP)
		return probe_lookup(&array, m->counters, key);
	return value ? probe_update(&array, m->counters, key, value, ARG(m, 3).bits) : -EINVAL;
}

static struct reg call_map(struct machine *m, const struct helper *helper, const struct site *site)
{
	int index = map_of(m, site, 0);
	const void *key, *value = NULL;
	const struct map_def *map;
	struct access access;
	uint64_t result;

	if (index < 0)
		return number(0);
	map = &m->obj->maps.at[index];
	access = key_access(site, map);
	key = machine_address(m, &access);
	access = arg_access(site, 2, map->value_size);
	if (!key || (helper->shape == SHAPE_UPDATE && !(value = machine_address(m, &access))))
		return number(0);
	result = (map->storage == STORAGE_HASH ? on_hash : on_array)(m, helper, index, key, value);
	if (helper->shape == SHAPE_LOOKUP && result)
		return (struct reg){ result, result, map->value_size };
	return number(result);
}

/* Where the @size bytes at argument @arg are. */
static void *bytes_at(struct machine *m, const struct site *site, unsigned int arg, uint64_t size)
{
	struct access access = arg_access(site, arg, 1);
	void *bytes = machine_address(m, &access);

	return bytes && size > reg_room(&ARG(m, arg), 0) ? machine_stop(m, GPUMAP_STOP_LIMIT) :
							   bytes;
}

static struct ring ring_of(const struct machine *m, int index)
{
	return (struct ring){ pointer(m->table->maps[index].data),
			      pointer(m->table->maps[index].state), m->obj->maps.at[index].slots };
}

static int call_output(struct machine *m, const struct helper *helper, const struct site *site)
{
	struct output_args args = helper_output_args(helper);
	uint64_t size = ARG(m, args.size).bits;
	int index = map_of(m, site, args.ring);
	const void *data = index < 0 ? NULL : bytes_at(m, site, args.data, size);
	struct ring ring;

	if (!data)
		return 0;
	ring = ring_of(m, index);
	return ring_output(&ring, data, size, largest_record(&m->obj->maps.at[index]), args.full);
}

static struct reg record_of(const struct machine *m, unsigned int frame)
{
	struct reg record = m->regs[REG(BPF_REG_10, frame)];

	record.bits = record.base;
	return record;
}

static void commit(struct machine *m, unsigned int frame, bool submit)
{
	const struct frame_use *record = &m->prog->frame[frame];
	struct ring ring = ring_of(m, record->ring);

	ring_commit(&ring, m->places[frame], submit ? pointer(record_of(m, frame).bits) : NULL,
		    record->size);
	m->places[frame] = RING_FULL;
}

void machine_abandon(struct machine *m, unsigned int frame)
{
	if (m->places[frame] == RING_FULL)
		return;
	commit(m, frame, false);
	gpumap_count(&m->counters->stops[m->prog->first_stop + m->prog->frame[frame].pc]
					[GPUMAP_STOP_LIMIT]);
}

static struct reg call_reserve(struct machine *m, unsigned int frame)
{
	const struct frame_use *record = &m->prog->frame[frame];
	struct ring ring = ring_of(m, record->ring);

	machine_abandon(m, frame);
	memset(m->stack[frame], 0, sizeof(m->stack[frame]));
	memset(&m->regs[SLOT_REG(frame, 0)], 0, FRAME_SLOTS * sizeof(struct reg));
	m->places[frame] = ring_reserve(&ring, record->size);
	return m->places[frame] == RING_FULL ? number(0) : record_of(m, frame);
}

static void call_finish_record(struct machine *m, const struct site *site, bool submit)
{
	for_each_bit(frame, site->args[0].frames & ~1U << m->prog->context_frame)
		if (ARG(m, 0).bits == record_of(m, frame).bits && m->places[frame] != RING_FULL)
			return commit(m, frame, submit);
	machine_stop(m, GPUMAP_STOP_NULL);
}

static int64_t call_print(struct machine *m, const struct helper *helper, const struct site *site)
{
	unsigned int count = helper->shape == SHAPE_PRINTK  ? 3 :
			     helper->shape == SHAPE_VPRINTK ? vprintk_count(site) :
							      0;
	struct probe_arg args[1 + GPUMAP_PRINT_ARGS] = { { ARG(m, 0).bits,
							   reg_room(&ARG(m, 0), 0) } };

	if (!bytes_at(m, site, 0, 1))
		return 0;
	if (helper->shape != SHAPE_PUTS && (uint32_t)ARG(m, 1).bits < args[0].room)
		args[0].room = (uint32_t)ARG(m, 1).bits;
	for (unsigned int i = 0; i < count; i++) {
		struct access item = vprintk_access(site, i);
		struct reg arg;

		if (helper->shape == SHAPE_PRINTK)
			arg = ARG(m, 2 + i);
		else if (!machine_load(m, &item, &arg))
			return 0;
		args[1 + i] = (struct probe_arg){ arg.bits, reg_room(&arg, 0) };
	}
	return probe_print(pointer(m->table->caller),
			   helper->shape == SHAPE_PUTS ? GPUMAP_OP_PUTS : GPUMAP_OP_PRINTK, args,
			   count);
}

/* There is no target here, so no address is good. */
static int64_t call_read(struct machine *m, const struct site *site)
{
	uint32_t size = ARG(m, 1).bits;
	void *to = bytes_at(m, site, 0, size);

	return to ? probe_read(to, size, NULL) : 0;
}

static void call_xyz(struct machine *m, const struct helper *helper, const struct site *site)
{
	for (unsigned int axis = 0; axis < 3; axis++) {
		struct access access = arg_access(site, axis, sizeof(uint64_t));

		if (!machine_store(m, &access, number(helper->cpu(axis))))
			return;
	}
}

struct reg machine_call(struct machine *m, const struct insn *insn, const struct site *site)
{
	const struct helper *helper = helper_find(insn->imm);

	switch (helper->shape) {
	case SHAPE_LOOKUP:
	case SHAPE_UPDATE:
	case SHAPE_DELETE:
		return call_map(m, helper, site);
	case SHAPE_PERF_OUTPUT:
	case SHAPE_RING_OUTPUT:
		return number(call_output(m, helper, site));
	case SHAPE_RESERVE:
		return call_reserve(m, insn->target);
	case SHAPE_SUBMIT:
	case SHAPE_DISCARD:
		call_finish_record(m, site, helper->shape == SHAPE_SUBMIT);
		break;
	case SHAPE_PRINTK:
	case SHAPE_VPRINTK:
	case SHAPE_PUTS:
		return number(call_print(m, helper, site));
	case SHAPE_READ:
		return number(call_read(m, site));
	case SHAPE_PID:
		return number(m->table->pid_tgid);
	case SHAPE_KTIME:
		return number((helper->takes_number ? ARG(m, 0).bits : gpumap_now()) +
			      m->table->clock_offset);
	case SHAPE_RANDOM:
		return number(
			probe_random((uint64_t)m->turns << 32 | (m->prog->first_stop + m->pc)));
	case SHAPE_SCALAR:
		return number(helper->cpu(ARG(m, 0).bits));
	case SHAPE_XYZ:
		call_xyz(m, helper, site);
		break;
	case SHAPE_EXIT:
		m->state = THREAD_ENDED;
		break;
	}
	return number(0);
}
