// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <string.h>

#include "internal.h"

/* A trial, so that a missing module or a full pool is known before the target starts. */
static int find_backing(struct runner *runner)
{
	struct gpumap_buf *buf;
	int err = counters_alloc(runner, &buf);

	if (err)
		return err;
	runner->backing = gpumap_buf_backing(buf);
	if (gpumap_buf_fallback(buf))
		runner->fallback = must(strdup(gpumap_buf_fallback(buf)));
	return gpumap_buf_free(buf);
}

/* Likewise for the reserve, which each process takes for itself. */
static int try_reserve(const struct runner_opts *asked)
{
	struct gpumap_buf_opts opts = { sizeof(opts), "reserve", 0, asked->backing,
					GPUMAP_BUF_TO_PIN };
	struct gpumap_buf *buf;
	int err = gpumap_buf_alloc(asked->memory.reserve, &opts, &buf);

	opts.backing = GPUMAP_BACKING_MEMFD;
	if (err && asked->backing == GPUMAP_BACKING_AUTO)
		err = gpumap_buf_alloc(asked->memory.reserve, &opts, &buf);
	return err ? gpumap_fail(-err, "--reserve: %s", gpumap_last_error()) : gpumap_buf_free(buf);
}

static int open_tally(struct runner *runner)
{
	/* Only CPUs use it, so it takes nothing from the pool. */
	struct gpumap_buf_opts opts = { .sz = sizeof(opts),
					.label = "tally",
					.backing = GPUMAP_BACKING_MEMFD };
	struct pin_tally *tally;
	int err = gpumap_buf_alloc(sizeof(*tally), &opts, &runner->pin);

	if (err)
		return err;
	tally = gpumap_buf_ptr(runner->pin);
	tally->asked = runner->opts.memory;
	tally->backing = runner->opts.backing;
	return 0;
}

int runner_open(struct runner *runner, const struct object *obj, const struct runner_opts *opts)
{
	static const struct runner_ops no_ops;
	int err;

	*runner = (struct runner){
		.opts = *opts, .obj = obj, .stack_room = MAX_STACKS, .range_room = MAX_RANGE_NAMES
	};
	if (!opts->ops)
		runner->opts.ops = &no_ops;
	err = find_backing(runner);
	if (!err && opts->memory.reserve)
		err = try_reserve(opts);
	if (!err && (opts->memory.pin || opts->memory.spill))
		err = open_tally(runner);
	for (size_t i = 0; i < obj->maps.count && !err; i++)
		err = store_open(&runner->stores[i], obj, i, runner->backing);
	if (err)
		return err;
	attacher_init(&runner->attacher, obj);
	runner->attacher.lists = opts->list_kernels;
	runner->totals.stops = xcalloc(obj->stop_count, sizeof(*runner->totals.stops));
	return 0;
}

void runner_finish(struct runner *runner)
{
	server_close(runner);
	contexts_retire(runner, true);
}

void runner_close(struct runner *runner)
{
	runner_finish(runner);
	for (size_t i = 0; i < ARRAY_SIZE(runner->stores); i++)
		store_close(&runner->stores[i]);
	attacher_free(&runner->attacher);
	symbols_free(&runner->symbols);
	free(runner->contexts.at);
	free(runner->visited.at);
	free(runner->totals.stops);
	gpumap_buf_free(runner->pin);
	free(runner->fallback);
	free(runner->device);
}

void runner_problem(struct runner *runner, const char *fmt, ...)
{
	va_list args;
	char *text;

	va_start(args, fmt);
	text = xvasprintf(fmt, args);
	va_end(args);
	runner_notify(runner, problem, text);
	free(text);
}
