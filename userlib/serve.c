// SPDX-License-Identifier: MIT
/* The server's half of the mailbox protocol, whose invariants <gpumap/mailbox_layout.h> states. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "mailbox.h"

/* The GPU's writes are cache misses, so fetch this many ports ahead of the one being served. */
#define LOOKAHEAD 3
#define CACHE_LINE 64

/*
 * The doorbell is acquired before a bulk request, and the status released after a bulk reply or a
 * wipe of the cells. For the rest, acquire and release are for the caller's other data: they pair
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
			  uint32_t *seq, bool *bulk)
{
	uint64_t lanes = load(&doorbell->lanes), op = load(&doorbell->op);
	uint64_t counts = load(&doorbell->counts), index = load(&doorbell->packet);

	*seq = GPUMAP_WORD_SEQ(lanes);
	*bulk = index & GPUMAP_PACKET_BULK;
	*packet = (struct packet){
		.lanes = GPUMAP_WORD_DATA(lanes),
		.op = GPUMAP_WORD_DATA(op),
		.request_count = GPUMAP_WORD_DATA(counts) & 0xffff,
		.reply_count = GPUMAP_WORD_DATA(counts) >> 16,
		.index = GPUMAP_WORD_DATA(index) & ~GPUMAP_PACKET_BULK,
	};
	return !GPUMAP_WORD_SEQ((lanes ^ op) | (lanes ^ counts) | (lanes ^ index));
}

/*
 * A cell as a vector: data, number, data, number. x86 and Arm move each aligned half of a vector
 * whole, which is all that the protocol asks, and it halves the server's work.
 */
typedef uint32_t quad __attribute__((vector_size(16), may_alias));
typedef uint64_t pair __attribute__((vector_size(16), may_alias));

#ifdef __clang__
#define PICK(a, b, i, j, k, l) __builtin_shufflevector(a, b, i, j, k, l)
#else
#define PICK(a, b, i, j, k, l) __builtin_shuffle(a, b, (quad){ i, j, k, l })
#endif

static quad load_cell(const struct gpumap_cell *cell)
{
#ifdef __SANITIZE_THREAD__
	return (quad)(pair){ load(&cell->lo), load(&cell->hi) };
#else
	return *(const volatile quad *)cell;
#endif
}

static void store_cell(struct gpumap_cell *cell, quad words)
{
#ifdef __SANITIZE_THREAD__
	store(&cell->lo, ((pair)words)[0]);
	store(&cell->hi, ((pair)words)[1]);
#else
	*(volatile quad *)cell = words;
#endif
}

/* Runs @statement for each lane of a mask. A whole warp, the usual case, gets a straight run. */
#define FOR_LANES(lane, mask, statement)                                                        \
	do {                                                                                    \
		if ((mask) == UINT32_MAX) {                                                     \
			_Pragma("GCC unroll 8") for (int lane = 0; lane < GPUMAP_LANES; lane++) \
				statement;                                                      \
			break;                                                                  \
		}                                                                               \
		for (uint32_t rest = (mask); rest; rest &= rest - 1) {                          \
			int lane = __builtin_ctz(rest);                                         \
                                                                                                \
			statement;                                                              \
		}                                                                               \
	} while (0)

/* Returns where the next lane's value goes. */
static uint64_t *take_cell(const struct gpumap_cell *cell, quad seq, quad *wrong, uint64_t *to,
			   size_t stride)
{
	quad words = load_cell(cell);

	*wrong |= words ^ seq;
	*to = ((pair)PICK(words, words, 0, 2, 0, 2))[0];
	return to + stride;
}

/* Reads each lane's values from @first on into @requests. Returns false if some are not in yet. */
static bool read_cells(const struct gpumap_port *port, const struct packet *packet, uint32_t seq,
		       uint32_t first, uint64_t *requests)
{
	uint32_t rows = GPUMAP_PACKET_SHARE(packet->request_count, first);
	quad seqs = { seq, seq, seq, seq }, wrong = { 0 };
	size_t stride = packet->request_count;

	for (uint32_t row = 0; row < rows; row++) {
		uint64_t *to = requests + first + row;

		FOR_LANES(lane, packet->lanes,
			  to = take_cell(&port->request[row][lane], seqs, &wrong, to, stride));
	}
#ifndef __SANITIZE_THREAD__
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
#endif
	return !(wrong[1] | wrong[3]);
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
	bool bulk;

	return read_doorbell(doorbell, &packet, &seq, &bulk) &&
	       seq != GPUMAP_WORD_SEQ(load(&port->status)) &&
	       (bulk || cells_are_in(port, &packet, seq));
}

static const uint64_t *give_cell(struct gpumap_cell *cell, quad seq, const uint64_t *from,
				 size_t stride)
{
	store_cell(cell, PICK((quad)((pair){ *from, 0 }), seq, 0, 4, 1, 5));
	return from + stride;
}

/* With no @replies it writes zeroes, for the caller waits for its cells whatever the result. */
static void write_cells(struct gpumap_port *port, const struct packet *packet, uint32_t seq,
			uint32_t first, const uint64_t *replies)
{
	uint32_t rows = GPUMAP_PACKET_SHARE(packet->reply_count, first);
	size_t stride = replies ? packet->reply_count : 0;
	quad seqs = { seq, seq, seq, seq };
	const uint64_t zero = 0;

	for (uint32_t row = 0; row < rows; row++) {
		const uint64_t *from = replies ? replies + first + row : &zero;

		FOR_LANES(lane, packet->lanes,
			  from = give_cell(&port->reply[row][lane], seqs, from, stride));
	}
}

