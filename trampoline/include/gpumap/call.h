/* SPDX-License-Identifier: MIT */
/*
 * The mailbox's client: gpumap_call() and gpumap_post() run a host function from a kernel.
 * <gpumap/mailbox_layout.h> states the protocol's invariants.
 */
#ifndef GPUMAP_CALL_H
#define GPUMAP_CALL_H

#include <gpumap/arch.h>
#include <gpumap/mailbox_layout.h>

/* Pauses between polls double up to this. */
#define GPUMAP_MAX_PAUSE_NS 16384
/* The first polls fetch the whole reply, which saves a quick call one trip over the link. */
#define GPUMAP_EAGER_POLLS 3
/* An answer that took more polls than this shows a busy server, which bulk packets relieve. */
#define GPUMAP_SLOW_POLLS 5
/* The same for a bulk packet, whose first poll comes later. */
#define GPUMAP_BULK_SLOW_POLLS 2
/* A poll right behind the request finds no answer, and holds the next one up for a whole trip. */
#define GPUMAP_HEAD_START_CYCLES 1000
#define GPUMAP_BULK_HEAD_START_CYCLES 8000
/* A wait for a port may stand behind many calls, so it gets this many timeouts. */
#define GPUMAP_PORT_PATIENCE 16

struct gpumap_wait {
	uint64_t start;
	uint64_t limit_ns;
	uint32_t polls;
};

/* The lanes that call together, and the port that they hold. */
struct gpumap_line {
	uint32_t lanes;
	uint32_t index;
	uint32_t seq;
	bool posted;
	bool slow;
	struct gpumap_doorbell *doorbell;
	struct gpumap_port *port;
};

/*
 * Pauses, and returns false once the wait is over. Time alone cannot end it, for the context may
 * have been descheduled: it must also have polled for a fair share of that time.
 */
GPUMAP_FN bool gpumap_wait_more(struct gpumap_wait *wait)
{
	uint32_t polls = wait->polls++;

	if (!polls)
		wait->start = gpumap_now();
	if (polls < GPUMAP_EAGER_POLLS)
		return true;
	gpumap_sleep(polls < 24 ? GPUMAP_MAX_PAUSE_NS >> (24 - polls) / 3 : GPUMAP_MAX_PAUSE_NS);
	return polls < wait->limit_ns / GPUMAP_MAX_PAUSE_NS / 8 ||
	       gpumap_now() - wait->start < wait->limit_ns;
}

GPUMAP_FN struct gpumap_mailbox_header *gpumap_header(const struct gpumap_caller *caller)
{
	return (struct gpumap_mailbox_header *)(uintptr_t)caller->header;
}

GPUMAP_FN uint64_t *gpumap_lock(struct gpumap_caller *caller, uint32_t index)
{
	return (uint64_t *)(caller + 1) + index;
}

/* After a timeout, calls fail at once until the server shows life again. */
GPUMAP_FN bool gpumap_stalled(struct gpumap_caller *caller, uint64_t stalled)
{
	if (!stalled)
		return false;
	if (stalled == gpumap_load(&gpumap_header(caller)->heartbeat) + 1)
		return true;
	gpumap_store(&caller->stalled, 0);
	return false;
}

/* The leader's search for a free port. Returns its index, or -1, and what its lock held. */
GPUMAP_FN uint32_t gpumap_find_port(struct gpumap_caller *caller, uint64_t *lock)
{
	struct gpumap_wait wait = { 0, caller->timeout_ns * GPUMAP_PORT_PATIENCE, 0 };
	uint32_t index = (gpumap_sm_id() * 67 + gpumap_warp_id()) % caller->port_count;

	for (;;) {
		/* Neither waits for the other, so together they cost one trip to memory. */
		uint64_t stalled = gpumap_load(&caller->stalled);
		uint64_t old = gpumap_fetch_or(gpumap_lock(caller, index), GPUMAP_PORT_BUSY);
		bool taken = !(old & GPUMAP_PORT_BUSY);

		if (gpumap_stalled(caller, stalled)) {
			if (taken)
				gpumap_store(gpumap_lock(caller, index), old);
			return ~0U;
		}
		*lock = old;
		if (taken)
			return index;
		if (!gpumap_wait_more(&wait))
			return ~0U;
		if (++index == caller->port_count)
			index = 0;
	}
}

GPUMAP_FN bool gpumap_line_open(struct gpumap_caller *caller, struct gpumap_line *line)
{
	uint32_t index = 0;
	uint64_t lock = 0;

	if (gpumap_leads(line->lanes))
		index = gpumap_find_port(caller, &lock);
	line->index = gpumap_broadcast(line->lanes, index);
	line->seq = gpumap_broadcast(line->lanes, (uint32_t)lock);
	lock = (uint64_t)gpumap_broadcast(line->lanes, (uint32_t)(lock >> 32)) << 32;
	line->posted = lock & GPUMAP_PORT_POSTED;
	line->slow = lock & GPUMAP_PORT_SLOW;
	if (line->index == ~0U)
		return false;
	line->doorbell = (struct gpumap_doorbell *)(uintptr_t)caller->doorbells + line->index;
	line->port = (struct gpumap_port *)(uintptr_t)caller->ports + line->index;
	return true;
}

