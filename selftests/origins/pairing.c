// SPDX-License-Identifier: MIT
/* Pairing kernels with launches, and idle time, against a made-up driver that knows the truth. */
#include "tools/runner/attach.h"
#include "tools/runner/idle.h"
#include "tools/runner/join.h"

#undef ARRAY_SIZE
#include "origins.h"

#define STREAMS 3
#define GRAPHS 3
#define NODES 2
#define STEPS 4000
#define SEEDS 40

enum trouble {
	NO_TROUBLE,
	OUT_OF_TURN, /* two launches get their ids in the other order, at times across a mark */
	LOST_KERNELS,
	LOST_RECORDS, /* and the runner knows it */
};

struct world {
	struct join join;
	enum trouble trouble;
	uint64_t ids, marks, origins, time;
	vec(struct finished) queues[STREAMS];
	size_t run[STREAMS];
	vec(struct finished) uncollected;
	uint64_t first_ids[GRAPHS];
	size_t sent, right, wrong, unknown;
};

/* keep[0] carries the true origin. */
static void judge(void *arg, const struct finished *kernel, bool known)
{
	struct world *w = arg;

	++*(!known ? &w->unknown : kernel->origin.stack == kernel->keep[0] ? &w->right : &w->wrong);
}

static void queue(struct world *w, int stream, struct finished record)
{
	*vec_push(w->queues[stream]) = record;
}

static void mark(struct world *w, int stream, struct journal_entry entry)
{
	entry.type = JOURNAL_MARK;
	entry.mark.number = ++w->marks;
	join_entry(&w->join, &entry);
	queue(w, stream, (struct finished){ .mark = w->marks, .id = ++w->ids });
}

static struct finished announce(struct world *w, enum journal_type type, uint64_t kernel)
{
	struct journal_entry entry = { type, .queued_ns = ++w->origins, .origin.stack = w->origins,
				       .launch.kernel = kernel };

	join_entry(&w->join, &entry);
	return (struct finished){ .launch = entry.launch, .keep = { w->origins } };
}

static void give_id(struct world *w, struct finished kernel)
{
	kernel.id = ++w->ids;
	queue(w, rand() % STREAMS, kernel);
}

static void launch(struct world *w)
{
	struct finished kernel = announce(w, JOURNAL_LAUNCH, rand() % 3);

	if (rand() % 50 == 0)
		return join_entry(&w->join, &(struct journal_entry){ JOURNAL_LAUNCH_FAILED,
								     .queued_ns = w->origins });
	if (w->trouble == OUT_OF_TURN && rand() % 100 == 0)
		give_id(w, announce(w, JOURNAL_LAUNCH_OUT_OF_TURN, kernel.launch.kernel));
	give_id(w, kernel);
}

static void end_span(struct world *w)
{
	uint64_t early = w->trouble == OUT_OF_TURN && rand() % 4 == 0 ? ++w->ids : 0;
	struct finished kernel;

	mark(w, rand() % STREAMS, (struct journal_entry){ .mark.is_ordered = true });
	if (!early)
		return;
	kernel = announce(w, JOURNAL_LAUNCH_OUT_OF_TURN, rand() % 3);
	kernel.id = early;
	queue(w, rand() % STREAMS, kernel);
}

/* A graph keeps to one stream, since its replays must not overlap. */
static void use_graph(struct world *w, int graph)
{
	if (!w->first_ids[graph]) {
		mark(w, 0, (struct journal_entry){ .mark.is_ordered = true });
		w->first_ids[graph] = w->ids + 1;
		w->ids += NODES;
		mark(w, 0,
		     (struct journal_entry){ .mark = { .made = graph + 1, .is_ordered = true } });
	}
	mark(w, graph,
	     (struct journal_entry){ .origin.stack = ++w->origins, .mark.replayed = graph + 1 });
	for (int i = 0; i < NODES; i++)
		queue(w, graph,
		      (struct finished){ .launch.kernel = i,
					 .keep = { w->origins },
					 .id = w->first_ids[graph] + i });
}

static void send(struct world *w, const struct finished *record)
{
	if (w->trouble == LOST_RECORDS && rand() % 2000 == 0)
		return join_distrust(&w->join);
	if (w->trouble == LOST_KERNELS && !record->mark && rand() % 200 == 0)
		return;
	w->sent += !record->mark;
	join_record(&w->join, record);
}

static bool run_one(struct world *w, int stream)
{
	struct finished *record = &w->queues[stream].at[w->run[stream]];

	if (w->run[stream] == w->queues[stream].count)
		return false;
	w->run[stream]++;
	record->started = ++w->time;
	record->timing = GPU_TIMED_INSIDE;
	if (record->mark)
		send(w, record);
	else
		*vec_push(w->uncollected) = *record;
	return true;
}