static void read_bulk(const struct gpumap_port *port, const struct packet *packet, uint32_t first,
		      uint64_t *requests)
{
	uint32_t rows = GPUMAP_PACKET_SHARE(packet->request_count, first);
	size_t stride = packet->request_count;

	for (uint32_t row = 0; row < rows; row++) {
		const uint64_t *from = port->bulk[row].request;
		size_t at = first + row;

		FOR_LANES(lane, packet->lanes, {
			requests[at] = __atomic_load_n(&from[lane], __ATOMIC_RELAXED);
			at += stride;
		});
	}
}

static void write_bulk(struct gpumap_port *port, const struct packet *packet, uint32_t first,
		       const uint64_t *replies)
{
	uint32_t rows = replies ? GPUMAP_PACKET_SHARE(packet->reply_count, first) : 0;
	size_t stride = packet->reply_count;

	for (uint32_t row = 0; row < rows; row++) {
		uint64_t *to = port->bulk[row].reply;
		size_t at = first + row;

		FOR_LANES(lane, packet->lanes, {
			__atomic_store_n(&to[lane], replies[at], __ATOMIC_RELAXED);
			at += stride;
		});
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

/*
 * A whole warp with at most one value each way, in bulk, is what saturates a server. The port's
 * rows are then in the handler's own order. The requests are still copied, to hold still for it.
 */
static bool serve_rows(struct gpumap_mailbox *mailbox, uint32_t index)
{
	const struct gpumap_doorbell *doorbell = &mailbox->doorbells[index];
	struct port_state *state = &mailbox->state[index];
	struct gpumap_port *port = &mailbox->ports[index];
	uint64_t lanes = load(&doorbell->lanes), op = load(&doorbell->op);
	uint64_t counts = load(&doorbell->counts);
	uint32_t seq = GPUMAP_WORD_SEQ(lanes);
	struct gpumap_calls calls = { .op = GPUMAP_WORD_DATA(op),
				      .count = GPUMAP_LANES,
				      .request_count = counts & 1,
				      .reply_count = counts >> 16 & 1,
				      .requests = mailbox->short_call,
				      .replies = port->bulk[0].reply };

	if (GPUMAP_WORD_DATA(lanes) != UINT32_MAX ||
	    load(&doorbell->packet) != GPUMAP_WORD(seq, GPUMAP_PACKET_BULK) ||
	    (counts & ~0x10001ULL) != GPUMAP_WORD(seq, 0) || GPUMAP_WORD_SEQ(op) != seq ||
	    GPUMAP_SEQ_CHANGED_HALF(state->seq, seq))
		return false;
	memcpy(mailbox->short_call, port->bulk[0].request, sizeof(port->bulk[0].request));
	store(&port->status, GPUMAP_WORD(seq, dispatch(mailbox, &calls)));
	state->seq = seq;
	state->expected.index = 0;
	return true;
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
	bool bulk;

	if (!read_doorbell(&mailbox->doorbells[index], &packet, &seq, &bulk))
		return false;
	count = packet.lanes == UINT32_MAX ? GPUMAP_LANES : __builtin_popcount(packet.lanes);
	turn = GPUMAP_PACKETS(packet.request_count) - 1;

	values = call_values(mailbox, state, &packet, seq, &result);
	if (values) {
		if (bulk)
			read_bulk(port, &packet, packet.index * GPUMAP_PACKET_VALUES, values);
		else if (!read_cells(port, &packet, seq, packet.index * GPUMAP_PACKET_VALUES,
				     values))
			return false;
		replies = values + (size_t)count * packet.request_count;
		if (packet.index == turn)
			result = dispatch(mailbox, &(struct gpumap_calls){
							   packet.op, count, packet.request_count,
							   packet.reply_count, values, replies });
	} else {
		/* Even a refusal tells the caller that its request has landed. */
		if (!bulk && !cells_are_in(port, &packet, seq))
			return false;
		mailbox->refused += count;
	}

	if (GPUMAP_SEQ_CHANGED_HALF(state->seq, seq))
		clear_cells(port);
	if (packet.index >= turn && bulk)
		write_bulk(port, &packet, (packet.index - turn) * GPUMAP_PACKET_VALUES, replies);
	else if (packet.index >= turn)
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

static void prefetch_to_write(const void *line)
{
#ifdef __x86_64__
	/* The compiler would fetch it for reading, unless told that the CPU is from after 2014. */
	asm volatile("prefetchw %0" : : "m"(*(const char *)line));
#else
	__builtin_prefetch(line, 1);
#endif
}

static void prefetch_rows(const void *request, const void *reply, size_t size)
{
	for (size_t at = 0; at < size; at += CACHE_LINE) {
		__builtin_prefetch((const char *)request + at, 0);
		prefetch_to_write((const char *)reply + at);
	}
}

static void prefetch_port(const struct gpumap_mailbox *mailbox, uint32_t index)
{
	const struct gpumap_port *port = &mailbox->ports[index];

	if (load(&mailbox->doorbells[index].packet) & GPUMAP_PACKET_BULK)
		prefetch_rows(port->bulk[0].request, port->bulk[0].reply,
			      sizeof(port->bulk[0].request));
	else
		prefetch_rows(port->request[0], port->reply[0], sizeof(port->request[0]));
	prefetch_to_write(&port->status);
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
			prefetch_port(mailbox, mailbox->rung[i]);
		if (i >= LOOKAHEAD)
			answered += serve_rows(mailbox, mailbox->rung[i - LOOKAHEAD]) ||
				    serve_port(mailbox, mailbox->rung[i - LOOKAHEAD]);
	}
	return answered;
}
