// SPDX-License-Identifier: MIT
/* The destructor chain at close, exit and fork. */
#include "fixture.h"

RIG_FIXTURE(chain);
RIG_VARIANT(chain, standin, RIG_STANDIN);

/* Shared, so that it shows what a child ran. */
static char *journal;

static void note(void *text)
{
	journal[strlen(journal)] = *(const char *)text;
}

static void open_journal(void)
{
	journal = mmap(NULL, 64, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

static void note_if_there(void *ptr)
{
	struct gpumap_ptr_info info = { .sz = sizeof(info) };

	note(gpumap_query(ptr, &info) ? "-" : "+");
}

/* One of everything, the name at @path. */
static int make_everything(const char *path)
{
	struct gpumap_alloc_opts on_device = { sizeof(on_device), .flags = GPUMAP_ALLOC_DEVICE };
	struct gpumap_map_opts map_opts = { sizeof(map_opts), .access = GPUMAP_ACCESS_ADD64 };
	struct gpumap_mailbox *mailbox;
	struct gpumap_module *module;
	struct gpumap_caller *caller;
	struct gpumap_map *map, *copy;
	struct gpumap_array array;
	struct gpumap_name *name;
	void *ptr;

	return gpumap_alloc(1, NULL, &ptr) || gpumap_alloc(1, &on_device, &ptr) ||
	       gpumap_module_add(rig_ptx, strlen(rig_ptx), &module) ||
	       gpumap_map_create(GPUMAP_MAP_ARRAY, 4, 8, 1, &map_opts, &map) ||
	       gpumap_map_attach(map, &copy) || gpumap_map_array(copy, GPUMAP_SIDE_GPU, &array) ||
	       gpumap_mailbox_create(NULL, &mailbox) ||
	       gpumap_mailbox_connect(mailbox, NULL, &caller) ||
	       gpumap_buf_publish(gpumap_map_buf(map), path, NULL, &name) ||
	       rig_start_fill(module, ptr, 1, 0, 0);
}

TEST_F(chain, close_runs_what_is_left_once_newest_first)
{
	struct gpumap_deferred *cancelled;
	struct gpumap_buf *buf;

	open_journal();
	ASSERT_OK(gpumap_defer(note, "a", NULL));
	ASSERT_OK(gpumap_buf_alloc(1, NULL, &buf));
	ASSERT_OK(gpumap_defer(note_if_there, gpumap_buf_ptr(buf), NULL));
	ASSERT_OK(gpumap_defer(note, "x", &cancelled));
	ASSERT_OK(gpumap_defer(note, "b", NULL));
	gpumap_defer_cancel(cancelled);
	EXPECT_FAILS(EINVAL, "NULL", gpumap_defer(NULL, NULL, NULL));
	ASSERT_OK(gpumap_close());
	ASSERT_OK(gpumap_close());
	EXPECT_STREQ("b+a", journal);
}

TEST_F(chain, close_frees_everything_and_the_library_stays_usable)
{
	char path[64];

	snprintf(path, sizeof(path), "/tmp/gpumap-chain-%d", getpid());
	for (int round = 0; round < 2; round++) {
		ASSERT_OK(make_everything(path));
		EXPECT_GT(rig.standin->objects, 5);
		ASSERT_OK(gpumap_close());
		EXPECT_EQ(0, rig.standin->objects);
		EXPECT_NE(0, access(path, F_OK));
	}
}

TEST_F(chain, close_is_safe_after_the_driver_has_shut_down)
{
	char path[64];

	snprintf(path, sizeof(path), "/tmp/gpumap-chain-%d", getpid());
	ASSERT_OK(make_everything(path));
	rig.standin->shut_down = 1;
	ASSERT_OK(gpumap_close());
	EXPECT_NE(0, access(path, F_OK));
}

static void shut_driver_down(void)
{
	rig.standin->shut_down = 1;
	note("h");
}

TEST_F(chain, exit_runs_the_childs_own_after_its_handlers_and_none_of_the_parents)
{
	char path[64];
	pid_t child;

	snprintf(path, sizeof(path), "/tmp/gpumap-chain-%d", getpid());
	open_journal();
	ASSERT_OK(gpumap_defer(note, "p", NULL));
	fflush(stdout);
	child = fork();
	if (!child) {
		CHILD_CHECK(!gpumap_defer(note, "a", NULL) && !make_everything(path));
		CHILD_CHECK(!gpumap_defer(note, "b", NULL) && !atexit(shut_driver_down));
		exit(0);
	}
	EXPECT_EQ(0, rig_wait(child));
	EXPECT_STREQ("hba", journal);
	EXPECT_NE(0, access(path, F_OK));
	ASSERT_OK(gpumap_close());
	EXPECT_STREQ("hbap", journal);
}

TEST_F(chain, child_drops_its_handle_to_a_registered_buffer_without_the_driver)
{
	struct gpumap_mailbox *mailbox;
	struct gpumap_buf *buf;
	pid_t child;

	ASSERT_OK(gpumap_buf_alloc(1, NULL, &buf));
	ASSERT_OK(gpumap_buf_register(buf));
	ASSERT_OK(gpumap_mailbox_create(NULL, &mailbox));
	child = fork();
	if (!child) {
		long calls = rig.standin->calls;

		*(char *)gpumap_buf_ptr(buf) = 1;
		CHILD_CHECK(gpumap_mailbox_start(mailbox) == -EPERM);
		CHILD_CHECK(gpumap_mailbox_free(mailbox) == -EPERM);
		CHILD_CHECK(!gpumap_buf_free(buf) && rig.standin->calls == calls);
		_exit(0);
	}
	EXPECT_EQ(0, rig_wait(child));
	EXPECT_EQ(1, *(char *)gpumap_buf_ptr(buf));
}

TEST_HARNESS_MAIN
