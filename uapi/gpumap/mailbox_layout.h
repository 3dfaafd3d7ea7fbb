/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note OR MIT */
/*
 * The mailbox through which GPU threads call the host.
 *
 * A mailbox has many ports. The lanes of a warp take one together, and each sends its own request
 * and gets its own reply. A call is one or more packets; a port numbers its packets in sequence.
 *
 * Invariants:
 *  1. Each word has one writer: the client, which is a single CUDA context, or the server.
 *  2. Each word of a packet holds 32 bits of data under the packet's sequence number, and is stored
 *     and loaded whole. A reader takes a packet once all its words carry the same number. So the
 *     words may arrive in any order, and a call needs no fence.
 *  3. A caller that times out just leaves. The next one uses the next number, so it never takes a
 *     late reply for its own, and the server never takes a mixture of two requests.
 *  4. 0 is never a sequence number, and each side zeroes its words of a port whenever the number's
 *     top bit changes. So a stale word is gone before its number comes round again.
 *  5. An answer proves that the whole packet has landed. A port passes to the next caller only
 *     after an answer or a fence, or else marked as posted: that caller then awaits the answer.
 *  6. A busy server is short of memory bandwidth, and the numbers in 2 double what it moves. So after
 *     a slow answer the next packet is a bulk one: bare values, released by the doorbell one way and
 *     by the status the other. It never follows a timeout, when the server may still be reading.
 *
 * selftests/trampoline/mailbox.pml is the protocol's model.
 */
#ifndef _UAPI_GPUMAP_MAILBOX_LAYOUT_H
#define _UAPI_GPUMAP_MAILBOX_LAYOUT_H

#include <stdint.h>

#define GPUMAP_MAILBOX_MAGIC 0x584f4247 /* "GBOX" */
#define GPUMAP_MAILBOX_VERSION 1

#define GPUMAP_LANES 32
#define GPUMAP_MAX_PORTS 4096
/* Requests and replies are counted in 64-bit values, for each lane. */
#define GPUMAP_PACKET_VALUES 8
#define GPUMAP_CALL_VALUES 512

#define GPUMAP_WORD(seq, data) ((uint64_t)(seq) << 32 | (uint32_t)(data))
#define GPUMAP_WORD_SEQ(word) ((uint32_t)((word) >> 32))
#define GPUMAP_WORD_DATA(word) ((uint32_t)(word))
#define GPUMAP_NEXT_SEQ(seq) ((seq) == UINT32_MAX ? 1 : (seq) + 1)
#define GPUMAP_SEQ_CHANGED_HALF(from, to) (((from) ^ (to)) >> 31)

/*
 * The handler runs on the last packet of the request, whose answer is the first of the reply. The
 * rest of a long reply is fetched by empty packets. A call always has at least one.
 */
#define GPUMAP_PACKETS(values) ((values) ? ((values)-1) / GPUMAP_PACKET_VALUES + 1 : 1)
/* How many of @count values, from @first on, go in one packet. */
#define GPUMAP_PACKET_SHARE(count, first)                               \
	((first) >= (count)			  ? 0 :                 \
	 (count) - (first) < GPUMAP_PACKET_VALUES ? (count) - (first) : \
						    GPUMAP_PACKET_VALUES)

/* Two words: one 64-bit value, low half first. */
struct gpumap_cell {
	uint64_t lo;
	uint64_t hi;
};

/* The head of a request packet. These lie together, so that the server scans few pages. */
struct gpumap_doorbell {
	uint64_t lanes; /* mask of the lanes that call */
	uint64_t op;
	uint64_t counts; /* request values | reply values << 16 */
	uint64_t packet; /* its index in the call | GPUMAP_PACKET_BULK */
	uint64_t reserved[4];
};

#define GPUMAP_PACKET_BULK (1U << 16)

struct gpumap_port {
	uint64_t status; /* the head of a reply packet: the handler's result */
	uint64_t reserved[15];
	struct {
		uint64_t request[GPUMAP_LANES];
		uint64_t reply[GPUMAP_LANES];
	} bulk[GPUMAP_PACKET_VALUES];
	struct gpumap_cell request[GPUMAP_PACKET_VALUES][GPUMAP_LANES];
	struct gpumap_cell reply[GPUMAP_PACKET_VALUES][GPUMAP_LANES];
};

/* At the start of the buffer. Each writer has its own 128-byte line. */
struct gpumap_mailbox_header {
	uint32_t magic;
	uint32_t version;
	uint32_t ports;
	uint32_t connected; /* claimed by a host atomic: a mailbox has one client at a time */
	uint64_t doorbells_offset;
	uint64_t ports_offset;
	uint64_t reserved0[12];

	uint64_t heartbeat; /* the server adds one for each pass over the ports */
	uint64_t reserved1[15];

	uint64_t timeouts; /* the client adds one for each lane whose call timed out */
	uint64_t reserved2[15];
};

#define GPUMAP_PORT_BUSY (1ULL << 32)
#define GPUMAP_PORT_POSTED (1ULL << 33) /* no one has seen the answer to the last packet */
#define GPUMAP_PORT_SLOW (1ULL << 34) /* the last answer came, but slowly: send in bulk */

/* The client's private state, in device memory. One lock word for each port follows it. */
struct gpumap_caller {
	uint32_t version;
	uint32_t port_count;
	uint64_t header; /* three addresses on the client's side */
	uint64_t doorbells;
	uint64_t ports;
	uint64_t timeout_ns;
	uint64_t stalled; /* after a timeout, the heartbeat at that time plus one; else 0 */
	uint64_t reserved[10];
	/* uint64_t lock[port_count]: GPUMAP_PORT_* | the port's last sequence number */
};

#endif
