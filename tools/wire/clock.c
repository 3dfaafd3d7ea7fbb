// SPDX-License-Identifier: MIT
/*
 * The GPU's clock starts where the driver sets it, and drifts by up to 25 us a second.
 *
 * Only a kernel can read it outright, and on a full GPU a kernel of ours would not start. So one
 * runs before the program's first, and events take over from there: they need no SM, and the driver
 * tells the GPU's time between two of them.
 *
 * The host always sees a result after the GPU made it. So the quickest of several tries is right.
 */
#include "binding.h"
#include "trampoline/clock.h"

#define TRIES 16
#define FIRST_KERNEL_WAIT_NS NS_PER_S
#define KERNEL_WAIT_NS (5 * NS_PER_MS)
#define EVENT_WAIT_NS 100000
#define EVENT_SLACK_NS 3000 /* a try counts if it is at most this much slower than the quickest */
#define TIMER_GRAIN_NS 32
/* The time between events is a float, which is too coarse after this long. */
#define LONGEST_GAP_NS (30 * NS_PER_S)
/* An event can be placed by a kernel's reading for this long, in which the clock drifts by 5 us. */
#define LONGEST_PLACING_NS (200 * NS_PER_MS)
/* The rate is taken over a stretch of at least the first, and at most twice the second. */
#define SHORTEST_BASE_NS (50 * NS_PER_MS)
#define LONGEST_BASE_NS (4 * NS_PER_S)
#define LEAD_SEGMENTS \
	4 /* that are left alone, for they may begin before the GPU has the new ones */
#define PAST_SEGMENTS 2

/* Waits for two ticks. It gives the time of the first, and the step to the second. */
static const char clock_ptx[] =
	".version 6.4\n.target sm_70\n.address_size 64\n"
	".visible .entry __gpumap_clock(.param .u64 time, .param .u64 step)\n{\n"
	"	.reg .b64 %to, %t<3>;\n"
	"	.reg .pred %same;\n"
	"	ld.param.u64 %to, [time];\n"
	"	mov.u64 %t0, %globaltimer;\n"
	"$first:	mov.u64 %t1, %globaltimer; setp.eq.u64 %same, %t1, %t0; @%same bra $first;\n"
	"	st.relaxed.sys.b64 [%to], %t1;\n"
	"$second: mov.u64 %t2, %globaltimer; setp.eq.u64 %same, %t2, %t1; @%same bra $second;\n"
	"	ld.param.u64 %to, [step];\n"
	"	sub.u64 %t2, %t2, %t1;\n"
	"	st.relaxed.sys.b64 [%to], %t2;\n"
	"	ret;\n}\n";

int clock_open(struct binding *binding)
{
	struct gpu_clock *clock = &binding->clock;
	int result, err = (binding->load ?: load_ptx)(clock_ptx, &clock->module);

	if (err)
		return err;
	result = gpumap_cuda.cuModuleGetFunction(&clock->kernel, clock->module, "__gpumap_clock");
	if (!result)
		result = gpumap_cuda.cuStreamCreate(&clock->stream, CUDA_STREAM_NON_BLOCKING);
	for (int i = 0; i < 2 && !result; i++)
		result = gpumap_cuda.cuEventCreate(&clock->events[i], 0);
	clock->due_ns = 0;
	return result ? gpumap_cuda_fail(result, "read the GPU's clock") : 0;
}

void clock_close(struct binding *binding)
{
	for (int i = 0; i < 2; i++)
		if (binding->clock.events[i])
			gpumap_cuda.cuEventDestroy(binding->clock.events[i]);
	if (binding->clock.stream)
		gpumap_cuda.cuStreamDestroy(binding->clock.stream);
	if (binding->clock.module)
		gpumap_cuda.cuModuleUnload(binding->clock.module);
}

/* The word, once the GPU has written it, or 0 at @deadline. */
static uint64_t await_word(const uint64_t *word, uint64_t deadline)
{
	while (!gpumap_load(word) && gpumap_clock_ns() < deadline)
		;
	return gpumap_load(word);
}

