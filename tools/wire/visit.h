/* SPDX-License-Identifier: MIT */
/*
 * How a runner visits a process that is on standby.
 *
 * The process listens on an abstract SOCK_SEQPACKET socket, and greets whoever connects. The runner
 * answers with an invitation, and the agent then sends its usual requests to the runner's address,
 * and news on this connection. The visit ends when the runner shuts its end, or dies.
 */
#ifndef WIRE_VISIT_H
#define WIRE_VISIT_H

#include "message.h"

/* RUNNER_VARIABLE has this value, or is not set. */
#define STANDBY "standby"
/* Then the pid, a slash, and a number that nobody can take beforehand. */
#define STANDBY_PREFIX "gpumap-standby/"

/* A service outlives upgrades, so every version starts its greeting and its invitation with this. */
struct version {
	uint32_t protocol;
	char release[28];
};

#define OUR_VERSION ((struct version){ PROTOCOL_VERSION, GPUMAP_VERSION })

enum answer {
	ANSWER_WELCOME,
	ANSWER_FORBIDDEN,
	ANSWER_BUSY,
	ANSWER_LETTING_GO, /* of the last visit */
	ANSWER_OLD_DRIVER,
};

struct greeting {
	struct version version;
	uint32_t answer; /* enum answer */
	int32_t visitor; /* the pid of the runner that keeps it busy */
};

struct invitation {
	struct version version;
	char address[64];
};

enum visit_state {
	VISIT_PREPARING,
	VISIT_PROBING,
	VISIT_DONE, /* the maps have all that they will get */
};

struct visit_news {
	uint32_t state; /* enum visit_state */
	uint32_t unreached; /* the errno with which a request could not be sent, or 0 */
	/* Launches that were not probed, from VISIT_PROBING on. */
	uint64_t unready, graphs;
};

#endif
