// SPDX-License-Identifier: MIT
#include <errno.h>
#include <unistd.h>

#include "ring.h"

/* Room is given back in steps of this many records, so that producers need not wait for a lull. */
#define BATCH 1024
#define PREFETCH_UNITS 128
#define SHORTEST_NAP_US 16
#define LONGEST_NAP_US 2048

/* Moves a record's words out of the ring, unless some are still on their way. */
static bool take_words(uint64_t *to, uint64_t *from, uint32_t size, bool all_there)
{
	uint32_t count = (size + GPUMAP_RING_UNIT - 1) / GPUMAP_RING_UNIT * 2;

	for (uint32_t i = 0; i < count; i++) {
		uint64_t word = __atomic_load_n(&from[i], __ATOMIC_RELAXED);

		if (!word && !all_there)
			return false;
		to[i] = word ^ GPUMAP_RING_SALT;
	}
	for (uint32_t i = 0; i < count; i++)
		__atomic_store_n(&from[i], 0, __ATOMIC_RELAXED);
	return true;
}

static uint32_t drain_batch(struct ring_reader *ring)
{
	struct gpumap_ring *shared = gpumap_buf_ptr(ring->buf);
	uint64_t(*data)[2] = (void *)((char *)shared + GPUMAP_RING_DATA(ring->units));
	_Alignas(GPUMAP_RING_UNIT) uint64_t record[GPUMAP_RING_MAX_RECORD / 8];
	uint64_t tail = ring->tail;
	uint32_t count, delivered = 0;

	for (count = 0; count < BATCH; count++) {
		uint64_t place = tail & (ring->units - 1);
		uint32_t mark = __atomic_load_n(&shared->marks[place], __ATOMIC_ACQUIRE);
		uint32_t size = mark % GPUMAP_RING_SUBMITTED;

		if (!mark || size > GPUMAP_RING_MAX_RECORD)
			break;
		if (!(mark & GPUMAP_RING_DISCARDED)) {
			/* The hardware's prefetcher stops at each page's end. */
			__builtin_prefetch(data[place + PREFETCH_UNITS], 1);
			__builtin_prefetch(&shared->marks[place] + PREFETCH_UNITS, 1);
			if (!take_words(record, data[place], size, mark & GPUMAP_RING_FENCED))
				break;
			ring->fn(ring->arg, record, size);
			delivered++;
		}
		__atomic_store_n(&shared->marks[place], 0, __ATOMIC_RELAXED);
		tail += GPUMAP_RING_UNITS(size);
	}
	if (count) {
		ring->tail = tail;
		__atomic_store_n(&shared->tail, tail, __ATOMIC_RELEASE);
		__atomic_store_n(&ring->delivered, ring->delivered + delivered, __ATOMIC_RELEASE);
	}
	return count;
}

static void *consume(void *arg)
{
	struct ring_reader *ring = arg;
	unsigned int nap = 0;

	while (!__atomic_load_n(&ring->stopping, __ATOMIC_ACQUIRE)) {
		if (drain_batch(ring)) {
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

int ring_open(struct ring_reader *ring, uint32_t units, const struct gpumap_buf_opts *opts,
	      event_fn fn, void *arg)
{
	*ring = (struct ring_reader){ .units = units, .fn = fn, .arg = arg };
	if (gpumap_buf_alloc(GPUMAP_RING_DATA(units) + (uint64_t)units * GPUMAP_RING_UNIT +
				     GPUMAP_RING_MAX_RECORD,
			     opts, &ring->buf) ||
	    gpumap_buf_alloc(sizeof(struct gpumap_ring_state), opts, &ring->state))
		return fail("%s", gpumap_last_error());
	errno = pthread_create(&ring->thread, NULL, consume, ring);
	ring->running = !errno;
	return ring->running ? 0 : fail("cannot start a thread: %m");
}

void ring_stop(struct ring_reader *ring)
{
	__atomic_store_n(&ring->stopping, true, __ATOMIC_RELEASE);
	if (ring->running)
		pthread_join(ring->thread, NULL);
	ring->running = false;
}

void ring_close(struct ring_reader *ring)
{
	ring_stop(ring);
	gpumap_buf_free(ring->buf);
	gpumap_buf_free(ring->state);
}

uint64_t ring_dropped(const struct ring_reader *ring)
{
	const struct gpumap_ring_state *state = gpumap_buf_ptr(ring->state);

	return __atomic_load_n(&state->dropped, __ATOMIC_RELAXED);
}
