/* SPDX-License-Identifier: MIT */
/*
 * One run of a probe: its maps, the contexts that work on them, and what there is to report. The
 * buffers belong to this process, so what is in them outlives the target.
 */
#ifndef CLI_SESSION_H
#define CLI_SESSION_H

#include <sys/types.h>

#include <gpumap/consumer.h>

#include "attach.h"
#include "cli.h"
#include "store.h"
#include "value.h"

struct context {
	unsigned int number;
	pid_t pid;
	struct gpumap_buf *counters;
	struct gpumap_mailbox *mailbox; /* NULL if no probe calls the host */
};

/* Over the contexts that have been retired. */
struct totals {
	uint64_t calls, timeouts;
	uint64_t thread_misses, threads_needed;
	uint64_t (*stops)[GPUMAP_STOP_KINDS];
	unsigned int unflushed; /* contexts */
};

struct session {
	const struct options *options;
	FILE *out;
	struct trace *trace; /* NULL without --trace */
	struct object obj;
	struct attacher attacher;
	struct store stores[GPUMAP_MAX_MAPS];
	__typeof__(gpumap_consume) *consume;

	char *device; /* the first context's GPU; NULL while there is none, and on the CPU executor */
	enum gpumap_backing backing;
	char *fallback;
	struct gpumap_buf *pin; /* the tally of --pin, or NULL */

	vec(struct context) contexts; /* those not yet retired */
	unsigned int contexts_made;
	struct totals totals;
	vec(char *) problems;
	bool past_skip; /* some process has made more launches than --skip */
	bool failed; /* some context ran without its probes */
};

/* To be closed whatever the result. */
int session_open(struct session *session, const struct options *options);
/* Its second half, for a session that has been given its options, its output and an object. */
int session_start(struct session *session);
/* Returns @status, or -1 after fail() if the output could not be written. */
int session_close(struct session *session, int status);

/* Makes the buffers of a new context in process @pid, and starts serving its calls. */
int session_attach(struct session *session, pid_t pid, struct parts *parts);
/* Takes in the results of the contexts whose processes have ended, or of all. */
void session_retire(struct session *session, bool all);

/* Waits until device memory has been copied out anew. Returns 0, or -1 after fail(). */
int session_refresh(const struct session *session);

/* Tells the user now, once, and again in the JSON summary. */
void session_problem(struct session *session, const char *fmt, ...) __printf(2, 3);

/*
 * cmd_run.c. Runs the command with agents in it, and gives its status. If it cannot start, says so
 * and returns -1, with the status to exit with.
 */
int run_target(struct session *session, int *result);

/* print.c. The mailbox's handler for GPUMAP_OP_PRINTK and GPUMAP_OP_PUTS; @session is one. */
int serve_print(void *session, const struct gpumap_calls *calls);

/* print.c. The event_fn of a ring's store, whose owner is a session. */
void print_event(void *store, const void *data, uint32_t size);

/* consumer.c. Sends the events of every ring to the library in @file instead. */
int consumer_open(struct session *session, const char *file);

/* dump.c. Prints the entries of @key, or all if that is NULL. */
void dump_map(struct session *session, struct store *store, const void *key, FILE *out, bool json);
/* Every map that holds results. @elapsed_ns is the run's age, or 0 if these are the final ones. */
void dump_maps(struct session *session, uint64_t elapsed_ns);
struct shape key_shape(struct session *session, const struct map_def *def);
struct shape value_shape(struct session *session, const struct map_def *def);

/*
 * report.c. Prints the maps and the summary, once every context is retired. @status is the
 * target's; the result is the command's.
 */
int report(struct session *session, int status);

#endif
