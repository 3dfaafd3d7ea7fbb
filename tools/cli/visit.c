// SPDX-License-Identifier: MIT
/* gpumap run --pid: serves the agents of a process on standby and of its workers, for a while. */
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "doors.h"
#include "output/output.h"
#include "output/progress.h"

#define SEARCH_INTERVAL_NS (250 * NS_PER_MS)
#define RETRY_US 20000
/* For a process to let go of its last visit, and of this one. */
#define LETTING_GO_NS (15 * NS_PER_S)
/* The duration is counted from when probes are ready, unless that takes longer than this. */
#define PREPARING_NS (120 * NS_PER_S)

/* A process whose door has been tried. */
struct host {
	struct door door;
	int sock; /* -1 if it is not being visited */
	struct visit_news news;
};

struct visit {
	struct session *session;
	pid_t pid;
	int signals;
	unsigned int interruptions;
	vec(struct host) hosts;
	size_t entered;
	uint64_t ready_ns; /* when all were first probing; 0 until then */
};

static bool is_known(const struct visit *visit, const struct door *door)
{
	vec_for_each(host, visit->hosts)
		if (!strcmp(host->door.name, door->name))
			return true;
	return false;
}

/* Returns as door_enter(). With -EAGAIN, the door is left to be tried again. */
static int enter(struct visit *visit, const struct door *door, uint64_t deadline)
{
	struct runner *runner = &visit->session->runner;
	int sock;

	while ((sock = door_enter(door, runner_address(runner))) == -EAGAIN &&
	       gpumap_clock_ns() < deadline)
		usleep(RETRY_US);
	if (sock == -EAGAIN)
		return sock;
	*vec_push(visit->hosts) = (struct host){ *door, sock < 0 ? -1 : sock, { 0 } };
	if (sock >= 0) {
		*vec_push(runner->visited) = door->pid;
		visit->entered++;
	}
	return sock;
}

/* At the start, one refusal fails it all: half a service's results would read as the whole's. */
static int search(struct visit *visit, bool is_first)
{
	uint64_t deadline = is_first ? gpumap_clock_ns() + LETTING_GO_NS : 0;
	struct doors doors = { 0 };
	int err = doors_list(visit->pid, &doors);

	vec_for_each(door, doors) {
		int sock = err || is_known(visit, door) ? 0 : enter(visit, door, deadline);

		if (sock >= 0 || sock == -ESRCH)
			continue;
		if (is_first) {
			err = sock;
		} else {
			visit->session->runner.missed = true;
			session_problem(visit->session, "%s", gpumap_last_error());
		}
	}
	free(doors.at);
	return err;
}

/* Once the process has let go, it says so before it closes the connection. */
static void hear(struct visit *visit, struct host *host)
{
	struct runner *runner = &visit->session->runner;
	struct visit_news news;
	ssize_t got;

	while ((got = recv(host->sock, &news, sizeof(news), MSG_DONTWAIT)) == sizeof(news)) {
		runner->launches_missed +=
			news.unready + news.graphs - host->news.unready - host->news.graphs;
		if (news.unreached && !host->news.unreached)
			runner_unreached(runner, host->door.pid, (int)news.unreached);
		host->news = news;
	}
	if (got < 0 && errno == EAGAIN && host->news.state != VISIT_DONE)
		return;
	close(host->sock);
	host->sock = -1;
}

static void dispatch(struct visit *visit, uint64_t deadline)
{
	struct pollfd *fds = xcalloc(visit->hosts.count + 2, sizeof(*fds));
	struct runner *runner = &visit->session->runner;
	struct signalfd_siginfo info;

	fds[0] = (struct pollfd){ runner_fd(runner), POLLIN, 0 };
	fds[1] = (struct pollfd){ visit->signals, POLLIN, 0 };
	for (size_t i = 0; i < visit->hosts.count; i++)
		fds[i + 2] = (struct pollfd){ visit->hosts.at[i].sock, POLLIN, 0 };
	poll(fds, visit->hosts.count + 2, session_wait_ms(visit->session, deadline));
	if (fds[0].revents)
		runner_dispatch(runner);
	while (fds[1].revents && read(visit->signals, &info, sizeof(info)) == sizeof(info))
		visit->interruptions++;
	for (size_t i = 0; i < visit->hosts.count; i++)
		if (fds[i + 2].revents)
			hear(visit, &visit->hosts.at[i]);
	free(fds);
}

/* Of the processes that are being visited, those that have not got as far as @state. */
static size_t count_before(const struct visit *visit, enum visit_state state)
{
	size_t count = 0;

	vec_for_each(host, visit->hosts)
		count += host->sock >= 0 && host->news.state < state;
	return count;
}

static uint64_t stop_time(const struct visit *visit)
{
	const struct session *session = visit->session;
	uint64_t start = visit->ready_ns ?: session->start_ns + (visit->entered ? PREPARING_NS : 0);

	return session->options->duration_ns ? start + session->options->duration_ns : UINT64_MAX;
}