static void collect(struct world *w)
{
	while (w->uncollected.count) {
		struct finished *any = &w->uncollected.at[rand() % w->uncollected.count];

		send(w, any);
		*any = w->uncollected.at[--w->uncollected.count];
	}
	join_settle(&w->join);
}

/* Leaves the join open. */
static void play(struct world *w, unsigned int seed, enum trouble trouble)
{
	*w = (struct world){ .join = { judge, w }, .trouble = trouble };
	srand(seed);
	for (int step = 0; step < STEPS; step++) {
		int choice = rand() % 100;

		if (choice < 40)
			launch(w);
		else if (choice < 45)
			w->ids++;
		else if (choice < 47)
			end_span(w);
		else if (choice < 50)
			use_graph(w, rand() % GRAPHS);
		else if (choice < 97)
			run_one(w, rand() % STREAMS);
		else
			collect(w);
	}
	for (int stream = 0; stream < STREAMS; stream++)
		while (run_one(w, stream))
			;
	collect(w);
}

TEST(every_kernel_finds_its_launch_and_nothing_is_kept)
{
	for (unsigned int seed = 0; seed < SEEDS; seed++) {
		struct world w;

		play(&w, seed, NO_TROUBLE);
		ASSERT_GT(w.sent, 1000);
		ASSERT_EQ(w.sent, w.right) TH_LOG("seed %u", seed);
		EXPECT_EQ(1, w.join.spans.count);
		EXPECT_EQ(0, w.join.unplaced.count);
		join_close(&w.join);
	}
}

TEST(in_trouble_a_kernel_is_unknown_and_never_wrong)
{
	for (enum trouble trouble = OUT_OF_TURN; trouble <= LOST_RECORDS; trouble++) {
		size_t right = 0, unknown = 0;

		for (unsigned int seed = 0; seed < SEEDS; seed++) {
			struct world w;

			play(&w, seed, trouble);
			join_close(&w.join);
			ASSERT_EQ(0, w.wrong) TH_LOG("trouble %d, seed %u", trouble, seed);
			ASSERT_EQ(w.sent, w.right + w.unknown);
			right += w.right;
			unknown += w.unknown;
		}
		EXPECT_GT(unknown, 0);
		EXPECT_GT(right, unknown);
	}
}

TEST(idle_time_is_what_no_kernel_covers_in_any_order)
{
	for (unsigned int seed = 0; seed < SEEDS; seed++) {
		struct busy_time busy = { 0 };
		char covered[2100] = { 0 };
		int64_t idle = 0, wanted = 0;

		srand(seed);
		for (int i = 0; i < 100; i++) {
			size_t start = rand() % 2000, length = 1 + rand() % (i % 10 ? 10 : 100);

			memset(covered + start, 1, length);
			idle += busy_add(&busy, start, start + length);
		}
		for (char *at = memchr(covered, 1, sizeof(covered));
		     at < (char *)memrchr(covered, 1, sizeof(covered)); at++)
			wanted += !*at;
		ASSERT_EQ(wanted, idle) TH_LOG("seed %u", seed);
		free(busy.at);
	}
}

TEST(long_kernel_takes_back_the_gaps_between_a_million_others)
{
	struct busy_time busy = { 0 };
	int64_t idle = 0;

	for (uint64_t i = 0; i < 1000000; i++)
		idle += busy_add(&busy, 10 * i, 10 * i + 7);
	EXPECT_EQ(3 * 999999, idle);
	EXPECT_EQ(0, idle + busy_add(&busy, 0, 10000000));
}

TEST(launchers_assemble)
{
	static const char *const probes[] = { "lib/gpumap/probes/timeline.bpf.o",
					      "lib/gpumap/probes/hostcalls.bpf.o", "around.bpf.o" };

	NEED_PTXAS(75);
	for (size_t i = 0; i < ARRAY_SIZE(probes); i++) {
		char path[] = "/tmp/gpumap-test.XXXXXX";
		FILE *file = fdopen(mkstemp(path), "w");
		struct attacher attacher;
		struct outcome o = shell("printf %%s $PWD/%s", probes[i]);
		struct object obj;

		ASSERT_EQ(0, object_open(&obj, o.out, false));
		object_plan(&obj, &(struct plan){ 0 });
		attacher_init(&attacher, &obj);
		fputs(attach_launcher(&attacher), file);
		fclose(file);
		o = shell("grep -q " MARK_KERNEL " %s && ptxas -arch sm_75 -o /dev/null %s", path,
			  path);
		unlink(path);
		ASSERT_STATUS(0, o);
	}
}

TEST_HARNESS_MAIN
