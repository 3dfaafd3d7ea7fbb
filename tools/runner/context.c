// SPDX-License-Identifier: MIT
/* The runner's side of each context: its buffers, its mailbox, and what is left when it ends. */
#include <signal.h>
#include <stdlib.h>

#include "host.h"
#include "internal.h"

int counters_alloc(const struct runner *runner, struct gpumap_buf **buf)
{
	struct gpumap_buf_opts opts = { .sz = sizeof(opts),
					.label = "counters",
					.backing = runner->opts.backing };

	return gpumap_buf_alloc(offsetof(struct gpumap_counters, stops[runner->obj->stop_count]),
				&opts, buf);
}

static struct gpumap_counters *counters_of(const struct context *context)
{
	return gpumap_buf_ptr(context->counters);
}

static struct context_status *status_of(const struct context *context)
{
	return gpumap_buf_ptr(context->status);
}

static bool has_ended(const struct context *context)
{
	return __atomic_load_n(&status_of(context)->ended, __ATOMIC_ACQUIRE) ||
	       (context->pid != HOST_PID && kill(context->pid, 0) && errno == ESRCH);
}

static int open_mailbox(struct runner *runner, struct context *context, struct regions *regions)
{
	struct gpumap_buf_opts buf = { .sz = sizeof(buf),
				       .label = "mailbox",
				       .backing = runner->backing };
	struct gpumap_mailbox_opts opts = { .sz = sizeof(opts), .buf = &buf };
	int err = gpumap_mailbox_create(&opts, &context->mailbox);

	for (int op = GPUMAP_OP_PRINTK; op <= GPUMAP_OP_PUTS && !err; op++)
		err = gpumap_mailbox_handle(context->mailbox, op, serve_print, runner);
	if (!err)
		err = gpumap_mailbox_start(context->mailbox);
	if (err)
		return err;
	regions_add(regions, gpumap_mailbox_buf(context->mailbox),
		    (struct region){ .kind = REGION_MAILBOX,
				     .slot = offsetof(struct gpumap_table, caller) });
	return 0;
}

static bool uses_timer(const struct object *obj)
{
	return obj->reads_clock || obj->reads_timer || object_has(obj, ATTACH_LAUNCH_RETURN) ||
	       object_has(obj, ATTACH_KERNEL);
}

static int add_region(const struct runner *runner, struct regions *regions, const char *label,
		      struct region region, struct gpumap_buf **buf)
{
	struct gpumap_buf_opts opts = { .sz = sizeof(opts),
					.label = label,
					.backing = runner->backing };
	int err = gpumap_buf_alloc(region.size, &opts, buf);

	if (!err)
		regions_add(regions, *buf, region);
	return err;
}

static int add_own_regions(const struct runner *runner, struct context *context,
			   struct regions *regions)
{
	struct region status = { .kind = REGION_STATUS, .size = sizeof(struct context_status) };
	struct region clock = { .kind = REGION_CLOCK,
				.slot = offsetof(struct gpumap_timed_table, segments),
				.size = GPUMAP_CLOCK_SEGMENTS *
					sizeof(struct gpumap_clock_segment) };
	struct region finished = { .kind = REGION_FINISHED,
				   .size = FINISHED_RECORDS * sizeof(struct finished) };
	int err = counters_alloc(runner, &context->counters);

	if (err)
		return err;
	regions_add(regions, context->counters,
		    (struct region){ .kind = REGION_PINNED,
				     .slot = offsetof(struct gpumap_table, counters) });
	/* Until something is launched, there is nothing to lose. */
	counters_of(context)->flushed = 1;
	err = add_region(runner, regions, "status", status, &context->status);
	if (!err && runner->obj->reads_clock)
		err = add_region(runner, regions, "clock", clock, &context->clock);
	if (!err && context->pid != HOST_PID && object_runs_on_host(runner->obj, ATTACH_KERNEL))
		err = add_region(runner, regions, "finished", finished, &context->finished);
	return err;
}

static void free_own_regions(struct context *context)
{
	gpumap_buf_free(context->counters);
	gpumap_buf_free(context->status);
	gpumap_buf_free(context->clock);
	gpumap_buf_free(context->finished);
}

int context_add(struct runner *runner, pid_t pid, uint64_t started_ns, struct regions *regions)
{
	struct context *context;
	int err;

	/* Those from before an exec are gone, and the new one may need their room. */
	vec_for_each(old, runner->contexts)
		if (pid && old->pid == pid && old->started_ns != started_ns)
			status_of(old)->ended = true;
	contexts_retire(runner, false);

	context = vec_push(runner->contexts);
	*context = (struct context){ .number = runner->contexts_made,
				     .pid = pid,
				     .started_ns = started_ns };
	*regions = (struct regions){ .layout.context = context->number,
				     .layout.uses_timer = uses_timer(runner->obj),
				     .layout.has_notes = object_has(runner->obj, ATTACH_KERNEL) };
	err = add_own_regions(runner, context, regions);
	if (err) {
		free_own_regions(context);
		runner->contexts.count--;
		return err;
	}
	runner->contexts_made++;
	runner->has_host_context |= pid == HOST_PID;
	if (context->finished)
		host_add_context(runner, context);
	for (size_t i = 0; i < runner->obj->maps.count && !err; i++)
		if (pid == HOST_PID ? runner->obj->maps.at[i].on_host :
				      runner->obj->maps.at[i].on_gpu)
			err = store_attach(&runner->stores[i], context->number, regions);
	if (!err && runner->obj->calls_host)
		err = open_mailbox(runner, context, regions);
	/* No agent gets it, so it goes at the next chance. */
	status_of(context)->ended = !!err;
	return err;
}

