// SPDX-License-Identifier: MIT
/*
 * While the agent's work lasts, the program's threads stay out of the driver for a tenth of the time
 * that they have spent in it. With a full queue that costs them nothing, and otherwise their calls are short.
 */
#include <unistd.h>

#include "agent.h"
#include "fairness.h"

#define SHORTEST_TURN_NS (2 * NS_PER_MS)
#define LONGEST_TURN_NS (100 * NS_PER_MS)
#define TURN_TO_PAUSE 10
#define NAP_US 100

unsigned int threads_at_work;
static uint64_t turn_ns; /* that the program's calls have taken since the last pause */
static uint64_t pause_ends_ns;

static void forget_all(void)
{
	threads_at_work = 0;
}

static __attribute__((constructor)) void watch_forks(void)
{
	pthread_atfork(NULL, NULL, forget_all);
}

void own_work_begin(void)
{
	__atomic_fetch_add(&threads_at_work, 1, __ATOMIC_RELAXED);
}

void own_work_end(void)
{
	__atomic_fetch_sub(&threads_at_work, 1, __ATOMIC_RELAXED);
}

uint64_t await_pause_end(void)
{
	while (gpumap_clock_ns() < __atomic_load_n(&pause_ends_ns, __ATOMIC_RELAXED) &&
	       __atomic_load_n(&threads_at_work, __ATOMIC_RELAXED))
		usleep(NAP_US);
	return gpumap_clock_ns();
}

void pause_if_due(uint64_t called_ns)
{
	uint64_t now = gpumap_clock_ns();
	uint64_t turn = __atomic_add_fetch(&turn_ns, now - called_ns, __ATOMIC_RELAXED);

	if (turn < SHORTEST_TURN_NS)
		return;
	if (turn > LONGEST_TURN_NS)
		turn = LONGEST_TURN_NS;
	__atomic_store_n(&turn_ns, 0, __ATOMIC_RELAXED);
	__atomic_store_n(&pause_ends_ns, now + turn / TURN_TO_PAUSE, __ATOMIC_RELAXED);
}
