// SPDX-License-Identifier: MIT
/* gpumap run: serves a program's agents until it ends. */
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "output/progress.h"
#include "output/output.h"
#include "target.h"
#include "userlib/cuda/driver.h"

enum {
	RUNNER,
	SIGNALS,
	WATCHED
};

/* From SIGTERM to SIGKILL, once the duration is over. */
#define GRACE_NS (5 * NS_PER_S)
/* Helpers that end when their parent does, as Python's do, get this long. */
#define LEFTOVER_WAIT_NS NS_PER_S

struct timers {
	uint64_t stop; /* a time of gpumap_clock_ns(), or UINT64_MAX for never */
	int signal; /* that was last sent to end the target */
};

static void run_timers(struct session *session, const struct target *target, struct timers *timers)
{
	uint64_t now = gpumap_clock_ns();

	if (now >= timers->stop) {
		timers->signal = timers->signal ? SIGKILL : SIGTERM;
		timers->stop = now + GRACE_NS;
		session->due_ns = UINT64_MAX;
		kill(target->pid, timers->signal);
	}
	session_tick(session);
}

static void dispatch(struct session *session, struct target *target, int timeout_ms)
{
	struct pollfd fds[WATCHED] = { [RUNNER] = { runner_fd(&session->runner), POLLIN, 0 },
				       [SIGNALS] = { target->signals, POLLIN, 0 } };

	poll(fds, WATCHED, timeout_ms);
	if (fds[RUNNER].revents)
		runner_dispatch(&session->runner);
	if (fds[SIGNALS].revents)
		target_dispatch(target, &session->runner);
}

/* One that has a context may be anywhere below our children, or not below them at all. */
static bool find_leftovers(struct session *session, const struct target *target)
{
	struct processes *found = &session->leftovers;
	struct process process;

	found->count = 0;
	target_leftovers(target, found);
	vec_for_each(context, session->runner.contexts) {
		if (!process_read(context->pid, &process))
			continue;
		if (!processes_find(found, process.pid))
			*vec_push(*found) = process;
		processes_find(found, process.pid)->uses_gpu = true;
	}
	return found->count;
}

static void tell_leftovers(struct session *session)
{
	const struct process *first = NULL, *first_on_gpu = NULL;
	size_t on_gpu = 0, others;
	char more[32] = "";

	vec_for_each(process, session->leftovers) {
		first = first ?: process;
		if (process->uses_gpu && !on_gpu++)
			first_on_gpu = process;
	}
	if (!first)
		return;
	others = (on_gpu ?: session->leftovers.count) - 1;
	if (others)
		snprintf(more, sizeof(more), " and %zu more", others);
	if (first_on_gpu)
		session_problem(
			session,
			"%s (pid %d)%s outlived the command while using the GPU, so later launches are not counted\n"
			"make the command wait for its children, as a shell's `wait` does",
			first_on_gpu->name, first_on_gpu->pid, more);
	else
		warn("%s (pid %d)%s outlived the command; any later GPU work is not counted",
		     first->name, first->pid, more);
}

static void serve(struct session *session, struct target *target)
{
	uint64_t duration = session->options->duration_ns, deadline;
	struct timers timers = { duration ? session->start_ns + duration : UINT64_MAX, 0 };

	while (!target->ended) {
		run_timers(session, target, &timers);
		dispatch(session, target, session_wait_ms(session, timers.stop));
	}
	deadline = gpumap_clock_ns() + LEFTOVER_WAIT_NS;
	while (find_leftovers(session, target) && !target->interrupted &&
	       gpumap_clock_ns() < deadline)
		dispatch(session, target, PUBLISH_INTERVAL_MS);
	progress_set(NULL);
	/* That is what the user asked for, and no failure. */
	if (timers.signal && target->status == 128 + timers.signal)
		target->status = 0;
}

/* Only now, so that a run which works never pays for starting the driver twice. */
static void explain_silence(struct session *session)
{
	if (gpumap_cuda_open())
		session_problem(
			session,
			"nothing was probed: %s\n`gpumap exec --cpu` runs a probe without one",
			gpumap_last_error());
	else if (session->leftovers.count)
		session_problem(session,
				"nothing was probed: %s ended before any kernel was launched",
				session->options->command[0]);
	else
		session_problem(
			session,
			"nothing was probed: %s loaded and launched no kernel that gpumap saw\n"
			"if it does run kernels, it is setuid, or a launcher that is linked statically has reset LD_PRELOAD or " RUNNER_VARIABLE,
			session->options->command[0]);
}

bool run_target(struct session *session, int *status)
{
	const struct options *options = session->options;
	struct target target;

	if (attach_wants(&session->runner.attacher) & WANTS_RANGES)
		setenv(NVTX_VARIABLE, "", 0);
	*status = runner_listen(&session->runner) ?
			  EXIT_OWN_FAILURE :
			  target_start(&target, options->command, runner_address(&session->runner),
				       options->json && !options->output);
	if (*status) {
		warn("%s", gpumap_last_error());
		return false;
	}
	session_begin(session);
	serve(session, &target);
	target_close(&target);
	tell_leftovers(session);
	runner_finish(&session->runner);
	*status = target.status;
	return true;
}

static int run(struct session *session)
{
	int status;

	if (object_has_launch_probes(&session->obj) && has_one_connection())
		session_problem(session, ONE_CONNECTION_PROBLEM);
	if (!run_target(session, &status))
		return status;
	if (session->options->operands.count && !session->runner.attacher.modules_seen &&
	    !session->runner.attacher.has_journal)
		explain_silence(session);
	else if (session->options->skip && !session->runner.past_skip)
		session_problem(session, "nothing was probed: --skip %u left out every launch",
				session->options->skip);
	return report(session, status);
}

static int check_visit(const struct options *options)
{
	if (options->command || !options->operands.count)
		return gpumap_fail(
			EINVAL, "usage: gpumap run [OPTION]... PROBE --pid PID, with no command");
	if (options->memory.pin || options->memory.spill || options->memory.reserve)
		return gpumap_fail(
			EINVAL,
			"--pin, --spill and --reserve last as long as the program, so they cannot go with --pid");
	if (options->skip || options->count)
		return gpumap_fail(
			EINVAL,
			"--skip and --count cannot go with --pid: choose launches with -d and -k");
	if (options->pid > INT32_MAX)
		return gpumap_fail(ESRCH, "there is no process %u", options->pid);
	return 0;
}

int cmd_run(const struct options *options)
{
	bool serves = options->memory.pin || options->memory.spill;
	struct session session;

	if (options->pid)
		return check_visit(options) ?:
			       session_close(&session, session_open(&session, options) ?:
							       run_visit(&session));
	if (options->memory.reserve && !serves)
		return gpumap_fail(EINVAL,
				   "nothing would use --reserve: add --spill, --pin or both");
	/* getopt takes an optional value only after `=`. */
	if (options->memory.spill && options->operands.count &&
	    !strcmp(options->operands.at[0], "always"))
		return gpumap_fail(EINVAL, "write --spill=always, with `=` and no space");
	if (!options->operands.count && !serves)
		return gpumap_fail(
			EINVAL,
			"usage: gpumap run [OPTION]... PROBE -- CMD...\nwith --spill or --pin, PROBE may be left out");
	if (!options->command)
		return gpumap_fail(EINVAL, "no program to run: gpumap run PROBE -- CMD...");
	return session_close(&session, session_open(&session, options) ?: run(&session));
}
