/* SPDX-License-Identifier: MIT */
/* Finds the processes that are on standby, and asks them in. tools/wire/visit.h has the protocol. */
#ifndef CLI_DOORS_H
#define CLI_DOORS_H

#include "processes.h"
#include "tools/wire/visit.h"

struct door {
	pid_t pid;
	char name[64]; /* of its socket */
};

struct doors {
	struct door *at;
	size_t count;
};

/* Adds those of @pid and its descendants. A name proves nothing until door_enter() has tried it. */
int doors_list(pid_t pid, struct doors *doors);
/*
 * Starts a visit by the runner at @address, and returns its connection. Fails with -ESRCH if the
 * door is not that process's, and with -EAGAIN while the process lets go of its last visit.
 */
int door_enter(const struct door *door, const char *address);
/* For a process that has no door: fails with the reason, unless it may yet get one. */
int door_explain(pid_t pid);

#endif
