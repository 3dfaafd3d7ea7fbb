// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <unistd.h>

#include "ring_launches.h"

/* Room is given back in steps of about this much, so that producers need not wait for a lull. */
#define BATCH_UNITS 4096
#define PREFETCH_UNITS 512
#define SHORTEST_NAP_US 16
#define LONGEST_NAP_US 2048
/* A launch that is being held back may have this many times the events that its ring holds. */
#define HELD_RINGS 16

/*
 * Takes the records from @place on that have the same mark, and returns how many. Their places do not
 * depend on what is read, so the reads overlap.
 */
static uint32_t drain_run(const struct ring_reader *ring, struct gpumap_ring *shared,
			  uint32_t place, uint32_t mark)
{
	const char(*data)[GPUMAP_RING_UNIT] =
		(const void *)((char *)shared + GPUMAP_RING_DATA(ring->units));
	uint32_t size = mark % GPUMAP_RING_SUBMITTED, units = GPUMAP_RING_UNITS(size), count = 0;
	uint32_t end = ring->units - place < BATCH_UNITS ? ring->units : place + BATCH_UNITS;

	do {
		/* The hardware's prefetcher stops at each page's end. */
		__builtin_prefetch(data[place + PREFETCH_UNITS]);
		__builtin_prefetch(&shared->marks[place] + PREFETCH_UNITS);
		if (mark & GPUMAP_RING_SUBMITTED)
			ring->fn(ring->arg, data[place], size);
		__atomic_store_n(&shared->marks[place], 0, __ATOMIC_RELAXED);
		place += units;
		count++;
	} while (place < end && __atomic_load_n(&shared->marks[place], __ATOMIC_ACQUIRE) == mark);
	return count;
}

static bool drain_batch(struct ring_reader *ring)
{
	struct gpumap_ring *shared = gpumap_buf_ptr(ring->buf);
	uint64_t tail = ring->tail, delivered = ring->delivered;

	while (tail - ring->tail < BATCH_UNITS) {
		uint32_t place = tail & (ring->units - 1), count;
		uint32_t mark = __atomic_load_n(&shared->marks[place], __ATOMIC_ACQUIRE);
		uint32_t size = mark % GPUMAP_RING_SUBMITTED;

		if (!mark || size > GPUMAP_RING_MAX_RECORD)
			break;
		count = drain_run(ring, shared, place, mark);
		tail += (uint64_t)count * GPUMAP_RING_UNITS(size);
		delivered += mark & GPUMAP_RING_SUBMITTED ? count : 0;
	}
	if (tail == ring->tail)
		return false;
	ring->tail = tail;
	__atomic_store_n(&shared->tail, tail, __ATOMIC_RELEASE);
	__atomic_store_n(&ring->delivered, delivered, __ATOMIC_RELEASE);
	return true;
}

static void *consume(void *arg)
{
	struct ring_reader *ring = arg;
	unsigned int nap = 0;

	while (!__atomic_load_n(&ring->stopping, __ATOMIC_ACQUIRE)) {
		if (!(ring->hold && hold_is_full(ring->hold)) && drain_batch(ring)) {
			nap = 0;
			continue;
		}
		if (!nap)
			ring->fn(ring->arg, NULL, 0);
		nap = !nap ? SHORTEST_NAP_US : nap < LONGEST_NAP_US ? 2 * nap : nap;
		usleep(nap);
	}
	/* One lap at most, for a process that has outlived the target may still be producing. */
	for (uint64_t end = ring->tail + ring->units; ring->tail < end && drain_batch(ring);)
		;
	ring->fn(ring->arg, NULL, 0);
	return NULL;
}

static void hold_launches(struct ring_reader *ring)
{
	ring->hold = xcalloc(1, sizeof(*ring->hold));
	ring->hold->fn = ring->fn;
	ring->hold->arg = ring->arg;
	ring->hold->most_bytes = (size_t)ring->units * GPUMAP_RING_UNIT * HELD_RINGS;
	ring->fn = hold_take;
	ring->arg = ring->hold;
	((struct gpumap_ring_state *)gpumap_buf_ptr(ring->state))->whole_launches = 1;
}

int ring_open(struct ring_reader *ring, uint32_t units, bool whole_launches,
	      const struct gpumap_buf_opts *opts, event_fn fn, void *arg)
{
	uint64_t size = GPUMAP_RING_DATA(units) + (uint64_t)units * GPUMAP_RING_UNIT +
			GPUMAP_RING_MAX_RECORD;
	int err;

	*ring = (struct ring_reader){ .units = units, .fn = fn, .arg = arg };
	err = gpumap_buf_alloc(size, opts, &ring->buf);
	if (!err)
		err = gpumap_buf_alloc(sizeof(struct gpumap_ring_state), opts, &ring->state);
	if (!err && whole_launches)
		hold_launches(ring);
	if (!err)
		err = gpumap_thread_start(&ring->thread, "gpumap-ring", consume, ring);
	ring->running = !err;
	return err;
}

static void ring_stop(struct ring_reader *ring)
{
	__atomic_store_n(&ring->stopping, true, __ATOMIC_RELEASE);
	if (ring->running)
		pthread_join(ring->thread, NULL);
	ring->running = false;
}

void ring_finish(struct ring_reader *ring, struct ring_counts *counts)
{
	const struct gpumap_ring_state *state = gpumap_buf_ptr(ring->state);
	const struct ring_counts *held = ring->hold ? &ring->hold->counts : NULL;
	uint64_t dropped, ends_dropped, unended;

	ring_stop(ring);
	dropped = __atomic_load_n(&state->dropped, __ATOMIC_RELAXED);
	ends_dropped = __atomic_load_n(&state->ends_dropped, __ATOMIC_RELAXED);
	counts->dropped += dropped;
	if (!held) {
		counts->delivered += ring->delivered;
		return;
	}
	hold_finish(ring->hold, dropped || ends_dropped);
	counts->delivered += held->delivered;
	counts->dropped += held->dropped;
	counts->stopped |= dropped || ends_dropped;
	unended = ring->hold->unended < ends_dropped ? ring->hold->unended : ends_dropped;
	counts->launches += held->launches + unended;
	counts->launches_dropped += ends_dropped - unended;
	counts->stopped_in = counts->stopped_in ?: held->stopped_in;
}

void ring_close(struct ring_reader *ring)
{
	ring_stop(ring);
	free(ring->hold);
	gpumap_buf_free(ring->buf);
	gpumap_buf_free(ring->state);
}
