// SPDX-License-Identifier: MIT
/*
 * One thread reads the processes' journals and the contexts' finished kernels, and interprets the
 * probes for them. It is not the runner's own, which can be busy with a module for seconds.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "allocations.h"
#include "host.h"
#include "idle.h"
#include "internal.h"
#include "join.h"
#include "tools/bpf/interp.h"
#include "tools/wire/binding.h"
#include "trampoline/clock.h"

#define SHORTEST_NAP_US 2000
#define LONGEST_NAP_US 16000

struct process_journal {
	pid_t pid;
	struct journal *shared;
	uint64_t tail, lost;
	void *allocations;
};

struct source {
	struct host *host;
	struct context context;
	uint64_t tail, end; /* in its ring: what has been taken, and what is known to be there */
	bool has_lost;
	struct join join;
	struct busy_time busy;
};

struct host {
	const struct object *obj;
	struct binding binding;
	uint64_t unknown; /* the key that says so */
	pthread_t thread;
	bool is_running, is_stopping;

	pthread_mutex_t lock; /* for all below, and for running probes */
	vec(struct process_journal) journals;
	vec(struct source *) sources;
	uint64_t lost_entries, lost_records, unpaired, untimed;
};

static void set_origin(struct host *host, struct gpu_ctx *ctx, const struct origin *origin)
{
	_Static_assert(offsetof(struct gpu_ctx, stack) + sizeof(*origin) ==
			       offsetof(struct gpu_ctx, idle_ns),
		       "an origin is a part of a context");
	memcpy((char *)ctx + offsetof(struct gpu_ctx, stack), origin, sizeof(*origin));
	host->binding.table.table.pid_tgid = (uint64_t)origin->pid << 32 | origin->tid;
}

static void run_for_kernel(void *arg, const struct finished *kernel, bool known)
{
	struct source *source = arg;
	struct host *host = source->host;
	const struct gpumap_table *table = &host->binding.table.table;
	struct gpu_ctx ctx = { .queued_ns = kernel->queued_ns,
			       .gpu_ns = kernel->gpu_ns,
			       .launch = kernel->low_id,
			       .timing = kernel->timing };

	memcpy(&ctx, &kernel->launch, sizeof(kernel->launch));
	memcpy(ctx.keep, kernel->keep, sizeof(ctx.keep));
	set_origin(host, &ctx,
		   known ? &kernel->origin :
			   &(struct origin){ host->unknown, host->unknown,
					     .pid = source->context.pid });
	if (source->context.clock)
		ctx.started =
			clock_to_host(gpumap_buf_ptr(source->context.clock), kernel->started) -
			table->clock_offset;
	if (kernel->timing != GPU_NOT_TIMED && object_asks_for(host->obj, CONTEXT_BIT(idle_ns)))
		ctx.idle_ns =
			busy_add(&source->busy, kernel->started, kernel->started + kernel->gpu_ns);
	host->unpaired += !known;
	host->untimed += kernel->timing == GPU_NOT_TIMED;
	vec_for_each(prog, host->obj->programs) {
		int bit = prog->on_host ? launch_bit(host->obj, prog) : -1;

		if (bit >= 0 && kernel->programs >> bit & 1)
			program_run(host->obj, prog, table, &ctx);
	}
}

static void run_for_call(struct host *host, struct process_journal *journal,
			 const struct journal_entry *entry)
{
	const struct host_call *call = &entry->call;
	struct gpu_ctx ctx = { .queued_ns = entry->queued_ns,
			       .address = call->address,
			       .call = call->call,
			       .direction = call->direction,
			       .bytes = allocations_follow(&journal->allocations, call),
			       .host_ns = call->ns };

	set_origin(host, &ctx, &entry->origin);
	vec_for_each(prog, host->obj->programs) {
		memset(ctx.keep, 0, sizeof(ctx.keep));
		if (call->call <= GPU_RANGE && prog->calls >> call->call & 1)
			program_run(host->obj, prog, &host->binding.table.table, &ctx);
	}
}

static struct source *source_of(const struct host *host, unsigned int number)
{
	vec_for_each(source, host->sources)
		if ((*source)->context.number == number)
			return *source;
	return NULL;
}

