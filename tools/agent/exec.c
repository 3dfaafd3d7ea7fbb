// SPDX-License-Identifier: MIT
/*
 * Follows the target into the programs that it starts. A launcher that gives its workers an
 * environment of its own making would lose the agent, so the two variables are put back.
 *
 * This runs after vfork() and in signal handlers, and so allocates only on the stack.
 */
#include <dlfcn.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent.h"
#include "tools/wire/visit.h"

#define PRELOAD "LD_PRELOAD="
#define RUNNER RUNNER_VARIABLE "="
/* With more than this, an environment is passed on as it is: the stack may be a small one. */
#define MAX_VARIABLES 4096
#define MAX_PRELOAD 8192

static const char *agent;
static char runner[128];
static struct stat agent_at_load; /* of the name itself, which may be a link */

/* The next definitions are found at load, for dlsym is not safe where these may be called. */
static struct {
	__typeof__(execve) *execve, *execvpe;
	__typeof__(fexecve) *fexecve;
	__typeof__(posix_spawn) *posix_spawn, *posix_spawnp;
} next;

static __attribute__((constructor)) void prepare(void)
{
	const char *name = getenv(RUNNER_VARIABLE) ?: STANDBY;
	static Dl_info info;

	if (next.execve)
		return;
	if (dladdr(runner, &info)) {
		snprintf(runner, sizeof(runner), RUNNER "%s", name);
		agent = info.dli_fname;
		lstat(agent, &agent_at_load);
	}
	next.execvpe = real_dlsym(RTLD_NEXT, "execvpe");
	next.fexecve = real_dlsym(RTLD_NEXT, "fexecve");
	next.posix_spawn = real_dlsym(RTLD_NEXT, "posix_spawn");
	next.posix_spawnp = real_dlsym(RTLD_NEXT, "posix_spawnp");
	next.execve = real_dlsym(RTLD_NEXT, "execve");
}

/* If the link that the command made for us is cleaned away, another user could take its name. */
static bool link_is_lost(void)
{
	struct stat now;

	return S_ISLNK(agent_at_load.st_mode) &&
	       (lstat(agent, &now) || now.st_uid != agent_at_load.st_uid);
}

struct findings {
	size_t count;
	const char *preload; /* the variable, with its name */
	bool has_runner;
	bool to_mend;
	bool to_leave; /* by taking the agent out */
};

static struct findings examine(char *const *envp)
{
	struct findings found = { 0 };
	bool is_ours = true;

	/* A library's constructor can get here before ours. */
	prepare();
	for (; envp && envp[found.count]; found.count++) {
		const char *variable = envp[found.count];

		if (!strncmp(variable, PRELOAD, strlen(PRELOAD))) {
			found.preload = variable;
		} else if (!strncmp(variable, RUNNER, strlen(RUNNER))) {
			found.has_runner = true;
			is_ours = !strcmp(variable, runner);
		}
	}
	found.to_leave = link_is_lost();
	/* Another runner's name means a `gpumap run` inside this one. */
	found.to_mend = agent && is_ours && found.count < MAX_VARIABLES &&
			(!found.preload || strlen(found.preload) < MAX_PRELOAD) &&
			(found.to_leave ||
			 !(found.has_runner && found.preload && strstr(found.preload, agent)));
	return found;
}

static size_t preload_size(const struct findings *found)
{
	return found->to_mend ?
		       strlen(found->preload ? found->preload : PRELOAD) + strlen(agent) + 2 :
		       1;
}

static void take_out(char *preload)
{
	static const char note[] =
		"gpumap: a program runs unprobed: the link to the agent has been deleted\n";
	char *at = strstr(preload, agent);

	if (at)
		memmove(at, at + strlen(agent), strlen(at + strlen(agent)) + 1);
	/* The runner cannot be told from here, and may be long gone. */
	(void)!write(STDERR_FILENO, note, sizeof(note) - 1);
}

static char *const *mend(char *const *envp, const struct findings *found, char **list,
			 char *preload)
{
	size_t count = 0;
	char *end;

	if (!found->to_mend)
		return envp;
	for (size_t i = 0; i < found->count; i++)
		if (strncmp(envp[i], PRELOAD, strlen(PRELOAD)) != 0)
			list[count++] = envp[i];
	end = stpcpy(preload, found->preload ? found->preload : PRELOAD);
	if (found->to_leave)
		take_out(preload);
	else if (!strstr(preload, agent))
		stpcpy(stpcpy(end, end[-1] == '=' ? "" : ":"), agent);
	list[count++] = preload;
	if (!found->has_runner)
		list[count++] = runner;
	list[count] = NULL;
	return list;
}

/* Declares `mended`, the environment to pass on for @envp. */
#define MEND(envp)                                                                      \
	struct findings found = examine(envp);                                          \
	char *list[found.to_mend ? found.count + 3 : 1], preload[preload_size(&found)]; \
	char *const *mended = mend(envp, &found, list, preload)

#define EXEC_HOOK(name, type)                                              \
	EXPORT int name(type file, char *const argv[], char *const envp[]) \
	{                                                                  \
		MEND(envp);                                                \
                                                                           \
		publisher_flush();                                         \
		return next.name(file, argv, mended);                      \
	}

EXEC_HOOK(execve, const char *)
EXEC_HOOK(execvpe, const char *)
EXEC_HOOK(fexecve, int)

EXPORT int execv(const char *path, char *const argv[])
{
	return execve(path, argv, environ);
}

EXPORT int execvp(const char *file, char *const argv[])
{
	return execvpe(file, argv, environ);
}

#define SPAWN_HOOK(name)                                                                         \
	EXPORT int name(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions, \
			const posix_spawnattr_t *attributes, char *const argv[],                 \
			char *const envp[])                                                      \
	{                                                                                        \
		MEND(envp);                                                                      \
                                                                                                 \
		return next.name(pid, file, actions, attributes, argv, mended);                  \
	}

SPAWN_HOOK(posix_spawn)
SPAWN_HOOK(posix_spawnp)
