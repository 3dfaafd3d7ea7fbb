// SPDX-License-Identifier: MIT
/* The mailbox as kernels use it. */
#include <pthread.h>
#include <semaphore.h>

#include "selftests/userlib/fixture.h"

#include "launch.h"

/* Long enough for a loaded machine, where a test expects no timeout. */
#define PATIENT_MS 20000
#define HASTY_MS 20

RIG_FIXTURE_WITH(mailbox, launch_start);
RIG_VARIANT(mailbox, gpu, RIG_GPU);
RIG_VARIANT(mailbox, gpu_uring, RIG_GPU | RIG_URING);
RIG_VARIANT(mailbox, cpu, 0);
RIG_VARIANT(mailbox, cpu_uring, RIG_URING);

static struct gpumap_mailbox *box;
static struct gpumap_client *client;
static struct gpumap_caller *caller;

static bool on_gpu(void)
{
	return launch_side() == GPUMAP_SIDE_GPU;
}

static int reconnect(uint32_t timeout_ms)
{
	struct gpumap_client_opts opts = { sizeof(opts), launch_side(), timeout_ms };
	int err = gpumap_client_close(client);

	if (!err)
		err = gpumap_client_open(gpumap_mailbox_buf(box), &opts, &client);
	if (!err)
		caller = gpumap_client_caller(client);
	return err;
}

static int open_mailbox(uint32_t ports, uint32_t timeout_ms)
{
	struct gpumap_mailbox_opts opts = { .sz = sizeof(opts), .ports = ports };
	int err = gpumap_mailbox_create(&opts, &box);

	for (uint32_t op = OP_ANSWER; !err && op < OP_TALLY; op++)
		err = gpumap_mailbox_handle(box, op, answer, NULL);
	if (!err)
		err = gpumap_mailbox_start(box);
	return err ? err : reconnect(timeout_ms);
}

static struct gpumap_mailbox_stats stats(void)
{
	struct gpumap_mailbox_stats now = { .sz = sizeof(now) };

	if (gpumap_mailbox_get_stats(box, &now))
		abort();
	return now;
}

static int ask_once(struct shape shape, uint32_t op, uint32_t request_count, uint32_t reply_count)
{
	static uint32_t salt;

	return LAUNCH(ask, shape, .caller = caller, .rounds = 1, .op = op, .key = salt++ << 20,
		      .request_count = request_count, .reply_count = reply_count);
}

TEST_F(mailbox, divergent_and_partial_warps_each_get_their_own_answer)
{
	struct shape shape = on_gpu() ? LINEAR(701, 61) : LINEAR(3, 61);
	uint32_t rounds = on_gpu() ? 32 : 8;

	ASSERT_OK(open_mailbox(on_gpu() ? 128 : 3, PATIENT_MS));
	EXPECT_EQ(!!(variant->flags & RIG_URING),
		  gpumap_buf_backing(gpumap_mailbox_buf(box)) == GPUMAP_BACKING_FOREIGN);
	ASSERT_OK(LAUNCH(diverge, shape, .caller = caller, .rounds = rounds));
	for (uint64_t thread = 0; thread < totals.threads; thread++) {
		uint32_t calls = 0;

		for (uint32_t round = 0; round < rounds; round++)
			calls += way_of(thread, round) < 3;
		ASSERT_EQ(calls, outcomes[thread].right);
	}
	EXPECT_GE(totals.right, on_gpu() ? 1000000 : 1000);
	EXPECT_EQ(totals.right, stats().served);
	EXPECT_EQ(0, stats().timeouts + stats().refused);
	TH_LOG("%llu calls, all right", (unsigned long long)totals.right);
}

static int refuse(void *arg, const struct gpumap_calls *calls)
{
	return *(int *)arg;
}

TEST_F(mailbox, payloads_of_every_length_arrive_and_errors_come_back)
{
	static const uint32_t counts[] = { 0, 1, 8, 9, 17, GPUMAP_CALL_VALUES };
	struct shape shape = on_gpu() ? LINEAR(2, 45) : LINEAR(1, 2);
	int result = -EDOM;

	ASSERT_OK(open_mailbox(2, PATIENT_MS));
	for (size_t in = 0; in < ARRAY_SIZE(counts); in++) {
		for (size_t out = 0; out < ARRAY_SIZE(counts); out++) {
			ASSERT_OK(ask_once(shape, OP_ANSWER, counts[in], counts[out]));
			ASSERT_EQ(totals.threads, totals.right);
		}
	}
	ASSERT_OK(ask_once(shape, OP_ANSWER, GPUMAP_CALL_VALUES + 1, 0));
	EXPECT_EQ(-EINVAL, outcomes[1].result);
	ASSERT_OK(ask_once(shape, OP_OTHER, 20, 20));
	EXPECT_EQ(-ENOSYS, outcomes[1].result);
	ASSERT_OK(ask_once(shape, GPUMAP_MAX_OPS, 1, 1));
	EXPECT_EQ(-ENOSYS, outcomes[1].result);
	EXPECT_EQ(2 * totals.threads, stats().refused);

	ASSERT_OK(gpumap_mailbox_handle(box, OP_OTHER, refuse, &result));
	ASSERT_OK(ask_once(shape, OP_OTHER, 20, 20));
	EXPECT_EQ(-EDOM, outcomes[1].result);
	ASSERT_OK(ask_once(shape, OP_ANSWER, 20, 20));
	EXPECT_EQ(totals.threads, totals.right);
}

