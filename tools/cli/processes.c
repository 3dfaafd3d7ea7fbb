// SPDX-License-Identifier: MIT
#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "processes.h"
#include "tools/wire/message.h"

static FILE *proc_open(pid_t pid, const char *name)
{
	char *path = xasprintf("/proc/%d/%s", pid, name);
	FILE *file = fopen(path, "re");

	free(path);
	return file;
}

/* "PID (NAME) STATE PARENT ...", where the name may have any characters. */
bool process_read(pid_t pid, struct process *process)
{
	FILE *file = proc_open(pid, "stat");
	char text[128] = "", *start, *end;

	if (!file)
		return false;
	text[fread(text, 1, sizeof(text) - 1, file)] = 0;
	fclose(file);
	start = strchr(text, '(');
	end = strrchr(text, ')');
	if (!start || !end || strlen(end) < strlen(") S 1"))
		return false;
	*process = (struct process){ .pid = pid,
				     .parent = (pid_t)strtol(end + strlen(") S "), NULL, 10),
				     .has_ended = end[2] == 'Z' };
	snprintf(process->name, sizeof(process->name), "%.*s", (int)(end - start - 1), start + 1);
	return true;
}

char *process_runner(pid_t pid)
{
	FILE *file = proc_open(pid, "environ");
	char *variable = NULL, *value = NULL;
	size_t size = 0;

	if (!file)
		return NULL;
	while (!value && getdelim(&variable, &size, 0, file) > 0)
		if (!strncmp(variable, RUNNER_VARIABLE "=", strlen(RUNNER_VARIABLE "=")))
			value = must(strdup(variable + strlen(RUNNER_VARIABLE "=")));
	free(variable);
	fclose(file);
	return value;
}

bool process_opted_out(pid_t pid)
{
	char *runner = process_runner(pid);
	bool found = runner && !*runner;

	free(runner);
	return found;
}

int process_has_mapped(pid_t pid, const char *path)
{
	FILE *file = proc_open(pid, "maps");
	char *line = NULL;
	bool found = false;
	size_t size = 0;

	if (!file)
		return -errno;
	while (!found && getline(&line, &size, file) > 0)
		found = strstr(line, path);
	free(line);
	fclose(file);
	return found;
}

bool process_descends(pid_t pid, pid_t ancestor)
{
	struct process process;

	while (pid != ancestor && process_read(pid, &process))
		pid = process.parent;
	return pid == ancestor;
}

struct process *processes_find(const struct processes *processes, pid_t pid)
{
	vec_for_each(process, *processes)
		if (process->pid == pid)
			return process;
	return NULL;
}

/* Not from /proc/self/task/TID/children, which many kernels are built without. */
void children_list(struct processes *children)
{
	bool has_any =
		!waitid(P_ALL, 0, &(siginfo_t){ 0 }, WEXITED | WNOHANG | WNOWAIT | __WNOTHREAD);
	DIR *folder = has_any ? opendir("/proc") : NULL;
	struct process process;

	if (!folder)
		return;
	for (struct dirent *entry; (entry = readdir(folder));) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

		if (pid > 0 && process_read(pid, &process) && process.parent == getpid())
			*vec_push(*children) = process;
	}
	closedir(folder);
}
