/* SPDX-License-Identifier: MIT */
#ifndef SELFTESTS_KMOD_WORKER_H
#define SELFTESTS_KMOD_WORKER_H

#include "guest.h"

#define WORKERS 4
#define MAX_OPS 32

/* What the stress test's processes share. */
struct arena {
	unsigned long goal;
	int post[2]; /* fds are sent into the first and received from the second */
	_Atomic pid_t pids[WORKERS];
	_Atomic bool failed;

	_Atomic unsigned long total;
	_Atomic unsigned long done[MAX_OPS];
	_Atomic unsigned long refused;
	_Atomic unsigned long saw_waiting;
};

int worker_run(struct arena *shared, int index, unsigned long seed);
const char *worker_op_name(int op); /* NULL after the last */

#endif
