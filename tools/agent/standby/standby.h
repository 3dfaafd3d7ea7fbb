/* SPDX-License-Identifier: MIT */
/*
 * Standby: the agent sleeps in a service, and runners visit it.
 *
 * Nothing of the program's is ever changed, so that a visit can end at any time. Its modules and its
 * graphs stay as they are, and a kernel is probed inside by launching a patched copy in its place.
 * All hooks find that the runner wants nothing, except between visit_enter() and visit_leave().
 *
 * These calls are for the rest of the agent. They do nothing under `gpumap run -- CMD`.
 */
#ifndef AGENT_STANDBY_H
#define AGENT_STANDBY_H

#include "tools/agent/launch.h"
#include "tools/agent/load.h"

/* From before a launch to after it. */
struct passage {
	bool entered;
	bool is_new; /* the function has not been launched in this context before */
	void *function; /* the program's own */
	void *context;
	struct description description;
};

/* kernels.c. On standby: is there no visit, and has this kernel been noted for the next one? */
bool standby_sleeps_through(void *function, void *stream);
/* This may put a copy in @launch, which may be NULL. */
void standby_before(struct passage *passage, struct launch *launch, void *stream);
/* Has the driver refused a copy? Then @launch has the program's function again. */
bool standby_retry(const struct passage *passage, struct launch *launch, int result);
void standby_after(const struct passage *passage, int result);
/* The visit's context for any handle of the driver's, or NULL. */
struct context *standby_context(void *handle);

/* door.c. Is it on standby, and has the program started the driver? */
bool door_is_open(void);

/* sources.c. Passes on @result, that of the program's own load. */
int standby_loaded(const struct load *load, int result);
void standby_unloading(void *handle);
/* Only on standby. The driver has given @function for @kernel. */
void standby_derived(void *function, void *kernel);

/* visit.c. Around a call that may end the context @handle: a visit's own work waits meanwhile. */
void standby_hold(void);
void standby_ended(void *handle);
void standby_release(void);

/* gate.c. Lets a thread that launches nothing see the visit, if there is one, without waiting. */
bool visit_glance(void);
/* The same, but it waits out a quiet moment, and fails unless probes are on. */
bool visit_watch(void);
void visit_leave(void);
/* For a launch that cannot be probed. */
void visit_missed(void);
/* As load_ptx(), for a context that is in use. It ends in a quiet moment, unless it fails. */
int visit_load_ptx(const char *ptx, void **module);

#endif
