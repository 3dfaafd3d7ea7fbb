// SPDX-License-Identifier: MIT
/* gpumap standby: becomes the program, so that a supervisor's pid, signals and status are its own. */
#include <stdlib.h>
#include <unistd.h>

#include "cli.h"
#include "target.h"
#include "tools/wire/visit.h"

int cmd_standby(const struct options *options)
{
	int err;

	if (!options->command)
		return gpumap_fail(EINVAL, "no program to run: gpumap standby -- CMD...");
	err = preload_agent(STANDBY);
	if (err)
		return err;
	/* A copy of NVTX looks for a tool only once, long before any visit. */
	setenv(NVTX_VARIABLE, "", 0);
	execvp(options->command[0], options->command);
	err = errno;
	warn("cannot run %s: %m", options->command[0]);
	return err == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}
