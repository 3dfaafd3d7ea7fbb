// SPDX-License-Identifier: MIT
/* Sets up the state that gpumap_call() works on, in a context's memory or in the host's. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "mailbox.h"

#define DEFAULT_TIMEOUT_MS 2000

static bool fits(uint64_t offset, uint64_t length, size_t size)
{
	return offset % 16 == 0 && offset <= size && length <= size - offset;
}

static int check_header(const struct gpumap_mailbox_header *header, size_t size)
{
	if (header->magic != GPUMAP_MAILBOX_MAGIC)
		return gpumap_fail(EINVAL, "the buffer holds no mailbox");
	if (header->version != GPUMAP_MAILBOX_VERSION)
		return gpumap_fail(EPROTO,
				   "the mailbox's layout is version %u, and this library reads %u",
				   header->version, GPUMAP_MAILBOX_VERSION);
	if (!header->ports || header->ports > GPUMAP_MAX_PORTS ||
	    !fits(header->doorbells_offset, header->ports * sizeof(struct gpumap_doorbell), size) ||
	    !fits(header->ports_offset, header->ports * sizeof(struct gpumap_port), size))
		return gpumap_fail(EINVAL, "the mailbox's ports do not fit its buffer");
	return 0;
}

/*
 * Carries on from the last client's sequence numbers. It may have died halfway through a packet,
 * whose number we are about to use again, so what it left is wiped, unless that is whole: a post.
 */
static void resume_ports(struct gpumap_mailbox_header *header, uint64_t *locks)
{
	struct gpumap_doorbell *doorbell = (void *)((char *)header + header->doorbells_offset);
	struct gpumap_port *port = (void *)((char *)header + header->ports_offset);

	for (uint32_t i = 0; i < header->ports; i++, doorbell++, port++) {
		uint64_t *words = (uint64_t *)port->request;

		locks[i] = GPUMAP_WORD_SEQ(__atomic_load_n(&doorbell->lanes, __ATOMIC_RELAXED));
		if (gpumap_packet_waits(doorbell, port)) {
			locks[i] |= GPUMAP_PORT_POSTED;
			continue;
		}
		__atomic_store_n(&doorbell->op, 0, __ATOMIC_RELAXED);
		__atomic_store_n(&doorbell->counts, 0, __ATOMIC_RELAXED);
		__atomic_store_n(&doorbell->packet, 0, __ATOMIC_RELAXED);
		for (size_t w = 0; w < sizeof(port->request) / sizeof(*words); w++)
			__atomic_store_n(&words[w], 0, __ATOMIC_RELAXED);
	}
}

/* The ports' locks go in device memory, for atomics across the link are slow. */
static int move_to_gpu(struct gpumap_client *client, const void *caller, size_t size)
{
	struct gpumap_visit visit;
	void *memory;
	int err;

	err = gpumap_context_current(&client->context);
	if (!err)
		err = gpumap_device_alloc(size, &memory);
	if (err)
		return err;
	client->caller = (uintptr_t)memory;
	err = gpumap_context_enter(&client->context, &visit);
	if (!err) {
		err = gpumap_cuda_upload(client->caller, caller, size);
		gpumap_context_leave(&visit);
	}
	if (err)
		gpumap_device_free(memory);
	return err;
}

static int make_caller(struct gpumap_client *client, struct gpumap_buf *buf,
		       const struct gpumap_client_opts *opts)
{
	const struct gpumap_mailbox_header *header = client->header;
	size_t size = sizeof(struct gpumap_caller) + header->ports * sizeof(uint64_t);
	struct gpumap_caller *caller;
	uint64_t base;
	int err;

	err = gpumap_buf_address(buf, opts->side, &base);
	if (err)
		return err;
	caller = malloc(size);
	if (!caller)
		return gpumap_fail(ENOMEM, "out of memory");
	*caller = (struct gpumap_caller){
		.version = GPUMAP_MAILBOX_VERSION,
		.port_count = header->ports,
		.header = base,
		.doorbells = base + header->doorbells_offset,
		.ports = base + header->ports_offset,
		.timeout_ns =
			(opts->timeout_ms ? opts->timeout_ms : DEFAULT_TIMEOUT_MS) * 1000000ULL,
	};
	resume_ports(client->header, (uint64_t *)(caller + 1));
	if (opts->side == GPUMAP_SIDE_CPU) {
		client->caller = (uintptr_t)caller;
		return 0;
	}
	err = move_to_gpu(client, caller, size);
	free(caller);
	return err;
}

static int close_client(struct gpumap_resource *resource)
{
	return gpumap_client_close(GPUMAP_OWNER(resource, struct gpumap_client, resource));
}

/* The mailbox may be another process's, and outlive this one. */
static void disconnect_at_exit(struct gpumap_resource *resource)
{
	struct gpumap_client *client = GPUMAP_OWNER(resource, struct gpumap_client, resource);

	if (!client->context.handle || gpumap_context_gone(&client->context))
		__atomic_store_n(&client->header->connected, 0, __ATOMIC_RELEASE);
}

int gpumap_client_open(struct gpumap_buf *buf, const struct gpumap_client_opts *user_opts,
		       struct gpumap_client **out)
{
	struct gpumap_mailbox_header *header = buf->ptr;
	struct gpumap_client_opts opts;
	struct gpumap_client *client;
	int err;

	err = gpumap_copy_opts(&opts, sizeof(opts), user_opts);
	if (!err)
		err = check_header(header, buf->size);
	if (err)
		return err;
	if (buf->read_only)
		return gpumap_fail(EPERM, "the mailbox was shared read-only");
	if (__atomic_exchange_n(&header->connected, 1, __ATOMIC_ACQUIRE))
		return gpumap_fail(EBUSY, "the mailbox has a client: make one for each context");

	client = calloc(1, sizeof(*client));
	if (client) {
		client->header = header;
		err = make_caller(client, buf, &opts);
	} else {
		err = gpumap_fail(ENOMEM, "out of memory");
	}
	if (err) {
		__atomic_store_n(&header->connected, 0, __ATOMIC_RELEASE);
		free(client);
		return err;
	}
	gpumap_resource_add(&client->resource, close_client, disconnect_at_exit);
	*out = client;
	return 0;
}

int gpumap_client_close(struct gpumap_client *client)
{
	int err;

	if (!client)
		return 0;
	err = gpumap_resource_check(&client->resource, "client");
	if (err)
		return err;
	if (!client->context.handle)
		free(gpumap_client_caller(client));
	else if (!gpumap_context_gone(&client->context))
		err = gpumap_device_free(gpumap_client_caller(client));
	/* gpumap_close() may have freed the memory first. */
	if (err && err != -ENOENT)
		return err;
	gpumap_resource_remove(&client->resource);
	__atomic_store_n(&client->header->connected, 0, __ATOMIC_RELEASE);
	free(client);
	return 0;
}

struct gpumap_caller *gpumap_client_caller(const struct gpumap_client *client)
{
	return (struct gpumap_caller *)(uintptr_t)client->caller;
}
