/* SPDX-License-Identifier: MIT */
/* Starts the program to be probed, with the agent in it, and passes signals on to it. */
#ifndef CLI_TARGET_H
#define CLI_TARGET_H

#include "processes.h"
#include "tools/runner/runner.h"

#define AGENT "lib/gpumap/agent.so"

struct target {
	pid_t pid;
	int signals; /* readable when target_dispatch() has something to do */
	bool ended;
	int status; /* as a shell gives it */
	bool interrupted; /* a signal has come since it ended */
	struct processes strangers; /* children that we had before it, as after a shell's `exec` */
};

/*
 * @runner is the name of the socket for its agents. @quiet sends its stdout to stderr. Returns 0, or
 * after gpumap_fail() the status to exit with. No other thread may be running yet.
 */
int target_start(struct target *target, char *const *command, const char *runner, bool quiet);
/* @runner is told of agents that have signalled because they cannot reach it. */
void target_dispatch(struct target *target, struct runner *runner);
/* Once it has ended: adds the processes that it has left running, but not their own children. */
void target_leftovers(const struct target *target, struct processes *found);
void target_close(struct target *target);

/* preload.c. Sets our environment so that the programs we start have the agent, and find @runner. */
int preload_agent(const char *runner);

#endif
