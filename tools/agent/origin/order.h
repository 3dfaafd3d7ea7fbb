/* SPDX-License-Identifier: MIT */
/* What the hooks on launches and graphs do for probes that ask where a launch came from. */
#ifndef AGENT_ORDER_H
#define AGENT_ORDER_H

#include "origin.h"
#include "tools/agent/launch.h"

/* order.c. Finds the mark's kernel in the launcher's @module. Gives a CUresult. */
int order_open(struct context *context, void *module);

/* From before a launch to after it. */
struct ordered {
	struct kind_turn *turn; /* NULL if it goes without */
	bool has_gone_ahead;
	struct journal_entry entry; /* the caller fills in its origin and its launch */
};

void order_enter(const struct queue *queue, struct ordered *ordered);
/* @result is that of the program's call. */
void order_leave(struct context *context, struct ordered *ordered, int result);
/* Before a replay of the graph @number. */
void order_replay(const struct queue *queue, uint64_t number, const struct origin *origin);
/* Around the instantiation of the graph @number. The second takes what the first gave. */
bool order_before_graph(struct context *context);
void order_after_graph(struct context *context, uint64_t number, bool holds);

/* replay.c. What is known of a graph that can be launched. */
struct graph {
	void *exec;
	uint64_t number;
	struct context *context; /* that was current as it was made, or NULL */
	bool holds;
	const struct context *event_context;
	void *event; /* follows its last replay */
	uint64_t stream; /* of that, as in struct origin */
	struct graph_call *calls;
	size_t call_count;
	struct graph *next;
};

/* Around an instantiation. The first gives NULL if no probe has a use for it. */
struct graph *graph_new(void);
void graph_begin(struct graph *graph);
/* Passes on @result. */
int graph_end(struct graph *graph, void *const *exec, int result);
/* NULL if it is not known. It lasts until the program destroys @exec. */
struct graph *graph_find(void *exec);
/* Around a replay. The first comes before the collector, so that it finds the last replay's notes. */
void replay_wait(struct graph *graph, const struct queue *queue, const struct origin *origin);
void replay_end(struct graph *graph, const struct queue *queue);
void replays_forget(const struct context *context);

/* graph_calls.c. Those that take a @result, that of the program's own call, pass it on. */
bool graph_calls_are_wanted(void);
int graph_calls_read(struct graph *whole, void *graph, int result);
int graph_calls_change(int result, void *exec, void *node, int type, const void *params);
void graph_calls_enable(void *exec, void *node, bool enabled);
void graph_calls_record(void *exec, void *stream);

#endif