TEST_F(mailbox, with_the_server_stopped_the_kernel_ends_and_timeouts_are_counted)
{
	struct shape shape = on_gpu() ? LINEAR(1000, 61) : LINEAR(100, 61);

	ASSERT_OK(open_mailbox(8, 100));
	gpumap_mailbox_stop(box);
	/* At a timeout each, these calls would outlast the test. */
	ASSERT_OK(LAUNCH(ask, shape, .caller = caller, .rounds = 5, .op = OP_ANSWER,
			 .request_count = 1, .reply_count = 1));
	EXPECT_EQ(5 * totals.threads, totals.failed);
	EXPECT_EQ(totals.failed, stats().timeouts);
	EXPECT_EQ(-ETIMEDOUT, outcomes[0].result);
	EXPECT_EQ(0, stats().served);

	/* The same client works again once the heartbeat moves. A loaded machine may need tries. */
	ASSERT_GT(gpumap_mailbox_poll(box), 0);
	ASSERT_OK(gpumap_mailbox_start(box));
	for (int tries = 0; tries < 20 && totals.failed; tries++) {
		usleep(10000);
		ASSERT_OK(ask_once(LINEAR(2, 33), OP_ANSWER, 3, 3));
		ASSERT_EQ(0, totals.wrong);
	}
	EXPECT_EQ(totals.threads, totals.right);
}

static uint32_t bulk_calls;

static int answer_slowly(void *arg, const struct gpumap_calls *calls)
{
	const struct gpumap_mailbox_header *header = gpumap_buf_ptr(gpumap_mailbox_buf(box));
	const struct gpumap_doorbell *doorbell =
		(void *)((char *)header + header->doorbells_offset);

	bulk_calls += !!(gpumap_load(&doorbell->packet) & GPUMAP_PACKET_BULK);
	usleep(2000);
	return answer(arg, calls);
}

TEST_F(mailbox, slow_answers_lead_to_bulk_packets_which_carry_the_same)
{
	struct shape shape = on_gpu() ? LINEAR(2, 45) : LINEAR(1, 4);

	ASSERT_OK(open_mailbox(1, PATIENT_MS));
	ASSERT_OK(gpumap_mailbox_handle(box, OP_ANSWER, answer_slowly, NULL));
	for (uint32_t count = 0; count <= GPUMAP_PACKET_VALUES + 2; count++) {
		ASSERT_OK(ask_once(shape, OP_ANSWER, count, count + 1));
		ASSERT_EQ(totals.threads, totals.right);
	}
	gpumap_mailbox_stop(box);
	EXPECT_GT(bulk_calls, 0);
}

static sem_t entered, gate;

static int answer_late(void *arg, const struct gpumap_calls *calls)
{
	sem_post(&entered);
	sem_wait(&gate);
	return answer(arg, calls);
}

static void *open_gate_after_next_request(void *arg)
{
	const struct gpumap_mailbox_header *header = gpumap_buf_ptr(gpumap_mailbox_buf(box));
	const struct gpumap_doorbell *doorbell =
		(void *)((char *)header + header->doorbells_offset);

	while (GPUMAP_WORD_SEQ(gpumap_load(&doorbell->lanes)) < 2)
		usleep(100);
	sem_post(&gate);
	return NULL;
}

TEST_F(mailbox, late_reply_is_not_taken_for_the_next_callers)
{
	struct gpumap_mailbox_header *header;
	uint64_t *status;
	pthread_t opener;

	sem_init(&entered, 0, 0);
	sem_init(&gate, 0, 0);
	ASSERT_OK(open_mailbox(1, HASTY_MS));
	ASSERT_OK(gpumap_mailbox_handle(box, OP_OTHER, answer_late, NULL));
	ASSERT_OK(ask_once(LINEAR(1, 1), OP_OTHER, 2, 2));
	EXPECT_EQ(-ETIMEDOUT, outcomes[0].result);
	sem_wait(&entered);

	/* A new client would await that reply first. Hide that one is due, so that the two cross. */
	header = gpumap_buf_ptr(gpumap_mailbox_buf(box));
	status = (uint64_t *)((char *)header + header->ports_offset);
	gpumap_store(status, GPUMAP_WORD(1, 0));
	ASSERT_OK(reconnect(PATIENT_MS));
	ASSERT_EQ(0, pthread_create(&opener, NULL, open_gate_after_next_request, NULL));
	ASSERT_OK(ask_once(LINEAR(1, 1), OP_ANSWER, 2, 2));
	pthread_join(opener, NULL);
	EXPECT_EQ(1, totals.right);
	EXPECT_EQ(2, stats().served);
}

