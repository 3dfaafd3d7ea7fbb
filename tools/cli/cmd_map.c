// SPDX-License-Identifier: MIT
/* gpumap map: reads and changes the maps of a run that is going on. The runner does the work. */
#include <stdlib.h>
#include <string.h>

#include "cli.h"
#include "userlib/live.h"

static const struct verb {
	const char *name;
	enum gpumap_live_op op;
	size_t least, most;
	const char *usage;
} verbs[] = {
	{ "list", GPUMAP_LIVE_INFO, 0, 0, "" },
	{ "dump", GPUMAP_LIVE_READ, 0, 1, " [MAP]" },
	{ "lookup", GPUMAP_LIVE_READ, 2, 2, " MAP KEY" },
	{ "update", GPUMAP_LIVE_UPDATE, 3, 4, " MAP KEY VALUE [any|noexist|exist]" },
	{ "delete", GPUMAP_LIVE_DELETE, 2, 2, " MAP KEY" },
};

static const char *const flag_names[] = {
	[GPUMAP_ANY] = "any",
	[GPUMAP_NOEXIST] = "noexist",
	[GPUMAP_EXIST] = "exist",
};

static int ask(const struct options *options, const struct verb *verb, char *const *operands,
	       size_t count)
{
	struct gpumap_live_query query = {
		.request = { .op = verb->op,
			     .form = options->json ? GPUMAP_LIVE_JSON : GPUMAP_LIVE_TEXT },
		.name = count > 0 ? operands[0] : NULL,
		.key = count > 1 ? operands[1] : NULL,
		.value = count > 2 ? operands[2] : NULL,
	};
	struct gpumap_live_run run;

	if (count < verb->least || count > verb->most)
		return fail("usage: gpumap map %s%s", verb->name, verb->usage);
	while (count > 3 && strcmp(operands[3], flag_names[query.request.flags]) != 0)
		if (++query.request.flags == ARRAY_SIZE(flag_names))
			return fail("`%s` is not any, noexist or exist", operands[3]);
	query.request.key_size = query.key ? strlen(query.key) + 1 : 0;
	query.request.value_size = query.value ? strlen(query.value) + 1 : 0;
	if (gpumap_live_find(options->pid, &run) || gpumap_live_ask(&run, &query))
		return fail("%s", gpumap_last_error());
	fwrite(query.data, 1, query.size, stdout);
	free(query.data);
	return 0;
}

int cmd_map(const struct options *options)
{
	for (size_t i = 0; i < ARRAY_SIZE(verbs); i++)
		if (!strcmp(options->operands.at[0], verbs[i].name))
			return ask(options, &verbs[i], options->operands.at + 1,
				   options->operands.count - 1);
	return fail("`%s` is not list, dump, lookup, update or delete", options->operands.at[0]);
}
