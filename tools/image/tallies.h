/* SPDX-License-Identifier: MIT */
/*
 * What a memory probe counts in a loop, a thread keeps in a register: a tally. It settles its tallies
 * with the maps when it ends, and every so often before, since a kernel may never end.
 */
#ifndef IMAGE_TALLIES_H
#define IMAGE_TALLIES_H

#include "ptx.h"

#define MOST_TALLIES 20

/* Of one kernel. It starts as zeroes. */
struct tallies {
	/* For each, the code that settles it. That finds its value, which is not 0, in %gm_word. */
	char *settles[MOST_TALLIES];
	int count;
};

void tallies_free(struct tallies *tallies);

/* Each returns code to be freed: for the top of the kernel, for a block of a loop, and for its end. */
char *tallies_start(const struct tallies *tallies);
char *tallies_lap(const struct tallies *tallies);
char *tallies_settle(const struct tallies *tallies);

#endif
