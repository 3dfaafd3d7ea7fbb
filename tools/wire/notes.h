/* SPDX-License-Identifier: MIT */
/*
 * How kernels are timed from inside. A kernel only leaves notes, in device memory, and waits for
 * none of them: its first thread notes the start, and each warp its end. Now and then a kernel of the
 * launcher's, the collector, finds the launches whose threads have all ended, and runs the kernel/
 * probes for them.
 *
 * A launch's notes are in the slot of its %gridid. If a slot is used again before it has been
 * collected, the sums show it, and the time is not trusted. A graph's node keeps its %gridid, so the
 * collector runs before each replay.
 */
#ifndef WIRE_NOTES_H
#define WIRE_NOTES_H

#include <stdbool.h>
#include <stdint.h>

#define NOTE_SLOTS 32768
#define NOTE_SHARDS 32 /* atomics on one address are made in turn */

struct start_note {
	uint64_t started; /* %globaltimer; whoever makes it 0 has collected the slot */
	uint64_t kernel;
	uint32_t grid[3], block[3]; /* as in struct gpu_ctx */
	uint64_t programs; /* those to run, as in struct kernel_probes */
	uint64_t launch; /* %gridid */
	uint64_t threads; /* a sum */
};

struct end_note {
	uint64_t latest; /* %globaltimer */
	uint64_t threads; /* a sum */
};

struct notes {
	uint64_t runs[NOTE_SLOTS]; /* a sum of %gridid << 32 | 1 */
	struct start_note starts[NOTE_SLOTS];
	struct end_note ends[NOTE_SHARDS][NOTE_SLOTS];
};

#define NOTES_SYMBOL "__gpumap_notes"
#define COLLECTOR "__gpumap_collect"
#define COLLECTOR_BLOCK 128

/* The collector's one parameter. */
struct collection {
	uint64_t lost; /* the address of a count of launches whose notes others have overwritten */
	uint64_t is_last; /* no kernel runs, so a launch that lacks threads will not get them */
	uint64_t records; /* as in struct mark_block */
};

struct binding;

/* Finds the collector and the notes in the launcher's @module, if it has them. Gives a CUresult. */
int notes_open(struct binding *binding, void *module);
/* Launches it on @stream, in the current context. Gives a CUresult. */
int notes_collect(const struct binding *binding, void *stream, bool is_last);
/* The same on a stream of its own. It waits only a moment, since on a full GPU it cannot start. */
int notes_collect_aside(struct binding *binding);

#endif
