// SPDX-License-Identifier: MIT
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "pin.h"
#include "session.h"
#include "trace.h"

#define MAX_PROBLEMS 100
#define REFRESH_TIMEOUT_MS 3000

static int alloc_counters(const struct session *session, struct gpumap_buf **buf)
{
	struct gpumap_buf_opts opts = { .sz = sizeof(opts),
					.label = "counters",
					.backing = session->options->backing };

	if (gpumap_buf_alloc(offsetof(struct gpumap_counters, stops[session->obj.stop_count]),
			     &opts, buf))
		return fail("%s", gpumap_last_error());
	return 0;
}

/* A trial, so that a missing module or a full pool is known before the target starts. */
static int find_backing(struct session *session)
{
	struct gpumap_buf *buf;

	if (alloc_counters(session, &buf))
		return -1;
	session->backing = gpumap_buf_backing(buf);
	if (gpumap_buf_fallback(buf))
		session->fallback = must(strdup(gpumap_buf_fallback(buf)));
	gpumap_buf_free(buf);
	return 0;
}

int session_open(struct session *session, const struct options *options)
{
	*session = (struct session){ .options = options, .out = stdout };
	if (options->operands.count && probe_open(&session->obj, options))
		return -1;
	return session_start(session);
}

int session_start(struct session *session)
{
	const struct options *options = session->options;

	if (find_backing(session) || pin_open(session))
		return -1;
	for (size_t i = 0; i < session->obj.maps.count; i++) {
		if (store_open(&session->stores[i], &session->obj, i, session->backing))
			return -1;
		session->stores[i].on_event = print_event;
		session->stores[i].owner = session;
	}
	if (options->consumer && consumer_open(session, options->consumer))
		return -1;
	attacher_init(&session->attacher, &session->obj);
	session->totals.stops = xcalloc(session->obj.stop_count, sizeof(*session->totals.stops));

	/* Last, so that a mistake above does not cost the user an earlier run's file. */
	if (options->trace && trace_open(session, options->trace))
		return -1;
	if (options->output)
		session->out = fopen(options->output, "we");
	return session->out ? 0 : fail("cannot write %s: %m", options->output);
}

int session_close(struct session *session, int status)
{
	session_retire(session, true);
	if (trace_close(session))
		status = -1;
	for (size_t i = 0; i < session->obj.maps.count; i++)
		store_close(&session->stores[i]);
	attacher_free(&session->attacher);
	object_close(&session->obj);
	vec_for_each(problem, session->problems)
		free(*problem);
	free(session->problems.at);
	free(session->contexts.at);
	free(session->totals.stops);
	gpumap_buf_free(session->pin);
	free(session->fallback);
	free(session->device);
	if (session->out && session->out != stdout && (ferror(session->out) | fclose(session->out)))
		return fail("cannot write %s: %m", session->options->output);
	return status;
}

static struct gpumap_counters *counters_of(const struct context *context)
{
	return gpumap_buf_ptr(context->counters);
}

static bool has_ended(const struct context *context)
{
	return kill(context->pid, 0) && errno == ESRCH;
}

static int open_mailbox(struct session *session, struct context *context, struct parts *parts)
{
	struct gpumap_buf_opts buf = { .sz = sizeof(buf),
				       .label = "mailbox",
				       .backing = session->backing };
	struct gpumap_mailbox_opts opts = { .sz = sizeof(opts), .buf = &buf };

	if (gpumap_mailbox_create(&opts, &context->mailbox) ||
	    gpumap_mailbox_handle(context->mailbox, GPUMAP_OP_PRINTK, serve_print, session) ||
	    gpumap_mailbox_handle(context->mailbox, GPUMAP_OP_PUTS, serve_print, session) ||
	    gpumap_mailbox_start(context->mailbox))
		return fail("%s", gpumap_last_error());
	parts_add(parts, gpumap_mailbox_buf(context->mailbox),
		  (struct region){ .kind = REGION_MAILBOX,
				   .slot = offsetof(struct gpumap_table, caller) });
	return 0;
}

int session_attach(struct session *session, pid_t pid, struct parts *parts)
{
	struct gpumap_buf *counters;
	struct context *context;

	if (alloc_counters(session, &counters))
		return -1;
	context = vec_push(session->contexts);
	*context = (struct context){ session->contexts_made++, pid, counters, NULL };
	*parts = (struct parts){ .layout.needs_clock = session->obj.reads_clock };
	parts_add(parts, counters,
		  (struct region){ .kind = REGION_PINNED,
				   .slot = offsetof(struct gpumap_table, counters) });
	/* Until something is launched, there is nothing to lose. */
	counters_of(context)->flushed = 1;

	for (size_t i = 0; i < session->obj.maps.count; i++)
		if (store_attach(&session->stores[i], context->number, parts))
			return -1;
	return session->obj.calls_host ? open_mailbox(session, context, parts) : 0;
}

static void retire(struct session *session, struct context *context)
{
	const struct gpumap_counters *counters = counters_of(context);
	struct gpumap_mailbox_stats stats = { .sz = sizeof(stats) };
	struct totals *totals = &session->totals;

	if (context->mailbox) {
		gpumap_mailbox_stop(context->mailbox);
		gpumap_mailbox_poll(context->mailbox);
		gpumap_mailbox_get_stats(context->mailbox, &stats);
		gpumap_mailbox_free(context->mailbox);
	}
	for (size_t i = 0; i < session->obj.maps.count; i++)
		store_retire(&session->stores[i], context->number);

	totals->calls += stats.served;
	totals->timeouts += stats.timeouts;
	totals->unflushed += !counters->flushed;
	totals->thread_misses += counters->thread_misses;
	if (counters->threads_needed > totals->threads_needed)
		totals->threads_needed = counters->threads_needed;
	for (size_t i = 0; i < session->obj.stop_count; i++)
		for (int why = 0; why < GPUMAP_STOP_KINDS; why++)
			totals->stops[i][why] += counters->stops[i][why];
	gpumap_buf_free(context->counters);
}

void session_retire(struct session *session, bool all)
{
	size_t kept = 0;

	vec_for_each(context, session->contexts) {
		if (all || has_ended(context))
			retire(session, context);
		else
			session->contexts.at[kept++] = *context;
	}
	session->contexts.count = kept;
}

int session_refresh(const struct session *session)
{
	uint64_t *wanted = xcalloc(session->contexts.count, sizeof(*wanted));
	int waited_ms = 0;

	/* A copy that is under way may have started too early. */
	for (size_t i = 0; i < session->contexts.count; i++)
		wanted[i] = __atomic_load_n(&counters_of(&session->contexts.at[i])->publishes,
					    __ATOMIC_ACQUIRE) +
			    2;
	for (size_t i = 0; object_uses_device(&session->obj) && i < session->contexts.count; i++) {
		const struct gpumap_counters *counters = counters_of(&session->contexts.at[i]);

		while (__atomic_load_n(&counters->publishes, __ATOMIC_ACQUIRE) < wanted[i] &&
		       !__atomic_load_n(&counters->flushed, __ATOMIC_ACQUIRE) &&
		       !has_ended(&session->contexts.at[i]) && waited_ms++ < REFRESH_TIMEOUT_MS)
			usleep(1000);
	}
	free(wanted);
	return waited_ms > REFRESH_TIMEOUT_MS ?
		       fail("a process of the target is not publishing its maps: is it stopped?") :
		       0;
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
