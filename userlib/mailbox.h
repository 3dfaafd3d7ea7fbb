/* SPDX-License-Identifier: MIT */
/* The private state of the mailbox's server and client. */
#ifndef GPUMAP_MAILBOX_H
#define GPUMAP_MAILBOX_H

#include <gpumap/mailbox_layout.h>

#include "internal.h"

/* A doorbell, decoded. */
struct packet {
	uint32_t lanes;
	uint32_t op;
	uint32_t request_count;
	uint32_t reply_count;
	uint32_t index;
};

/* The server's private record of a port. */
struct port_state {
	uint32_t seq; /* of the last packet answered */
	struct packet expected; /* of a long call under way; index 0 if there is none */
	int result;
	uint64_t *values; /* its requests, then its replies */
};

struct gpumap_mailbox {
	struct gpumap_resource resource;
	struct gpumap_buf *buf;
	struct gpumap_mailbox_header *header;
	struct gpumap_doorbell *doorbells;
	struct gpumap_port *ports;
	uint32_t port_count;

	pthread_mutex_t thread_lock; /* guards the next three; taken before serve_lock */
	struct gpumap_client *client; /* made by gpumap_mailbox_connect() */
	pthread_t thread;
	bool started;
	bool stopping;

	pthread_mutex_t serve_lock; /* held for a pass; guards the rest */
	unsigned int lock_wanted; /* by others than the server's thread */
	uint64_t heartbeat;
	uint64_t served;
	uint64_t refused;
	struct {
		gpumap_handler_fn fn;
		void *arg;
	} handlers[GPUMAP_MAX_OPS];
	uint64_t short_call[2 * GPUMAP_LANES * GPUMAP_PACKET_VALUES];
	uint16_t rung[GPUMAP_MAX_PORTS];
	struct port_state state[];
};

struct gpumap_client {
	struct gpumap_resource resource;
	struct gpumap_mailbox_header *header;
	struct gpumap_context context; /* no handle on the CPU's side */
	uint64_t caller;
};

/* One pass over the ports, with serve_lock held. Returns the number of packets answered. */
int gpumap_serve_pass(struct gpumap_mailbox *mailbox);
/* Does a whole packet lie in the port, unanswered? */
bool gpumap_packet_waits(const struct gpumap_doorbell *doorbell, const struct gpumap_port *port);

#endif
