// SPDX-License-Identifier: MIT
/* A mailbox's life: its buffer, its handlers and its server thread. */
#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "mailbox.h"

#define DEFAULT_PORTS 64
/* After the last call the thread spins this long, then naps for twice as long each time. */
#define SPIN_NS 200000
#define FIRST_NAP_NS 10000
#define LAST_NAP_NS 4000000

static __thread bool in_handler;

static void lay_out(struct gpumap_mailbox_header *header, uint32_t ports)
{
	uint64_t doorbells_end = sizeof(*header) + ports * sizeof(struct gpumap_doorbell);

	*header = (struct gpumap_mailbox_header){
		.magic = GPUMAP_MAILBOX_MAGIC,
		.version = GPUMAP_MAILBOX_VERSION,
		.ports = ports,
		.doorbells_offset = sizeof(*header),
		.ports_offset = (doorbells_end + 127) & -128ULL,
	};
}

static int close_mailbox(struct gpumap_resource *resource)
{
	return gpumap_mailbox_free(GPUMAP_OWNER(resource, struct gpumap_mailbox, resource));
}

static void stop_at_exit(struct gpumap_resource *resource)
{
	gpumap_mailbox_stop(GPUMAP_OWNER(resource, struct gpumap_mailbox, resource));
}

int gpumap_mailbox_create(const struct gpumap_mailbox_opts *user_opts, struct gpumap_mailbox **out)
{
	struct gpumap_mailbox_header header;
	struct gpumap_mailbox_opts opts;
	struct gpumap_mailbox *mailbox;
	char *base;
	int err;

	err = gpumap_copy_opts(&opts, sizeof(opts), user_opts);
	if (err)
		return err;
	if (opts.flags)
		return gpumap_fail(EINVAL, "unknown flags in a mailbox's options");
	if (opts.ports > GPUMAP_MAX_PORTS)
		return gpumap_fail(EINVAL, "%u ports is over the limit of %u", opts.ports,
				   GPUMAP_MAX_PORTS);
	lay_out(&header, opts.ports ? opts.ports : DEFAULT_PORTS);

	mailbox = calloc(1, sizeof(*mailbox) + header.ports * sizeof(mailbox->state[0]));
	if (!mailbox)
		return gpumap_fail(ENOMEM, "out of memory");
	err = gpumap_buf_alloc(header.ports_offset + header.ports * sizeof(struct gpumap_port),
			       opts.buf, &mailbox->buf);
	if (err) {
		free(mailbox);
		return err;
	}
	base = mailbox->buf->ptr;
	mailbox->header = memcpy(base, &header, sizeof(header));
	mailbox->doorbells = (struct gpumap_doorbell *)(base + header.doorbells_offset);
	mailbox->ports = (struct gpumap_port *)(base + header.ports_offset);
	mailbox->port_count = header.ports;
	pthread_mutex_init(&mailbox->thread_lock, NULL);
	pthread_mutex_init(&mailbox->serve_lock, NULL);
	gpumap_resource_remove(&mailbox->buf->resource);
	gpumap_resource_add(&mailbox->resource, close_mailbox, stop_at_exit);
	*out = mailbox;
	return 0;
}

static int check_use(const struct gpumap_mailbox *mailbox)
{
	if (in_handler)
		return gpumap_fail(EDEADLK, "a handler cannot use a mailbox's functions");
	return gpumap_resource_check(&mailbox->resource, "mailbox");
}

static int disconnect(struct gpumap_mailbox *mailbox)
{
	int err = gpumap_client_close(mailbox->client);

	if (!err)
		mailbox->client = NULL;
	return err;
}

int gpumap_mailbox_free(struct gpumap_mailbox *mailbox)
{
	int err;

	if (!mailbox)
		return 0;
	/* These wait for kernels, which may be waiting for the server: it stops after them. */
	err = check_use(mailbox);
	if (!err)
		err = disconnect(mailbox);
	if (!err)
		err = gpumap_buf_unregister(mailbox->buf);
	if (err)
		return err;
	gpumap_mailbox_stop(mailbox);
	gpumap_resource_remove(&mailbox->resource);
	gpumap_buf_free(mailbox->buf);
	for (uint32_t i = 0; i < mailbox->port_count; i++)
		free(mailbox->state[i].values);
	pthread_mutex_destroy(&mailbox->serve_lock);
	pthread_mutex_destroy(&mailbox->thread_lock);
	free(mailbox);
	return 0;
}

struct gpumap_buf *gpumap_mailbox_buf(const struct gpumap_mailbox *mailbox)
{
	return mailbox->buf;
}

/* A mutex is not fair, and the spinning server would win it every time unless told to wait. */
static void lock_between_passes(struct gpumap_mailbox *mailbox)
{
	__atomic_fetch_add(&mailbox->lock_wanted, 1, __ATOMIC_RELAXED);
	pthread_mutex_lock(&mailbox->serve_lock);
	__atomic_fetch_sub(&mailbox->lock_wanted, 1, __ATOMIC_RELAXED);
}

