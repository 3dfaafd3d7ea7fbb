// SPDX-License-Identifier: MIT
/* The server, given packets by hand: unfinished ones, broken ones, and clients that do not fit. */
#include "selftests/userlib/fixture.h"

#include "launch.h"

RIG_FIXTURE(server);
RIG_VARIANT(server, standin, RIG_STANDIN);

static const struct gpumap_client_opts on_cpu = { sizeof(on_cpu), GPUMAP_SIDE_CPU, 20000 };

static struct gpumap_mailbox *box;
static struct gpumap_mailbox_header *header;
static struct gpumap_doorbell *doorbell;
static struct gpumap_port *port;

static int open_mailbox(void)
{
	int err = gpumap_mailbox_create(NULL, &box);

	if (err)
		return err;
	header = gpumap_buf_ptr(gpumap_mailbox_buf(box));
	doorbell = (void *)((char *)header + header->doorbells_offset);
	port = (void *)((char *)header + header->ports_offset);
	return gpumap_mailbox_handle(box, OP_ANSWER, answer, NULL);
}

static void ring(uint32_t seq, uint32_t lanes, uint32_t counts, uint32_t packet)
{
	doorbell->lanes = GPUMAP_WORD(seq, lanes);
	doorbell->op = GPUMAP_WORD(seq, OP_ANSWER);
	doorbell->counts = GPUMAP_WORD(seq, counts);
	doorbell->packet = GPUMAP_WORD(seq, packet);
}

TEST_F(server, packet_is_taken_only_once_its_last_word_is_in)
{
	ASSERT_OK(open_mailbox());
	for (uint32_t seq = 1; seq <= 6; seq++) {
		struct gpumap_cell *cell = &port->request[0][31];
		uint64_t *words[] = { &doorbell->lanes,	 &doorbell->op, &doorbell->counts,
				      &doorbell->packet, &cell->lo,	&cell->hi };
		uint64_t *late = words[seq - 1], before = *late, after, request = seq;

		ring(seq, 1U << 31, 1 | 1 << 16, 0);
		*cell = (struct gpumap_cell){ GPUMAP_WORD(seq, request), GPUMAP_WORD(seq, 0) };
		after = *late;
		*late = before;
		EXPECT_EQ(0, gpumap_mailbox_poll(box));
		*late = after;
		EXPECT_EQ(1, gpumap_mailbox_poll(box));
		EXPECT_EQ(0, gpumap_mailbox_poll(box));
		EXPECT_EQ(GPUMAP_WORD(seq, mix(answer_of(OP_ANSWER, &request, 1))),
			  port->reply[0][31].lo);
	}
}

TEST_F(server, random_packets_are_answered_or_left_but_never_followed_astray)
{
	struct gpumap_mailbox_stats stats = { .sz = sizeof(stats) };
	uint64_t seed = 1, *words;

	ASSERT_OK(open_mailbox());
	words = (uint64_t *)port->request;
	for (uint32_t seq = 1, counts = 0, lanes = 0, packet = 0; seq <= 5000; seq++) {
		uint64_t dice = rig_random(&seed);

		/* Mostly the next packet of the same call, so that long calls get far. */
		packet++;
		if (dice % 8 == 0) {
			counts = rig_random(&seed) & (dice & 8 ? 0x001f001f : 0x03ff03ff);
			lanes = dice & 0xf0 ? rig_random(&seed) : 0;
			packet = dice & 0x700 ? 0 : rig_random(&seed);
		}
		for (size_t i = 0; i < sizeof(port->request) / sizeof(*words); i++)
			words[i] = GPUMAP_WORD(seq, dice);
		ring(seq, lanes, counts, packet | (dice & 0x800 ? GPUMAP_PACKET_BULK : 0));
		ASSERT_EQ(1, gpumap_mailbox_poll(box));
		ASSERT_TRUE(port->status == GPUMAP_WORD(seq, 0) ||
			    port->status == GPUMAP_WORD(seq, -EPROTO));
	}
	ASSERT_OK(gpumap_mailbox_get_stats(box, &stats));
	EXPECT_GT(stats.served, 0);
	EXPECT_GT(stats.refused, 0);
	EXPECT_EQ(0, port[1].status);
}

TEST_F(server, whole_warp_in_bulk_is_answered_once_all_of_its_doorbell_is_in)
{
	ASSERT_OK(open_mailbox());
	for (uint32_t seq = 1; seq <= 16; seq++) {
		uint64_t *words[] = { &doorbell->lanes, &doorbell->op, &doorbell->counts,
				      &doorbell->packet };
		uint32_t in = seq >> 2 & 1, out = seq >> 3 & 1;
		uint64_t *late = words[seq % 4], before = *late, after;

		for (uint32_t lane = 0; lane < GPUMAP_LANES; lane++)
			port->bulk[0].request[lane] = mix(seq << 8 | lane);
		ring(seq, UINT32_MAX, in | out << 16, GPUMAP_PACKET_BULK);
		after = *late;
		*late = before;
		EXPECT_EQ(0, gpumap_mailbox_poll(box));
		*late = after;
		EXPECT_EQ(1, gpumap_mailbox_poll(box));
		EXPECT_EQ(GPUMAP_WORD(seq, 0), port->status);
		for (uint32_t lane = 0; out && lane < GPUMAP_LANES; lane++)
			ASSERT_EQ(mix(answer_of(OP_ANSWER, &port->bulk[0].request[lane], in)),
				  port->bulk[0].reply[lane]);
	}
}

