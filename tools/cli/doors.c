// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "doors.h"
#include "target.h"

#define GREETING_WAIT_MS 3000
#define LISTENING " 00010000 " /* its flags. An accepted socket has the name too */

int doors_list(pid_t pid, struct doors *doors)
{
	FILE *sockets = fopen("/proc/net/unix", "re");
	char line[256];

	if (!sockets)
		return gpumap_fail(errno, "cannot read /proc/net/unix: %m");
	while (fgets(line, sizeof(line), sockets)) {
		const char *name = strstr(line, " @" STANDBY_PREFIX);
		struct door door;

		if (!name || !strstr(line, LISTENING) || sscanf(name, " @%63s", door.name) != 1)
			continue;
		door.pid = (pid_t)strtol(door.name + strlen(STANDBY_PREFIX), NULL, 10);
		if (process_descends(door.pid, pid))
			*vec_push(*doors) = door;
	}
	fclose(sockets);
	return 0;
}

static int refuse_user(pid_t pid)
{
	return gpumap_fail(EACCES,
			   "process %d is another user's, or has rights that you lack\n"
			   "only its own user or root may probe it",
			   pid);
}

static int knock(int sock, const struct door *door)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	struct ucred peer;
	socklen_t size = sizeof(peer);

	memcpy(address.sun_path + 1, door->name, strlen(door->name));
	/* Anyone can make a socket of such a name, and a container has its own pids. */
	if (connect(sock, (struct sockaddr *)&address,
		    offsetof(struct sockaddr_un, sun_path) + 1 + strlen(door->name)) ||
	    getsockopt(sock, SOL_SOCKET, SO_PEERCRED, &peer, &size) || peer.pid != door->pid)
		return gpumap_fail(ESRCH, "process %d does not listen", door->pid);
	return geteuid() && peer.uid != geteuid() ? refuse_user(door->pid) : 0;
}

static int hear_greeting(int sock, pid_t pid)
{
	struct greeting greeting = { 0 };
	struct gpumap_fds fds;
	ssize_t got =
		gpumap_message_receive(sock, &greeting, sizeof(greeting), &fds, GREETING_WAIT_MS);

	gpumap_fds_close(&fds);
	if (got < (ssize_t)sizeof(greeting.version))
		return gpumap_fail(
			ETIMEDOUT,
			"process %d does not answer: is it stopped, or out of descriptors?", pid);
	if (memcmp(&greeting.version, &OUR_VERSION, sizeof(struct version)) != 0)
		return gpumap_fail(
			EPROTO,
			"process %d has the agent of another version of gpumap: %.*s (protocol %u), and not " GPUMAP_VERSION
			" (protocol %u)\n"
			"use that version's command, or restart the process",
			pid, (int)sizeof(greeting.version.release), greeting.version.release,
			greeting.version.protocol, PROTOCOL_VERSION);
	switch (greeting.answer) {
	case ANSWER_WELCOME:
		return 0;
	case ANSWER_BUSY:
		return gpumap_fail(EBUSY,
				   "process %d is already being probed, by the gpumap with pid %d\n"
				   "a process takes one probe at a time",
				   pid, greeting.visitor);
	case ANSWER_LETTING_GO:
		return gpumap_fail(
			EAGAIN,
			"process %d is still letting go of its last probe\n"
			"for that it needs a moment with no kernel running: try again later",
			pid);
	case ANSWER_OLD_DRIVER:
		return gpumap_fail(
			ENOTSUP,
			"process %d cannot be probed as it runs: that needs the driver of CUDA 12.5\n"
			"start it with `gpumap run` instead",
			pid);
	default:
		return refuse_user(pid);
	}
}

int door_enter(const struct door *door, const char *address)
{
	int sock = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), err;
	struct invitation invitation = { .version = OUR_VERSION };

	if (sock < 0)
		return gpumap_fail(errno, "cannot make a socket: %m");
	snprintf(invitation.address, sizeof(invitation.address), "%s", address);
	err = knock(sock, door) ?: hear_greeting(sock, door->pid);
	if (!err && gpumap_message_send(sock, &invitation, sizeof(invitation),
					&(struct gpumap_fds){ 0 }, 0))
		err = gpumap_fail(EIO, "cannot reach process %d: %s", door->pid,
				  gpumap_last_error());
	if (!err)
		return sock;
	close(sock);
	return err;
}

static bool is_elsewhere(pid_t pid, const char *kind)
{
	char *theirs = xasprintf("/proc/%d/ns/%s", pid, kind),
	     *ours = xasprintf("/proc/self/ns/%s", kind);
	struct stat a, b;
	bool differs = !stat(theirs, &a) && !stat(ours, &b) && a.st_ino != b.st_ino;

	free(theirs);
	free(ours);
	return differs;
}

int door_explain(pid_t pid)
{
	int has_agent = process_has_mapped(pid, AGENT), err = 0;
	char *runner;

	if (has_agent == -EACCES)
		return refuse_user(pid);
	if (has_agent <= 0)
		return gpumap_fail(
			ENOENT,
			"process %d is not on standby\n"
			"start it with `gpumap standby -- CMD`; without that, gpumap cannot get into it",
			pid);
	if (is_elsewhere(pid, "net") || is_elsewhere(pid, "pid"))
		return gpumap_fail(ENOENT,
				   "process %d is in a container, or has namespaces of its own\n"
				   "run gpumap in there, with `docker exec` or `nsenter`",
				   pid);
	runner = process_runner(pid);
	if (runner && !*runner)
		err = gpumap_fail(ENOENT,
				  "process %d is not on standby: its " RUNNER_VARIABLE " is empty",
				  pid);
	else if (runner && strcmp(runner, STANDBY) != 0)
		err = gpumap_fail(
			EBUSY,
			"process %d is not on standby: the `gpumap run` that started it is already probing it",
			pid);
	free(runner);
	return err;
}
