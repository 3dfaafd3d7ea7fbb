/* SPDX-License-Identifier: MIT */
/* Puts an object's programs into the kernels that they name, and remembers how that went. */
#ifndef CLI_ATTACH_H
#define CLI_ATTACH_H

#include "kernels.h"
#include "tools/agent/protocol.h"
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
	size_t modules_seen; /* and kernels that were launched */
};

void attacher_init(struct attacher *attacher, const struct object *obj);
void attacher_free(struct attacher *attacher);

/* The patched PTX, to be freed, or NULL if no probe went in. Its kernels then say why not. */
char *attach_module(struct attacher *attacher, const struct module *module);
/* The driver would not have the patched module @number. */
void attach_rejected(struct attacher *attacher, size_t number, const char *why);
/* The target launches the kernel @name. */
struct kernel_probes attach_launch(struct attacher *attacher, const char *name);
/* What the agents are to send: an enum wants. */
unsigned int attach_wants(const struct attacher *attacher);
/* Is @prog in some kernel? If not, returns -1 after fail() with the reason. */
int attach_verdict(const struct attacher *attacher, const struct program *prog);

/* attach_launch.c. Of each kind: before a launch, and after it. */
#define MAX_LAUNCH_PROGRAMS 64
/* @prog's bit in a struct kernel_probes, or -1 if it has none. */
int launch_bit(const struct object *obj, const struct program *prog);
/* The PTX of the two kernels that launch probes run in, to be freed. */
char *attach_launcher(const struct attacher *attacher);

#define EMPTY_KERNEL "gpumap_exec"
/* A module for @sm whose one kernel does nothing, with all of the GPU programs in it. */
char *attach_to_empty_kernel(struct attacher *attacher, uint32_t sm);

#endif