static bool read_by_kernel(struct binding *binding, struct reading *best)
{
	struct context_status *status = binding->status;
	uint64_t time_at = binding->table.table.counters + offsetof(struct gpumap_counters, clock);
	uint64_t step_at = STATUS_ADDRESS(binding, timer_step);
	uint64_t deadline =
		gpumap_clock_ns() + (status->tick_ns ? KERNEL_WAIT_NS : FIRST_KERNEL_WAIT_NS);

	*best = (struct reading){ 0, INT64_MAX };
	for (int i = 0; i < TRIES; i++) {
		uint64_t gpu_ns, step;
		int64_t offset;

		gpumap_store(&binding->counters->clock, 0);
		gpumap_store(&status->timer_step, 0);
		if (gpumap_cuda.cuLaunchKernel(binding->clock.kernel, 1, 1, 1, 1, 1, 1, 0,
					       binding->clock.stream,
					       (void *[]){ &time_at, &step_at }, NULL))
			break;
		gpu_ns = await_word(&binding->counters->clock, deadline);
		offset = (int64_t)(gpumap_clock_ns() - gpu_ns);
		step = await_word(&status->timer_step, deadline);
		if (!gpu_ns || !step)
			break;
		if (offset < best->offset)
			*best = (struct reading){ gpu_ns, offset };
		if (!status->tick_ns || step < status->tick_ns)
			status->tick_ns = step;
	}
	return best->gpu_ns;
}

/* Records the spare event. Returns when it was seen to be done, or 0 if that was slow. */
static uint64_t try_event(struct binding *binding, bool *stuck)
{
	struct gpu_clock *clock = &binding->clock;
	uint64_t start = gpumap_clock_ns(), now;
	int result = gpumap_cuda.cuEventRecord(clock->events[1], clock->stream);

	do {
		result = result && result != CUDA_NOT_READY ?
				 result :
				 gpumap_cuda.cuEventQuery(clock->events[1]);
		now = gpumap_clock_ns();
	} while (result == CUDA_NOT_READY && now - start < EVENT_WAIT_NS);
	*stuck = result;
	if (!result && now - start < clock->quickest_ns)
		clock->quickest_ns = now - start;
	return !result && now - start <= clock->quickest_ns + EVENT_SLACK_NS ? now : 0;
}

/* With no earlier event, this one is placed by the kernel's reading, so its own delay cancels. */
static bool read_by_event(struct binding *binding, struct reading *reading)
{
	struct gpu_clock *clock = &binding->clock;
	void *spare = clock->events[1];
	uint64_t seen = 0;
	bool stuck = gpumap_cuda.cuEventQuery(spare) == CUDA_NOT_READY;
	float ms;

	for (int i = 0; !clock->has_event && !stuck && i < TRIES; i++)
		try_event(binding, &stuck);
	for (int i = 0; !seen && !stuck && i < TRIES; i++)
		seen = try_event(binding, &stuck);
	if (!seen ||
	    (clock->has_event && gpumap_cuda.cuEventElapsedTime(&ms, clock->events[0], spare)))
		return false;

	/* To the timer's grain, so that the floats' errors do not add up. */
	if (clock->has_event)
		reading->gpu_ns = clock->last.gpu_ns +
				  (uint64_t)(ms * 1e6 / TIMER_GRAIN_NS + 0.5) * TIMER_GRAIN_NS;
	else
		reading->gpu_ns = seen - clock->last.offset;
	reading->offset = (int64_t)(seen - reading->gpu_ns);
	clock->events[1] = clock->events[0];
	clock->events[0] = spare;
	clock->has_event = true;
	return true;
}

static void take_reading(struct gpu_clock *clock, struct reading reading)
{
	if (!clock->base.gpu_ns)
		clock->base = clock->next_base = reading;
	if (reading.gpu_ns > clock->next_base.gpu_ns + LONGEST_BASE_NS) {
		clock->base = clock->next_base;
		clock->next_base = reading;
	}
	if (reading.gpu_ns >= clock->base.gpu_ns + SHORTEST_BASE_NS)
		clock->rate = (double)(reading.offset - clock->base.offset) /
			      (double)(reading.gpu_ns - clock->base.gpu_ns);
	clock->last = reading;
}

/* The offset that is expected at the start of segment @number. */
static int64_t offset_at(const struct gpu_clock *clock, uint64_t number)
{
	int64_t ahead = (int64_t)((number << GPUMAP_CLOCK_SHIFT) - clock->last.gpu_ns);

	return clock->last.offset + (int64_t)(clock->rate * (double)ahead);
}