/* The process can write anything here, and may be another user's. */
static bool read_journal(struct host *host, struct process_journal *journal)
{
	uint64_t lost = __atomic_load_n(&journal->shared->lost, __ATOMIC_ACQUIRE);
	uint64_t head = __atomic_load_n(&journal->shared->head, __ATOMIC_ACQUIRE);
	bool any = head != journal->tail;

	while (head - journal->tail - 1 < JOURNAL_ENTRIES) {
		struct journal_entry entry =
			journal->shared->entries[journal->tail++ % JOURNAL_ENTRIES];
		struct source *source = source_of(host, entry.context);

		__atomic_store_n(&journal->shared->tail, journal->tail, __ATOMIC_RELEASE);
		if (entry.type == JOURNAL_CALL)
			run_for_call(host, journal, &entry);
		else if (source && source->context.pid == journal->pid)
			join_entry(&source->join, &entry);
	}
	vec_for_each(source, host->sources)
		(*source)->has_lost |=
			lost != journal->lost && (*source)->context.pid == journal->pid;
	host->lost_entries += lost - journal->lost;
	journal->lost = lost;
	return any;
}

static const struct finished *record_at(const struct source *source, uint64_t index)
{
	return (const struct finished *)gpumap_buf_ptr(source->context.finished) +
	       index % FINISHED_RECORDS;
}

static uint64_t sequence_at(const struct source *source, uint64_t index)
{
	return __atomic_load_n(&record_at(source, index)->sequence, __ATOMIC_ACQUIRE);
}

/* The GPU does not wait for room, so a record may be of a later lap. */
static bool read_records(struct source *source)
{
	bool any = source->tail != source->end;

	for (uint64_t i = source->tail; i < source->end; i++)
		source->has_lost |= sequence_at(source, i) != i + 1;
	if (source->has_lost)
		join_distrust(&source->join);
	source->has_lost = false;
	for (; source->tail < source->end; source->tail++) {
		struct finished record = *record_at(source, source->tail);

		__atomic_thread_fence(__ATOMIC_ACQUIRE);
		if (sequence_at(source, source->tail) == source->tail + 1) {
			join_record(&source->join, &record);
		} else {
			source->host->lost_records++;
			source->has_lost = true;
		}
	}
	if (source->has_lost)
		join_distrust(&source->join);
	join_settle(&source->join);
	return any;
}

static uint64_t complete_until(const struct source *source, uint64_t now)
{
	const struct gpumap_counters *counters = gpumap_buf_ptr(source->context.counters);
	const struct context_status *status = gpumap_buf_ptr(source->context.status);

	return __atomic_load_n(&counters->flushed, __ATOMIC_ACQUIRE) ?
		       now :
		       __atomic_load_n(&status->published_ns, __ATOMIC_ACQUIRE);
}

/* Called locked. What is in a ring was in the journal before, so the rings' ends are found first. */
static bool take_all(struct host *host)
{
	uint64_t now = gpumap_clock_ns(), complete = now;
	bool any = false;

	gpumap_cpu_thread =
		(struct gpumap_cpu_thread){ .block_dim = { 1, 1, 1 }, .grid_dim = { 1, 1, 1 } };
	vec_for_each(item, host->sources) {
		struct source *source = *item;
		uint64_t until = complete_until(source, now);

		complete = until < complete ? until : complete;
		while (source->end - source->tail < FINISHED_RECORDS &&
		       sequence_at(source, source->end) > source->end)
			source->end++;
	}
	vec_for_each(journal, host->journals)
		any |= read_journal(host, journal);
	vec_for_each(source, host->sources)
		any |= read_records(*source);
	__atomic_store_n(&host->binding.status->published_ns, complete, __ATOMIC_RELEASE);
	return any;
}

static void close_journal(struct process_journal *journal)
{
	munmap(journal->shared, sizeof(*journal->shared));
	allocations_free(journal->allocations);
}

static void drop_ended_journals(struct host *host)
{
	size_t kept = 0;

	vec_for_each(journal, host->journals) {
		if (kill(journal->pid, 0) && errno == ESRCH && !read_journal(host, journal))
			close_journal(journal);
		else
			host->journals.at[kept++] = *journal;
	}
	host->journals.count = kept;
}

static void *work(void *arg)
{
	struct host *host = arg;

	for (unsigned int nap = SHORTEST_NAP_US;
	     !__atomic_load_n(&host->is_stopping, __ATOMIC_ACQUIRE); usleep(nap)) {
		pthread_mutex_lock(&host->lock);
		nap = take_all(host) ? SHORTEST_NAP_US : nap < LONGEST_NAP_US ? 2 * nap : nap;
		drop_ended_journals(host);
		pthread_mutex_unlock(&host->lock);
	}
	return NULL;
}

