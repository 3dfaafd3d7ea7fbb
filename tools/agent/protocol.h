/* SPDX-License-Identifier: MIT */
/*
 * What the agent and the runner say to each other. Each request has a connection of its own, to an
 * abstract SOCK_SEQPACKET socket, so the agent keeps no descriptor that the target could close or a
 * child inherit. Both ends come from one build, and talk only to their own user.
 */
#ifndef AGENT_PROTOCOL_H
#define AGENT_PROTOCOL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <gpumap/probe_context.h>
#include <gpumap/probe_layout.h>

#define RUNNER_VARIABLE "GPUMAP_RUNNER"
#define PROTOCOL_VERSION 2

/* How old the host's view of device memory may be while the target runs. */
#define PUBLISH_INTERVAL_MS 100

enum request_op {
	REQUEST_LOAD, /* with a bundle's fd; the reply has that of one to load instead, or none */
	REQUEST_ORIGIN, /* with the fd of a bundle that ends in a PART_PRODUCT */
	REQUEST_REJECTED, /* the driver refused the patched @module, for the reason in @text */
	REQUEST_CONTEXT, /* the reply has regions for a new context on the GPU named in @text */
	REQUEST_UNPROBED, /* a context runs without its probes, for the reason in @text */
	REQUEST_PROBLEM, /* @text is for the user */
	REQUEST_PIN, /* with --pin, the reply has the fd of a struct pin_tally */
	REQUEST_HELLO, /* the reply has @wants, @skip and @count */
	REQUEST_KERNEL, /* with the fd of a name that is being launched; the reply has its @probes */
	REQUEST_LAUNCHER, /* the reply has the fd of the PTX that launch probes run in */
	REQUEST_LOADED, /* the driver has done with what came in reply to REQUEST_LOAD */
	REQUEST_OPENED, /* the launches of --skip are over */
	REQUEST_WRAPPERS, /* with the fd of a program or a library; the reply has its @wrappers */
};

enum wants {
	WANTS_KERNELS = 1 << 0, /* to hear of each that is launched; set if any other is */
	WANTS_IMAGES = 1 << 1,
	WANTS_LAUNCH_PROBES = 1 << 2,
};

/* A kernel's launch probes, with a bit for each program of the kind. */
struct kernel_probes {
	uint64_t kernel;
	uint64_t before, after;
	bool named; /* by a program of any kind */
};

static inline bool has_probes(const struct kernel_probes *probes)
{
	return probes->before || probes->after;
}

/* The launcher's two kernels, and the one parameter of each. */
#define LAUNCH_BEFORE "__gpumap_before_launch"
#define LAUNCH_AFTER "__gpumap_after_launch"

struct launch_block {
	struct gpu_ctx ctx;
	uint64_t before, after; /* the programs to run */
	uint64_t tag; /* pairs the two kernels, if the first was given an @after */
	uint64_t gate; /* the address of a word that reaches @tag once the second is queued, or 0 */
};

struct request {
	uint32_t version;
	uint32_t op;
	uint32_t sm; /* of the oldest GPU */
	uint32_t driver; /* its version */
	uint32_t measured; /* the load of @module goes on, and its bundle now has figures */
	uint32_t unpatched; /* the kernel is launched from a module with no probes */
	uint32_t module;
	char text[1024];
};

enum region_kind {
	REGION_PINNED, /* kernels work on the buffer itself */
	REGION_MIRRORED, /* they work on device memory, which starts as the buffer and is copied back */
	REGION_MAILBOX,
};

/* A part of a buffer, whose address for kernels goes @slot bytes into the table. */
struct region {
	uint32_t kind;
	uint32_t slot;
	uint64_t offset;
	uint64_t size;
};

#define MAX_REGIONS (2 + 2 * GPUMAP_MAX_MAPS)

/* What a context is made of. The first region holds its struct gpumap_counters. */
struct layout {
	uint32_t count;
	uint32_t needs_clock;
	struct region regions[MAX_REGIONS];
};

/* In the addresses of an ELF file. */
struct extent {
	uint64_t address, size;
};

struct reply {
	uint32_t module;
	uint32_t settled; /* the module need not be measured */
	uint32_t wants; /* enum wants */
	uint32_t skip, count; /* launches */
	struct kernel_probes probes;
	struct extent wrappers; /* of its fatbins */
	struct layout layout; /* an fd comes with each region */
};

struct fds {
	size_t count;
	int at[MAX_REGIONS];
};

/* These return 0 or a negative errno. @fds may be NULL for none. */
int message_send(int sock, const void *data, size_t size, const struct fds *fds);
int message_receive(int sock, void *data, size_t size, struct fds *fds);
void fds_close(struct fds *fds);

/* Returns 0, or -1 with errno. */
int write_all(int fd, const void *data, size_t size);
/* A file in memory with these bytes, or -1 with errno. */
int memfd_of(const void *data, size_t size);

#endif
