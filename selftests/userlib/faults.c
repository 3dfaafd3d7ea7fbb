// SPDX-License-Identifier: MIT
/* Fails each driver call of a whole program's life in turn. */
#include "fixture.h"

RIG_FIXTURE(faults);
RIG_VARIANT(faults, standin, RIG_STANDIN);

#define TRY(call)                   \
	do {                        \
		int err = (call);   \
		if (err)            \
			return err; \
	} while (0)

/* The program's own calls are not the library's, so they neither count nor fail. */
#define SPARED(call)                                       \
	do {                                               \
		struct standin_state saved = *rig.standin; \
		rig.standin->fail_call = 0;                \
		CHILD_CHECK(!(call));                      \
		rig.standin->fail_call = saved.fail_call;  \
		rig.standin->calls = saved.calls;          \
	} while (0)

static void *own_context;

static int use_memory(struct gpumap_module *module)
{
	struct gpumap_alloc_opts on_device = { sizeof(on_device), .flags = GPUMAP_ALLOC_DEVICE };
	struct gpumap_ptr_info info = { .sz = sizeof(info) };
	struct gpumap_arena *arena;
	void *host, *device, *found;

	TRY(gpumap_alloc(100, NULL, &host));
	TRY(gpumap_query(host, &info));
	TRY(gpumap_alloc(100, &on_device, &device));
	TRY(gpumap_module_function(module, "fill", &found));
	TRY(gpumap_module_variable(module, "launches", &found, NULL));
	TRY(gpumap_free(device));
	TRY(gpumap_free(host));
	TRY(gpumap_arena_default(&arena));
	return gpumap_arena_trim(arena, 0);
}

static int use_map_and_mailbox(void)
{
	struct gpumap_map_opts opts = { sizeof(opts), .access = GPUMAP_ACCESS_ADD64 };
	struct gpumap_mailbox *mailbox;
	struct gpumap_map *map, *copy;
	struct gpumap_caller *caller;
	struct gpumap_array array;

	TRY(gpumap_map_create(GPUMAP_MAP_ARRAY, 4, 8, 1, &opts, &map));
	TRY(gpumap_map_attach(map, &copy));
	TRY(gpumap_map_array(copy, GPUMAP_SIDE_GPU, &array));
	TRY(gpumap_mailbox_create(
		&(struct gpumap_mailbox_opts){ sizeof(struct gpumap_mailbox_opts), .ports = 1 },
		&mailbox));
	TRY(gpumap_mailbox_connect(mailbox, NULL, &caller));
	TRY(gpumap_map_free(map));
	return gpumap_mailbox_free(mailbox);
}

static int live(void)
{
	struct gpumap_module *module;
	struct gpumap_buf *buf;

	TRY(gpumap_module_add(rig_ptx, strlen(rig_ptx), &module));
	TRY(use_memory(module));
	SPARED(rig.cuda.create(&own_context, 0, 1));
	TRY(gpumap_context_add());
	TRY(gpumap_buf_alloc(1, NULL, &buf));
	TRY(gpumap_buf_register(buf));
	TRY(use_map_and_mailbox());
	TRY(gpumap_context_remove());
	TRY(gpumap_alloc(100, NULL, &(void *){ NULL }));
	return gpumap_close();
}

/* Exits with 0 if all is in order after the failure, or with KSFT_SKIP if none was injected. */
static void live_with_failure(long call)
{
	const char *left;
	void *current;
	int err;

	rig.standin->fail_call = call;
	err = live();
	rig.standin->fail_call = 0;
	if (!rig.standin->failed) {
		CHILD_CHECK(!err);
		_exit(KSFT_SKIP);
	}
	CHILD_CHECK(!err || rig_said("out of memory"));
	CHILD_CHECK(gpumap_cuda.cuCtxGetCurrent(&current) || current == own_context);
	left = rig_finish();
	if (left)
		fprintf(stderr, "# after %s failed: %s\n", rig.standin->failed, left);
	_exit(left != NULL);
}

TEST_F_TIMEOUT(faults, each_driver_call_fails_in_turn_and_nothing_leaks, 240)
{
	long call = 0;
	int status;

	do {
		pid_t child = fork();

		call++;
		if (!child)
			live_with_failure(call);
		status = rig_wait(child);
		ASSERT_TRUE(!status || status == KSFT_SKIP) TH_LOG("with call %ld failing", call);
	} while (!status);
	EXPECT_GT(call, 100);
	TH_LOG("%ld calls failed in turn", call - 1);
}

TEST_HARNESS_MAIN
