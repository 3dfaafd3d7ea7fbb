// SPDX-License-Identifier: MIT
/* The agent's end of the line to the runner. */
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "agent.h"
#include "tools/wire/visit.h"

/* A runner that is at work gets the first, which is far beyond patching the largest module. */
#define LONGEST_WAIT_MS 60000
#define STALL_MS 1000

/* The processor time that the runner had used when it was last found to be stalled, or 0. */
static uint64_t stalled_at;

static struct sockaddr_un runner = { .sun_family = AF_UNIX };
static socklen_t runner_size;

static const struct hello_reply *known_hello;
static int unreached;

enum agent_mode agent_mode;
__thread bool sees_runner;

static void set_address(const char *name)
{
	if (strlen(name) >= sizeof(runner.sun_path))
		return;
	memcpy(runner.sun_path + 1, name, strlen(name));
	runner_size = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name);
}

/* Read early, for the target may change its environment. */
__attribute__((constructor)) void find_runner(void)
{
	const char *name = getenv(RUNNER_VARIABLE) ?: STANDBY;

	if (agent_mode)
		return;
	if (strcmp(name, STANDBY) != 0)
		set_address(name);
	agent_mode = strcmp(name, STANDBY) ? MODE_RUN : MODE_STANDBY;
}

void runner_meet(const char *address)
{
	set_address(address);
	known_hello = NULL;
	stalled_at = 0;
	unreached = 0;
}

int runner_unreached_error(void)
{
	return __atomic_load_n(&unreached, __ATOMIC_RELAXED);
}

/* With no connection, nothing else could tell it. It may also have gone. */
static void signal_runner(int err)
{
	static pid_t told_by;
	const char *name = runner.sun_path + 1;
	pid_t pid = strncmp(name, AGENTS_PREFIX, strlen(AGENTS_PREFIX)) ?
			    0 :
			    (pid_t)strtol(name + strlen(AGENTS_PREFIX), NULL, 10);

	if (on_standby())
		__atomic_store_n(&unreached, err, __ATOMIC_RELAXED);
	else if (pid > 0 && __atomic_exchange_n(&told_by, getpid(), __ATOMIC_RELAXED) != getpid())
		sigqueue(pid, UNREACHED_SIGNAL, (union sigval){ .sival_int = err });
}

/* Returns a socket. */
static int connect_to_runner(pid_t *pid)
{
	int sock = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), err = 0;
	struct ucred peer = { 0 };
	socklen_t size = sizeof(peer);

	if (sock < 0 || connect(sock, (struct sockaddr *)&runner, runner_size) ||
	    getsockopt(sock, SOL_SOCKET, SO_PEERCRED, &peer, &size))
		err = errno;
	/* Anyone can take an abstract name once its runner has gone. */
	else if (peer.uid != geteuid() && !(on_standby() && !peer.uid))
		err = EPERM;
	*pid = peer.pid;
	if (!err)
		return sock;
	if (sock >= 0)
		close(sock);
	if (err != EPERM)
		signal_runner(err);
	return gpumap_fail(err, "%s", strerror(err));
}

/* The runner's heartbeat. If it is in another pid namespace, it is taken to be at work. */
static uint64_t time_used_by(pid_t pid)
{
	struct timespec used;
	clockid_t clock;

	if (!pid || clock_getcpuclockid(pid, &clock) || clock_gettime(clock, &used))
		return gpumap_clock_ns();
	return used.tv_sec * NS_PER_S + used.tv_nsec;
}

