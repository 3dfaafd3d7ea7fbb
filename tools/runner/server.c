// SPDX-License-Identifier: MIT
/* The runner's sockets: one for its agents, and one for those who ask about its maps. */
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/un.h>
#include <unistd.h>

#include "internal.h"

/* One who asks about maps is dropped once it has kept us waiting for this long. */
#define IDLE_LIMIT_NS (5 * NS_PER_S)
#define LAST_ROUNDS 64
#define QUICK_TICK_MS 5 /* while a query waits for a publish */

enum source {
	SOURCE_TIMER, /* to look for contexts that have ended or published */
	SOURCE_AGENTS,
	SOURCE_LIVE,
	SOURCES
};

/* No client is ever waited for, so none can hold up another. */
struct client {
	int sock;
	pid_t pid;
	struct query *query; /* NULL for an agent */
	uint64_t active_ns;
	bool is_ready, needs_publish;
};

struct server {
	int epoll;
	int fds[SOURCES];
	char *names[SOURCES]; /* of the sockets, which are abstract */
	vec(struct client) clients;
	long tick_ms;
};

static int watch(struct server *server, int op, int fd, uint32_t events)
{
	return epoll_ctl(server->epoll, op, fd, &(struct epoll_event){ events, { .fd = fd } });
}

static int set_tick(struct server *server, long ms)
{
	struct timespec period = { .tv_nsec = ms * (long)NS_PER_MS };

	if (ms == server->tick_ms)
		return 0;
	server->tick_ms = ms;
	return timerfd_settime(server->fds[SOURCE_TIMER], 0, &(struct itimerspec){ period, period },
			       NULL);
}

static int start_timer(struct server *server)
{
	int fd = server->fds[SOURCE_TIMER] =
		timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);

	if (fd < 0 || set_tick(server, PUBLISH_INTERVAL_MS) ||
	    watch(server, EPOLL_CTL_ADD, fd, EPOLLIN))
		return gpumap_fail(errno, "cannot start a timer: %m");
	return 0;
}

static int listen_on(struct server *server, enum source source, const char *prefix, int type)
{
	int sock = server->fds[source] = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	uint32_t nonce = 0;
	char *name;

	/* Containers can share a network namespace, and so abstract names, and have equal pids. */
	if (sock < 0 || getrandom(&nonce, sizeof(nonce), 0) < 0)
		return gpumap_fail(errno, "cannot make a socket: %m");
	name = server->names[source] = xasprintf("%s%d/%08x", prefix, getpid(), nonce);
	memcpy(address.sun_path + 1, name, strlen(name));
	if (bind(sock, (struct sockaddr *)&address,
		 offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name)) ||
	    listen(sock, SOMAXCONN) || watch(server, EPOLL_CTL_ADD, sock, EPOLLIN))
		return gpumap_fail(errno, "cannot listen on a socket: %m");
	return 0;
}

int runner_listen(struct runner *runner)
{
	struct server *server = runner->server = xcalloc(1, sizeof(*server));
	int err;

	memset(server->fds, -1, sizeof(server->fds));
	server->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (server->epoll < 0)
		return gpumap_fail(errno, "cannot wait for requests: %m");
	err = start_timer(server);
	if (!err)
		err = listen_on(server, SOURCE_AGENTS, AGENTS_PREFIX, SOCK_SEQPACKET);
	if (!err)
		err = listen_on(server, SOURCE_LIVE, GPUMAP_LIVE_PREFIX, SOCK_STREAM);
	return err;
}

static void drop(struct server *server, struct client *client)
{
	watch(server, EPOLL_CTL_DEL, client->sock, 0);
	close(client->sock);
	query_free(client->query);
}

const char *runner_address(const struct runner *runner)
{
	return runner->server->names[SOURCE_AGENTS];
}

int runner_fd(const struct runner *runner)
{
	return runner->server->epoll;
}

/* Only root gets so far as to visit another user's process. */
static bool is_welcome(const struct runner *runner, enum source source, const struct ucred *peer)
{
	vec_for_each(pid, runner->visited)
		if (source == SOURCE_AGENTS && *pid == peer->pid)
			return true;
	return peer->uid == geteuid();
}