TEST_F(server, no_bulk_packet_follows_a_timeout)
{
	struct gpumap_client_opts hasty = { sizeof(hasty), GPUMAP_SIDE_CPU, 1 };
	struct gpumap_client *client;
	struct gpumap_caller *caller;
	uint64_t value = 0;

	ASSERT_OK(open_mailbox());
	ASSERT_OK(gpumap_client_open(gpumap_mailbox_buf(box), &hasty, &client));
	caller = gpumap_client_caller(client);
	*gpumap_lock(caller, 0) |= GPUMAP_PORT_SLOW;
	for (uint32_t seq = 1; seq <= 2; seq++) {
		EXPECT_EQ(-ETIMEDOUT, gpumap_call(caller, OP_ANSWER, &value, 1, &value, 1));
		EXPECT_EQ(GPUMAP_WORD(seq, seq == 1 ? GPUMAP_PACKET_BULK : 0), doorbell->packet);
		EXPECT_EQ(1, gpumap_mailbox_poll(box));
	}
}

TEST_F(server, client_must_be_alone_and_of_the_same_layout)
{
	struct gpumap_mailbox_opts too_many = { sizeof(too_many), .ports = GPUMAP_MAX_PORTS + 1 };
	struct gpumap_client *client, *second;
	struct gpumap_buf *buf;

	EXPECT_FAILS(EINVAL, "over the limit", gpumap_mailbox_create(&too_many, &box));
	ASSERT_OK(open_mailbox());
	EXPECT_EQ(-EINVAL, gpumap_mailbox_handle(box, GPUMAP_MAX_OPS, answer, NULL));
	ASSERT_OK(gpumap_buf_alloc(1, NULL, &buf));
	EXPECT_FAILS(EINVAL, "no mailbox", gpumap_client_open(buf, &on_cpu, &client));
	buf = gpumap_mailbox_buf(box);
	ASSERT_OK(gpumap_client_open(buf, &on_cpu, &client));
	EXPECT_FAILS(EBUSY, "has a client", gpumap_client_open(buf, &on_cpu, &second));
	gpumap_client_caller(client)->version++;
	EXPECT_EQ(-EPROTO, gpumap_post(gpumap_client_caller(client), OP_ANSWER, &port->status, 0));
	ASSERT_OK(gpumap_client_close(client));
	header->ports *= 2;
	EXPECT_FAILS(EINVAL, "do not fit", gpumap_client_open(buf, &on_cpu, &client));
	header->version++;
	EXPECT_FAILS(EPROTO, "version", gpumap_client_open(buf, &on_cpu, &client));
}

TEST_F(server, client_in_another_process_is_served_and_leaves_at_exit)
{
	struct gpumap_client *client;
	pid_t child;

	ASSERT_OK(open_mailbox());
	fflush(stdout);
	child = fork();
	if (!child) {
		uint64_t request = 5, reply = 0;
		struct gpumap_buf *buf;

		CHILD_CHECK(!gpumap_buf_import(gpumap_buf_fd(gpumap_mailbox_buf(box)), &buf));
		CHILD_CHECK(!gpumap_client_open(buf, &on_cpu, &client));
		CHILD_CHECK(!gpumap_call(gpumap_client_caller(client), OP_ANSWER, &request, 1,
					 &reply, 1));
		exit(reply != mix(answer_of(OP_ANSWER, &request, 1)));
	}
	ASSERT_OK(gpumap_mailbox_start(box));
	EXPECT_EQ(0, rig_wait(child));
	ASSERT_OK(gpumap_client_open(gpumap_mailbox_buf(box), &on_cpu, &client));
}

static int use_mailbox(void *arg, const struct gpumap_calls *calls)
{
	return gpumap_mailbox_handle(box, OP_OTHER, NULL, NULL);
}

TEST_F(server, handler_that_uses_the_mailbox_gets_an_error_not_a_deadlock)
{
	struct gpumap_caller *caller;
	uint64_t none;

	ASSERT_OK(open_mailbox());
	ASSERT_OK(gpumap_mailbox_handle(box, OP_OTHER, use_mailbox, NULL));
	ASSERT_OK(gpumap_mailbox_connect(box, &on_cpu, &caller));
	EXPECT_EQ(-EDEADLK, gpumap_call(caller, OP_OTHER, &none, 0, &none, 0));
}

TEST_F(server, connect_replaces_its_client_only_after_a_reset)
{
	struct gpumap_caller *caller;

	ASSERT_OK(open_mailbox());
	ASSERT_OK(gpumap_mailbox_connect(box, NULL, &caller));
	EXPECT_EQ(-EBUSY, gpumap_mailbox_connect(box, NULL, &caller));
	ASSERT_EQ(0, rig.cuda.reset(0));
	ASSERT_OK(gpumap_mailbox_connect(box, NULL, &caller));
	EXPECT_EQ(header->ports, caller->port_count);
}

TEST_HARNESS_MAIN
