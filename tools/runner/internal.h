/* SPDX-License-Identifier: MIT */
/* What the runner's files share. */
#ifndef RUNNER_INTERNAL_H
#define RUNNER_INTERNAL_H

#include "runner.h"

#define runner_notify(runner, op, ...) \
	((runner)->opts.ops->op ? (runner)->opts.ops->op((runner)->opts.arg, __VA_ARGS__) : (void)0)

void runner_problem(struct runner *runner, const char *fmt, ...) __printf(2, 3);

/* context.c */
int counters_alloc(const struct runner *runner, struct gpumap_buf **buf);
/* Makes the buffers of a new context in process @pid, and starts serving its calls. */
int context_add(struct runner *runner, pid_t pid, uint64_t started_ns, struct regions *regions);
/* Takes in the results of the contexts that have ended, or of all. */
void contexts_retire(struct runner *runner, bool all);
/* Do the maps' buffers have all that ended before @since_ns? */
bool contexts_are_fresh(const struct runner *runner, uint64_t since_ns);
/* Lines that say which kernels process @pid was running, each after a newline. To be freed. */
char *contexts_name_kernels(struct runner *runner, pid_t pid);

/* copyable.c. Fails with the reason if the patched @bundle cannot run beside its original. */
int check_copyable(struct blob bundle, unsigned int sm);

/* server.c */
void server_close(struct runner *runner);

/* agents.c. Answers the one request of a connection that is readable. */
void agent_answer(struct runner *runner, int sock, pid_t pid);

/* live.c. A connection's one request and reply, neither of which need pass all at once. */
struct query;

enum query_wait {
	QUERY_OVER,
	QUERY_READS,
	QUERY_WRITES,
	QUERY_NEEDS_PUBLISH,
};

struct query *query_new(struct runner *runner);
/* Does what can be done without waiting, and says what it waits for now. */
enum query_wait query_advance(struct query *query, int sock);
void query_free(struct query *query);

/* print.c. The mailbox's handler for GPUMAP_OP_PRINTK and GPUMAP_OP_PUTS; @runner is one. */
int serve_print(void *runner, const struct gpumap_calls *calls);

#endif
