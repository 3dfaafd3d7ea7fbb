// SPDX-License-Identifier: MIT
/*
 * Processes of two users do random things to buffers, and kill each other in the middle of them.
 *
 * STRESS_OPS says how many operations, and STRESS_SEED which. A seed fixes what each process
 * draws; how the processes interleave is up to the scheduler.
 */
#include "fixture.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "worker.h"

static unsigned long setting(const char *name, unsigned long fallback)
{
	const char *text = getenv(name);

	return text ? strtoul(text, NULL, 0) : fallback;
}

static void start_worker(struct arena *arena, int index, unsigned long seed)
{
	pid_t child = fork();

	if (!child)
		_exit(act_as(index % 2 ? ALICE : BOB) ?: worker_run(arena, index, seed));
	if (child < 0)
		arena->failed = true;
	else
		arena->pids[index] = child;
}

/* Replaces each worker that is killed, until all have ended by themselves. */
static void supervise(struct arena *arena, unsigned long seed)
{
	int status;
	pid_t child;

	seed <<= 32;
	for (int i = 0; i < WORKERS; i++)
		start_worker(arena, i, seed++);

	while ((child = wait(&status)) > 0) {
		bool killed = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;

		if (status && !killed)
			arena->failed = true;
		for (int i = 0; i < WORKERS; i++) {
			if (arena->pids[i] != child)
				continue;
			arena->pids[i] = 0;
			if (killed)
				start_worker(arena, i, seed++);
		}
	}
}

TEST_F(gpumap, random_operations_mix_up_no_data_and_end_at_zero)
{
	struct arena *arena = mmap(NULL, sizeof(*arena), RW, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	unsigned long seed = setting("STRESS_SEED", 1);
	int fd;
	void *addr;

	ASSERT_NE(MAP_FAILED, arena);
	ASSERT_EQ(0, chmod(GPUMAP_DEVICE, 0666));
	ASSERT_EQ(0, write_text(PARAMS "user_quota", "20M"));
	ASSERT_EQ(0, socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, arena->post));
	arena->goal = setting("STRESS_OPS", 2000);
	supervise(arena, seed);
	close(arena->post[0]);
	close(arena->post[1]);

	printf("# seed %lu, %lu operations:", seed, arena->total);
	for (int i = 0; worker_op_name(i); i++)
		printf(" %s %lu,", worker_op_name(i), arena->done[i]);
	printf(" with %lu allocations refused and %lu lists in which a buffer waited\n",
	       arena->refused, arena->saw_waiting);
	fflush(stdout);

	ASSERT_FALSE((bool)arena->failed);
	EXPECT_TRUE(arena->total >= arena->goal);
	EXPECT_TRUE(arena->saw_waiting > 0);
	for (int i = 0; worker_op_name(i); i++) {
		EXPECT_TRUE(arena->done[i] > 0) TH_LOG("never did %s", worker_op_name(i));
	}

	ASSERT_TRUE(pool_drains_to(0));
	EXPECT_EQ(0, read_number(STATS "buffers"));
	EXPECT_EQ(0, read_number(STATS "pool_waiting"));
	for (uid_t uid = ALICE; uid <= BOB; uid++) {
		ASSERT_EQ(0, act_as(uid));
		EXPECT_EQ(0, pool_info().quota_used);
	}

	ASSERT_EQ(0, act_as(0));
	fd = buffer_open();
	addr = buffer_map(fd, POOL);
	ASSERT_NE(NULL, addr);
	EXPECT_TRUE(is_filled(addr, POOL, 0));
	munmap(addr, POOL);
	close(fd);
	EXPECT_EQ(0, unload_module("gpumap"));
}

TEST_HARNESS_MAIN
