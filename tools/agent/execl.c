// SPDX-License-Identifier: MIT
/* libc's list forms of exec do not go through its exported vector forms, which exec.c hooks. */
#include <stdarg.h>
#include <unistd.h>

#include "agent.h"

static int exec_list(int (*exec)(const char *, char *const[], char *const[]), const char *path,
		     const char *first, va_list rest, bool has_environment)
{
	size_t count = 1;
	va_list again;

	va_copy(again, rest);
	for (const char *arg = first; arg; arg = va_arg(again, char *))
		count++;
	va_end(again);

	char *argv[count];

	argv[0] = (char *)first;
	for (size_t i = 1; i < count; i++)
		argv[i] = va_arg(rest, char *);
	return exec(path, argv, has_environment ? va_arg(rest, char **) : environ);
}

#define EXEC_LIST(name, exec, has_environment)                              \
	EXPORT int name(const char *path, const char *arg, ...)             \
	{                                                                   \
		va_list rest;                                               \
		int result;                                                 \
                                                                            \
		va_start(rest, arg);                                        \
		result = exec_list(exec, path, arg, rest, has_environment); \
		va_end(rest);                                               \
		return result;                                              \
	}

EXEC_LIST(execl, execve, false)
EXEC_LIST(execle, execve, true)
EXEC_LIST(execlp, execvpe, false)
