/* SPDX-License-Identifier: MIT */
/* What interp.c and interp_call.c share. */
#ifndef BPF_MACHINE_H
#define BPF_MACHINE_H

#include "access.h"
#include "helper.h"
#include "insn.h"
#include "interp.h"

struct reg {
	uint64_t bits;
	uint64_t base;
	uint64_t size; /* of the object at @base; 0 if this is no pointer */
};

enum state {
	RUNNING,
	RETURNED,
	THREAD_ENDED,
};

/* One context is run by one host thread, so even atomics are a plain load and store. */
struct machine {
	const struct object *obj;
	const struct program *prog;
	const struct gpumap_table *table;
	struct gpumap_counters *counters;
	enum state state;
	size_t pc;
	uint32_t turns;
	uint64_t looping_since;
	uint64_t places[MAX_FRAMES]; /* in its ring, of each record that is reserved */
	struct reg regs[REG_COUNT(MAX_FRAMES)]; /* of a slot, only the bounds are here */
	uint64_t stack[MAX_FRAMES][FRAME_SLOTS];
};

static inline struct reg number(uint64_t bits)
{
	return (struct reg){ .bits = bits };
}

/* interp.c. Those that take an access give NULL or false if it has stopped the probe. */
void *machine_stop(struct machine *m, enum gpumap_stop why);
uint64_t reg_room(const struct reg *reg, int64_t off);
void *machine_address(struct machine *m, const struct access *access);
bool machine_load(struct machine *m, const struct access *access, struct reg *value);
bool machine_store(struct machine *m, const struct access *access, struct reg value);

/* interp_call.c */
struct reg machine_call(struct machine *m, const struct insn *insn, const struct site *site);
/* Discards the record of @frame if it is still reserved, and counts that. */
void machine_abandon(struct machine *m, unsigned int frame);

#endif