static int receive_reply(int sock, pid_t pid, union reply *reply, struct gpumap_fds *fds)
{
	uint64_t used = time_used_by(pid), earlier = 0;
	ssize_t got = -ETIMEDOUT;

	for (int waited = 0; got == -ETIMEDOUT && used != earlier && waited < LONGEST_WAIT_MS;
	     waited += STALL_MS) {
		got = gpumap_message_receive(sock, reply, sizeof(*reply), fds, STALL_MS);
		earlier = used;
		used = time_used_by(pid);
	}
	if (got == -ETIMEDOUT) {
		__atomic_store_n(&stalled_at, used, __ATOMIC_RELAXED);
		/* From here on a reply cannot be sent, so the runner knows whether it was heard. */
		shutdown(sock, SHUT_RD);
		got = gpumap_message_receive(sock, reply, sizeof(*reply), fds, 0);
	}
	if (got == sizeof(*reply))
		return 0;
	gpumap_fds_close(fds);
	return got < 0 ? (int)got : gpumap_fail(ETIMEDOUT, "it did not answer");
}

/* Fails at once while a runner that has stalled has not moved since. */
int runner_ask(struct request *request, int fd, union reply *reply, struct gpumap_fds *fds)
{
	static pid_t pid;
	uint64_t stalled = __atomic_load_n(&stalled_at, __ATOMIC_RELAXED);
	struct gpumap_fds no_fds;
	union reply no_reply;
	pid_t peer;
	int sock, err;

	if (on_standby() && !sees_runner)
		return gpumap_fail(ECONNREFUSED, "there is no runner");
	if (stalled && stalled == time_used_by(__atomic_load_n(&pid, __ATOMIC_RELAXED)))
		return gpumap_fail(ETIMEDOUT, "cannot reach the runner: it is stopped");
	err = sock = connect_to_runner(&peer);
	if (sock >= 0) {
		__atomic_store_n(&pid, peer, __ATOMIC_RELAXED);
		request->version = PROTOCOL_VERSION;
		err = gpumap_message_send(sock, request, sizeof(*request),
					  &(struct gpumap_fds){ fd >= 0, { fd } }, 0);
		if (!err)
			err = receive_reply(sock, peer, reply ?: &no_reply, fds ?: &no_fds);
		close(sock);
	}
	return err ? gpumap_fail(-err, "cannot reach the runner: %s", gpumap_last_error()) : 0;
}

int runner_fetch(struct request *request, int fd, union reply *reply, struct mapping *file)
{
	struct gpumap_fds fds = { 0 };
	int err = runner_ask(request, fd, reply, &fds);

	*file = (struct mapping){ 0 };
	if (!err && fds.count)
		err = mapping_open(fds.at[0], file);
	gpumap_fds_close(&fds);
	return err;
}

const struct hello_reply *runner_hello(void)
{
	/* Threads that race here get the same answer, so none need wait for another. */
	static const struct hello_reply none;
	static struct hello_reply hello;
	const struct hello_reply *answer;
	union reply reply;
	int err;

	if (on_standby() && !sees_runner)
		return &none;
	answer = __atomic_load_n(&known_hello, __ATOMIC_ACQUIRE);
	if (answer)
		return answer;
	err = runner_ask(&(struct request){ .type = REQUEST_HELLO }, -1, &reply, NULL);
	/* Any other failure may pass. */
	if (err && err != -ECONNREFUSED && err != -EINVAL && err != -EPERM)
		return &none;
	if (!err)
		hello = reply.hello;
	answer = err ? &none : &hello;
	__atomic_store_n(&known_hello, answer, __ATOMIC_RELEASE);
	return answer;
}

void report(enum problem_kind kind, const char *fmt, ...)
{
	struct request request = { .type = REQUEST_PROBLEM, .problem.kind = kind };
	va_list args;

	va_start(args, fmt);
	vsnprintf(request.problem.text, sizeof(request.problem.text), fmt, args);
	va_end(args);
	runner_ask(&request, -1, NULL, NULL);
}

void report_rejected(uint32_t module)
{
	struct request request = { .type = REQUEST_REJECTED, .rejected.module = module };

	snprintf(request.rejected.why, sizeof(request.rejected.why), "%s", gpumap_last_error());
	runner_ask(&request, -1, NULL, NULL);
}