/*
 * A reply proves that all of the request has landed, so the port can pass to the next warp with no
 * fence. After a timeout our stores could still be on their way, and overwrite that warp's.
 */
GPUMAP_FN void gpumap_line_close(struct gpumap_caller *caller, struct gpumap_line *line,
				 bool timed_out)
{
	if (timed_out) {
		gpumap_store(&caller->stalled, gpumap_load(&gpumap_header(caller)->heartbeat) + 1);
		gpumap_fence();
		line->slow = false;
	}
	gpumap_sync(line->lanes);
	if (gpumap_leads(line->lanes))
		gpumap_store(gpumap_lock(caller, line->index),
			     line->seq | (line->posted ? GPUMAP_PORT_POSTED : 0) |
				     (line->slow ? GPUMAP_PORT_SLOW : 0));
}

GPUMAP_FN void gpumap_line_advance(struct gpumap_line *line)
{
	uint32_t last = line->seq;

	line->seq = GPUMAP_NEXT_SEQ(last);
	if (!GPUMAP_SEQ_CHANGED_HALF(last, line->seq))
		return;
	if (gpumap_leads(line->lanes)) {
		for (uint32_t i = 0; i < GPUMAP_PACKET_VALUES * GPUMAP_LANES; i++)
			gpumap_store2(&line->port->request[i / GPUMAP_LANES][i % GPUMAP_LANES].lo,
				      0, 0);
		/* Some of these words belong to lanes that no reply will vouch for. */
		gpumap_fence();
	}
	gpumap_sync(line->lanes);
}

GPUMAP_FN void gpumap_line_send(struct gpumap_line *line, uint32_t op, uint32_t counts,
				uint32_t packet, const uint64_t *values, uint32_t count)
{
	uint32_t lane = gpumap_lane_id(), others = line->lanes & (line->lanes - 1);
	bool leads = gpumap_leads(line->lanes);
	uint32_t seq;

	gpumap_line_advance(line);
	seq = line->seq;
	if (line->slow) {
		for (uint32_t i = 0; i < count; i++)
			gpumap_store(&line->port->bulk[i].request[lane], values[i]);
		/* The lanes that ring release the values of all. */
		gpumap_sync(line->lanes);
		gpumap_fence_release();
		packet |= GPUMAP_PACKET_BULK;
	} else {
		for (uint32_t i = 0; i < count; i++)
			gpumap_store2(&line->port->request[i][lane].lo, GPUMAP_WORD(seq, values[i]),
				      GPUMAP_WORD(seq, values[i] >> 32));
	}

	/* Two lanes, if there are two, ring with one transfer. */
	if (leads || (others && gpumap_leads(others)))
		gpumap_store2(leads ? &line->doorbell->lanes : &line->doorbell->counts,
			      GPUMAP_WORD(seq, leads ? line->lanes : counts),
			      GPUMAP_WORD(seq, leads ? op : packet));
	if (!others)
		gpumap_store2(&line->doorbell->counts, GPUMAP_WORD(seq, counts),
			      GPUMAP_WORD(seq, packet));
}

GPUMAP_FN bool gpumap_line_fetch(struct gpumap_line *line, uint64_t *values, uint32_t count)
{
	uint32_t lane = gpumap_lane_id();
	uint32_t wrong = 0;

	for (uint32_t i = 0; i < count; i++) {
		uint64_t lo, hi;

		gpumap_load2(&line->port->reply[i][lane].lo, &lo, &hi);
		wrong |= (GPUMAP_WORD_SEQ(lo) ^ line->seq) | (GPUMAP_WORD_SEQ(hi) ^ line->seq);
		values[i] = hi << 32 | GPUMAP_WORD_DATA(lo);
	}
	return !wrong;
}

/* One poll. Returns true if this lane has its answer. */
GPUMAP_FN bool gpumap_line_poll(struct gpumap_line *line, bool eager, uint64_t *status,
				uint64_t *values, uint32_t count)
{
	bool whole = false;

	if (line->slow) {
		*status = gpumap_acquire(&line->port->status);
		if (GPUMAP_WORD_SEQ(*status) != line->seq)
			return false;
		for (uint32_t i = 0; i < count; i++)
			values[i] = gpumap_load(&line->port->bulk[i].reply[gpumap_lane_id()]);
		/* Nothing tests these values, so nothing else holds the next packet back for them. */
		if (count)
			gpumap_fence_loads();
		return true;
	}
	*status = gpumap_load(&line->port->status);
	/* Two branches, so that an eager fetch does not wait for the status. */
	if (eager)
		whole = gpumap_line_fetch(line, values, count);
	if (!whole && GPUMAP_WORD_SEQ(*status) == line->seq)
		whole = gpumap_line_fetch(line, values, count);
	return whole && GPUMAP_WORD_SEQ(*status) == line->seq;
}

