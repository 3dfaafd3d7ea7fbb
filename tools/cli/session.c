// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <string.h>

#include "output/metrics.h"
#include "output/output.h"
#include "output/progress.h"
#include "output/trace.h"
#include "output/tree.h"

#define MAX_PROBLEMS 100

static void on_problem(void *session, const char *text)
{
	session_problem(session, "%s", text);
}

static void on_progress(void *session, const char *what)
{
	(void)session;
	progress_set(what);
}

static const struct runner_ops session_ops = {
	.problem = on_problem,
	.progress = on_progress,
	.print = print_line,
	.parse = live_parse,
	.show = live_show,
};

static int open_outputs(struct session *session)
{
	const struct options *options = session->options;
	int err = 0;

	for (size_t i = 0; i < session->obj.maps.count; i++) {
		struct store *store = &session->runner.stores[i];

		session->rings[i] = (struct ring){ session, store };
		store->on_event = print_event;
		store->event_arg = &session->rings[i];
	}
	if (options->consumer)
		err = consumer_open(session, options->consumer);
	if (!err && options->trace)
		err = trace_open(session, options->trace);
	if (!err && options->folded)
		err = folded_open(session, options->folded);
	if (!err && options->metrics)
		err = metrics_open(session, options->metrics);
	if (err || !options->output)
		return err;
	err = output_file_open(&session->file, options->output);
	if (!err)
		session->out = session->file.out;
	return err;
}

int session_open(struct session *session, const struct options *options)
{
	struct runner_opts opts = { .ops = &session_ops,
				    .arg = session,
				    .backing = options->backing,
				    .skip = options->skip,
				    .count = options->count,
				    .memory = options->memory,
				    .visits = options->pid,
				    .list_kernels = options->list_kernels };
	int err;

	*session = (struct session){ .options = options, .out = stdout };
	err = options->operands.count ? probe_open(&session->obj, options) : 0;
	if (!err)
		err = runner_open(&session->runner, &session->obj, &opts);
	session->runner.attacher.compile = assemble_by_driver;
	return err ?: open_outputs(session);
}

static uint64_t interval_of(const struct options *options)
{
	return options->interval_ns ?: options->metrics ? METRICS_INTERVAL_NS : 0;
}

void session_tick(struct session *session)
{
	uint64_t now = gpumap_clock_ns(), interval = interval_of(session->options);

	progress_tick();
	if (!interval || now < session->due_ns)
		return;
	if (session->options->interval_ns)
		dump_maps(session, now - session->start_ns);
	metrics_write(session, true);
	session->due_ns += ((gpumap_clock_ns() - session->due_ns) / interval + 1) * interval;
}

int session_wait_ms(const struct session *session, uint64_t deadline)
{
	uint64_t now = gpumap_clock_ns(),
		 next = session->due_ns < deadline ? session->due_ns : deadline;
	uint64_t wait = next > now ? (next - now) / NS_PER_MS + 1 : 0;

	return wait < PUBLISH_INTERVAL_MS ? (int)wait : PUBLISH_INTERVAL_MS;
}

void session_begin(struct session *session)
{
	uint64_t interval = interval_of(session->options);

	session->start_ns = gpumap_clock_ns();
	session->due_ns = interval ? session->start_ns + interval : UINT64_MAX;
	output_file_begin(&session->file);
	output_file_begin(&session->folded);
	trace_begin(session);
}

int session_close(struct session *session, int status)
{
	runner_finish(&session->runner);
	status = trace_close(session) ?: status;
	status = folded_close(session) ?: status;
	status = metrics_close(session) ?: status;
	runner_close(&session->runner);
	object_close(&session->obj);
	vec_for_each(problem, session->problems)
		free(*problem);
	free(session->problems.at);
	free(session->leftovers.at);
	return output_file_close(&session->file) ?: status;
}

void session_problem(struct session *session, const char *fmt, ...)
{
	bool is_news = session->problems.count <= MAX_PROBLEMS;
	va_list args;
	char *text;

	va_start(args, fmt);
	text = session->problems.count < MAX_PROBLEMS ? xvasprintf(fmt, args) :
							xasprintf("further problems are not shown");
	va_end(args);
	vec_for_each(problem, session->problems)
		is_news &= strcmp(*problem, text) != 0;
	if (!is_news)
		return free(text);
	warn("%s", text);
	*vec_push(session->problems) = text;
}
