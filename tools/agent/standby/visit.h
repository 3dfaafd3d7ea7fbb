/* SPDX-License-Identifier: MIT */
/*
 * What the files of standby share. Two threads are ours: the door's, which lasts and only talks to
 * runners, and the visit's, which does all that is slow.
 */
#ifndef AGENT_VISIT_H
#define AGENT_VISIT_H

#include "standby.h"
#include "tools/wire/visit.h"

/* Its members are read and written atomically. */
struct visit {
	bool is_on; /* launches pass the gate */
	bool is_ending, is_over;
	bool process_exits;
	struct visit_news news;
};

extern struct visit visit;

#define VISIT_GET(member) __atomic_load_n(&visit.member, __ATOMIC_ACQUIRE)
#define VISIT_SET(member, value) __atomic_store_n(&visit.member, value, __ATOMIC_RELEASE)

static inline bool visit_is_probing(void)
{
	return VISIT_GET(news.state) == VISIT_PROBING && !VISIT_GET(is_ending);
}

/* visit.c */
int visit_start(const char *address, pthread_t *thread);
/* There is something new to prepare, or the visit is to end. */
void visit_wake(void);

/* gate.c. Before a call that puts work on @stream. Returns whether visit_leave() must follow. */
bool visit_enter(void *stream);
/*
 * Makes a quiet moment: no kernel runs, no stream is captured, and no thread has entered. Then
 * loading and freeing wait for nothing. @starts_work says that ours is to go to the GPU in it.
 */
int quiet_begin(bool starts_work);
/* Also if there is none. */
void quiet_end(void);

/* kernels.c. Each context that the program has launched in, and each function there. */
struct place {
	void *handle; /* as the driver gives it, so perhaps of a green context */
	bool is_settled; /* the visit has tried to set it up */
	struct context *context; /* NULL unless that has worked */
};

#define MAX_PLACES 64

/* Returns how many there are. */
size_t places_list(struct place places[MAX_PLACES]);
void place_settle(void *handle, struct context *context);

/* Has the program launched it in the context of @stream? */
bool kernel_is_noted(void *function, void *stream);

/* A kernel that the visit has not yet looked at. */
struct pending {
	void *function, *handle;
	struct context *context;
	uint64_t source; /* 0 if it is not known */
	char *name;
	void *copy; /* to be launched in its place, or NULL */
};

/* The list and its names are to be freed. */
size_t kernels_pending(struct pending **list);
/* From now on it is probed. These two wait for the runner, so they are not for a quiet moment. */
void kernel_settle(const struct pending *pending);
/* Tells the runner of those that have since been launched. */
void kernels_announce(void);
/* Forgets the kernels of @source, or with 0, all kernels and places. */
void kernels_forget(uint64_t source);
void kernels_unsettle(void);

/* attributes.c. Gives @copy those of @function, unless @seen, which starts at 0, shows that it has them. */
bool attributes_follow(void *function, void *copy, const struct context *context, uint64_t *seen);
/* Some may have changed. */
void attributes_expire(void);

/* sources.c. The code that each module was loaded from, by a number that is never used again. */
uint64_t source_of(void *function);
/* Gives a copy to be freed, or fails with the reason that there is none. */
int source_read(uint64_t source, char **image);
void sources_forget(void *context);

/* copies.c. Does some of the work that pending kernels need. Returns false if there was none. */
bool copies_prepare(void);
bool copies_exist(void);
/* In a quiet moment. Returns false if it needs another. */
bool copies_unload(void);

#endif
