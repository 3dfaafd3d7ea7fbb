// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "progress.h"
#include "table.h"

#define ERASE_LINE "\r\033[K"

static char *work;
static uint64_t started, shown_s;

uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

void progress_set(const char *what)
{
	if (shown_s)
		fputs(ERASE_LINE, stderr);
	free(work);
	work = what && isatty(STDERR_FILENO) ? printable(what, strlen(what), true) : NULL;
	if (work)
		fit_to_terminal(work, sizeof("gpumap: : 999 s"), stderr);
	started = now_ns();
	shown_s = 0;
}

void progress_tick(void)
{
	uint64_t seconds = (now_ns() - started) / NS_PER_S;

	if (!work || seconds == shown_s)
		return;
	shown_s = seconds;
	fprintf(stderr, ERASE_LINE "gpumap: %s: %u s", work, (unsigned int)seconds);
}