int host_start(struct runner *runner)
{
	struct regions regions;
	struct host *host;
	int err;

	if (runner->host)
		return runner->host->is_running ?
			       0 :
			       gpumap_fail(ENOMEM, "probes on the host could not be started");
	if (!object_runs_on_host(runner->obj, ATTACH_HOST) &&
	    !object_runs_on_host(runner->obj, ATTACH_KERNEL))
		return 0;
	err = context_add(runner, HOST_PID, 0, &regions);
	if (err)
		return err;
	host = runner->host = xcalloc(1, sizeof(*host));
	host->obj = runner->obj;
	host->unknown = kernels_add_text(&runner->attacher.kernels, UNKNOWN_TEXT, &(size_t){ 1 });
	host->binding.layout = regions.layout;
	memcpy(host->binding.bufs, regions.bufs, sizeof(regions.bufs));
	pthread_mutex_init(&host->lock, NULL);
	err = binding_open(&host->binding, GPUMAP_SIDE_CPU);
	host->binding.counters->flushed = !!err;
	if (!err)
		err = gpumap_thread_start(&host->thread, "gpumap-host", work, host);
	host->is_running = !err;
	return err;
}

int host_add_journal(struct runner *runner, pid_t pid)
{
	int err = host_start(runner), fd;
	void *shared = MAP_FAILED;

	if (err || !runner->host)
		return err ?: gpumap_fail(EINVAL, "no probe runs on the host");
	fd = memfd_create("gpumap-journal", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (fd >= 0 && !ftruncate(fd, sizeof(struct journal)) &&
	    !fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK))
		shared = mmap(NULL, sizeof(struct journal), PROT_READ | PROT_WRITE, MAP_SHARED, fd,
			      0);
	if (shared == MAP_FAILED) {
		err = gpumap_fail(errno, "cannot share memory with it: %m");
		if (fd >= 0)
			close(fd);
		return err;
	}
	pthread_mutex_lock(&runner->host->lock);
	*vec_push(runner->host->journals) =
		(struct process_journal){ .pid = pid, .shared = shared };
	pthread_mutex_unlock(&runner->host->lock);
	return fd;
}

void host_add_context(struct runner *runner, const struct context *context)
{
	struct source *source = xcalloc(1, sizeof(*source));

	*source = (struct source){ runner->host, *context, .join = { run_for_kernel, source } };
	pthread_mutex_lock(&runner->host->lock);
	*vec_push(runner->host->sources) = source;
	pthread_mutex_unlock(&runner->host->lock);
}

void host_retire_context(struct runner *runner, const struct context *context)
{
	struct host *host = runner->host;

	pthread_mutex_lock(&host->lock);
	take_all(host);
	vec_for_each(item, host->sources) {
		struct source *source = *item;

		if (source->context.number != context->number)
			continue;
		join_close(&source->join);
		free(source->busy.at);
		free(source);
		*item = host->sources.at[--host->sources.count];
	}
	pthread_mutex_unlock(&host->lock);
}

static void tell_missed(struct runner *runner, uint64_t count, const char *what)
{
	runner->missed |= !!count;
	if (count)
		runner_problem(runner, "%" PRIu64 " %s", count, what);
}

void host_finish(struct runner *runner)
{
	struct host *host = runner->host;

	if (!host)
		return;
	__atomic_store_n(&host->is_stopping, true, __ATOMIC_RELEASE);
	if (host->is_running) {
		pthread_join(host->thread, NULL);
		take_all(host);
		binding_flush(&host->binding);
	}
	binding_close(&host->binding);
	tell_missed(runner, host->lost_entries,
		    "calls or launches were not recorded, for gpumap did not keep up with them");
	tell_missed(runner, host->lost_records,
		    "finished kernels were missed, for gpumap did not keep up with them");
	tell_missed(
		runner, host->unpaired,
		"kernels cannot be paired with their launches for certain, so their stack and range are " UNKNOWN_TEXT);
	tell_missed(runner, host->untimed,
		    "kernels ran again before their time was collected, and count as taking none");
	vec_for_each(journal, host->journals)
		close_journal(journal);
	free(host->journals.at);
	free(host->sources.at);
	free(host);
	runner->host = NULL;
}
