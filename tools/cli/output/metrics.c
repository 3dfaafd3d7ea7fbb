// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "metrics.h"
#include "output.h"

struct metrics {
	char *path;
	char *labels; /* of every series */
	mode_t mode;
	struct series_set set;
	int error; /* of the last write */
};

enum own_metric {
	RUNNING,
	PROBLEMS,
	SERIES_LEFT_OUT,
	KERNELS_SKIPPED,
	LAUNCHES_MISSED,
	CALLS_STOPPED,
	CALLS_TIMED_OUT,
	THREAD_MISSES,
	EVENTS_DROPPED,
	MAP_FULL,
};

#define OWN(name, type, help)                                \
	{                                                    \
		help, name, METRIC_##type, .unlimited = true \
	}

static const struct family own_metrics[] = {
	[RUNNING] = OWN("running", GAUGE, "1 until the run has ended."),
	[PROBLEMS] = OWN("problems", COUNTER, "Different problems that gpumap has told of."),
	[SERIES_LEFT_OUT] = OWN("series_left_out", GAUGE, "Series that this file has no room for."),
	[KERNELS_SKIPPED] =
		OWN("kernels_skipped", GAUGE, "Kernels that a probe names, but cannot go into."),
	[LAUNCHES_MISSED] = OWN("launches_missed", COUNTER,
				"Launches of kernels and graphs that a visit could not probe."),
	[CALLS_STOPPED] =
		OWN("calls_stopped", COUNTER, "Calls of a probe that a safety check has stopped."),
	[CALLS_TIMED_OUT] =
		OWN("calls_timed_out", COUNTER, "Calls to the host that were not answered."),
	[THREAD_MISSES] = OWN("thread_misses", COUNTER,
			      "Uses of per-thread maps by threads that they have no room for."),
	[EVENTS_DROPPED] = OWN("events_dropped", COUNTER, "Events that a ring had no room for."),
	[MAP_FULL] = OWN("map_full", GAUGE, "1 if a hash has no room for another key."),
};

/* The new file is beside the old one, so that renaming is atomic. The collector reads only *.prom. */
static int open_next(const struct metrics *metrics, char **path)
{
	*path = xasprintf("%s.XXXXXX", metrics->path);
	return mkostemp(*path, O_CLOEXEC);
}

static char *probe_labels(const struct options *options)
{
	char *name = must(strdup(options->operands.count ? basename(options->operands.at[0]) : ""));
	char *ending = strstr(name, ".bpf.");
	struct text text;

	if (ending)
		*ending = 0;
	series_put_label(text_open(&text), "probe", name);
	free(name);
	return text_close(&text);
}

int metrics_open(struct session *session, const char *path)
{
	struct metrics *metrics = session->metrics = xcalloc(1, sizeof(*metrics));
	mode_t mask = umask(0);
	struct stat st;
	char *next;
	int fd, err;

	umask(mask);
	metrics->mode = 0666 & ~mask;
	/* A link is followed, and not replaced. */
	metrics->path = realpath(path, NULL) ?: must(strdup(path));
	metrics->labels = probe_labels(session->options);
	/* So that a map never takes one of these names. */
	for (size_t i = 0; i < ARRAY_SIZE(own_metrics); i++)
		family_get(&metrics->set, &own_metrics[i]);
	if (!*path || (!stat(path, &st) && !S_ISREG(st.st_mode)))
		return gpumap_fail(EINVAL, "--metrics %s: expected a regular file, to be replaced",
				   path);
	fd = open_next(metrics, &next);
	err = fd < 0 ? gpumap_fail(errno, "cannot make a file beside %s: %m", path) : 0;
	if (!err) {
		close(fd);
		unlink(next);
	}
	free(next);
	return err;
}

