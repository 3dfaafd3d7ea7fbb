// SPDX-License-Identifier: MIT
/* From the command line's PROBE to an object that is ready to run. */
#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"
#include "output/value.h"

/* What probes written for bpftime are run with. */
#define THREADS_VARIABLE "BPFTIME_MAP_GPU_THREAD_COUNT"

char *installed_file(const char *path)
{
	char *self = realpath("/proc/self/exe", NULL);
	char *file = xasprintf("%s/%s", self ? dirname(dirname(self)) : "/usr", path);

	free(self);
	return file;
}

/* @setting is NAME=VALUE. */
static int set_global(struct object *obj, const char *setting)
{
	const char *equals = strchr(setting, '=');
	char *name = must(strndup(setting, strcspn(setting, "=")));
	int err = 1;

	for (size_t i = 0; equals && err >= 0 && i < obj->maps.count; i++) {
		struct map_def *map = &obj->maps.at[i];
		struct shape shape = { obj->btf, map->value_btf, map->value_size, NULL };
		struct field variable;

		if (!map->section ||
		    !field_find(&shape, &(struct field){ .type = shape.type }, name, &variable))
			continue;
		if (!map->initial)
			map->initial = xcalloc(map->value_size, 1);
		err = field_parse(&shape, &variable, equals + 1, map->initial);
	}
	if (err > 0 && equals)
		gpumap_fail(
			EINVAL,
			"no GPU program uses a global `%s`\ndeclare a constant `const volatile`, and build with -g",
			name);
	free(name);
	return err ? gpumap_fail(EINVAL, "--set %s: %s", setting,
				 equals ? gpumap_last_error() : "expected NAME=VALUE") :
		     0;
}

static int load_probes(struct object *obj, char *const *probes, size_t count)
{
	struct blob file;
	int err = 0;

	for (size_t i = 0; i < count && !err; i++) {
		for (size_t j = 0; j < i; j++)
			if (!strcmp(probes[i], probes[j]))
				return gpumap_fail(EINVAL, "the probe %s is named twice",
						   probes[i]);
		err = probe_read(probes[i], &file) ?: object_add(obj, file, probes[i]);
	}
	return err ?: object_finish(obj);
}

int probe_open(struct object *obj, const struct options *options)
{
	const char *threads = getenv(THREADS_VARIABLE);
	struct plan plan = options->plan;
	int err;

	*obj = (struct object){ .unsafe = options->unsafe };
	err = load_probes(obj, options->operands.at,
			  has_target(options) ? options->operands.count : 1);
	if (err)
		return err;
	if (!plan.threads && threads && *threads && parse_count(threads, &plan.threads))
		return gpumap_fail(EINVAL, THREADS_VARIABLE "=%s: %s", threads,
				   gpumap_last_error());
	vec_for_each(setting, options->sets)
		if (set_global(obj, *setting))
			return -EINVAL;
	object_plan(obj, &plan);
	vec_for_each(prog, obj->programs) {
		if (options->kernel && prog->targets)
			prog->targets = options->kernel;
		/* `gpumap exec` runs it in the kernel itself. */
		if (plan.launch_threads && prog->attach == ATTACH_KERNEL)
			prog->once = ONCE_A_GRID;
	}

	vec_for_each(prog, obj->programs)
		if (prog->attach == ATTACH_NONE)
			warn("%s is not attached: %s", prog->name, prog->why_not);
	vec_for_each(map, obj->maps) {
		if (!map->storage)
			warn("map `%s` is left out: no GPU program uses it, and its type %u is not supported",
			     map->name, map->declared_type);
		else if (map->asks_pinning)
			warn(PINNING_NOTE, map->name);
	}
	return 0;
}
