// SPDX-License-Identifier: MIT
/* gpumap kernels: lists kernels, and how each can be probed. */
#include <stdlib.h>
#include <string.h>

#include "output/json.h"
#include "session.h"
#include "tools/image/cubin.h"

static void print_json(const struct kernel *kernel, bool from_run)
{
	json_object *record = json_record("kernel");
	bool inside = kernel->has_ptx || kernel->can_splice;
	char *why = inside ? NULL : kernel_why_outside(kernel);

	json_add_text(record, "name", kernel->name);
	json_add_text(record, "demangled", kernel->signature);
	json_add_bool(record, "inside", inside);
	json_add_text(record, "reason", why);
	json_add_bool(record, "memory", kernel->has_ptx);
	json_add_text(record, "memory_reason", kernel->has_ptx ? NULL : kernel->why_no_ptx);
	if (from_run)
		json_add_bool(record, "launched", kernel->launched);
	json_print_line(stdout, record);
	free(why);
}

static void print_line(const struct kernel *kernel)
{
	char *why = kernel_why_outside(kernel);
	char *line =
		kernel->has_ptx	   ? xasprintf("inside, launch  %s", kernel->signature) :
		kernel->can_splice ? xasprintf("inside, launch  %s  (no memory probes: %s)",
					       kernel->signature, kernel->why_no_ptx) :
				     xasprintf("launch          %s  (%s)", kernel->signature, why);
	char *safe = printable(line, strlen(line), true);

	puts(safe);
	free(safe);
	free(line);
	free(why);
}

/* Of a run, those that were launched. */
static size_t list_kernels(const struct attacher *attacher, const struct options *options)
{
	size_t count = 0;

	vec_for_each(kernel, attacher->kernels.all) {
		if ((options->command && !(*kernel)->launched) ||
		    (options->kernel && !kernel_matches(*kernel, options->kernel)))
			continue;
		if (!count++ && !options->json)
			puts("PROBES          KERNEL");
		if (options->json)
			print_json(*kernel, options->command);
		else
			print_line(*kernel);
	}
	return count;
}

static int tell_none(const struct attacher *attacher, const struct options *options)
{
	char *nearest;

	if (!options->kernel || !attacher->kernels.all.count)
		return gpumap_fail(EINVAL, "%s %s no kernel",
				   options->command ? options->command[0] : options->operands.at[0],
				   options->command ? "launched" : "has");
	nearest = kernels_nearest(&attacher->kernels, options->kernel);
	gpumap_fail(EINVAL, "no kernel matches `%s`; the nearest of %zu:\n%s", options->kernel,
		    attacher->kernels.all.count, nearest);
	free(nearest);
	return -EINVAL;
}

static int note_module(void *attacher, const struct module *module)
{
	struct load load = { .sm = cubin_sm(module->cubin) };

	free(attach_module(attacher, module));
	attach_splice(attacher, &(struct patched_module){ 0 }, module, &load, false);
	return 0;
}

static int from_file(const struct options *options)
{
	const char *path = options->operands.at[0];
	struct attacher attacher;
	struct object obj = { 0 };
	struct blob file;
	int err = blob_open(path, &file);

	if (err)
		return err;
	attacher_init(&attacher, &obj);
	attacher.lists = true;
	err = image_walk(file, options->sm, note_module, &attacher);
	if (err)
		gpumap_fail(-err, "%s: %s", path, gpumap_last_error());
	else if (!list_kernels(&attacher, options))
		err = tell_none(&attacher, options);
	attacher_free(&attacher);
	blob_close(&file);
	return err;
}

static int from_run(struct session *session)
{
	int status;

	if (!run_target(session, &status) ||
	    list_kernels(&session->runner.attacher, session->options))
		return status;
	tell_none(&session->runner.attacher, session->options);
	warn("%s", gpumap_last_error());
	return status ? status : EXIT_OWN_FAILURE;
}

int cmd_kernels(const struct options *options)
{
	struct options listing = *options;
	struct session session;

	if (!options->command == !options->operands.count)
		return gpumap_fail(
			EINVAL,
			"usage: gpumap kernels [OPTION]... FILE, or gpumap kernels [OPTION]... -- CMD...");
	if (!options->command)
		return from_file(options);
	listing.list_kernels = true;
	return session_close(&session, session_open(&session, &listing) ?: from_run(&session));
}
