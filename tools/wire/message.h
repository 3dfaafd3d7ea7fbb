/* SPDX-License-Identifier: MIT */
/*
 * What the agent and the runner say to each other. Each request has a connection of its own, to an
 * abstract SOCK_SEQPACKET socket, so the agent keeps no descriptor that the target could close or a
 * child inherit. Both ends come from one build, and talk only to their own user, or in a visit, to
 * root.
 */
#ifndef WIRE_MESSAGE_H
#define WIRE_MESSAGE_H

#include "launcher.h"
#include "layout.h"
#include "userlib/cuda/base.h"

#define RUNNER_VARIABLE "GPUMAP_RUNNER"
#define PROTOCOL_VERSION 4
#define MAX_REASON 1024

/*
 * An agent that cannot even connect queues this signal to the runner, whose pid is in its address.
 * The value is the errno. Any other process would ignore it.
 */
#define AGENTS_PREFIX "gpumap/"
#define UNREACHED_SIGNAL SIGURG

/* A request that carries more than its type has a struct of that name below, and so does a reply. */
enum request_type {
	REQUEST_HELLO,
	REQUEST_PIN, /* with --pin, the reply has the fd of a struct pin_tally */
	REQUEST_WRAPPERS, /* with the fd of a program or a library */
	REQUEST_ORIGIN, /* with the fd of a bundle that ends in a PART_PRODUCT */
	REQUEST_LOAD, /* with a bundle's fd; the reply has that of one to load instead, or none */
	REQUEST_LOADED, /* the driver has done with what came in reply to REQUEST_LOAD */
	REQUEST_REJECTED, /* the driver has refused it */
	REQUEST_CONTEXT, /* the reply has an fd for each region of a new context */
	REQUEST_LAUNCHER, /* the reply has the fd of the PTX that launch probes run in */
	REQUEST_KERNEL, /* with the fd of a name that is being launched */
	REQUEST_OPENED, /* the launches of --skip are over */
	REQUEST_PROBLEM,
	REQUEST_UNCOPIED, /* with the fd of a kernel's name, if known: a visit cannot go into it */
	REQUEST_JOURNAL, /* the reply has the fd of a struct journal */
	REQUEST_STACK, /* with the fd of its frames; the reply is its key */
	REQUEST_RANGE, /* likewise, with that of its name */
	REQUEST_TYPES
};

enum wants {
	WANTS_KERNELS = 1 << 0, /* to hear of each that is launched; set if any other is */
	WANTS_IMAGES = 1 << 1,
	WANTS_LAUNCH_PROBES = 1 << 2,
	WANTS_CONTEXTS = 1 << 3, /* there are programs, which need buffers */
	WANTS_CUBINS = 1 << 4, /* images that have no PTX, too */
	WANTS_ORIGINS = 1 << 5, /* of launches */
	WANTS_STACKS = 1 << 6, /* in the origins of launches or of calls */
	WANTS_RANGES = 1 << 7,
};

struct hello_reply {
	uint32_t wants; /* enum wants */
	uint32_t skip, count; /* launches */
	uint32_t calls; /* a bit for each enum gpu_call that is to be recorded */
};

/* Where the file has the wrappers of its fatbins, in its own addresses. */
struct wrappers_reply {
	uint64_t address, size;
};

struct load_request {
	uint32_t sm, newest_sm; /* of the oldest GPU, and of the newest */
	uint32_t driver; /* its version */
	bool measured; /* the load of @module goes on, and its bundle now has figures */
	uint32_t module;
};

struct load_reply {
	uint32_t module;
	bool settled; /* the module need not be measured */
};

struct rejected_request {
	uint32_t module;
	char why[MAX_REASON];
};

struct context_request {
	uint64_t started_ns; /* the same for all of a process's contexts, until it calls exec */
	char device[256]; /* the GPU's name */
};

struct context_reply {
	struct layout layout;
};

struct kernel_request {
	bool unpatched; /* it is launched from a module with no probes */
	bool is_ahead; /* a visit asks now, and again if it is ever launched */
};

struct kernel_reply {
	struct kernel_probes probes;
};

enum problem_kind {
	PROBLEM_PLAIN,
	PROBLEM_PROBES_OFF, /* a whole context runs without its probes */
	PROBLEM_CUT_OFF, /* kernels did not run to their end; the runner adds their names */
	PROBLEM_INEXACT, /* the results have more or less than was asked for */
};

struct problem_request {
	uint32_t kind; /* enum problem_kind */
	char text[MAX_REASON];
};

struct uncopied_request {
	char why[MAX_REASON];
};

struct request {
	uint32_t version; /* first in every version */
	uint32_t type;
	union {
		struct load_request load;
		struct rejected_request rejected;
		struct context_request context;
		struct kernel_request kernel;
		struct problem_request problem;
		struct uncopied_request uncopied;
	};
};

union reply {
	struct hello_reply hello;
	struct wrappers_reply wrappers;
	struct load_reply load;
	struct context_reply context;
	struct kernel_reply kernel;
	uint64_t key;
};

/* For the runner, once @sock is readable. Fails with -EPROTO for a request of another version. */
int request_receive(int sock, struct request *request, struct gpumap_fds *fds);

#endif
