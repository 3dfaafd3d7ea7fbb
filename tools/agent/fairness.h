/* SPDX-License-Identifier: MIT */
/*
 * Lets the agent's own threads into the driver. A launch that finds the queue full waits with the
 * context's lock held, and the next launch has the lock again before any thread that waits for it has
 * woken up. So a program that keeps the GPU busy could keep them out for as long as it runs.
 */
#ifndef AGENT_FAIRNESS_H
#define AGENT_FAIRNESS_H

extern unsigned int threads_at_work;

/* Around a stretch in which a thread of the agent calls the driver. */
void own_work_begin(void);
void own_work_end(void);

void pause_if_due(void);

/* Before a thread of the program queues work. */
static inline void give_way(void)
{
	if (__atomic_load_n(&threads_at_work, __ATOMIC_ACQUIRE))
		pause_if_due();
}

#endif