int gpumap_mailbox_handle(struct gpumap_mailbox *mailbox, uint32_t op, gpumap_handler_fn fn,
			  void *arg)
{
	int err = check_use(mailbox);

	if (err)
		return err;
	if (op >= GPUMAP_MAX_OPS)
		return gpumap_fail(EINVAL, "operation %u is not below %u", op, GPUMAP_MAX_OPS);
	lock_between_passes(mailbox);
	mailbox->handlers[op].fn = fn;
	mailbox->handlers[op].arg = arg;
	pthread_mutex_unlock(&mailbox->serve_lock);
	return 0;
}

int gpumap_mailbox_get_stats(struct gpumap_mailbox *mailbox, struct gpumap_mailbox_stats *out)
{
	struct gpumap_mailbox_stats stats = { 0 };
	int err = check_use(mailbox);

	if (err)
		return err;
	lock_between_passes(mailbox);
	stats.served = mailbox->served;
	stats.refused = mailbox->refused;
	pthread_mutex_unlock(&mailbox->serve_lock);
	stats.timeouts = __atomic_load_n(&mailbox->header->timeouts, __ATOMIC_RELAXED);
	return gpumap_copy_out(out, &stats, sizeof(stats));
}

static int pass_and_unlock(struct gpumap_mailbox *mailbox)
{
	int answered;

	in_handler = true;
	answered = gpumap_serve_pass(mailbox);
	in_handler = false;
	pthread_mutex_unlock(&mailbox->serve_lock);
	return answered;
}

int gpumap_mailbox_poll(struct gpumap_mailbox *mailbox)
{
	int err = check_use(mailbox);

	if (err)
		return err;
	lock_between_passes(mailbox);
	return pass_and_unlock(mailbox);
}

static int pass(struct gpumap_mailbox *mailbox)
{
	pthread_mutex_lock(&mailbox->serve_lock);
	return pass_and_unlock(mailbox);
}

static void *serve(void *arg)
{
	struct gpumap_mailbox *mailbox = arg;
	long nap_ns = FIRST_NAP_NS;
	uint64_t idle_since = 0;

	while (!__atomic_load_n(&mailbox->stopping, __ATOMIC_ACQUIRE)) {
		if (__atomic_load_n(&mailbox->lock_wanted, __ATOMIC_RELAXED)) {
			sched_yield();
		} else if (pass(mailbox)) {
			idle_since = 0;
			nap_ns = FIRST_NAP_NS;
		} else if (!idle_since) {
			idle_since = gpumap_clock_ns();
		} else if (gpumap_clock_ns() - idle_since > SPIN_NS) {
			nanosleep(&(struct timespec){ .tv_nsec = nap_ns }, NULL);
			nap_ns = nap_ns * 2 < LAST_NAP_NS ? nap_ns * 2 : LAST_NAP_NS;
		}
	}
	/* Posts may have come since the last pass. */
	pass(mailbox);
	return NULL;
}

int gpumap_mailbox_start(struct gpumap_mailbox *mailbox)
{
	int err = check_use(mailbox);

	if (err)
		return err;
	pthread_mutex_lock(&mailbox->thread_lock);
	if (!mailbox->started) {
		mailbox->stopping = false;
		err = gpumap_thread_start(&mailbox->thread, "gpumap-mailbox", serve, mailbox);
		mailbox->started = !err;
	}
	pthread_mutex_unlock(&mailbox->thread_lock);
	return err;
}

int gpumap_mailbox_connect(struct gpumap_mailbox *mailbox, const struct gpumap_client_opts *opts,
			   struct gpumap_caller **caller)
{
	int err = gpumap_mailbox_start(mailbox);

	if (err)
		return err;
	pthread_mutex_lock(&mailbox->thread_lock);
	if (mailbox->client && mailbox->client->context.handle &&
	    gpumap_context_gone(&mailbox->client->context))
		err = disconnect(mailbox);
	if (!err)
		err = gpumap_client_open(mailbox->buf, opts, &mailbox->client);
	if (!err) {
		gpumap_resource_remove(&mailbox->client->resource);
		*caller = gpumap_client_caller(mailbox->client);
	}
	pthread_mutex_unlock(&mailbox->thread_lock);
	return err;
}

void gpumap_mailbox_stop(struct gpumap_mailbox *mailbox)
{
	if (check_use(mailbox))
		return;
	pthread_mutex_lock(&mailbox->thread_lock);
	if (mailbox->started) {
		__atomic_store_n(&mailbox->stopping, true, __ATOMIC_RELEASE);
		pthread_join(mailbox->thread, NULL);
		mailbox->started = false;
	}
	pthread_mutex_unlock(&mailbox->thread_lock);
}
