// SPDX-License-Identifier: MIT
/* The test guest: its modules, its files under /proc and /sys, its log and its users. */
#include "guest.h"

#include <limits.h>
#include <sys/klog.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define KLOG_READ_ALL 3
#define KLOG_CLEAR 5

/* Returns "" if there is no such file. The text lasts until the next call. */
const char *read_text(const char *path)
{
	static char text[256 * KIB];
	FILE *file = fopen(path, "re");

	text[file ? fread(text, 1, sizeof(text) - 1, file) : 0] = '\0';
	if (file)
		fclose(file);
	return text;
}

/* Returns the number after the first @name in a file, or -1. */
long long read_field(const char *path, const char *name)
{
	const char *field = strstr(read_text(path), name);

	return field && *field ? strtoll(field + strlen(name), NULL, 10) : -1;
}

long long read_number(const char *path)
{
	return read_field(path, "");
}

int write_text(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);
	int err;

	if (fd < 0)
		return -errno;
	err = write(fd, text, strlen(text)) < 0 ? -errno : 0;
	close(fd);
	return err;
}

/* Returns what follows @name on the kernel's command line, or NULL. */
const char *boot_option(const char *name)
{
	const char *option = strstr(read_text("/proc/cmdline"), name);

	return option ? option + strlen(name) : NULL;
}

bool in_guest(void)
{
	return boot_option(" gpumap_guest");
}

/* The one place where tests load a module, so the one place that must refuse to on a host. */
int load_module(const char *name, const char *params)
{
	char path[PATH_MAX];
	int fd, err;

	if (!in_guest())
		return -EPERM;

	snprintf(path, sizeof(path), "/guest/%s.ko", name);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	err = syscall(SYS_finit_module, fd, params, 0) ? -errno : 0;
	close(fd);
	return err;
}

int unload_module(const char *name)
{
	if (!in_guest())
		return -EPERM;
	return syscall(SYS_delete_module, name, O_NONBLOCK) ? -errno : 0;
}

/* Loads gpumap afresh with @params, and the stand-in driver unless it is there. */
int load_both(const char *params)
{
	int err = unload_module("gpumap");

	if (err && err != -ENOENT)
		return err;
	if (access(GPUMAP_TEST_DEVICE, F_OK)) {
		err = load_module("gpumap_test", "");
		if (err)
			return err;
	}
	return load_module("gpumap", params);
}

int exit_status(pid_t child)
{
	int status;

	if (waitpid(child, &status, 0) < 0)
		return -errno;
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int run(const char *command)
{
	pid_t child = fork();

	if (!child) {
		execl("/bin/sh", "sh", "-c", command, NULL);
		_exit(127);
	}
	return child < 0 ? -errno : exit_status(child);
}

void log_clear(void)
{
	klogctl(KLOG_CLEAR, NULL, 0);
}

bool log_has(const char *text)
{
	static char log[64 * KIB];
	int size = klogctl(KLOG_READ_ALL, log, sizeof(log));

	return size > 0 && memmem(log, size, text, strlen(text));
}

/* Any user but root acts without capabilities. Root can be resumed. */
int act_as(uid_t uid)
{
	return seteuid(0) || seteuid(uid) ? -errno : 0;
}
