/* SPDX-License-Identifier: MIT */
/* The probes that run in the runner. To the maps, they are one more context. */
#ifndef RUNNER_HOST_H
#define RUNNER_HOST_H

#include "runner.h"

/* Starts them, if there are any and they have not been. To be called before a context is added. */
int host_start(struct runner *runner);
/* Makes a journal for process @pid, and returns an fd of it, to be closed. */
int host_add_journal(struct runner *runner, pid_t pid);
/* For a GPU's context that has a ring of finished kernels. Its buffers must last until the second. */
void host_add_context(struct runner *runner, const struct context *context);
void host_retire_context(struct runner *runner, const struct context *context);
/* Once all such contexts have been retired. Takes in the rest, and tells what was missed. */
void host_finish(struct runner *runner);

#endif
