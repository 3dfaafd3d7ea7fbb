// SPDX-License-Identifier: MIT
/* gpumap ptx: shows what the driver would be given. */
#include <stdlib.h>

#include "tools/runner/attach.h"
#include "cli.h"

/* The oldest GPU that ptxas 13 still knows. */
#define DEFAULT_SM 75

static int print_text(char *text)
{
	if (!text)
		return 0;
	fputs(text, stdout);
	free(text);
	return 1;
}

static int print_if_patched(void *attacher, const struct module *module)
{
	return print_text(attach_module(attacher, module));
}

/* Of one that runs on the host, there is no PTX to show. */
static bool any_on_gpu(const struct object *obj)
{
	vec_for_each(prog, obj->programs)
		if (prog->attach != ATTACH_NONE && !prog->on_host)
			return true;
	return false;
}

static bool only_launch_probes(const struct attacher *attacher)
{
	return (attach_wants(attacher) & (WANTS_LAUNCH_PROBES | WANTS_IMAGES)) ==
	       WANTS_LAUNCH_PROBES;
}

static int print_first_patched(struct attacher *attacher, const char *path, uint32_t sm)
{
	struct blob file;
	int result = blob_open(path, &file);

	if (result)
		return result;
	result = image_walk(file, sm, print_if_patched, attacher);
	blob_close(&file);
	if (result)
		return result < 0 ? gpumap_fail(-result, "%s: %s", path, gpumap_last_error()) : 0;
	vec_for_each(prog, attacher->obj->programs)
		if (prog->attach != ATTACH_NONE && !prog->on_host &&
		    launch_bit(attacher->obj, prog) < 0 && attach_verdict(attacher, prog))
			warn("%s is not attached: %s", prog->name, gpumap_last_error());
	return gpumap_fail(
		EINVAL, "no module of %s was patched%s", path,
		only_launch_probes(attacher) ?
			"\nlaunch probes run in a module of their own: name no file to see it" :
			"");
}

int cmd_ptx(const struct options *options)
{
	struct attacher attacher;
	struct object obj;
	int err = probe_open(&obj, options);

	if (!err) {
		attacher_init(&attacher, &obj);
		if (options->operands.count > 1)
			err = print_first_patched(&attacher, options->operands.at[1], options->sm);
		else if (!any_on_gpu(&obj))
			err = gpumap_fail(EINVAL, "%s runs only on the CPU, so it has no PTX",
					  options->operands.at[0]);
		else if (only_launch_probes(&attacher))
			print_text(attach_launcher(&attacher));
		else
			print_text(attach_to_empty_kernel(&attacher,
							  options->sm ? options->sm : DEFAULT_SM));
		attacher_free(&attacher);
	}
	object_close(&obj);
	return err;
}
