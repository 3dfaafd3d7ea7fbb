/* SPDX-License-Identifier: MIT */
/* Puts an object's programs into the kernels that they name, and remembers how that went. */
#ifndef CLI_ATTACH_H
#define CLI_ATTACH_H

#include "kernels.h"
#include "tools/bpf/object.h"
#include "tools/image/image.h"

struct patched_module {
	vec(struct kernel *) kernels; /* that have probes in it */
	bool rejected;
};

struct attacher {
	const struct object *obj;
	char *prelude;
	char **code; /* of each program */
	struct kernels kernels;
	vec(struct patched_module) modules; /* in the order patched */
	size_t modules_seen;
};

void attacher_init(struct attacher *attacher, const struct object *obj);
void attacher_free(struct attacher *attacher);

/* The patched PTX, to be freed, or NULL if no probe went in. Its kernels then say why not. */
char *attach_module(struct attacher *attacher, const struct module *module);
/* The driver would not have the patched module @number. */
void attach_rejected(struct attacher *attacher, size_t number, const char *why);
/* Is @prog in some kernel? If not, returns -1 after fail() with the reason. */
int attach_verdict(const struct attacher *attacher, const struct program *prog);

#define EMPTY_KERNEL "gpumap_exec"
/* A module for @sm whose one kernel does nothing, with all of the GPU programs in it. */
char *attach_to_empty_kernel(struct attacher *attacher, uint32_t sm);

#endif
