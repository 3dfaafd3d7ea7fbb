/* SPDX-License-Identifier: MIT */
/* A run as the command has it: a probe, the runner that serves it, and where the output goes. */
#ifndef CLI_SESSION_H
#define CLI_SESSION_H

#include <gpumap/consumer.h>

#include "cli.h"
#include "output/file.h"
#include "processes.h"
#include "tools/runner/runner.h"

/* What the event_fn of a ring gets. */
struct ring {
	struct session *session;
	const struct store *store;
};

struct session {
	const struct options *options;
	struct object obj;
	struct runner runner;
	struct ring rings[GPUMAP_MAX_MAPS];
	FILE *out;
	struct output_file file; /* of -o */
	struct output_file folded; /* of --folded */
	struct trace *trace; /* NULL without --trace */
	struct metrics *metrics; /* NULL without --metrics */
	__typeof__(gpumap_consume) *consume; /* NULL without --consumer */
	uint64_t start_ns, due_ns; /* of the run, and of its next interval or UINT64_MAX */
	vec(char *) problems;
	struct processes leftovers; /* that outlived the command */
};

/* To be closed whatever the result. */
int session_open(struct session *session, const struct options *options);
/* The run has started, so its results now replace what the output files held. */
void session_begin(struct session *session);
/* Prints the maps and writes the metrics, if that is due. */
void session_tick(struct session *session);
/* How long the caller may sleep before the next tick, or before its own @deadline. */
int session_wait_ms(const struct session *session, uint64_t deadline);
/* Returns @status, unless the output could not be written. */
int session_close(struct session *session, int status);

/* Tells the user now, once, and again in the JSON summary. */
void session_problem(struct session *session, const char *fmt, ...) __printf(2, 3);

/*
 * cmd_run.c. Runs the command with agents in it, and gives its status. If it cannot start, says so
 * and returns false, with the status to exit with.
 */
bool run_target(struct session *session, int *status);

/* visit.c. Probes the process of --pid and its workers, and lets go. Returns as a subcommand does. */
int run_visit(struct session *session);

/* consumer.c. Sends the events of every ring to the library in @file instead. */
int consumer_open(struct session *session, const char *file);

#endif
