// SPDX-License-Identifier: MIT
/* gpumap check: says what a probe has, or why it is refused. */
#include <stdlib.h>

#include "cli.h"
#include "output/json.h"

static const char *sharing_of(const struct map_def *map)
{
	if (map->read_only)
		return "constant";
	if (map->access == GPUMAP_ACCESS_PLAIN)
		return "shared";
	return map->access == GPUMAP_ACCESS_EXCLUSIVE ? "per-context" : "summed";
}

static const char *memory_of(const struct map_def *map)
{
	return map->in_device && map->on_gpu ? "device" : "host";
}

static void print_line(FILE *out, char *line)
{
	json_print_plain(out, json_text(line));
	fputc('\n', out);
	free(line);
}

static void describe(const struct object *obj, bool json)
{
	json_object *summary = json_record("summary");
	json_object *programs = json_add_array(summary, "programs"),
		    *maps = json_add_array(summary, "maps");

	vec_for_each(prog, obj->programs) {
		json_object *item = json_append_object(programs);

		json_add_text(item, "name", prog->name);
		json_add_text(item, "section", prog->section);
		json_add_number(item, "instructions", prog->insns.count);
		json_add_bool(item, "on_host", prog->on_host);
		json_add_text(item, "reason", prog->attach == ATTACH_NONE ? prog->why_not : NULL);
		if (!json && prog->attach != ATTACH_NONE)
			print_line(stdout, xasprintf("program %s: %s, %zu instructions%s",
						     prog->name, prog->section, prog->insns.count,
						     prog->on_host ? ", on the CPU" : ""));
	}
	vec_for_each(map, obj->maps) {
		json_object *item;

		if (!map->storage)
			continue;
		item = json_append_object(maps);
		json_add_text(item, "name", map->name);
		json_add_number(item, "map_type", map->declared_type);
		json_add_text(item, "sharing", sharing_of(map));
		json_add_text(item, "memory", memory_of(map));
		if (!json)
			print_line(stdout,
				   xasprintf("map %s: type %u, %s, in %s memory", map->name,
					     map->declared_type, sharing_of(map), memory_of(map)));
	}
	if (json)
		json_print_line(stdout, summary);
	else
		json_object_put(summary);
}

int cmd_check(const struct options *options)
{
	struct object obj;
	int err = probe_open(&obj, options);

	if (!err)
		describe(&obj, options->json);
	object_close(&obj);
	return err;
}
