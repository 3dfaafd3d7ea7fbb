// SPDX-License-Identifier: MIT
/*
 * Makes the order of ids that of the journal, which tools/wire/journal.h explains. Launches of one
 * kernel and shape take turns, and a mark is launched while no other launch is being made.
 *
 * A launch can be held up in the driver for as long as a kernel runs, and that kernel may wait for
 * another thread's launch. So each wait ends in time, and the journal then says that the order is unsure.
 */
#include <sched.h>
#include <time.h>
#include <unistd.h>

#include "order.h"

#define LAUNCHES_TO_MARK 256
#define SPIN_NS 200000 /* a launch takes a few microseconds, unless its stream's queue is full */
#define PATIENCE_NS (100 * NS_PER_MS)
#define LONGEST_INSTANTIATION_NS NS_PER_S
#define POLL_US 50

#define LOAD(word) __atomic_load_n(&(word), __ATOMIC_SEQ_CST)
#define STORE(word, value) __atomic_store_n(&(word), value, __ATOMIC_SEQ_CST)
#define ADD(word, change) __atomic_add_fetch(&(word), change, __ATOMIC_SEQ_CST)

int order_open(struct context *context, void *module)
{
	pthread_mutex_init(&context->order.lock, NULL);
	for (size_t i = 0; i < ORDER_TURNS; i++)
		pthread_mutex_init(&context->order.turns[i].lock, NULL);
	return gpumap_cuda.cuModuleGetFunction(&context->order.mark, module, MARK_KERNEL);
}

/* Returns false once it is @deadline. */
static bool pause_until(uint64_t start, uint64_t deadline)
{
	uint64_t now = gpumap_clock_ns();

	if (now - start < SPIN_NS)
		sched_yield();
	else if (now < deadline)
		usleep(POLL_US);
	return now < deadline;
}

/* A thread that has had to sleep goes first, or one that keeps its queue full would starve it. */
static bool try_turn(struct kind_turn *turn)
{
	return !LOAD(turn->sleepers) && !pthread_mutex_trylock(&turn->lock);
}

static bool wait_for_turn(struct kind_turn *turn)
{
	uint64_t start, deadline;
	bool has_turn;

	if (try_turn(turn))
		return true;
	for (start = gpumap_clock_ns();
	     !LOAD(turn->is_stuck) && pause_until(start, start + SPIN_NS);)
		if (try_turn(turn))
			return true;
	if (LOAD(turn->is_stuck))
		return !pthread_mutex_trylock(&turn->lock);
	deadline = start + PATIENCE_NS;
	ADD(turn->sleepers, 1);
	has_turn = !pthread_mutex_clocklock(
		&turn->lock, CLOCK_MONOTONIC,
		&(struct timespec){ (time_t)(deadline / NS_PER_S), (long)(deadline % NS_PER_S) });
	ADD(turn->sleepers, -1);
	STORE(turn->is_stuck, !has_turn);
	return has_turn;
}

/* Returns false if it has gone ahead while launches were held back. */
static bool begin_launching(struct order *order)
{
	for (uint64_t start = 0, until;;) {
		ADD(order->launching, 1);
		if (!LOAD(order->held_until_ns))
			return true;
		ADD(order->launching, -1);
		start = start ?: gpumap_clock_ns();
		while ((until = LOAD(order->held_until_ns)) && pause_until(start, until))
			;
		if (until)
			break;
	}
	/* Either the mark sees this launch, or it is in the journal first. */
	pthread_mutex_lock(&order->lock);
	ADD(order->launching, 1);
	ADD(order->gone_ahead, 1);
	pthread_mutex_unlock(&order->lock);
	return false;
}

/* For the thread that holds launches back. Is none under way? */
static bool is_quiet(struct order *order)
{
	order->is_drained |= !LOAD(order->launching);
	return order->is_drained && !LOAD(order->gone_ahead);
}

/* Keeps new launches back, and waits for those under way. If it returns true, let_go() must follow. */
static bool hold(struct order *order, uint64_t wait_ns, uint64_t hold_ns)
{
	uint64_t start = gpumap_clock_ns(), free = 0;

	while (!__atomic_compare_exchange_n(&order->held_until_ns, &free,
					    gpumap_clock_ns() + wait_ns + hold_ns, false,
					    __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)) {
		if (!pause_until(start, start + wait_ns))
			return false;
		free = 0;
	}
	order->is_drained = false;
	while (!is_quiet(order) && pause_until(start, start + wait_ns))
		;
	return true;
}

static void let_go(struct order *order)
{
	STORE(order->held_until_ns, 0);
}

