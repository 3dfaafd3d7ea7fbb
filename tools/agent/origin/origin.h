/* SPDX-License-Identifier: MIT */
/* Where the program's launches and calls come from, and the journal that tells the runner. */
#ifndef AGENT_ORIGIN_H
#define AGENT_ORIGIN_H

#include <stdio.h>

#include "tools/agent/agent.h"
#include "tools/wire/journal.h"

static inline uint64_t mix(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15;
	return hash ^ hash >> 32;
}

/* journal.c. Has only what some probe asks for. Calls with different @callees often differ in stack. */
struct origin origin_here(void *stream, uint64_t callee);
/* Returns false if the entry is lost, which the runner is told. */
bool journal_write(const struct journal_entry *entry);
/* Asks the runner for the key that stands for the @size bytes of a stack or a range's name. */
uint64_t key_from_runner(enum request_type type, const void *data, size_t size);
/* Frees all that was kept for a visit. */
void origins_forget(void);

/* stack.c */
gpu_stack_t stack_here(uint64_t callee);
void stacks_forget(void);

/* python.c. These read the calling thread's frames, and do not need the interpreter's lock. */
void python_find(void);
uint64_t python_hash(void);
bool python_runs_in(uintptr_t function);
void python_describe(FILE *out);
void frame_put(FILE *out, enum frame_kind kind, uint64_t place, const char *file,
	       const char *function);

/* nvtx.c */
gpu_range_t range_here(void);
void ranges_forget(void);
/* Writes the UTF-8 of a character, if that leaves room for a NUL before @end. */
char *put_utf8(char *at, const char *end, uint32_t character);

/* calls.c. The first gives the time if a probe may want the @call, and then the second must follow. */
uint64_t call_start(enum gpu_call call);
/* Likewise if it is to be recorded, and then call_leave() must follow. Otherwise both give 0. */
uint64_t call_end(int result);
void call_leave(void);
void calls_forget(void);

struct call_time {
	uint64_t start, end;
};

void call_record(struct call_time time, void *stream, struct host_call call);

/* Gives the result of @expression. If that is success, @record runs, and can use `time_`. */
#define RECORDING(kind, expression, record)                       \
	({                                                        \
		struct call_time time_ = { call_start(kind), 0 }; \
		int outcome_ = (expression);                      \
                                                                  \
		time_.end = time_.start ? call_end(outcome_) : 0; \
		if (time_.end) {                                  \
			record;                                   \
			call_leave();                             \
		}                                                 \
		outcome_;                                         \
	})

/* For all but copies. @where and @size are evaluated after @expression. */
#define HOST_CALL(kind, stream, where, size, expression) \
	RECORDING(kind, expression,                      \
		  call_record(time_, stream,             \
			      (struct host_call){ kind, 0, (uintptr_t)(where), size, 0 }))

#endif
