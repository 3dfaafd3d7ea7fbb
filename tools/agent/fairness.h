/* SPDX-License-Identifier: MIT */
/*
 * Lets the agent's own threads into the driver. A launch that finds the queue full waits with the
 * context's lock held, and the next launch has the lock again before any thread that waits for it has
 * woken up. So a program that keeps the GPU busy could keep them out for as long as it runs.
 */
#ifndef AGENT_FAIRNESS_H
#define AGENT_FAIRNESS_H

#include <stdint.h>

extern unsigned int threads_at_work;

/* Around a stretch in which a thread of the agent calls the driver. */
void own_work_begin(void);
void own_work_end(void);

/* Returns the time. */
uint64_t await_pause_end(void);
/* Starts a pause, if the call that has just returned has used up the program's turn. */
void pause_if_due(uint64_t called_ns);

/* Makes @call, by which the program queues work. A host probe's timing belongs inside it. */
#define GIVING_WAY(call)                                                                    \
	({                                                                                  \
		uint64_t called_ns_ = __atomic_load_n(&threads_at_work, __ATOMIC_RELAXED) ? \
					      await_pause_end() :                           \
					      0;                                            \
		int given_ = (call);                                                        \
                                                                                            \
		if (called_ns_)                                                             \
			pause_if_due(called_ns_);                                           \
		given_;                                                                     \
	})

#endif
