// SPDX-License-Identifier: MIT
/* Random programs, on which the translator must agree with the CPU executor. */
#include <err.h>
#include <sys/mman.h>

#include "kselftest_harness.h"

#include "command.h"
#include "generate.h"

#define PROGRAMS 10000
#define BATCH 20
#define THREADS 40 /* a warp that diverges, and part of another */
#define MAX_WORKERS 16

static void make_batch(struct batch *batch, struct function functions[BATCH], uint64_t first_seed)
{
	uint64_t state = ~first_seed;

	for (size_t i = 0; i < BATCH; i++)
		generate(&functions[i], first_seed + i);
	batch_init(batch, functions, BATCH, THREADS);
	for (size_t i = 0; i < batch_size(batch) / 8; i++)
		((uint64_t *)batch->values)[i] = random_word(&state);
}

struct tally {
	uint64_t agreed, stopped;
};

static void compare(uint64_t first_seed, struct tally *tally)
{
	struct function functions[BATCH];
	struct batch cpu, gpu;

	make_batch(&cpu, functions, first_seed);
	make_batch(&gpu, functions, first_seed);
	if (batch_run(&cpu, false) || batch_run(&gpu, true))
		return warnx("seeds from %lu: %s", first_seed, gpumap_last_error());
	for (size_t i = 0; i < BATCH; i++) {
		if (memcmp(batch_result(&cpu, i, 0), batch_result(&gpu, i, 0),
			   batch_size(&cpu) / BATCH) != 0 ||
		    cpu.stops[i] != gpu.stops[i])
			warnx("seed %lu differs", first_seed + i);
		else
			tally->agreed++;
		tally->stopped += !!cpu.stops[i];
	}
}

FIXTURE(translator){};
FIXTURE_SETUP(translator)
{
}
FIXTURE_TEARDOWN(translator)
{
}

/* In several processes, for nearly all of the time is the JIT's. */
TEST_F_TIMEOUT(translator, agrees_with_the_cpu_executor, 550)
{
	struct tally *tallies = mmap(NULL, MAX_WORKERS * sizeof(*tallies), PROT_READ | PROT_WRITE,
				     MAP_SHARED | MAP_ANONYMOUS, -1, 0),
		     all = { 0 };
	long workers = sysconf(_SC_NPROCESSORS_ONLN);

	NEED_GPU();
	ASSERT_NE(MAP_FAILED, tallies);
	workers = workers < MAX_WORKERS ? workers : MAX_WORKERS;
	setenv("CUDA_CACHE_DISABLE", "1", 1);
	for (long i = 0; i < workers; i++) {
		if (fork())
			continue;
		for (uint64_t seed = i * BATCH; seed < PROGRAMS; seed += workers * BATCH)
			compare(seed, &tallies[i]);
		_exit(0);
	}
	while (wait(NULL) > 0)
		;
	for (long i = 0; i < workers; i++)
		all = (struct tally){ all.agreed + tallies[i].agreed,
				      all.stopped + tallies[i].stopped };
	TH_LOG("%lu agree; %lu have threads that are stopped", all.agreed, all.stopped);
	EXPECT_EQ(PROGRAMS, all.agreed);
}

/* The comparison would say little if most programs were refused or stopped, or ignored their input. */
TEST_F_TIMEOUT(translator, is_given_programs_that_depend_on_their_input, 200)
{
	size_t stopped = 0, varied = 0, count = 0;

	for (uint64_t seed = 0; seed < PROGRAMS; seed += BATCH) {
		struct function functions[BATCH];
		struct batch batch;

		make_batch(&batch, functions, seed);
		ASSERT_EQ(0, batch_run(&batch, false))
		TH_LOG("seeds from %lu: %s", seed, gpumap_last_error());
		for (size_t i = 0; i < BATCH; i++, count++) {
			stopped += !!batch.stops[i];
			varied += *batch_result(&batch, i, 0) != *batch_result(&batch, i, 1) &&
				  !batch.stops[i];
		}
	}
	EXPECT_GT(stopped, count / 50);
	EXPECT_GT(varied, count * 3 / 4);
}

TEST_F_TIMEOUT(translator, writes_ptx_that_assembles_for_orin_hopper_and_thor, 200)
{
	static const uint32_t gpus[] = { 87, 90, 110 };

	for (size_t i = 0; i < ARRAY_SIZE(gpus); i++) {
		int fd = memfd_create("ptx", 0);
		struct function functions[BATCH];
		struct attacher attacher;
		struct outcome o;
		struct batch batch;
		struct object obj;

		NEED_PTXAS(gpus[i]);
		make_batch(&batch, functions, i * BATCH);
		ASSERT_EQ(0, batch_build(&batch, &obj));
		attacher_init(&attacher, &obj);
		dprintf(fd, "%s", attach_to_empty_kernel(&attacher, gpus[i]));
		o = shell("ptxas -arch sm_%u /dev/fd/%d -o /dev/null", gpus[i], fd);
		ASSERT_STATUS(0, o);
	}
}

TEST_HARNESS_MAIN
