// SPDX-License-Identifier: MIT
/* The agent's end of the journal, which tools/wire/journal.h explains. */
#include <sys/mman.h>
#include <unistd.h>

#include "origin.h"
#include "tools/wire/bundle.h"

#define POLL_US 100
#define POLLS 10000 /* for room, while the runner takes nothing out */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct journal *journal;
static bool has_asked;
static uint64_t full_at; /* the head at which there is no room, as far as is known */
static uint64_t stalled_at; /* that, when the runner was last waited for in vain */
static uint32_t pid;
static __thread uint32_t tid __attribute__((tls_model("initial-exec")));

static void close_journal(void)
{
	if (journal)
		munmap(journal, sizeof(*journal));
	journal = NULL;
	has_asked = false;
	full_at = stalled_at = 0;
}

static void forget_all(void)
{
	pthread_mutex_init(&lock, NULL);
	close_journal();
	pid = getpid();
	tid = 0;
}

static __attribute__((constructor)) void watch_forks(void)
{
	pthread_atfork(NULL, NULL, forget_all);
}

void origins_forget(void)
{
	pthread_mutex_lock(&lock);
	close_journal();
	pthread_mutex_unlock(&lock);
	calls_forget();
	stacks_forget();
	ranges_forget();
}

struct origin origin_here(void *stream, uint64_t callee)
{
	unsigned int wants = runner_wants();
	uint64_t handle = stream == CUDA_STREAM_LEGACY ? 0 : (uintptr_t)stream;

	if (!tid) {
		tid = gettid();
		__atomic_store_n(&pid, getpid(), __ATOMIC_RELAXED);
	}
	return (struct origin){ wants & WANTS_STACKS ? stack_here(callee) : 0,
				wants & WANTS_RANGES ? range_here() : 0,
				stream == CUDA_STREAM_PER_THREAD ? handle | (uint64_t)tid << 32 :
								   handle,
				__atomic_load_n(&pid, __ATOMIC_RELAXED), tid };
}

uint64_t key_from_runner(enum request_type type, const void *data, size_t size)
{
	int fd = memfd_of(data, size);
	union reply reply;
	int err = fd < 0 ? fd : runner_ask(&(struct request){ .type = type }, fd, &reply, NULL);

	if (fd < 0)
		report(PROBLEM_INEXACT, "a stack or a range is missed: %s", gpumap_last_error());
	else
		close(fd);
	return err ? 0 : reply.key;
}

static void open_journal(void)
{
	struct gpumap_fds fds = { 0 };
	void *shared;

	has_asked = true;
	if (runner_ask(&(struct request){ .type = REQUEST_JOURNAL }, -1, NULL, &fds) || !fds.count)
		return;
	shared = mmap(NULL, sizeof(*journal), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE,
		      fds.at[0], 0);
	if (shared == MAP_FAILED)
		report(PROBLEM_PROBES_OFF, "probes on the host are off in a process: %m");
	else
		journal = shared;
	gpumap_fds_close(&fds);
}

static bool has_room(void)
{
	for (int polls = 0; journal->head == full_at; polls++) {
		full_at = __atomic_load_n(&journal->tail, __ATOMIC_ACQUIRE) + JOURNAL_ENTRIES;
		if (journal->head != full_at)
			break;
		if (polls == POLLS || stalled_at == full_at) {
			stalled_at = full_at;
			return false;
		}
		usleep(POLL_US);
	}
	return true;
}

bool journal_write(const struct journal_entry *entry)
{
	bool written;

	pthread_mutex_lock(&lock);
	if (!has_asked)
		open_journal();
	written = journal && has_room();
	if (written) {
		journal->entries[journal->head % JOURNAL_ENTRIES] = *entry;
		__atomic_store_n(&journal->head, journal->head + 1, __ATOMIC_RELEASE);
		/* The runner's core has the next line from the last lap. */
		__builtin_prefetch(&journal->entries[(journal->head + 2) % JOURNAL_ENTRIES], 1);
	} else if (journal) {
		__atomic_store_n(&journal->lost, journal->lost + 1, __ATOMIC_RELEASE);
	}
	pthread_mutex_unlock(&lock);
	return written;
}
