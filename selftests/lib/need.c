// SPDX-License-Identifier: MIT
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "need.h"
#include "shell.h"

/* In a child, because a process that has started the driver cannot fork a user of it. */
const char *no_gpu(void)
{
	void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
	int (*init)(unsigned int flags) = driver ? dlsym(driver, "cuInit") : NULL;
	int status;
	pid_t pid;

	if (!init)
		return "NVIDIA's driver is not installed";
	pid = fork();
	if (!pid)
		_exit(init(0) != 0);
	return pid > 0 && waitpid(pid, &status, 0) > 0 && !status ? NULL : "the driver finds none";
}

bool ptxas_knows(unsigned int sm)
{
	return !shell("ptxas --help | grep -qw sm_%u", sm).status;
}

bool has_sanitizer(void)
{
	return !shell("command -v compute-sanitizer").status;
}

bool installed(const char *file)
{
	return !access(file, F_OK);
}
