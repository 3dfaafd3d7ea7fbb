/* SPDX-License-Identifier: MIT */
/* Pairs a context's finished kernels with their launches. tools/wire/journal.h has the design. */
#ifndef RUNNER_JOIN_H
#define RUNNER_JOIN_H

#include "tools/util.h"
#include "tools/wire/journal.h"

struct join {
	/* Gets each kernel once, with its origin and queued_ns if they are @known. */
	void (*deliver)(void *arg, const struct finished *kernel, bool known);
	void *arg;

	vec(struct span) spans; /* in the order of their marks; the last is open */
	vec(struct finished) unplaced; /* whose span is not known yet */
	vec(struct graph_ids) graphs; /* in the order of their ids */
	vec(struct replay) replays; /* the latest, in the order launched */
};

/* An entry must come before what the GPU says of it. */
void join_entry(struct join *join, const struct journal_entry *entry);
void join_record(struct join *join, const struct finished *record);
/* Delivers the kernels whose launches are now certain. */
void join_settle(struct join *join);
/* Entries or records have been lost, so nothing that is under way can be trusted. */
void join_distrust(struct join *join);
/* Delivers the rest, and frees all. */
void join_close(struct join *join);

#endif
