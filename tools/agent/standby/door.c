// SPDX-License-Identifier: MIT
/*
 * Listens for runners. The thread and the socket come only once the program has started the driver,
 * which has threads and descriptors of its own. So shells and launchers stay as they are, and a
 * daemon has closed what it means to close.
 */
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "tools/agent/hooks.h"
#include "visit.h"

#define INVITATION_WAIT_MS 1000
#define TICK_MS 10 /* during a visit */
#define NEWS_INTERVAL_NS (100 * NS_PER_MS)

static bool is_open;
static int door = -1, line = -1;

/* Of the visit that is going on. */
static pthread_t worker;
static pid_t visitor;
static uint32_t told_state;
static uint64_t told_ns;

/* A child must not keep its parent's name, nor hide its end from the runner. */
static void forget_all(void)
{
	if (door >= 0)
		close(door);
	if (line >= 0)
		close(line);
	door = line = -1;
	is_open = false;
}

static __attribute__((constructor)) void watch_forks(void)
{
	pthread_atfork(NULL, NULL, forget_all);
}

/* A probe can read the GPU's memory, so it takes the rights that a debugger would need. */
static bool may_visit(uid_t uid)
{
	uid_t real, effective, saved;

	return !uid || (!getresuid(&real, &effective, &saved) && uid == real && uid == effective &&
			uid == saved && prctl(PR_GET_DUMPABLE) == 1);
}

static enum answer answer_for(uid_t uid)
{
	if (!may_visit(uid))
		return ANSWER_FORBIDDEN;
	if (!agent_calls()->cuCtxRecordEvent)
		return ANSWER_OLD_DRIVER;
	if (line >= 0)
		return VISIT_GET(is_ending) ? ANSWER_LETTING_GO : ANSWER_BUSY;
	return ANSWER_WELCOME;
}

static bool is_invited(int sock, struct invitation *invitation)
{
	struct gpumap_fds fds;
	ssize_t got = gpumap_message_receive(sock, invitation, sizeof(*invitation), &fds,
					     INVITATION_WAIT_MS);

	gpumap_fds_close(&fds);
	return got == sizeof(*invitation) &&
	       !memcmp(&invitation->version, &OUR_VERSION, sizeof(struct version)) &&
	       memchr(invitation->address, 0, sizeof(invitation->address));
}

static void greet(int sock)
{
	struct greeting greeting = { OUR_VERSION, ANSWER_FORBIDDEN, 0 };
	struct invitation invitation;
	struct ucred peer = { 0 };
	socklen_t size = sizeof(peer);

	if (!getsockopt(sock, SOL_SOCKET, SO_PEERCRED, &peer, &size))
		greeting.answer = answer_for(peer.uid);
	if (greeting.answer == ANSWER_BUSY)
		greeting.visitor = visitor;
	if (gpumap_message_send(sock, &greeting, sizeof(greeting), &(struct gpumap_fds){ 0 }, 0) ||
	    greeting.answer != ANSWER_WELCOME || !is_invited(sock, &invitation) ||
	    visit_start(invitation.address, &worker)) {
		close(sock);
		return;
	}
	line = sock;
	visitor = peer.pid;
	told_state = VISIT_PREPARING;
}

/* News that finds no room is dropped, for the next has all that it had. */
static void follow_visit(void)
{
	bool is_over = VISIT_GET(is_over);
	struct visit_news news = { VISIT_GET(news.state), runner_unreached_error(),
				   VISIT_GET(news.unready), VISIT_GET(news.graphs) };
	int sock = line;

	if (news.state != told_state || gpumap_clock_ns() - told_ns > NEWS_INTERVAL_NS) {
		if (!gpumap_message_send(line, &news, sizeof(news), &(struct gpumap_fds){ 0 }, 0))
			told_state = news.state;
		told_ns = gpumap_clock_ns();
	}
	if (!is_over)
		return;
	pthread_join(worker, NULL);
	line = -1;
	close(sock);
}

static void *keep_door(void *unused)
{
	for (;;) {
		struct pollfd fds[] = { { door, POLLIN, 0 },
					{ VISIT_GET(is_ending) ? -1 : line, POLLIN, 0 } };
		int sock;

		poll(fds, 2, line >= 0 ? TICK_MS : -1);
		if (fds[1].revents) {
			VISIT_SET(is_ending, true);
			visit_wake();
		}
		if (line >= 0)
			follow_visit();
		if (!fds[0].revents)
			continue;
		sock = accept4(door, NULL, NULL, SOCK_CLOEXEC);
		if (sock >= 0)
			greet(sock);
		else if (errno == EBADF || errno == ENOTSOCK || errno == EINVAL)
			door = -1; /* the program has closed it */
		else
			usleep(1000 * TICK_MS);
	}
	return unused;
}

static void open_door(void)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	uint32_t nonce = 0;
	pthread_t thread;
	int length;

	(void)!getrandom(&nonce, sizeof(nonce), GRND_NONBLOCK);
	length = sprintf(address.sun_path + 1, STANDBY_PREFIX "%d/%08x", getpid(), nonce);
	door = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (door < 0)
		return;
	if (!bind(door, (struct sockaddr *)&address,
		  offsetof(struct sockaddr_un, sun_path) + 1 + length) &&
	    !listen(door, SOMAXCONN) &&
	    !gpumap_thread_start(&thread, "gpumap-standby", keep_door, NULL)) {
		pthread_detach(thread);
		return;
	}
	close(door);
	door = -1;
}

bool door_is_open(void)
{
	return __atomic_load_n(&is_open, __ATOMIC_RELAXED);
}

HOOK(cuInit, , 2000, unsigned int flags)
{
	int result = REAL(cuInit, flags);

	if (!result && on_standby() && !__atomic_exchange_n(&is_open, true, __ATOMIC_RELAXED))
		open_door();
	return result;
}
