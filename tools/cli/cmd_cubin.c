// SPDX-License-Identifier: MIT
/* gpumap cubin: writes the machine code that the driver would be given. */
#include <stdlib.h>

#include "cli.h"
#include "output/file.h"
#include "tools/image/cubin.h"
#include "tools/runner/attach.h"

#define SHOWN_KERNELS 5

struct job {
	struct attacher attacher;
	uint32_t sm;
	struct blob result;
};

static int splice_if_named(void *arg, const struct module *module)
{
	struct job *job = arg;
	struct load load = { .sm = job->sm ?: cubin_sm(module->cubin) };

	attach_note_kernels(&job->attacher, module);
	job->result = attach_splice(&job->attacher, vec_push(job->attacher.modules), module, &load,
				    false);
	return !!job->result.data;
}

static void tell_left_out(const struct attacher *attacher, bool everything)
{
	size_t count = 0;

	vec_for_each(kernel, attacher->kernels.all)
		if ((*kernel)->why_no_splice && count++ < SHOWN_KERNELS)
			warn("skipped %s: %s", (*kernel)->brief, (*kernel)->why_no_splice);
	if (count > SHOWN_KERNELS)
		warn("in all %zu kernels were skipped", count);
	vec_for_each(prog, attacher->obj->programs) {
		if (prog->attach == ATTACH_MEMORY || prog->attach == ATTACH_LAUNCH ||
		    prog->attach == ATTACH_LAUNCH_RETURN)
			warn("%s is not attached: memory and launch probes do not go into machine code",
			     prog->name);
		else if (everything && !count && prog->attach != ATTACH_NONE &&
			 prog->attach != ATTACH_HOST && attach_verdict(attacher, prog))
			warn("%s is not attached: %s", prog->name, gpumap_last_error());
	}
}

static int splice_file(struct job *job, const char *path)
{
	struct blob file;
	int result = blob_open(path, &file);

	if (result)
		return result;
	result = image_walk(file, job->sm, splice_if_named, job);
	blob_close(&file);
	if (result < 0)
		return gpumap_fail(-result, "%s: %s", path, gpumap_last_error());
	tell_left_out(&job->attacher, !result);
	return result ? 0 : gpumap_fail(EINVAL, "no module of %s was spliced", path);
}

static int write_result(const struct job *job, const char *path)
{
	struct output_file file;
	int err = output_file_open(&file, path);

	if (err)
		return err;
	fwrite(job->result.data, 1, job->result.size, file.out);
	return output_file_close(&file);
}

int cmd_cubin(const struct options *options)
{
	struct job job = { .sm = options->sm };
	struct object obj;
	int err;

	if (!options->output)
		return gpumap_fail(EINVAL, "name the cubin to write, with -o FILE");
	err = probe_open(&obj, options);
	if (!err) {
		attacher_init(&job.attacher, &obj);
		job.attacher.compile = assemble_by_ptxas;
		err = splice_file(&job, options->operands.at[1]) ?:
			      write_result(&job, options->output);
		blob_close(&job.result);
		attacher_free(&job.attacher);
	}
	object_close(&obj);
	return err;
}
