/* SPDX-License-Identifier: MIT */
/*
 * What the translator's files share. In the PTX, register or stack slot N is %gm_rN, and its bounds
 * are the base %gm_bN and the size %gm_nN. They are always kept up; the JIT drops what is unused.
 *
 * Scratch: %gm_t0 is a value and %gm_t1 an address; %gm_t2 to %gm_t4, the 32-bit %gm_w0 to %gm_w2
 * and the predicate %gm_p last for a few instructions.
 */
#ifndef BPF_EMITTER_H
#define BPF_EMITTER_H

#include "access.h"
#include "emit.h"
#include "helper.h"
#include "insn.h"
#include "tools/image/ptx.h"

struct emitter {
	FILE *out;
	const struct object *obj;
	const struct program *prog;
	ptrdiff_t index; /* of the program */
	size_t pc;
	unsigned int labels;
	uint32_t spilled; /* frames that some helper reads from memory */
	size_t guard; /* the word of the table that shows whether it has been filled */
	bool at_site; /* the code is for one access, and goes in line */
	struct tallies *tallies; /* or NULL */
	bool needs_table;
	bool can_stop;
	bool can_exit;
};

/* emit.c. Writes a line. In @fmt, "#r1" stands for "%gm_r1", to keep the formats legible. */
void put(struct emitter *e, const char *fmt, ...) __printf(2, 3);
void put_constant(struct emitter *e, const char *reg, uint64_t value);
/* Gives register @to the bounds of @from, or none if that is -1. */
void put_bounds(struct emitter *e, int to, int from);
/* Stops the probe if %gm_p is set, and counts that against the current instruction. */
void put_stop_if(struct emitter *e, enum gpumap_stop why);
size_t stop_offset(const struct emitter *e, size_t pc, enum gpumap_stop why);
void put_table_load(struct emitter *e, const char *reg, size_t offset);
void put_counters(struct emitter *e, const char *reg);

/* Returns the whole block, to be freed. Where @deferred, if given, says so, it goes to DEFER_LABEL. */
char *emit_block(struct emitter *e, const bool *deferred);

/* emit_alu.c */
void emit_alu(struct emitter *e, const struct insn *insn, const struct site *site);
void emit_jump(struct emitter *e, const struct insn *insn, const struct site *site);

/* emit_frame.c */
void emit_frames(struct emitter *e);
void emit_clear_frame(struct emitter *e, unsigned int frame);
/* Passes the context's `keep` on to the thread's next probe. */
void emit_keep(struct emitter *e);
bool in_registers(const struct emitter *e, const struct access *access, unsigned int *frame,
		  unsigned int *offset);
/* For a helper that reads through a pointer: moves the frame from there up into memory. */
void emit_spill(struct emitter *e, const struct access *access);
void emit_spill_frame(struct emitter *e, unsigned int frame, unsigned int offset);

/* emit_memory.c */
void emit_memory(struct emitter *e, const struct insn *insn, const struct site *site);
/* Checks @access unless it is proved, and leaves its address in %gm_t1. */
void emit_address(struct emitter *e, const struct access *access);
/* The same for as many bytes as the register @size says. */
void emit_bytes(struct emitter *e, const struct access *access, unsigned int size);
/* To and from %gm_t0. A store to a slot takes the bounds of the register @bounds, or -1. */
void emit_load(struct emitter *e, const struct access *access);
void emit_store(struct emitter *e, const struct access *access, int bounds);

/* emit_map.c. Calls leave their result in %gm_ret. */
/* Moves @reg on to the warp's own among @shards, which are @stride apart. */
void put_shard(struct emitter *e, const char *reg, uint32_t shards, uint64_t stride);
void put_map_address(struct emitter *e, const char *reg, unsigned int index);
void emit_map_call(struct emitter *e, const struct helper *helper, const struct site *site);
void emit_output(struct emitter *e, const struct helper *helper, const struct site *site);
void emit_reserve(struct emitter *e, unsigned int frame);
void emit_finish_record(struct emitter *e, const struct site *site, bool submit);
/* Discards the record of @frame if it is still reserved, and counts that. */
void emit_abandon(struct emitter *e, unsigned int frame);

/* emit_call.c */
void emit_call(struct emitter *e, const struct insn *insn, const struct site *site);

/* snippet.c. Pastes the body of one of trampoline/snippets.c's snippets, or a whole function. */
void put_snippet(FILE *out, const char *name);

/* emit_count.c. Sets a cell's @mark in the map @index, whose address is in %gm_ret. */
void emit_mark(struct emitter *e, unsigned int index, uint64_t mark);
/* An add of one step or none, whose @access is to one known word of a summed map, at %gm_t1. */
void emit_count(struct emitter *e, const struct insn *insn, const struct site *site,
		const struct access *access);

#endif