static void retire(struct runner *runner, struct context *context)
{
	const struct gpumap_counters *counters = counters_of(context);
	struct gpumap_mailbox_stats stats = { .sz = sizeof(stats) };
	struct totals *totals = &runner->totals;

	if (context->finished)
		host_retire_context(runner, context);
	if (context->pid == HOST_PID)
		host_finish(runner);
	if (context->mailbox) {
		gpumap_mailbox_stop(context->mailbox);
		gpumap_mailbox_poll(context->mailbox);
		gpumap_mailbox_get_stats(context->mailbox, &stats);
		gpumap_mailbox_free(context->mailbox);
	}
	for (size_t i = 0; i < runner->obj->maps.count; i++)
		store_retire(&runner->stores[i], context->number);

	totals->calls += stats.served;
	totals->timeouts += stats.timeouts;
	totals->unflushed += !counters->flushed;
	totals->thread_misses += counters->thread_misses;
	if (counters->threads_needed > totals->threads_needed)
		totals->threads_needed = counters->threads_needed;
	for (size_t i = 0; i < runner->obj->stop_count; i++)
		for (int why = 0; why < GPUMAP_STOP_KINDS; why++)
			totals->stops[i][why] += counters->stops[i][why];
	if (status_of(context)->launches_lost) {
		runner->missed = true;
		runner_problem(
			runner,
			"kernel/ probes missed %llu launches, whose notes were overwritten by other kernels that ran at the same time",
			(unsigned long long)status_of(context)->launches_lost);
	}
	if (status_of(context)->tick_ns > totals->tick_ns)
		totals->tick_ns = status_of(context)->tick_ns;
	free_own_regions(context);
}

void contexts_retire(struct runner *runner, bool all)
{
	size_t kept = 0;

	vec_for_each(context, runner->contexts) {
		if ((all && context->pid != HOST_PID) || has_ended(context))
			retire(runner, context);
		else
			runner->contexts.at[kept++] = *context;
	}
	/* The host's probes have yet to run for the others' last kernels. */
	while (all && kept)
		retire(runner, &runner->contexts.at[--kept]);
	runner->contexts.count = kept;
}

static uint64_t sum_stops(const struct runner *runner, const uint64_t *stops)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < (size_t)runner->obj->stop_count * GPUMAP_STOP_KINDS; i++)
		sum += __atomic_load_n(&stops[i], __ATOMIC_RELAXED);
	return sum;
}

struct losses runner_losses(const struct runner *runner)
{
	struct losses losses = { .launches = runner->launches_missed,
				 .stops = sum_stops(runner, (uint64_t *)runner->totals.stops),
				 .timeouts = runner->totals.timeouts,
				 .thread_misses = runner->totals.thread_misses };

	vec_for_each(context, runner->contexts) {
		struct gpumap_counters *counters = counters_of(context);
		struct gpumap_mailbox_stats stats = { .sz = sizeof(stats) };

		if (context->mailbox)
			gpumap_mailbox_get_stats(context->mailbox, &stats);
		losses.stops += sum_stops(runner, (uint64_t *)counters->stops);
		losses.timeouts += stats.timeouts;
		losses.thread_misses += __atomic_load_n(&counters->thread_misses, __ATOMIC_RELAXED);
	}
	return losses;
}

uint64_t runner_dropped_events(const struct store *store)
{
	uint64_t dropped = store->counts.dropped;

	vec_for_each(copy, store->copies) {
		const struct gpumap_ring_state *state = gpumap_buf_ptr(copy->ring->state);

		dropped += __atomic_load_n(&state->dropped, __ATOMIC_RELAXED);
	}
	return dropped;
}

bool contexts_are_fresh(const struct runner *runner, uint64_t since_ns)
{
	vec_for_each(context, runner->contexts)
		if (__atomic_load_n(&status_of(context)->published_ns, __ATOMIC_ACQUIRE) <
			    since_ns &&
		    !__atomic_load_n(&counters_of(context)->flushed, __ATOMIC_ACQUIRE) &&
		    !has_ended(context))
			return false;
	return true;
}

/* Writes the names of those of @count kernels that are not 0, and returns how many there were. */
static size_t put_kernels(FILE *out, struct kernels *kernels, const uint64_t *ids, size_t count)
{
	size_t found = 0;

	for (size_t i = 0; i < count && found < RECENT_KERNELS; i++) {
		const struct kernel *kernel =
			kernels_find(kernels, __atomic_load_n(&ids[i], __ATOMIC_RELAXED));

		if (kernel)
			fprintf(out, "%s%s", found++ ? "; " : "", kernel->brief);
	}
	return found;
}

char *contexts_name_kernels(struct runner *runner, pid_t pid)
{
	struct kernels *kernels = &runner->attacher.kernels;
	struct text text;
	FILE *out = text_open(&text);

	vec_for_each(context, runner->contexts) {
		const struct context_status *status = status_of(context);
		bool any_running = false;

		if (context->pid != pid || counters_of(context)->flushed)
			continue;
		for (size_t i = 0; i < RUNNING_KERNELS; i++)
			any_running |= status->running[i] != 0;
		if (any_running) {
			fputs("\nrunning at the time: ", out);
			put_kernels(out, kernels, status->running, RUNNING_KERNELS);
		} else if (status->recent[0]) {
			fputs("\nlaunched last, newest first: ", out);
			if (put_kernels(out, kernels, status->recent, RECENT_KERNELS) > 1)
				fputs("\na launchret/ probe tells which one it was", out);
		}
	}
	return text_close(&text);
}