/* Bends the segments to come towards what is expected. With @at_once, the time may jump. */
static int steer(struct binding *binding, bool at_once)
{
	struct gpu_clock *clock = &binding->clock;
	uint64_t now = (gpumap_clock_ns() - clock->last.offset) >> GPUMAP_CLOCK_SHIFT;
	uint64_t number = now + LEAD_SEGMENTS;
	struct gpumap_clock_segment *segment = &clock->segments[number % GPUMAP_CLOCK_SEGMENTS];
	int64_t offset = segment->offset;
	int result;

	if (at_once || segment->number != number) {
		number = now - PAST_SEGMENTS;
		offset = offset_at(clock, number);
	}
	for (; number < now - PAST_SEGMENTS + GPUMAP_CLOCK_SEGMENTS; number++) {
		segment = &clock->segments[number % GPUMAP_CLOCK_SEGMENTS];
		segment->number = number;
		segment->offset = offset;
		segment->change = offset_at(clock, number + 1) - offset;
		offset += segment->change;
	}
	if (!clock->mirror)
		return 0;
	/* At this size it goes by a copy engine, and so does not queue behind kernels. */
	result =
		gpumap_cuda.cuMemcpyHtoDAsync(clock->mirror, clock->segments, GPUMAP_CLOCK_SEGMENTS * sizeof(*segment), binding->stream) ?:
			gpumap_cuda.cuStreamSynchronize(binding->stream);
	return result ? gpumap_cuda_fail(result, "set the GPU's clock") : 0;
}

static uint64_t age_of(const struct reading *reading)
{
	return gpumap_clock_ns() - (reading->gpu_ns + reading->offset);
}

/* The first reading, or one after a long pause. */
static int restart(struct binding *binding, bool *done)
{
	struct gpu_clock *clock = &binding->clock;
	struct reading reading;
	int err;

	*done = read_by_kernel(binding, &reading);
	if (!*done || !clock->segments)
		return 0;
	take_reading(clock, reading);
	err = steer(binding, true);
	clock->has_event = false;
	clock->quickest_ns = EVENT_WAIT_NS;
	if (!err && read_by_event(binding, &reading))
		take_reading(clock, reading);
	return err;
}

static int judge(struct gpu_clock *clock, bool has_reading)
{
	uint64_t now = gpumap_clock_ns();
	/* By then, the offset may have drifted by 10 us from what is expected. */
	uint64_t patience = !clock->last.gpu_ns ? 0 : clock->rate ? 5 * NS_PER_S : 400 * NS_PER_MS;

	clock->failing_since = has_reading ? 0 : clock->failing_since ?: now;
	if (has_reading || now - clock->failing_since < patience)
		return 0;
	return gpumap_fail(
		ETIMEDOUT,
		"the GPU is too busy to have its clock read, so times from bpf_ktime_get_ns() may be off by more than 10 us");
}

int clock_update(struct binding *binding, bool before_launch)
{
	struct gpu_clock *clock = &binding->clock;
	bool can_follow = clock->has_event && age_of(&clock->last) < LONGEST_GAP_NS, done = false;
	uint64_t wait = PUBLISH_INTERVAL_MS * NS_PER_MS;
	struct reading reading;
	int err;

	if (!before_launch && (!clock->segments || !clock->last.gpu_ns))
		return 0;
	if (!before_launch && !binding->works_unasked)
		return steer(binding, false);
	if (!before_launch && !can_follow && age_of(&clock->last) >= LONGEST_PLACING_NS)
		return steer(binding, false) ?: judge(clock, false);

	if (can_follow || !before_launch) {
		/* A program that has launched nothing for a second is timing nothing, most likely. */
		bool was_idle = before_launch && age_of(&clock->last) > NS_PER_S;

		done = read_by_event(binding, &reading);
		if (done)
			take_reading(clock, reading);
		err = steer(binding, done && was_idle);
	} else {
		err = restart(binding, &done);
	}
	if (binding->works_unasked && done && clock->has_event)
		wait = LONGEST_GAP_NS;
	if (done || before_launch)
		__atomic_store_n(&clock->due_ns,
				 clock->segments ? gpumap_clock_ns() + wait : UINT64_MAX,
				 __ATOMIC_RELAXED);
	return err || !clock->segments ? err : judge(clock, done);
}
