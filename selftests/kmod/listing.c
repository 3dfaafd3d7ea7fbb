// SPDX-License-Identifier: MIT
/* `gpumap buf list`, in a guest that has the command in its working directory. */
#include "fixture.h"

#include <stdarg.h>
#include <sys/stat.h>

#define OUTPUT "/tmp/listing"

/* Runs the command as @uid, who inherits no buffer. Returns its status. */
static int list_as(uid_t uid, const char *option)
{
	pid_t child = fork();

	if (!child) {
		int out = open(OUTPUT, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);

		if (dup2(out, STDOUT_FILENO) >= 0 && dup2(out, STDERR_FILENO) >= 0 && !setuid(uid))
			execl("/guest/gpumap", "gpumap", "buf", "list", option, NULL);
		_exit(127);
	}
	return exit_status(child);
}

static bool __attribute__((format(printf, 1, 2))) said(const char *format, ...)
{
	char text[512];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	if (strstr(read_text(OUTPUT), text))
		return true;
	run("sed 's/^/# /' " OUTPUT);
	return false;
}

/* Makes buffers 1 to 4, which this process holds in every way that there is. */
static bool hold_four_buffers(int driver)
{
	int left = buffer_new_with(2 * MIB, 0, "left"), view = buffer_new_with(MIB, 0, "view");
	int bare = buffer_new(64 * KIB), late = buffer_new_with(4 * MIB, 0, "late");
	int share = buffer_share(view, GPUMAP_SHARE_READ_ONLY);
	void *pinned = buffer_map(late, PAGE);

	return buffer_map(left, MIB) && buffer_export(left) >= 0 &&
	       mmap(NULL, PAGE, PROT_READ, MAP_SHARED, share, MIB - PAGE) != MAP_FAILED &&
	       !close(view) && buffer_map(bare, PAGE) && !close(bare) &&
	       driver_pin(driver, pinned, PAGE, GPUMAP_TEST_PIN_NVMAP) > 0 &&
	       !munmap(pinned, PAGE) && !close(late);
}

TEST_F(gpumap, the_table_shows_size_label_holders_and_what_waits)
{
	int pid = getpid();

	ASSERT_TRUE(hold_four_buffers(self->driver));
	ASSERT_EQ(0, list_as(0, NULL));
	EXPECT_TRUE(said("7.1 MiB of 32.0 MiB in use, 4.0 MiB waiting on a driver"));
	EXPECT_TRUE(said("2.0 MiB  live     root     left   listing[%d] (fd, dma-buf, mapping)\n",
			 pid));
	EXPECT_TRUE(said("1.0 MiB  live     root     view   listing[%d] (read-only fd, mapping)\n",
			 pid));
	EXPECT_TRUE(said(" 64 KiB  live     root     -      listing[%d] (mapping)\n", pid));
	EXPECT_TRUE(said("4.0 MiB  waiting  root     late   a driver; allocated by pid %d\n", pid));
}

TEST_F(gpumap, json_has_the_same_facts)
{
	ASSERT_TRUE(hold_four_buffers(self->driver));
	ASSERT_EQ(0, list_as(0, "--json"));
	EXPECT_TRUE(said("{\"type\":\"summary\",\"pool_size\":33554432,\"pool_used\":7405568,"
			 "\"pool_waiting\":4194304,"));
	EXPECT_TRUE(
		said("{\"id\":1,\"size\":2097152,\"state\":\"live\",\"label\":\"left\",\"uid\":0,"
		     "\"pid\":%d,\"exports\":1,\"holders\":[{\"pid\":%d,\"command\":\"listing\","
		     "\"holds\":[\"fd\",\"dma-buf\",\"mapping\"]}]}",
		     getpid(), getpid()));
	EXPECT_TRUE(said("\"state\":\"waiting\",\"label\":\"late\""));
}

TEST_F(gpumap, another_user_sees_sizes_and_is_told_what_is_hidden)
{
	ASSERT_GE(buffer_new_with(MIB, 0, "diary"), 0);
	ASSERT_EQ(0, chmod(GPUMAP_DEVICE, 0644));
	ASSERT_EQ(0, list_as(BOB, NULL));
	EXPECT_TRUE(said("1.0 MiB  live     root     -      none seen\n"));
	EXPECT_TRUE(said("run as root to see every holder"));
}

TEST_F(gpumap, denied_access_a_missing_node_and_a_missing_module_are_told_apart)
{
	EXPECT_EQ(125, list_as(BOB, NULL));
	EXPECT_TRUE(said("is denied: join the group"));

	ASSERT_EQ(0, unlink(GPUMAP_DEVICE));
	EXPECT_EQ(125, list_as(0, NULL));
	EXPECT_TRUE(said("in a container, pass it with --device"));

	ASSERT_EQ(0, unload_module("gpumap"));
	EXPECT_EQ(125, list_as(0, NULL));
	EXPECT_TRUE(said("gpumap.ko is not loaded"));
}

TEST_HARNESS_MAIN
