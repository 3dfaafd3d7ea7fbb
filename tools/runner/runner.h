/* SPDX-License-Identifier: MIT */
/*
 * The engine: one run of a probe, with its maps and the contexts that work on them. The buffers
 * belong to this process, so what is in them outlives the target.
 *
 * It never prints or exits, and leaves the environment and signals alone. Its caller starts the
 * target, polls runner_fd(), and hears of what happens through struct runner_ops.
 */
#ifndef RUNNER_RUNNER_H
#define RUNNER_RUNNER_H

#include "attach.h"
#include "store.h"
#include "symbols.h"
#include "tools/wire/pin.h"

/* A request of the live-map protocol. */
struct live_query {
	struct gpumap_live_request request;
	struct store *store; /* NULL for all maps */
	char *key, *value; /* each NULL, or to be freed */
	char *mask; /* likewise; as for gpumap_map_update_masked() */
	FILE *reply;
};

/* All are optional, and get runner_opts.arg. */
struct runner_ops {
	/* Something was missed or went wrong, and the run goes on. The same text may come again. */
	void (*problem)(void *arg, const char *text);
	/* Slow work has started, or with NULL, ended. */
	void (*progress)(void *arg, const char *what);
	/* In a mailbox's thread: a probe's line, and then NULL once there are no more for now. */
	void (*print)(void *arg, const char *line);
	/* For a query in text or JSON: replaces its key and value with their bytes. */
	int (*parse)(void *arg, struct live_query *query);
	/* Likewise: writes what it asks for of @store into its reply. */
	void (*show)(void *arg, const struct live_query *query, struct store *store);
};

struct runner_opts {
	const struct runner_ops *ops;
	void *arg;
	enum gpumap_backing backing;
	uint32_t skip, count; /* launches to leave out, and then to probe; 0 for none and all */
	struct memory_opts memory; /* which of the target's allocations to serve */
	bool visits; /* the target is on standby, and runs on afterwards */
	bool list_kernels; /* learn of them even if no program names any */
};

#define HOST_PID 0 /* of the context in which probes run in the runner */

/* What a runner keeps for a CUDA context, or for one use of the CPU executor. */
struct context {
	unsigned int number;
	pid_t pid;
	uint64_t started_ns; /* as in struct context_request */
	struct gpumap_buf *counters, *status;
	struct gpumap_buf *clock; /* NULL if no probe reads the host's */
	struct gpumap_buf *finished; /* NULL if no kernel/ probe runs in the runner */
	struct gpumap_mailbox *mailbox; /* NULL if no probe calls the host */
};

/* Over the contexts that have been retired. */
struct totals {
	uint64_t calls, timeouts;
	uint64_t thread_misses, threads_needed;
	uint64_t (*stops)[GPUMAP_STOP_KINDS];
	unsigned int unflushed; /* contexts */
	uint32_t tick_ns; /* of the coarsest GPU timer that probes used, or 0 */
};

/* So far, also in the contexts that are still at work. */
struct losses {
	uint64_t launches; /* that a visit has missed */
	uint64_t stops, timeouts, thread_misses;
};

/* Its caller may read all of this between calls. */
struct runner {
	struct runner_opts opts;
	const struct object *obj;
	struct attacher attacher;
	struct store stores[GPUMAP_MAX_MAPS];
	struct server *server; /* once it listens */
	struct host *host; /* while probes run in the runner */
	struct symbols symbols;
	size_t stack_room, range_room; /* for more that are new */

	char *device; /* the first context's GPU; NULL while there is none, and on the CPU executor */
	enum gpumap_backing backing;
	char *fallback;
	struct gpumap_buf *pin; /* a struct pin_tally, or NULL */

	vec(struct context) contexts; /* those not yet retired */
	unsigned int contexts_made;
	bool has_host_context; /* which is one of those */
	struct totals totals;
	vec(pid_t) visited; /* whose agents are answered, whichever user they run as */
	uint64_t launches_missed; /* for the caller to set, from the news of its visits */
	bool past_skip; /* some process has made more launches than @opts.skip */
	bool failed; /* some context ran without its probes */
	bool missed; /* some work ran unseen, or was cut off */
};

/* @obj has been planned, and must outlive the runner, which is to be closed whatever the result. */
int runner_open(struct runner *runner, const struct object *obj, const struct runner_opts *opts);
/* Also takes one that is all zeroes. */
void runner_close(struct runner *runner);

/* Starts taking requests. Agents find the runner by the address, in RUNNER_VARIABLE. */
int runner_listen(struct runner *runner);
const char *runner_address(const struct runner *runner);
/* Whenever this fd is readable, runner_dispatch() has something to do. */
int runner_fd(const struct runner *runner);
void runner_dispatch(struct runner *runner);

/* Runs all GPU programs around an empty kernel in this process, in a context of its own. */
int runner_exec(struct runner *runner, const uint32_t grid[3], const uint32_t block[3],
		enum gpumap_side side);

/* For the caller to pass on an UNREACHED_SIGNAL from @pid, whose value is @err. */
void runner_unreached(struct runner *runner, pid_t pid, int err);

struct losses runner_losses(const struct runner *runner);
/* Likewise, of a ring. */
uint64_t runner_dropped_events(const struct store *store);

/* Stops listening, and takes in the results of every context. No callback comes after it. */
void runner_finish(struct runner *runner);

#endif
