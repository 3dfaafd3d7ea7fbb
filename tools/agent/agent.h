/* SPDX-License-Identifier: MIT */
/*
 * The agent: what `gpumap run` preloads into the target. It hands each image that the target loads
 * to the runner, loads what comes back in its place, and gives each context its table. It never
 * exits, aborts or prints. When anything fails, the target runs unprobed and the runner is told.
 */
#ifndef AGENT_AGENT_H
#define AGENT_AGENT_H

#include "calls.h"
#include "tools/wire/binding.h"
#include "tools/wire/message.h"

#define EXPORT __attribute__((visibility("default")))

/* hooks.c. The loader's dlsym, which sees past the hooks. */
void *real_dlsym(void *handle, const char *name);

/* nvrtc.c. What dlsym is to give for @name, or NULL to leave that to the loader. */
void *nvrtc_hook(void *handle, const char *name);

/* embedded.c. Sees what cuGetProcAddress gives in its form of CUDA 11, and may change it. */
void embedded_lookup(const char *name, void **function);
/* Passes on @result, that of a call which has given that runtime *@context. */
int embedded_search(int result, void *const *context);
/* Gives @module its table, if it was loaded from a fatbin that was patched in place. */
void embedded_adopt(void *module);

/* mapping.c. A file to read, with a NUL after it. */
struct mapping {
	char *data;
	size_t size;
};

int mapping_open(int fd, struct mapping *file);
int mapping_read(const char *path, struct mapping *file);
void mapping_close(struct mapping *file);

/* channel.c. Every hook asks, and a library's constructor can do so before ours has run. */
extern enum agent_mode {
	MODE_UNKNOWN,
	MODE_RUN,
	MODE_STANDBY
} agent_mode;
void find_runner(void);

/* Is it there for runners to visit, and not for one that has started the program? */
static inline bool on_standby(void)
{
	if (!agent_mode)
		find_runner();
	return agent_mode == MODE_STANDBY;
}

/* On standby, a thread has a runner only while it sets this. */
extern __thread bool sees_runner __attribute__((tls_model("initial-exec")));
/* A visit begins. No thread may see the runner meanwhile. */
void runner_meet(const char *address);
/* The errno with which this process could not connect to its visitor, or 0. */
int runner_unreached_error(void);

/* @fd may be -1. @reply may be NULL, and so may @fds, if none are expected. */
int runner_ask(struct request *request, int fd, union reply *reply, struct gpumap_fds *fds);
/* As runner_ask(), and maps the file that comes back. With none, @file has no data. */
int runner_fetch(struct request *request, int fd, union reply *reply, struct mapping *file);
/* What the run asks of this process; all zero while the runner cannot be reached. */
const struct hello_reply *runner_hello(void);

static inline unsigned int runner_wants(void)
{
	return runner_hello()->wants;
}

void report(enum problem_kind kind, const char *fmt, ...) __attribute__((format(printf, 2, 3)));
#define report_problem(...) report(PROBLEM_PLAIN, __VA_ARGS__)
/* The reason is gpumap_last_error(). */
void report_rejected(uint32_t module);

/* function.c. From now on, a function's handle may stand for another function. */
void functions_expire(void);
/* Frees all that is known of them. No other thread may see the runner. */
void functions_forget(void);

/* tables.c. Knows the patched modules, and fills each one's table in each context. */
#define UNKNOWN_MODULE UINT32_MAX

struct patched {
	void *handle;
	bool is_library; /* and so in every context; a module is in the one that loaded it */
	uint32_t number; /* the runner's, or UNKNOWN_MODULE */
	struct mapping image; /* a library may read it until it is unloaded */
};

/* Takes the mapping over. */
void tables_add(const struct patched *patched);
/* Hands it back, to be closed once the driver has let go. */
struct mapping tables_remove(void *handle);

/* memory/reserve.c. Passes on @result, that of a call which has made the context *@handle. */
int reserve_in(void *const *handle, int result);

/* publish.c. Makes the maps exact before an exec, which may fail. */
void publisher_flush(void);

#endif
