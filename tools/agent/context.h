/* SPDX-License-Identifier: MIT */
/* What the agent keeps for each CUDA context. A green one counts as its device's primary one. */
#ifndef AGENT_CONTEXT_H
#define AGENT_CONTEXT_H

#include "agent.h"

#define ORDER_TURNS 256

/* For origin/order.c. */
struct order {
	struct kind_turn {
		pthread_mutex_t lock;
		unsigned int sleepers;
		bool is_stuck; /* its holder has been waited for in vain */
	} turns[ORDER_TURNS];
	unsigned int launching; /* threads; for a moment, also each that is then kept back */
	unsigned int gone_ahead; /* those of them that have not waited to be let go */
	uint64_t held_until_ns; /* while a thread keeps new launches back for a mark; otherwise 0 */
	bool is_drained; /* that thread has seen the earlier launches end */
	unsigned int unmarked; /* launches since the last */
	pthread_mutex_t lock; /* for numbering a mark and writing it into the journal */
	uint64_t marks;
	void *mark; /* the launcher's kernel; NULL unless a probe asks for a launch's origin */
};

struct context {
	struct gpumap_context id;
	bool broken; /* its probes are off, and the runner has been told */
	/* Held to publish it, read its clock or end it. Only its holder takes it off the list. */
	pthread_mutex_t lock;
	struct binding binding;
	void *launcher;
	void *before, *after; /* the launcher's kernels; NULL without launch probes */
	struct order order;
	struct context *next;
};

/*
 * context.c. The lock covers the list of contexts, and tables.c. It is not held while waiting for
 * kernels, but a context's own may be. So no thread waits for that of a context that it is not using.
 */
void contexts_lock(void);
void contexts_unlock(void);
struct context *contexts_first(void);

/*
 * The thread's context, or NULL if probes cannot run there. The first call sets it up, which waits
 * for its kernels. So that call must come before any is launched.
 */
struct context *context_current(void);
/* The same for any handle of the driver's. */
struct context *context_of(void *handle);
/* For a visit's thread, since on standby those two set nothing up. As context_current(). */
struct context *context_adopt(void);
/* For that thread too, in a quiet moment: takes out of every context all that is ours. */
void contexts_drop(void);
/* The one whose launcher @function belongs to, or NULL. */
struct context *context_of_launcher(void *function);
/* To be called before work with probes is launched in it. */
void context_prepare(struct context *context);
/* From now on, a handle may stand for another context. */
void contexts_expire(void);
/* Locks the one that has @handle, if any. */
struct context *context_hold(void *handle);
/* Lets go of @held, and locks the next that is free. NULL stands for both ends of the list. */
struct context *context_hold_next(struct context *held);
/* After a call that may have ended some. Lets go of @held, if any, which may be known @destroyed. */
void contexts_sweep(struct context *held, bool destroyed);
/* A launch has gone by unseen, so a set-up could wait for its kernel. None is made from now on. */
void contexts_give_up(void);

/*
 * tables.c. For the current context: fills the library of @kernel, whose name is @name. With no
 * @kernel, it fills all that have the name, and with no name either, all.
 */
void tables_fill(struct context *context, const char *name, void *kernel);
bool tables_have(const struct context *context, uint64_t address);
/* Makes all tables zero, or fills them again. No kernel that reads one may be running. */
void tables_switch(bool on);
bool tables_are_on(void);
void tables_forget(const struct context *context);

/* publish.c. From now on, publishes at an interval, and flushes when the process ends. */
void publisher_start(void);
/* Until it is started again. */
void publisher_stop(void);
/* Is the process ending under kernels, which the driver will not wait for, but the publisher does? */
bool publisher_is_stuck(void);
/* With the context's lock: reads the GPU's clock, and reports it if that fails. */
void publisher_read_clock(struct context *context, bool before_launch);
/* With that lock: publishes the maps, after waiting for all kernels if they are to be @exact. */
void publisher_publish(struct context *context, bool exact);

/* window.c */
void window_forget(const struct context *context);

#endif