/* Returns false on a timeout, in all lanes alike. */
GPUMAP_FN bool gpumap_line_receive(struct gpumap_line *line, uint64_t timeout_ns, int *result,
				   uint64_t *values, uint32_t count)
{
	struct gpumap_wait wait = { 0, timeout_ns, 0 };
	uint64_t status;

	while (!gpumap_all(line->lanes, gpumap_line_poll(line, wait.polls < GPUMAP_EAGER_POLLS,
							 &status, values, count)))
		if (!gpumap_all(line->lanes, gpumap_wait_more(&wait)))
			return false;
	*result = (int)GPUMAP_WORD_DATA(status);
	line->slow = wait.polls > (line->slow ? GPUMAP_BULK_SLOW_POLLS : GPUMAP_SLOW_POLLS);
	return true;
}

/* Sends a call's packets, and takes the answer to each; for a @post, to each but the last. */
GPUMAP_FN bool gpumap_line_talk(struct gpumap_line *line, uint64_t timeout_ns, uint32_t op,
				const uint64_t *request, uint32_t request_count, uint64_t *reply,
				uint32_t reply_count, bool post, int *result)
{
	uint32_t turn = GPUMAP_PACKETS(request_count) - 1;
	uint32_t packets = turn + GPUMAP_PACKETS(reply_count);

	if (line->posted && !gpumap_line_receive(line, timeout_ns, result, reply, 0))
		return false;
	line->posted = false;
	*result = 0;
	for (uint32_t packet = 0; packet < packets && *result >= 0; packet++) {
		uint32_t sent = packet <= turn ? packet * GPUMAP_PACKET_VALUES : request_count;
		uint32_t got = packet < turn ? 0 : (packet - turn) * GPUMAP_PACKET_VALUES;

		gpumap_line_send(line, op, request_count | reply_count << 16, packet,
				 request + sent, GPUMAP_PACKET_SHARE(request_count, sent));
		line->posted = post && packet == turn;
		if (line->posted)
			break;
		gpumap_spin(line->slow ? GPUMAP_BULK_HEAD_START_CYCLES : GPUMAP_HEAD_START_CYCLES);
		if (!gpumap_line_receive(line, timeout_ns, result, reply + got,
					 packet < turn ? 0 : GPUMAP_PACKET_SHARE(reply_count, got)))
			return false;
	}
	return true;
}

GPUMAP_FN int gpumap_exchange(struct gpumap_caller *caller, uint32_t op, const uint64_t *request,
			      uint32_t request_count, uint64_t *reply, uint32_t reply_count,
			      bool post)
{
	uint64_t shape =
		(uint64_t)op << 32 | (uint32_t)post << 31 | reply_count << 16 | request_count;
	uint64_t timeout_ns = caller->timeout_ns;
	struct gpumap_line line;
	bool done = false;
	int result = 0;

	if (request_count > GPUMAP_CALL_VALUES || reply_count > GPUMAP_CALL_VALUES)
		return -GPUMAP_EINVAL;
	if (caller->version != GPUMAP_MAILBOX_VERSION)
		return -GPUMAP_EPROTO;

	line.lanes = gpumap_match(gpumap_match(gpumap_active(), (uintptr_t)caller), shape);
	if (gpumap_line_open(caller, &line)) {
		done = gpumap_line_talk(&line, timeout_ns, op, request, request_count, reply,
					reply_count, post, &result);
		gpumap_line_close(caller, &line, !done);
	}
	if (done)
		return result;
	gpumap_count(&gpumap_header(caller)->timeouts);
	return -GPUMAP_ETIMEDOUT;
}

/*
 * gpumap_call - run the host's handler for @op and wait for its reply
 * @caller: from gpumap_mailbox_connect() or gpumap_client_caller()
 * @request, @reply: arrays of up to GPUMAP_CALL_VALUES values; either count may be 0
 *
 * Any threads may call, divergent or not; the lanes that arrive together share one trip. The call
 * orders nothing else: put gpumap_fence() before it if the handler reads other memory that this
 * thread wrote, and after it if this thread reads other memory that the handler wrote.
 *
 * Returns the handler's result, -ENOSYS if there is no handler, -EINVAL for too many values, or
 * -ETIMEDOUT. After a timeout @reply is undefined, and the handler may still run, at most once.
 */
GPUMAP_FN int gpumap_call(struct gpumap_caller *caller, uint32_t op, const uint64_t *request,
			  uint32_t request_count, uint64_t *reply, uint32_t reply_count)
{
	return gpumap_exchange(caller, op, request, request_count, reply, reply_count, false);
}

/*
 * gpumap_post - the same with no reply, and no wait for the handler
 *
 * Returns 0 once the request is in a port. It stays there until a server takes it, so it is handled
 * exactly once, but not always before this thread's next post or call. Fails as gpumap_call() does,
 * except that a missing handler shows only in the mailbox's count of refused calls.
 */
GPUMAP_FN int gpumap_post(struct gpumap_caller *caller, uint32_t op, const uint64_t *request,
			  uint32_t request_count)
{
	uint64_t none;

	return gpumap_exchange(caller, op, request, request_count, &none, 0, true);
}

#endif
