/* SPDX-License-Identifier: MIT */
/* Runs the programs that are installed beside a test. */
#ifndef SELFTESTS_PROGRAM_H
#define SELFTESTS_PROGRAM_H

#include "fixture.h"

/* Both streams of the last command. */
static char output[16384];

/* Runs a shell command in the suite's folder, and returns its exit status. */
static int shell(const char *command)
{
	char line[512];
	FILE *pipe;
	int status;

	if (chdir(rig_path("")))
		return -1;
	snprintf(line, sizeof(line), "exec 2>&1; %s", command);
	pipe = popen(line, "r"); /* NOLINT(cert-env33-c) */
	if (!pipe)
		return -1;
	output[fread(output, 1, sizeof(output) - 1, pipe)] = 0;
	status = pclose(pipe);
	return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

static const char *last_line(void)
{
	char *end = output + strlen(output);

	while (end > output && end[-1] == '\n')
		*--end = 0;
	end = strrchr(output, '\n');
	return end ? end + 1 : output;
}

#define NEED_PROGRAM(name)                \
	if (access(rig_path(name), X_OK)) \
	SKIP(return, "needs nvcc, which was missing when the suite was built")

/* The command exits with 4 and its reason if it cannot run here. */
#define ASSERT_RUNS(command)                                 \
	do {                                                 \
		int status = shell(command);                 \
                                                             \
		if (status == KSFT_SKIP)                     \
			SKIP(return, "%.900s", last_line()); \
		ASSERT_EQ(0, status) TH_LOG("%s", output);   \
	} while (0)

#define EXPECT_OUTPUT(words) EXPECT_NE(NULL, strstr(output, words)) TH_LOG("%s", output)

#endif