static uint32_t tallies[4096], torn;

static int tally(void *arg, const struct gpumap_calls *calls)
{
	for (size_t lane = 0; lane < calls->count; lane++) {
		const uint64_t *request = calls->requests + lane * calls->request_count;

		torn += request[0] != request[calls->request_count - 1];
		tallies[request[0] % ARRAY_SIZE(tallies)]++;
	}
	return -EDOM; /* which no one hears */
}

TEST_F(mailbox, each_post_is_handled_once)
{
	struct shape shape = on_gpu() ? LINEAR(60, 61) : LINEAR(1, 61);

	ASSERT_OK(open_mailbox(3, PATIENT_MS));
	ASSERT_OK(gpumap_mailbox_handle(box, OP_TALLY, tally, NULL));
	for (uint32_t values = 1; values <= 20; values += 19) {
		ASSERT_OK(LAUNCH(tell, shape, .caller = caller, .rounds = 5, .flags = 1,
				 .request_count = values));
		EXPECT_EQ(0, totals.failed + totals.wrong);
	}
	gpumap_mailbox_stop(box);
	for (uint64_t thread = 0; thread < totals.threads; thread++)
		ASSERT_EQ(10, tallies[thread]);

	/* With no server a post still returns, and outlasts both a timeout and its client. */
	ASSERT_OK(reconnect(HASTY_MS));
	ASSERT_OK(LAUNCH(tell, LINEAR(1, 1), .caller = caller, .rounds = 9, .request_count = 2));
	EXPECT_EQ(8, totals.failed);
	ASSERT_OK(reconnect(HASTY_MS));
	EXPECT_EQ(10, tallies[0]);
	EXPECT_EQ(1, gpumap_mailbox_poll(box));
	EXPECT_EQ(11, tallies[0]);
	EXPECT_EQ(0, torn);
}

static int double_words(void *arg, const struct gpumap_calls *calls)
{
	for (size_t lane = 0; lane < calls->count; lane++)
		outcomes[calls->requests[lane]].scratch *= 2;
	return 0;
}

TEST_F(mailbox, fences_hand_other_memory_over_both_ways)
{
	struct shape shape = on_gpu() ? LINEAR(100, 61) : LINEAR(1, 8);

	ASSERT_OK(open_mailbox(16, PATIENT_MS));
	ASSERT_OK(gpumap_mailbox_handle(box, OP_DOUBLE, double_words, NULL));
	ASSERT_OK(LAUNCH(hand_over, shape, .caller = caller, .rounds = 50));
	EXPECT_EQ(50 * totals.threads, totals.right);
}

TEST_F(mailbox, calls_go_on_where_sequence_numbers_wrap)
{
	static const uint32_t edges[] = { INT32_MAX - 3, UINT32_MAX - 3 };
	struct gpumap_mailbox_header *header;
	struct gpumap_doorbell *doorbell;
	struct gpumap_port *port;

	ASSERT_OK(open_mailbox(1, PATIENT_MS));
	header = gpumap_buf_ptr(gpumap_mailbox_buf(box));
	doorbell = (void *)((char *)header + header->doorbells_offset);
	port = (void *)((char *)header + header->ports_offset);
	for (size_t i = 0; i < ARRAY_SIZE(edges); i++) {
		/* A new client carries on from the doorbell's number. */
		gpumap_store(&doorbell->lanes, GPUMAP_WORD(edges[i], 0));
		ASSERT_OK(reconnect(PATIENT_MS));
		ASSERT_OK(ask_once(LINEAR(1, 1), OP_ANSWER, 8, 8));
		EXPECT_EQ(edges[i] + 1, GPUMAP_WORD_SEQ(gpumap_load(&port->request[7][0].lo)));
		ASSERT_OK(LAUNCH(ask, LINEAR(1, 33), .caller = caller, .rounds = 4, .op = OP_ANSWER,
				 .request_count = 1, .reply_count = 1));
		EXPECT_EQ(4 * totals.threads, totals.right);
		EXPECT_EQ(0, gpumap_load(&port->request[7][0].lo));
		EXPECT_EQ(0, gpumap_load(&port->reply[7][0].hi));
	}
}

TEST_HARNESS_MAIN
