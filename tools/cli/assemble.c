// SPDX-License-Identifier: MIT
/* Has the probes' PTX made into machine code, by another process. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "capture.h"
#include "cli.h"
#include "output/progress.h"
#include "tools/runner/jit.h"
#include "tools/wire/bundle.h"
#include "tools/wire/message.h"

/* Less than an agent waits. */
#define LIMIT_S 50

/* Runs @command with `-arch=sm_NN IN -o OUT` after it, as ptxas takes them. */
static int assemble(char *const *command, const char *ptx, unsigned int sm, struct blob *cubin)
{
	int in = capture_file(), out = capture_file(), log = capture_file(), status;
	char arch[32], in_path[64], out_path[64], *said;
	char *rest[ASSEMBLE_ARGUMENTS + 1] = { arch, in_path, "-o", out_path };
	struct blob file = { 0 };
	vec(char *) argv = { 0 };

	snprintf(arch, sizeof(arch), "-arch=sm_%u", sm);
	snprintf(in_path, sizeof(in_path), "/proc/%d/fd/%d", getpid(), in);
	snprintf(out_path, sizeof(out_path), "/proc/%d/fd/%d", getpid(), out);
	while (*command)
		*vec_push(argv) = *command++;
	for (size_t i = 0; i < ARRAY_SIZE(rest); i++)
		*vec_push(argv) = rest[i];
	progress_set("compiling the probe to machine code");
	status = write_all(in, ptx, strlen(ptx)) ?: run_program(argv.at, log, log, LIMIT_S);
	progress_set(NULL);
	said = capture_text(log);
	if (status > 0 && *said)
		status = gpumap_fail(EINVAL, "%.*s", (int)strcspn(said, "\n"), said);
	else if (status > 0)
		status = gpumap_fail(EINVAL, "the probe's compiler ended with status %d", status);
	else if (!status)
		status = blob_map(out, &file);
	if (file.data)
		*cubin = (struct blob){ memcpy(xcalloc(file.size, 1), file.data, file.size),
					file.size };
	blob_close(&file);
	free(argv.at);
	free(said);
	close(in);
	close(out);
	return status;
}

int assemble_by_driver(const char *ptx, unsigned int sm, struct blob *cubin)
{
	char *self = xasprintf("/proc/%d/exe", getpid());
	/* Our environment is the target's by now, and an agent there would wait for us. */
	char no_runner[] = RUNNER_VARIABLE "=";
	int err = assemble((char *[]){ "env", no_runner, self, ASSEMBLE_COMMAND, NULL }, ptx, sm,
			   cubin);

	free(self);
	return err;
}

int assemble_by_ptxas(const char *ptx, unsigned int sm, struct blob *cubin)
{
	char *toolkit = xasprintf("%s/bin/ptxas", getenv("CUDA_HOME") ?: "/usr/local/cuda");
	int err = assemble((char *[]){ "ptxas", "-pic=false", NULL }, ptx, sm, cubin);

	if (err == -ENOENT)
		err = assemble((char *[]){ toolkit, "-pic=false", NULL }, ptx, sm, cubin);
	if (err == -ENOENT)
		gpumap_fail(
			ENOENT,
			"with no GPU to compile the probe, this needs ptxas: it is not in PATH, nor at %s",
			toolkit);
	free(toolkit);
	return err;
}

int assemble_main(char *const *argv)
{
	struct blob ptx = { 0 }, cubin = { 0 };
	int err = blob_open(argv[1], &ptx);
	char *text = err ? NULL : must(strndup(ptx.data, ptx.size));
	FILE *out;

	if (!err)
		err = jit_compile_checked(
			text, strtoul(argv[0] + strcspn(argv[0], "0123456789"), NULL, 10), &cubin);
	out = err ? NULL : fopen(argv[3], "we");
	if (!err && (!out || !fwrite(cubin.data, cubin.size, 1, out) || fclose(out)))
		err = gpumap_fail(EIO, "cannot hand the machine code back: %m");
	if (err)
		puts(gpumap_last_error());
	free(cubin.data);
	free(text);
	blob_close(&ptx);
	return !!err;
}