static bool has_ended(const struct visit *visit)
{
	struct process process;

	return !count_before(visit, VISIT_DONE) &&
	       (!process_read(visit->pid, &process) || process.has_ended);
}

static void probe(struct visit *visit)
{
	uint64_t search_ns = gpumap_clock_ns() + SEARCH_INTERVAL_NS;

	while (!visit->interruptions && gpumap_clock_ns() < stop_time(visit) && !has_ended(visit)) {
		size_t count;

		session_tick(visit->session);
		dispatch(visit, stop_time(visit));
		count = count_before(visit, VISIT_DONE);
		if (!visit->ready_ns && count && !count_before(visit, VISIT_PROBING)) {
			visit->ready_ns = gpumap_clock_ns();
			progress_set(NULL);
			warn("probing %zu process%s%s", count, count == 1 ? "" : "es",
			     visit->session->options->duration_ns ? "" : " until Ctrl-C");
		}
		if (gpumap_clock_ns() < search_ns)
			continue;
		if (search(visit, false))
			session_problem(visit->session, "%s", gpumap_last_error());
		search_ns = gpumap_clock_ns() + SEARCH_INTERVAL_NS;
	}
}

static void let_go(struct visit *visit)
{
	uint64_t deadline = gpumap_clock_ns() + LETTING_GO_NS;

	visit->session->due_ns = UINT64_MAX;
	visit->interruptions = 0;
	vec_for_each(host, visit->hosts)
		if (host->sock >= 0)
			shutdown(host->sock, SHUT_WR);
	while (count_before(visit, VISIT_DONE) && !visit->interruptions &&
	       gpumap_clock_ns() < deadline)
		dispatch(visit, deadline);
	progress_set(NULL);
}

static bool has_seen_launches(const struct attacher *attacher)
{
	vec_for_each(kernel, attacher->kernels.all)
		if ((*kernel)->launched)
			return true;
	return false;
}

static void tell_missed(struct visit *visit)
{
	struct session *session = visit->session;
	uint64_t unready = 0, graphs = 0;

	vec_for_each(host, visit->hosts) {
		unready += host->news.unready;
		graphs += host->news.graphs;
		if (host->sock < 0)
			continue;
		session->runner.missed = true;
		session_problem(
			session,
			"process %d has not yet let go, so its last launches may be missing from the results",
			host->door.pid);
	}
	session->runner.missed |= unready || graphs;
	if (graphs)
		session_problem(
			session,
			"%" PRIu64
			" launches of graphs were not probed: a visit leaves graphs as they are\n"
			"start the program with `gpumap run` to probe their kernels",
			graphs);
	if (unready)
		session_problem(
			session,
			"%" PRIu64
			" launches were not probed, as happens while a new context or kernel is made ready\n"
			"the next visit has those ready from its start",
			unready);
	if (!visit->entered)
		session_problem(
			session,
			"nothing was probed: neither process %d nor a descendant has started CUDA",
			visit->pid);
	else if (!visit->ready_ns)
		session_problem(session, "the visit ended before its probes were ready");
	else if (!has_seen_launches(&session->runner.attacher))
		session_problem(
			session,
			"nothing was probed: no kernel was launched on a stream during the visit");
}

/* No other thread may be running yet. Under nohup, a hang-up is to be ignored. */
static int take_signals(void)
{
	struct sigaction hang_up;
	sigset_t taken;

	sigemptyset(&taken);
	sigaddset(&taken, SIGINT);
	sigaddset(&taken, SIGTERM);
	if (!sigaction(SIGHUP, NULL, &hang_up) && hang_up.sa_handler != SIG_IGN)
		sigaddset(&taken, SIGHUP);
	sigprocmask(SIG_BLOCK, &taken, NULL);
	/* A reader that goes away must not take the mailbox's server with it. */
	signal(SIGPIPE, SIG_IGN);
	return signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK);
}

static int begin(struct visit *visit)
{
	int err;

	if (has_ended(visit))
		return gpumap_fail(ESRCH, "there is no process %d", visit->pid);
	err = runner_listen(&visit->session->runner) ?: search(visit, true);
	if (!err && !visit->entered)
		err = door_explain(visit->pid);
	if (err)
		return err;
	visit->signals = take_signals();
	if (visit->signals < 0)
		return gpumap_fail(errno, "cannot wait for signals: %m");
	if (!visit->entered)
		warn("process %d is on standby, but has not started CUDA: waiting for it",
		     visit->pid);
	return 0;
}

int run_visit(struct session *session)
{
	struct visit visit = { session, (pid_t)session->options->pid, .signals = -1 };
	int err = begin(&visit);
	sigset_t none;

	if (!err) {
		session_begin(session);
		probe(&visit);
		let_go(&visit);
		tell_missed(&visit);
		close(visit.signals);
	}
	vec_for_each(host, visit.hosts)
		if (host->sock >= 0)
			close(host->sock);
	free(visit.hosts.at);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	return err ?: report(session, 0);
}
