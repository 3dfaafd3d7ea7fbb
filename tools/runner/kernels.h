/* SPDX-License-Identifier: MIT */
/* The kernels that have been seen, and the names that they go by. */
#ifndef RUNNER_KERNELS_H
#define RUNNER_KERNELS_H

#include <pthread.h>

#include "tools/wire/bundle.h"
#include "tools/util.h"

struct kernel {
	uint64_t id; /* what a probe sees; a hash of the name */
	char *name;
	char *signature; /* "void ns::add<int>(int*)"; the name if it is not mangled */
	char *function; /* "ns::add<int>" */
	char *brief; /* for messages: the signature, or the start of a long name */

	bool has_ptx; /* that could be patched, in some module */
	char *why_no_ptx;
	bool can_splice; /* known only while kernels are listed */
	char *why_no_splice; /* NULL unless that was tried in vain */
	bool spliced; /* in some module */
	size_t probed; /* in this many modules */
	bool launched;
	bool launch_probed;
	bool timed_around; /* by launch probes, for a kernel/ probe */
	char *why_not; /* a probe that matched it could not go in, in some module */
	struct kernel_cost cost; /* in the last module that was measured */
	bool launches; /* it may launch other kernels from the GPU */
	struct choice *choice; /* while a module is patched anew; otherwise NULL */
	vec(uint64_t)
		versions; /* hashes of the different texts that have had sites under this name */
};

/* What a gpu_site_t, a gpu_stack_t or a gpu_range_t stands for. */
struct source_site {
	uint64_t id;
	char text[];
};

#define UNKNOWN_TEXT "[unknown]"
#define NO_RANGE_TEXT "[no range]"

/* One thread adds; any may call kernels_find() and kernels_find_site(). */
struct kernels {
	vec(struct kernel *) all; /* in the order seen */
	void *by_id;
	vec(struct source_site *) sites;
	void *sites_by_id;
	vec(struct part) notes; /* of the sites and cells in the module that is being patched */
	pthread_mutex_t lock;
};

struct kernel *kernels_add(struct kernels *kernels, const char *name);
const struct kernel *kernels_find(struct kernels *kernels, uint64_t id);
void kernels_free(struct kernels *kernels);

/* A site in one @version of a @kernel that has been added. @text says where it is. */
void kernels_add_site(struct kernels *kernels, uint64_t kernel, uint64_t version, uint64_t id,
		      const char *text);
/* Gives the key that is printed as @text. It is added if it is new and there is *@room, or is 0. */
uint64_t kernels_add_text(struct kernels *kernels, const char *text, size_t *room);
const struct source_site *kernels_find_site(struct kernels *kernels, uint64_t id);
/* The site that is printed as @text, with its file's folders or without; or NULL. */
const struct source_site *kernels_site_named(struct kernels *kernels, const char *text);
void kernels_drop_notes(struct kernels *kernels);

void kernel_set_why_not(struct kernel *kernel, const char *why);
void kernel_set_why_no_ptx(struct kernel *kernel, const char *why);
void kernel_set_why_no_splice(struct kernel *kernel, const char *why);
/* Why neither its PTX nor its machine code takes probes, to be freed. */
char *kernel_why_outside(const struct kernel *kernel);

/* @targets has names or globs between commas; each may be mangled or not. */
bool kernel_matches(const struct kernel *kernel, const char *targets);
/* A few names that are most like @targets, one a line. To be freed. */
char *kernels_nearest(const struct kernels *kernels, const char *targets);

#endif
