// SPDX-License-Identifier: MIT
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "server.h"

/* A client sends its request as soon as it has connected, and reads all of the reply at once. */
#define TIMEOUT_S 5

int server_listen(const char *prefix, int type, char **name)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int sock = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	uint32_t nonce = 0;

	/* Containers can share a network namespace, and so abstract names, and have equal pids. */
	if (sock < 0 || getrandom(&nonce, sizeof(nonce), 0) < 0)
		return fail("cannot make a socket: %m");
	*name = xasprintf("%s%d/%08x", prefix, getpid(), nonce);
	memcpy(address.sun_path + 1, *name, strlen(*name));
	if (!bind(sock, (struct sockaddr *)&address,
		  offsetof(struct sockaddr_un, sun_path) + 1 + strlen(*name)) &&
	    !listen(sock, SOMAXCONN))
		return sock;
	fail("cannot listen on a socket: %m");
	close(sock);
	return -1;
}

void server_serve(struct session *session, int listener, answer_fn answer)
{
	struct timeval timeout = { .tv_sec = TIMEOUT_S };
	int sock = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	struct ucred peer;
	socklen_t size = sizeof(peer);

	if (sock < 0)
		return;
	if (setsockopt(sock, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) ||
	    setsockopt(sock, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) ||
	    getsockopt(sock, SOL_SOCKET, SO_PEERCRED, &peer, &size))
		session_problem(session, "cannot take a connection: %m");
	else if (peer.uid != geteuid() && answer == agent_answer)
		session_problem(session, "a process that runs as another user, %u, is not probed",
				peer.uid);
	else if (peer.uid == geteuid())
		answer(session, sock, peer.pid);
	close(sock);
}
