// SPDX-License-Identifier: MIT
/* The server's half of the mailbox protocol, whose invariants <gpumap/mailbox_layout.h> states. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "mailbox.h"

/* The GPU's writes are cache misses, so fetch this many ports ahead of the one being served. */
#ifndef LOOKAHEAD
#define LOOKAHEAD 3
#endif

/*
 * The protocol needs only one ordering from the server: a wipe of the cells lands before the status
 * that follows it. For the rest, acquire and release are for the caller's other data: they pair
 * with a fence that it puts before or after its call.
 */
static uint64_t load(const uint64_t *word)
{
	return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

static void store(uint64_t *word, uint64_t value)
{
	__atomic_store_n(word, value, __ATOMIC_RELEASE);
}

static bool read_doorbell(const struct gpumap_doorbell *doorbell, struct packet *packet,
			  uint32_t *seq)
{
	uint64_t lanes = load(&doorbell->lanes), op = load(&doorbell->op);
	uint64_t counts = load(&doorbell->counts), index = load(&doorbell->packet);

	*seq = GPUMAP_WORD_SEQ(lanes);
	*packet = (struct packet){
		.lanes = GPUMAP_WORD_DATA(lanes),
		.op = GPUMAP_WORD_DATA(op),
		.request_count = GPUMAP_WORD_DATA(counts) & 0xffff,
		.reply_count = GPUMAP_WORD_DATA(counts) >> 16,
		.index = GPUMAP_WORD_DATA(index),
	};
	return !GPUMAP_WORD_SEQ((lanes ^ op) | (lanes ^ counts) | (lanes ^ index));
}

/* Reads each lane's values from @first on into @requests. Returns false if some are not in yet. */
static bool read_cells(const struct gpumap_port *port, const struct packet *packet, uint32_t seq,
		       uint32_t first, uint64_t *requests)
{
	uint32_t rows = GPUMAP_PACKET_SHARE(packet->request_count, first);
	uint64_t expected = GPUMAP_WORD(seq, 0), wrong = 0;

	for (uint32_t row = 0; row < rows; row++) {
		uint64_t *to = requests + first + row;

		for (uint32_t lanes = packet->lanes; lanes; lanes &= lanes - 1) {
			const struct gpumap_cell *cell = &port->request[row][__builtin_ctz(lanes)];
			uint64_t lo = load(&cell->lo), hi = load(&cell->hi);

			wrong |= (lo ^ expected) | (hi ^ expected);
			*to = hi << 32 | GPUMAP_WORD_DATA(lo);
			to += packet->request_count;
		}
	}
	return !GPUMAP_WORD_SEQ(wrong);
}

static bool cells_are_in(const struct gpumap_port *port, const struct packet *packet, uint32_t seq)
{
	uint32_t rows =
		GPUMAP_PACKET_SHARE(packet->request_count, packet->index * GPUMAP_PACKET_VALUES);

	for (uint32_t row = 0; row < rows; row++) {
		for (uint32_t lanes = packet->lanes; lanes; lanes &= lanes - 1) {
			const struct gpumap_cell *cell = &port->request[row][__builtin_ctz(lanes)];

			if (GPUMAP_WORD_SEQ(load(&cell->lo)) != seq ||
			    GPUMAP_WORD_SEQ(load(&cell->hi)) != seq)
				return false;
		}
	}
	return true;
}

bool gpumap_packet_waits(const struct gpumap_doorbell *doorbell, const struct gpumap_port *port)
{
	struct packet packet;
	uint32_t seq;

	return read_doorbell(doorbell, &packet, &seq) &&
	       seq != GPUMAP_WORD_SEQ(load(&port->status)) && cells_are_in(port, &packet, seq);
}

/* With no @replies it writes zeroes, for the caller waits for its cells whatever the result. */
static void write_cells(struct gpumap_port *port, const struct packet *packet, uint32_t seq,
			uint32_t first, const uint64_t *replies)
{
	uint32_t rows = GPUMAP_PACKET_SHARE(packet->reply_count, first);
	uint32_t stride = packet->reply_count;

	for (uint32_t row = 0; row < rows; row++) {
		size_t from = first + row;

		for (uint32_t lanes = packet->lanes; lanes; lanes &= lanes - 1, from += stride) {
			struct gpumap_cell *cell = &port->reply[row][__builtin_ctz(lanes)];
			uint64_t value = replies ? replies[from] : 0;

			store(&cell->lo, GPUMAP_WORD(seq, value));
			store(&cell->hi, GPUMAP_WORD(seq, value >> 32));
		}
	}
}

static void clear_cells(struct gpumap_port *port)
{
	for (int row = 0; row < GPUMAP_PACKET_VALUES; row++) {
		for (int lane = 0; lane < GPUMAP_LANES; lane++) {
			store(&port->reply[row][lane].lo, 0);
			store(&port->reply[row][lane].hi, 0);
		}
	}
}

/* Finds room for the call that @packet is part of, or sets the error to answer it with. */
static uint64_t *call_values(struct gpumap_mailbox *mailbox, struct port_state *state,
			     const struct packet *packet, uint32_t seq, int *result)
{
	size_t count = (size_t)packet->request_count + packet->reply_count;

	*result = -EPROTO;
	if (!packet->lanes || packet->request_count > GPUMAP_CALL_VALUES ||
	    packet->reply_count > GPUMAP_CALL_VALUES)
		return NULL;
	if (packet->index) {
		if (seq != GPUMAP_NEXT_SEQ(state->seq) ||
		    memcmp(packet, &state->expected, sizeof(*packet)) != 0)
			return NULL;
		*result = state->result;
		return state->values;
	}

	*result = 0;
	if (packet->request_count <= GPUMAP_PACKET_VALUES &&
	    packet->reply_count <= GPUMAP_PACKET_VALUES)
		return mailbox->short_call;
	state->expected.index = 0;
	free(state->values);
	state->values = malloc(count * __builtin_popcount(packet->lanes) * sizeof(uint64_t));
	if (!state->values)
		*result = -ENOMEM;
	return state->values;
}

static int dispatch(struct gpumap_mailbox *mailbox, const struct gpumap_calls *calls)
{
	memset(calls->replies, 0, sizeof(uint64_t) * calls->count * calls->reply_count);
	if (calls->op >= GPUMAP_MAX_OPS || !mailbox->handlers[calls->op].fn) {
		mailbox->refused += calls->count;
		return -ENOSYS;
	}
	mailbox->served += calls->count;
	return mailbox->handlers[calls->op].fn(mailbox->handlers[calls->op].arg, calls);
}

/* Answers the port's packet if all of it has arrived. */
static bool serve_port(struct gpumap_mailbox *mailbox, uint32_t index)
{
	struct port_state *state = &mailbox->state[index];
	struct gpumap_port *port = &mailbox->ports[index];
	uint64_t *values, *replies = NULL;
	uint32_t seq, turn, count;
	struct packet packet;
	int result;

	if (!read_doorbell(&mailbox->doorbells[index], &packet, &seq))
		return false;
	count = __builtin_popcount(packet.lanes);
	turn = GPUMAP_PACKETS(packet.request_count) - 1;

	values = call_values(mailbox, state, &packet, seq, &result);
	if (values) {
		if (!read_cells(port, &packet, seq, packet.index * GPUMAP_PACKET_VALUES, values))
			return false;
		replies = values + (size_t)count * packet.request_count;
		if (packet.index == turn)
			result = dispatch(mailbox, &(struct gpumap_calls){
							   packet.op, count, packet.request_count,
							   packet.reply_count, values, replies });
	} else {
		/* Even a refusal tells the caller that its request has landed. */
		if (!cells_are_in(port, &packet, seq))
			return false;
		mailbox->refused += count;
	}

	if (GPUMAP_SEQ_CHANGED_HALF(state->seq, seq))
		clear_cells(port);
	if (packet.index >= turn)
		write_cells(port, &packet, seq, (packet.index - turn) * GPUMAP_PACKET_VALUES,
			    replies);
	store(&port->status, GPUMAP_WORD(seq, result));

	state->seq = seq;
	state->result = result;
	state->expected = packet;
	state->expected.index++;
	if (result < 0 || state->expected.index >= turn + GPUMAP_PACKETS(packet.reply_count))
		state->expected.index = 0;
	return true;
}

static void prefetch_port(const struct gpumap_port *port)
{
	for (int lane = 0; lane < GPUMAP_LANES; lane += 64 / sizeof(struct gpumap_cell)) {
		__builtin_prefetch(&port->request[0][lane], 0);
		__builtin_prefetch(&port->reply[0][lane], 1);
	}
	__builtin_prefetch(&port->status, 1);
}

int gpumap_serve_pass(struct gpumap_mailbox *mailbox)
{
	uint32_t rung = 0;
	int answered = 0;

	store(&mailbox->header->heartbeat, ++mailbox->heartbeat);
	for (uint32_t i = 0; i < mailbox->port_count; i++) {
		uint64_t word = __atomic_load_n(&mailbox->doorbells[i].lanes, __ATOMIC_RELAXED);

		mailbox->rung[rung] = i;
		rung += GPUMAP_WORD_SEQ(word) != mailbox->state[i].seq;
	}
	for (uint32_t i = 0; i < rung + LOOKAHEAD; i++) {
		if (i < rung)
			prefetch_port(&mailbox->ports[mailbox->rung[i]]);
		if (i >= LOOKAHEAD)
			answered += serve_port(mailbox, mailbox->rung[i - LOOKAHEAD]);
	}
	return answered;
}
