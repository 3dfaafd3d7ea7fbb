// SPDX-License-Identifier: MIT
/*
 * While the agent's work lasts, the program's threads stay out of the driver for a tenth of the time.
 * With a full queue that costs them nothing. Work that is not held up is mostly over before a pause.
 */
#include <unistd.h>

#include "agent.h"
#include "fairness.h"

#define SHORTEST_TURN_NS (2 * NS_PER_MS)
#define LONGEST_TURN_NS (100 * NS_PER_MS)
#define TURN_TO_PAUSE 10
#define NAP_US 100

unsigned int threads_at_work;
static uint64_t turn_starts_ns; /* the program's; in the future during a pause */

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
	__atomic_store_n(&turn_starts_ns, gpumap_clock_ns(), __ATOMIC_RELAXED);
	__atomic_fetch_add(&threads_at_work, 1, __ATOMIC_RELEASE);
}

void own_work_end(void)
{
	__atomic_fetch_sub(&threads_at_work, 1, __ATOMIC_RELAXED);
}

void pause_if_due(void)
{
	uint64_t starts = __atomic_load_n(&turn_starts_ns, __ATOMIC_RELAXED);
	uint64_t now = gpumap_clock_ns(), turn = now - starts;

	if (now >= starts + SHORTEST_TURN_NS) {
		starts = now + (turn < LONGEST_TURN_NS ? turn : LONGEST_TURN_NS) / TURN_TO_PAUSE;
		__atomic_store_n(&turn_starts_ns, starts, __ATOMIC_RELAXED);
	}
	while (gpumap_clock_ns() < starts && __atomic_load_n(&threads_at_work, __ATOMIC_RELAXED))
		usleep(NAP_US);
}
