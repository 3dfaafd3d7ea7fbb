// SPDX-License-Identifier: MIT
/* The agent's end of the line to the runner. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "agent.h"

/* Far beyond patching the largest module. It is for a runner that has been stopped. */
#define TIMEOUT_S 60

static struct sockaddr_un runner = { .sun_family = AF_UNIX };
static socklen_t runner_size;

/* Read early, for the target may change its environment. */
static __attribute__((constructor)) void find_runner(void)
{
	const char *name = getenv(RUNNER_VARIABLE);

	if (!name || strlen(name) >= sizeof(runner.sun_path))
		return;
	memcpy(runner.sun_path + 1, name, strlen(name));
	runner_size = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name);
}

static int connect_to_runner(int sock)
{
	struct timeval timeout = { .tv_sec = TIMEOUT_S };
	struct ucred peer;
	socklen_t size = sizeof(peer);

	/* A library's constructor can get here before ours. */
	if (!runner_size)
		find_runner();
	if (setsockopt(sock, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) ||
	    setsockopt(sock, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) ||
	    TEMP_FAILURE_RETRY(connect(sock, (struct sockaddr *)&runner, runner_size)) ||
	    getsockopt(sock, SOL_SOCKET, SO_PEERCRED, &peer, &size))
		return -errno;
	/* Anyone can take an abstract name once its runner has gone. */
	return peer.uid == geteuid() ? 0 : -EPERM;
}

int runner_ask(struct request *request, int fd, struct reply *reply, struct fds *fds)
{
	int sock = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	struct fds sent = { .count = fd >= 0, .at = { fd } };
	int err = sock < 0 ? -errno : connect_to_runner(sock);

	request->version = PROTOCOL_VERSION;
	if (!err)
		err = message_send(sock, request, sizeof(*request), &sent);
	if (!err)
		err = message_receive(sock, reply, sizeof(*reply), fds);
	if (sock >= 0)
		close(sock);
	return err;
}

void runner_tell(enum request_op op, uint32_t module, const char *fmt, ...)
{
	struct request request = { .op = op, .module = module };
	struct reply reply;
	struct fds fds;
	va_list args;

	va_start(args, fmt);
	vsnprintf(request.text, sizeof(request.text), fmt, args);
	va_end(args);
	runner_ask(&request, -1, &reply, &fds);
}

int runner_fetch(struct request *request, int fd, struct reply *reply, struct mapping *file)
{
	struct fds fds = { 0 };
	int err = runner_ask(request, fd, reply, &fds);

	*file = (struct mapping){ 0 };
	if (!err && fds.count)
		err = mapping_open(fds.at[0], file);
	fds_close(&fds);
	return err;
}

unsigned int runner_wants(void)
{
	/* Threads that race here get the same answer. */
	static int wants = -1;
	int known = __atomic_load_n(&wants, __ATOMIC_RELAXED);

	if (known < 0) {
		struct reply reply;
		struct fds fds;

		known = runner_ask(&(struct request){ .op = REQUEST_HELLO }, -1, &reply, &fds) ?
				0 :
				reply.wants;
		__atomic_store_n(&wants, known, __ATOMIC_RELAXED);
	}
	return known;
}