/* @store is NULL for a metric of the whole run. */
static void add_own(struct metrics *metrics, enum own_metric which, const struct store *store,
		    long double amount)
{
	struct text text;
	FILE *out = text_open(&text);

	fputs(metrics->labels, out);
	if (store)
		series_put_label(out, "map", store->def->name);
	series_add(&metrics->set, family_get(&metrics->set, &own_metrics[which]), text_close(&text),
		   &amount);
	free(text.data);
}

static void count_entry(void *count, const struct entry *entry)
{
	(void)entry;
	++*(size_t *)count;
}

static void add_store(struct session *session, struct store *store)
{
	struct metrics *metrics = session->metrics;
	const struct map_def *def = store->def;
	size_t entries = 0;

	if (store->ops == &ring_store)
		add_own(metrics, EVENTS_DROPPED, store, runner_dropped_events(store));
	if (store->ops == &hash_store && def->uses & USE_INSERT) {
		store->ops->each(store, NULL, count_entry, &entries);
		add_own(metrics, MAP_FULL, store, entries >= def->max_entries);
	}
	if (!store->ops->each || def->read_only || def->name[0] == '_')
		return;
	if (def->per_thread)
		session_problem(session,
				"--metrics leaves out `%s`, which has a value for each thread",
				def->name);
	else
		metrics_add_map(session, store, &metrics->set, metrics->labels);
}

static void add_all(struct session *session, bool running)
{
	struct losses losses = runner_losses(&session->runner);
	struct metrics *metrics = session->metrics;
	size_t skipped = 0;

	for (size_t i = 0; i < session->obj.maps.count; i++)
		if (session->runner.stores[i].ops)
			add_store(session, &session->runner.stores[i]);
	if (metrics->set.left_out)
		session_problem(
			session,
			"--metrics leaves some series out: a file has at most %d, and no two gauges with the same labels\n"
			"give the probe fewer keys, or fewer kernels with -k",
			MAX_SERIES);
	vec_for_each(kernel, session->runner.attacher.kernels.all)
		skipped += (*kernel)->why_not && (*kernel)->launched;

	add_own(metrics, RUNNING, NULL, running);
	add_own(metrics, PROBLEMS, NULL, session->problems.count);
	add_own(metrics, SERIES_LEFT_OUT, NULL, metrics->set.left_out);
	add_own(metrics, KERNELS_SKIPPED, NULL, skipped);
	add_own(metrics, LAUNCHES_MISSED, NULL, losses.launches);
	add_own(metrics, CALLS_STOPPED, NULL, losses.stops);
	add_own(metrics, CALLS_TIMED_OUT, NULL, losses.timeouts);
	add_own(metrics, THREAD_MISSES, NULL, losses.thread_misses);
}

/* Returns an errno. */
static int replace(const struct metrics *metrics, const char *text)
{
	char *next;
	int fd = open_next(metrics, &next), err = fd < 0 ? errno : 0;

	if (!err) {
		err = fchmod(fd, metrics->mode) ? errno : -write_all(fd, text, strlen(text));
		if (close(fd) && !err)
			err = errno;
		if (!err && rename(next, metrics->path))
			err = errno;
		if (err)
			unlink(next);
	}
	free(next);
	return err;
}

void metrics_write(struct session *session, bool running)
{
	struct metrics *metrics = session->metrics;
	struct text text;

	if (!metrics)
		return;
	add_all(session, running);
	series_write(&metrics->set, text_open(&text));
	metrics->error = replace(metrics, text_close(&text));
	free(text.data);
	/* A full disk may pass, and a service's probe should outlast it. */
	if (metrics->error && running)
		session_problem(session, "cannot write %s: %s", metrics->path,
				strerror(metrics->error));
}

int metrics_close(struct session *session)
{
	struct metrics *metrics = session->metrics;
	int err;

	if (!metrics)
		return 0;
	err = metrics->error ? gpumap_fail(EIO, "cannot write %s: %s", metrics->path,
					   strerror(metrics->error)) :
			       0;
	series_free(&metrics->set);
	free(metrics->labels);
	free(metrics->path);
	free(metrics);
	return err;
}