/* With is_ordered in @entry, the caller holds launches back. */
static void mark(const struct queue *queue, struct journal_entry entry)
{
	struct order *order = &queue->context->order;
	struct mark_block block = { queue->context->binding.records,
				    .replayed = entry.mark.replayed, .origin = entry.origin };

	entry.type = JOURNAL_MARK;
	entry.context = queue->context->binding.layout.context;
	pthread_mutex_lock(&order->lock);
	entry.mark.is_ordered = entry.mark.is_ordered && is_quiet(order);
	block.number = entry.mark.number = ++order->marks;
	if (block.records && !journal_write(&entry))
		block.records = 0;
	pthread_mutex_unlock(&order->lock);
	if (entry.mark.is_ordered)
		STORE(order->unmarked, 0);
	if (entry.mark.is_ordered || entry.mark.replayed)
		launch_beside(queue, order->mark, &block);
}

/* Once one is due, any quiet moment will do, and now and then a thread tries to make one. */
static void mark_if_due(const struct queue *queue)
{
	struct order *order = &queue->context->order;
	unsigned int unmarked = ADD(order->unmarked, 1);

	if (unmarked < LAUNCHES_TO_MARK ||
	    (unmarked % LAUNCHES_TO_MARK && LOAD(order->launching)) || LOAD(order->held_until_ns) ||
	    !hold(order, SPIN_NS, PATIENCE_NS))
		return;
	if (is_quiet(order))
		mark(queue, (struct journal_entry){ .mark.is_ordered = true });
	let_go(order);
}

void order_enter(const struct queue *queue, struct ordered *ordered)
{
	const struct launch_kind *kind = &ordered->entry.launch;
	struct order *order = &queue->context->order;
	uint64_t hash = kind->kernel;
	bool has_turn;

	for (int axis = 0; axis < 3; axis++)
		hash = mix(hash, (uint64_t)kind->grid[axis] << 32 | kind->block[axis]);
	mark_if_due(queue);
	has_turn = wait_for_turn(&order->turns[hash % ORDER_TURNS]);
	ordered->turn = has_turn ? &order->turns[hash % ORDER_TURNS] : NULL;
	ordered->has_gone_ahead = !begin_launching(order);
	ordered->entry.type =
		has_turn && !ordered->has_gone_ahead ? JOURNAL_LAUNCH : JOURNAL_LAUNCH_OUT_OF_TURN;
	ordered->entry.context = queue->context->binding.layout.context;
	journal_write(&ordered->entry);
}

void order_leave(struct context *context, struct ordered *ordered, int result)
{
	if (result) {
		ordered->entry.type = JOURNAL_LAUNCH_FAILED;
		journal_write(&ordered->entry);
	}
	if (ordered->has_gone_ahead)
		ADD(context->order.gone_ahead, -1);
	ADD(context->order.launching, -1);
	if (!ordered->turn)
		return;
	if (LOAD(ordered->turn->is_stuck))
		STORE(ordered->turn->is_stuck, false);
	pthread_mutex_unlock(&ordered->turn->lock);
}

void order_replay(const struct queue *queue, uint64_t number, const struct origin *origin)
{
	mark(queue, (struct journal_entry){ .queued_ns = gpumap_clock_ns(),
					    .origin = *origin,
					    .mark.replayed = number });
}

/* An instantiation has no stream. On Xavier and Orin, our work must end within the program's call. */
static void mark_aside(struct context *context, struct mark_entry entry)
{
	struct binding *binding = &context->binding;
	struct queue queue = { context, context->id.handle,
			       binding->collector_stream ?: binding->stream };
	uint64_t start = gpumap_clock_ns();
	struct gpumap_visit visit;

	if (gpumap_context_enter(&context->id, &visit))
		return;
	mark(&queue, (struct journal_entry){ .mark = entry });
	while (!binding->works_unasked &&
	       gpumap_cuda.cuStreamQuery(queue.stream) == CUDA_NOT_READY &&
	       pause_until(start, start + PATIENCE_NS))
		;
	gpumap_context_leave(&visit);
}

bool order_before_graph(struct context *context)
{
	bool holds = context->binding.records &&
		     hold(&context->order, LONGEST_INSTANTIATION_NS, LONGEST_INSTANTIATION_NS);

	if (holds)
		mark_aside(context, (struct mark_entry){ .is_ordered = true });
	return holds;
}

void order_after_graph(struct context *context, uint64_t number, bool holds)
{
	if (context->binding.records)
		mark_aside(context, (struct mark_entry){ .made = number, .is_ordered = holds });
	if (holds)
		let_go(&context->order);
}