static void take_client(struct runner *runner, enum source source)
{
	struct server *server = runner->server;
	int sock = accept4(server->fds[source], NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	struct ucred peer;
	socklen_t size = sizeof(peer);

	if (sock < 0)
		return;
	if (getsockopt(sock, SOL_SOCKET, SO_PEERCRED, &peer, &size) ||
	    (is_welcome(runner, source, &peer) && watch(server, EPOLL_CTL_ADD, sock, EPOLLIN))) {
		runner_problem(runner, "cannot take a connection: %m");
	} else if (is_welcome(runner, source, &peer)) {
		*vec_push(server->clients) =
			(struct client){ .sock = sock,
					 .pid = peer.pid,
					 .query = source == SOURCE_LIVE ? query_new(runner) : NULL,
					 .active_ns = gpumap_clock_ns() };
		return;
	} else if (source == SOURCE_AGENTS) {
		runner->missed = true;
		runner_problem(runner, "a process that runs as another user, %u, is not probed",
			       peer.uid);
	}
	close(sock);
}

/* Returns whether the client is to be kept. */
static bool serve(struct runner *runner, struct client *client)
{
	static const uint32_t events[] = {
		[QUERY_READS] = EPOLLIN, [QUERY_WRITES] = EPOLLOUT, [QUERY_NEEDS_PUBLISH] = EPOLLET
	};
	enum query_wait wait;

	if (!client->is_ready && !client->needs_publish)
		return !client->query || gpumap_clock_ns() - client->active_ns < IDLE_LIMIT_NS;
	if (!client->query) {
		agent_answer(runner, client->sock, client->pid);
		return false;
	}
	wait = query_advance(client->query, client->sock);
	if (!client->needs_publish || wait != QUERY_NEEDS_PUBLISH)
		watch(runner->server, EPOLL_CTL_MOD, client->sock, events[wait]);
	client->is_ready = false;
	client->needs_publish = wait == QUERY_NEEDS_PUBLISH;
	client->active_ns = gpumap_clock_ns();
	return wait != QUERY_OVER;
}

static void note_ready(struct runner *runner, int fd)
{
	struct server *server = runner->server;
	uint64_t ticks;

	if (fd == server->fds[SOURCE_AGENTS] || fd == server->fds[SOURCE_LIVE])
		take_client(runner, fd == server->fds[SOURCE_LIVE] ? SOURCE_LIVE : SOURCE_AGENTS);
	else if (fd != server->fds[SOURCE_TIMER] || read(fd, &ticks, sizeof(ticks)) < 0)
		vec_for_each(client, server->clients)
			client->is_ready |= client->sock == fd;
}

/* Returns whether anything was ready. */
static bool dispatch(struct runner *runner)
{
	struct server *server = runner->server;
	struct epoll_event ready[64];
	int count = epoll_wait(server->epoll, ready, ARRAY_SIZE(ready), 0);
	bool needs_publish = false;
	size_t kept = 0;

	contexts_retire(runner, false);
	for (int i = 0; i < count; i++)
		note_ready(runner, ready[i].data.fd);
	vec_for_each(client, server->clients) {
		if (!serve(runner, client)) {
			drop(server, client);
			continue;
		}
		needs_publish |= client->needs_publish;
		server->clients.at[kept++] = *client;
	}
	server->clients.count = kept;
	set_tick(server, needs_publish ? QUICK_TICK_MS : PUBLISH_INTERVAL_MS);
	return count > 0;
}

void runner_dispatch(struct runner *runner)
{
	dispatch(runner);
}

void server_close(struct runner *runner)
{
	struct server *server = runner->server;

	if (!server)
		return;
	/* What a process left unanswered as it ended tells what was missed. */
	for (int i = 0; i < LAST_ROUNDS && server->names[SOURCE_LIVE] && dispatch(runner); i++)
		;
	for (int source = 0; source < SOURCES; source++) {
		close(server->fds[source]);
		free(server->names[source]);
	}
	vec_for_each(client, server->clients)
		drop(server, client);
	free(server->clients.at);
	close(server->epoll);
	free(server);
	runner->server = NULL;
}
