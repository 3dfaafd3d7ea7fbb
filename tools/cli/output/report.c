// SPDX-License-Identifier: MIT
/* The end of a run: the maps, then a summary that leaves nothing unsaid. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "metrics.h"
#include "output.h"

#define RAISED_NOTE                                                                               \
	"PTX for an older GPU was raised to sm_70, where a warp's threads need not run in step\n" \
	"code that relies on that without __syncwarp() may give other results"

static void report_executor(const struct session *session, json_object *summary)
{
	json_add_text(summary, "executor",
		      session->options->cpu  ? "cpu" :
		      session->runner.device ? "gpu" :
					       NULL);
	json_add_text(summary, "device", session->runner.device);
	json_add_number(summary, "contexts",
			session->runner.contexts_made - session->runner.has_host_context);
	json_add_text(summary, "backing", backing_name(session->runner.backing));
	json_add_text(summary, "fallback", session->runner.fallback);
	if (session->runner.contexts_made == session->runner.has_host_context)
		return;
	warn("ran on the %s%s, in buffers from %s%s%s",
	     session->options->cpu ? "CPU executor, not on a GPU" : "GPU: ",
	     session->runner.device ? session->runner.device : "",
	     session->runner.backing == GPUMAP_BACKING_POOL ? "gpumap.ko's pool" : "memfd",
	     session->runner.fallback ? "\n" : "",
	     session->runner.fallback ? session->runner.fallback : "");
}

/* Returns the number of programs that were attached. */
static size_t report_programs(const struct session *session, json_object *summary)
{
	json_object *list = json_add_array(summary, "programs");
	const char *told = "";
	size_t count = 0;

	vec_for_each(prog, session->obj.programs) {
		bool is_exec = !has_target(session->options) && prog->attach != ATTACH_NONE;
		bool attached = is_exec || !attach_verdict(&session->runner.attacher, prog);
		json_object *item = json_append_object(list);

		json_add_text(item, "name", prog->name);
		json_add_text(item, "section", prog->section);
		json_add_bool(item, "attached", attached);
		json_add_text(item, "reason", attached ? NULL : gpumap_last_error());
		/* Those that are no GPU programs were named at the start. */
		if (!attached && prog->attach != ATTACH_NONE &&
		    session->runner.attacher.modules_seen) {
			const char *reason =
				json_object_get_string(json_object_object_get(item, "reason"));

			warn("%s is not attached: %s", prog->name,
			     strcmp(reason, told) != 0 ? reason : "for the same reason");
			told = reason;
		}
		count += attached;
	}
	return count;
}

static void report_stops(const struct session *session, json_object *summary)
{
	json_object *list = json_add_array(summary, "stops");

	vec_for_each(prog, session->obj.programs) {
		for (size_t i = 0; i < prog->insns.count * GPUMAP_STOP_KINDS; i++) {
			const struct insn *insn = &prog->insns.at[i / GPUMAP_STOP_KINDS];
			enum gpumap_stop why = i % GPUMAP_STOP_KINDS;
			uint64_t count =
				session->runner.totals
					.stops[prog->first_stop + i / GPUMAP_STOP_KINDS][why];
			json_object *item;
			char *place;

			if (!count)
				continue;
			place = insn_place(prog, insn);
			item = json_append_object(list);
			json_add_text(item, "program", prog->name);
			json_add_text(item, "place", place);
			json_add_text(item, "reason", insn_stop_reason(insn, why));
			json_add_number(item, "count", count);
			warn("%s: %s\n%" PRIu64 " calls of %s were stopped there", place,
			     insn_stop_reason(insn, why), count, prog->name);
			free(place);
		}
	}
}

/* Returns how many of them were using the GPU. */
static size_t report_leftovers(const struct session *session, json_object *summary)
{
	json_object *list = json_add_array(summary, "outlived");
	size_t on_gpu = 0;

	vec_for_each(process, session->leftovers) {
		json_object *item = json_append_object(list);

		json_add_number(item, "pid", process->pid);
		json_add_text(item, "name", process->name);
		json_add_bool(item, "gpu", process->uses_gpu);
		on_gpu += process->uses_gpu;
	}
	return on_gpu;
}

static void report_losses(struct session *session, json_object *summary)
{
	const struct totals *totals = &session->runner.totals;
	json_object *calls = json_add_object(summary, "calls");
	json_object *threads = json_add_object(summary, "threads");
	size_t still_on_gpu = report_leftovers(session, summary);
	bool flushed = !object_uses_device(&session->obj) || !totals->unflushed;

	json_add_number(calls, "served", totals->calls);
	json_add_number(calls, "timeouts", totals->timeouts);
	if (totals->timeouts)
		warn("%" PRIu64 " calls to the host timed out, and their lines may be missing",
		     totals->timeouts);

	json_add_number(threads, "misses", totals->thread_misses);
	json_add_number(threads, "needed", totals->threads_needed);
	if (totals->thread_misses)
		warn("%" PRIu64
		     " uses of per-thread maps came from threads that they have no room for\n"
		     "--threads %" PRIu64 " would have been enough",
		     totals->thread_misses, totals->threads_needed);

	json_add_bool(summary, "complete",
		      flushed && !session->leftovers.count && !session->runner.missed);
	/* A context that is still in use has not been flushed either, and has been told of. */
	if (!flushed && totals->unflushed > still_on_gpu && !session->runner.missed)
		warn("a context ended before it could be flushed, so maps in device memory may lack its last %d ms",
		     PUBLISH_INTERVAL_MS);
}

/* What is no fault, but may make a result other than the user expects. */
static void report_notes(const struct session *session, json_object *summary)
{
	json_object *notes = json_add_array(summary, "notes");
	bool raised = false;

	vec_for_each(module, session->runner.attacher.modules)
		raised |= module->is_raised && module->kernels.count;
	if (raised) {
		warn(RAISED_NOTE);
		json_object_array_add(notes, json_text(RAISED_NOTE));
	}
	/* These were told at the start. */
	vec_for_each(map, session->obj.maps) {
		char *text = xasprintf(PINNING_NOTE, map->name);

		if (map->storage && map->asks_pinning)
			json_object_array_add(notes, json_text(text));
		free(text);
	}
}

int report(struct session *session, int status)
{
	json_object *summary = json_record("summary"), *problems;

	runner_finish(&session->runner);
	dump_maps(session, 0);

	json_add_number(summary, "status", status);
	report_executor(session, summary);
	report_kernels(&session->runner.attacher, summary);
	if ((!report_programs(session, summary) || session->runner.failed) && !status &&
	    session->options->operands.count)
		status = EXIT_OWN_FAILURE;
	report_pin(session, summary);
	report_tick(session, summary);
	report_stops(session, summary);
	report_events(session, summary);
	report_losses(session, summary);
	report_notes(session, summary);
	metrics_write(session, false);
	problems = json_add_array(summary, "problems");
	vec_for_each(problem, session->problems)
		json_object_array_add(problems, json_text(*problem));

	if (session->options->json)
		json_print_line(session->out, summary);
	else
		json_object_put(summary);
	return status;
}
