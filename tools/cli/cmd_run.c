// SPDX-License-Identifier: MIT
/* gpumap run: serves a program's agents until it ends. */
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "server.h"
#include "target.h"
#include "userlib/driver.h"

enum {
	AGENTS,
	LIVE,
	SIGNALS,
	WATCHED
};

static void serve(struct session *session, struct target *target, struct pollfd fds[WATCHED])
{
	do {
		poll(fds, WATCHED, PUBLISH_INTERVAL_MS);
		session_retire(session, false);
		if (fds[AGENTS].revents)
			server_serve(session, fds[AGENTS].fd, agent_answer);
		if (fds[LIVE].revents)
			server_serve(session, fds[LIVE].fd, live_answer);
	} while (!fds[SIGNALS].revents || !target_ended(target));
}

/* Only now, so that a run which works never pays for starting the driver twice. */
static void explain_silence(struct session *session)
{
	if (gpumap_cuda_open())
		session_problem(
			session,
			"nothing was probed: %s\n`gpumap exec --cpu` runs a probe without one",
			gpumap_last_error());
	else
		session_problem(
			session,
			"nothing was probed: %s loaded no CUDA module that gpumap saw\n"
			"if it does run kernels, it is setuid, or a launcher has reset LD_PRELOAD or " RUNNER_VARIABLE,
			session->options->command[0]);
}

static int run(struct session *session)
{
	const struct options *options = session->options;
	struct pollfd fds[WATCHED] = { { .events = POLLIN },
				       { .events = POLLIN },
				       { .events = POLLIN } };
	char *name = NULL, *live_name = NULL;
	int status = EXIT_OWN_FAILURE;
	struct target target;

	fds[AGENTS].fd = server_listen(AGENTS_PREFIX, SOCK_SEQPACKET, &name);
	fds[LIVE].fd = server_listen(GPUMAP_LIVE_PREFIX, SOCK_STREAM, &live_name);
	if (fds[AGENTS].fd >= 0 && fds[LIVE].fd >= 0)
		status = target_start(&target, options->command, name,
				      options->json && !options->output);
	free(live_name);
	free(name);
	if (status) {
		warn("%s", failure());
		return status;
	}
	fds[SIGNALS].fd = target.signals;
	serve(session, &target, fds);
	close(fds[AGENTS].fd);
	close(fds[LIVE].fd);
	if (options->operands.count && !session->attacher.modules_seen)
		explain_silence(session);
	return report(session, target.status);
}

int cmd_run(const struct options *options)
{
	struct session session;

	if (!options->operands.count && !options->pin)
		return fail(
			"usage: gpumap run [OPTION]... PROBE -- CMD...\nonly --pin needs no probe");
	if (!options->command)
		return fail("no program to run: gpumap run PROBE -- CMD...");
	return session_close(&session, session_open(&session, options) ? -1 : run(&session));
}
