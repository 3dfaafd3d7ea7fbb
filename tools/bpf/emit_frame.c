// SPDX-License-Identifier: MIT
/*
 * Keeps a program's frames. The JIT leaves local memory as it is, so a frame whose accesses all have
 * a fixed place is kept in registers here. Only its used top exists: below that, check.c has seen
 * that nothing reaches.
 */
#include "emitter.h"

static void put_slot(struct emitter *e, unsigned int frame, unsigned int offset, const char *value)
{
	const struct frame_use *use = &e->prog->frame[frame];

	put(e, "mov.b64 #r%u, %s;", SLOT_REG(frame, offset), value);
	if (use->in_memory)
		put(e, "st.local.b64 [__gpumap_frame%u+%u], #r%u;", frame, offset - use->lowest,
		    SLOT_REG(frame, offset));
	put_bounds(e, SLOT_REG(frame, offset), -1);
}

void emit_clear_frame(struct emitter *e, unsigned int frame)
{
	for (unsigned int offset = e->prog->frame[frame].lowest; offset < FRAME_SIZE; offset += 8)
		put_slot(e, frame, offset, "0");
}

static bool uses_word_at(const struct emitter *e, unsigned int offset)
{
	return e->prog->context_words >> (offset - CONTEXT_FLOOR) / 8 & 1;
}

static void emit_context(struct emitter *e, unsigned int frame)
{
	for (unsigned int offset = e->prog->frame[frame].lowest; offset < FRAME_SIZE; offset += 8) {
		if (!uses_word_at(e, offset))
			continue;
		put(e, "mov.b64 #t0, #ctx%zu;", (offset - CONTEXT_FLOOR) / 8);
		put_slot(e, frame, offset, "#t0");
	}
	put(e, "mov.b64 #r1, #b%u;", REG(BPF_REG_10, frame));
	put_bounds(e, BPF_REG_1, REG(BPF_REG_10, frame));
}

static void emit_frame(struct emitter *e, unsigned int frame)
{
	const struct frame_use *use = &e->prog->frame[frame];
	unsigned int size = use->lowest < FRAME_SIZE ? FRAME_SIZE - use->lowest : 8;
	unsigned int fp = REG(BPF_REG_10, frame), room = FRAME_SIZE - use->floor;

	for (unsigned int reg = REG(BPF_REG_6, frame); reg < fp; reg++) {
		put(e, "mov.b64 #r%u, 0;", reg);
		put_bounds(e, reg, -1);
	}
	/* The JIT reserves local memory even if it is unused, and anew for each copy of the probe. */
	if (use->in_memory || e->spilled & 1U << frame) {
		put(e, ".local .align 8 .b8 __gpumap_frame%u[%u];", frame, size);
		put(e, "cvta.local.u64 #t0, __gpumap_frame%u; add.u64 #r%u, #t0, %u;", frame, fp,
		    size);
	} else {
		put(e, "mov.b64 #r%u, %u;", fp, 2 * FRAME_SIZE * (frame + 1));
	}
	put(e, "sub.u64 #b%u, #r%u, %u; mov.b64 #n%u, %u;", fp, fp, room, fp, room);
	if (frame == e->prog->context_frame)
		emit_context(e, frame);
	else
		emit_clear_frame(e, frame);
	if (frame > e->prog->context_frame)
		put(e, "mov.b64 #place%u, -1;", frame);
}

void emit_frames(struct emitter *e)
{
	for (unsigned int frame = 0; frame < e->prog->frames; frame++)
		emit_frame(e, frame);
}

void emit_keep(struct emitter *e)
{
	unsigned int frame = e->prog->context_frame;
	const struct frame_use *use = &e->prog->frame[frame];

	for (size_t i = 0; i < GPU_KEEP_WORDS; i++) {
		size_t word = offsetof(struct gpu_ctx, keep[i]) / 8;
		unsigned int offset = CONTEXT_FLOOR + 8 * word;

		if (!(e->prog->changed_words >> word & 1))
			continue;
		if (use->in_memory)
			put(e, "ld.local.b64 #ctx%zu, [__gpumap_frame%u+%u];", word, frame,
			    offset - use->lowest);
		else
			put(e, "mov.b64 #ctx%zu, #r%u;", word, SLOT_REG(frame, offset));
	}
}

bool in_registers(const struct emitter *e, const struct access *access, unsigned int *frame,
		  unsigned int *offset)
{
	return access_is_fixed(access, frame, offset) && !e->prog->frame[*frame].in_memory;
}

void emit_spill_frame(struct emitter *e, unsigned int frame, unsigned int offset)
{
	const struct frame_use *use = &e->prog->frame[frame];

	e->spilled |= 1U << frame;
	for (offset &= ~7U; !use->in_memory && offset < FRAME_SIZE; offset += 8)
		if (frame != e->prog->context_frame || uses_word_at(e, offset))
			put(e, "st.local.b64 [__gpumap_frame%u+%u], #r%u;", frame,
			    offset - use->lowest, SLOT_REG(frame, offset));
}

void emit_spill(struct emitter *e, const struct access *access)
{
	unsigned int frame, offset;

	if (access_is_fixed(access, &frame, &offset))
		emit_spill_frame(e, frame, offset);
}
