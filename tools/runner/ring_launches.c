// SPDX-License-Identifier: MIT
/*
 * Launches on several streams send their events mixed, and a tag on each sorts them out. The ring
 * takes nothing after its first drop, so a launch whose end is in it has all its events there too,
 * and one replay of a graph can never make up for what another lost.
 *
 * The probe that marks an end runs outside the kernel and does not know its gpu_launch_id(). So an
 * end releases the oldest whole launch of the same kernel and size.
 */
#include <stdlib.h>
#include <string.h>

#include "ring_launches.h"

/* Far more than a GPU runs at once. Those past it have had no end, as in a conditional node. */
#define MOST_HELD 1024

struct held_launch {
	struct gpu_launch_tag tag;
	uint32_t size; /* of each event */
	size_t count;
	char *events;
};

/* Keeps each event aligned as it was in the ring. */
static size_t stride_of(const struct held_launch *launch)
{
	return (size_t)GPUMAP_RING_UNITS(launch->size) * GPUMAP_RING_UNIT;
}

static bool is_whole(const struct held_launch *launch)
{
	return launch->count >= launch->tag.events;
}

static bool is_like(const struct held_launch *launch, const struct gpu_launch_tag *tag)
{
	return launch->tag.kernel == tag->kernel && launch->tag.events == tag->events;
}

static void release(struct launch_hold *hold, struct held_launch *launch, bool deliver)
{
	for (size_t i = 0; deliver && i < launch->count; i++)
		hold->fn(hold->arg, launch->events + i * stride_of(launch), launch->size);
	*(deliver ? &hold->counts.delivered : &hold->counts.dropped) += launch->count;
	hold->bytes -= launch->count * stride_of(launch);
	free(launch->events);
	memmove(launch, launch + 1,
		(hold->held.at + --hold->held.count - launch) * sizeof(*launch));
}

static void take_end(struct launch_hold *hold, const struct gpu_launch_tag *tag)
{
	hold->counts.launches++;
	vec_for_each(launch, hold->held)
		if (is_like(launch, tag) && is_whole(launch))
			return release(hold, launch, tag->wanted);
	hold->unended -= !!hold->unended;
}

static struct held_launch *launch_of(struct launch_hold *hold, const struct gpu_launch_tag *tag,
				     uint32_t size)
{
	struct held_launch *launch;

	for (size_t i = hold->held.count; i--;) {
		launch = &hold->held.at[i];
		if (launch->tag.launch == tag->launch && is_like(launch, tag) &&
		    launch->size == size && !is_whole(launch))
			return launch;
	}
	launch = vec_push(hold->held);
	*launch = (struct held_launch){ .tag = *tag, .size = size };
	return launch;
}

bool hold_is_full(const struct launch_hold *hold)
{
	return hold->bytes > hold->most_bytes;
}

static void take_event(struct launch_hold *hold, const struct gpu_launch_tag *tag, uint32_t size)
{
	struct held_launch *launch = launch_of(hold, tag, size);

	launch->events = xgrow(launch->events, launch->count, stride_of(launch));
	memcpy(launch->events + launch->count++ * stride_of(launch), tag + 1, size);
	hold->bytes += stride_of(launch);
	while (hold->held.count > MOST_HELD || (hold_is_full(hold) && is_whole(hold->held.at))) {
		hold->unended += is_whole(hold->held.at);
		release(hold, hold->held.at, is_whole(hold->held.at));
	}
}

void hold_take(void *arg, const void *data, uint32_t size)
{
	struct launch_hold *hold = arg;

	if (!data)
		hold->fn(hold->arg, NULL, 0);
	else if (size > sizeof(struct gpu_launch_tag))
		take_event(hold, data, size - sizeof(struct gpu_launch_tag));
	else if (size == sizeof(struct gpu_launch_tag))
		take_end(hold, data);
	else
		hold->counts.dropped++;
}

/*
 * A whole launch whose end was dropped goes too, since its launchret/ probe was told that it would.
 * A kernel/ probe runs hundreds of launches later, so there it stays.
 */
void hold_finish(struct launch_hold *hold, bool stopped)
{
	while (hold->held.count) {
		bool deliver = (!stopped || hold->ends_are_late) && is_whole(hold->held.at);

		if (stopped && !deliver && !hold->counts.stopped_in)
			hold->counts.stopped_in = hold->held.at->tag.kernel;
		hold->unended += deliver;
		release(hold, hold->held.at, deliver);
	}
	free(hold->held.at);
	hold->fn(hold->arg, NULL, 0);
}
