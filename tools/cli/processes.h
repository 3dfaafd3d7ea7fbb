/* SPDX-License-Identifier: MIT */
/* What /proc says of other processes. */
#ifndef CLI_PROCESSES_H
#define CLI_PROCESSES_H

#include "tools/util.h"

struct process {
	pid_t pid, parent;
	char name[16];
	bool has_ended; /* but has not been waited for */
	bool uses_gpu; /* for the caller to set */
};

struct processes {
	struct process *at;
	size_t count;
};

/* Returns false if there is no such process. */
bool process_read(pid_t pid, struct process *process);
/* The GPUMAP_RUNNER that it was started with, to be freed; or NULL. */
char *process_runner(pid_t pid);
/* Has it mapped a file with @path in its own? A negative errno if that cannot be read. */
int process_has_mapped(pid_t pid, const char *path);
/* A process also descends from itself. */
bool process_descends(pid_t pid, pid_t ancestor);
/* Was it started with an empty GPUMAP_RUNNER, to keep it unprobed? */
bool process_opted_out(pid_t pid);
struct process *processes_find(const struct processes *processes, pid_t pid);
/* Adds this process's children, and those among them that have ended but not been waited for. */
void children_list(struct processes *children);

#endif
