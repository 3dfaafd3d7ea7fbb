// SPDX-License-Identifier: MIT
/*
 * Each allocation and user copy that a call makes is failed in turn: once alone, and once with
 * all that follow it, since some allocators retry. The call must fail cleanly or succeed.
 *
 * The kernel logs a stack with each failure. A test names the functions that those stacks must
 * pass through, which shows that the sweep reached them.
 */
#include "fixture.h"

#include <linux/securebits.h>
#include <sys/prctl.h>

#include "vivid.h"

#define FAIL_NTH "/proc/thread-self/fail-nth"
#define FAIL_REST "/proc/thread-self/make-it-fail"
#define MAX_SITES 4

struct sweep {
	int (*attempt)(void); /* calls inject() and stop() around the call, and undoes a success */
	const char *sites[MAX_SITES];
};

#define SWEEP(attempt, ...) run_sweep(_metadata, (struct sweep){ attempt, { __VA_ARGS__ } })

static int nth, fail_nth, fail_rest;
static bool persistent, injected;
static int subject;

static void put(int fd, int value)
{
	char text[16];

	if (pwrite(fd, text, snprintf(text, sizeof(text), "%d", value), 0) < 0)
		abort();
}

static void inject(void)
{
	put(fail_nth, nth);
	put(fail_rest, persistent);
}

/* Passes @result through, so that it can wrap the call. */
static int stop(int result)
{
	char left[16] = "";

	put(fail_rest, 0);
	injected = pread(fail_nth, left, sizeof(left) - 1, 0) > 0 && !strcmp(left, "0\n");
	put(fail_nth, 0);
	return result;
}

struct range {
	unsigned long start;
	unsigned long end;
};

/* Returns the address of @name, or else the lowest one above @floor; ~0 if there is none. */
static unsigned long find_symbol(const char *name, unsigned long floor)
{
	FILE *symbols = fopen("/proc/kallsyms", "re");
	unsigned long found = ~0UL;
	char line[1024];

	while (symbols && fgets(line, sizeof(line), symbols)) {
		char *rest;
		unsigned long addr = strtoul(line, &rest, 16);

		rest[strcspn(rest, "\t\n")] = '\0';
		if (addr > floor && addr < found && (!name || !strcmp(rest + strlen(" T "), name)))
			found = addr;
	}
	if (symbols)
		fclose(symbols);
	return found;
}

static struct range function(const char *name)
{
	unsigned long start = find_symbol(name, 0);

	return (struct range){ start, find_symbol(NULL, start) };
}

/* A module moves at each load, so this is all on the modules' side of the kernel's own text. */
static struct range all_modules(void)
{
	unsigned long end = find_symbol("_etext", 0);

	if (find_symbol("gpumap_ioctl", 0) > end)
		return (struct range){ end, ~0UL };
	return (struct range){ 1, find_symbol("_stext", 0) };
}

/* Lets only that fail which has a caller in @callers. */
static int aim(struct range callers)
{
	char script[512];

	snprintf(script, sizeof(script),
		 "set -e; cd /sys/kernel/debug; for kind in failslab fail_page_alloc fail_usercopy;"
		 "do (cd $kind; echo %#lx >require-start; echo %#lx >require-end;"
		 "echo 32 >stacktrace-depth; echo Y >task-filter; echo -1 >times;"
		 "echo 100 >probability); done; echo 0 >fail_page_alloc/min-order;"
		 "for ignore in fail*/ignore-gfp-*; do echo N >$ignore; done",
		 callers.start, callers.end);
	fail_nth = open(FAIL_NTH, O_RDWR | O_CLOEXEC);
	fail_rest = open(FAIL_REST, O_RDWR | O_CLOEXEC);
	/* Injecting needs a capability, also while acting as another user. */
	return fail_nth < 0 || fail_rest < 0 || run(script) ||
	       prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP);
}

static void note_sites(const struct sweep *sweep, bool reached[MAX_SITES])
{
	for (int i = 0; i < MAX_SITES && sweep->sites[i]; i++) {
		char frame[64];

		snprintf(frame, sizeof(frame), "> %s+0x", sweep->sites[i]);
		reached[i] |= log_has(frame);
	}
}

static void run_sweep(struct __test_metadata *_metadata, struct sweep sweep)
{
	bool reached[MAX_SITES] = { false };
	int attempts = 0, errors = 0;

	for (int mode = 0; mode < 2; mode++) {
		persistent = mode;
		for (nth = 1, injected = true; injected; nth++) {
			int err;

			log_clear();
			err = sweep.attempt();
			ASSERT_TRUE(!err || (injected && (err == -ENOMEM || err == -EFAULT)))
			TH_LOG("failure %d%s gave %d", nth, persistent ? " and on" : "", err);
			note_sites(&sweep, reached);
			attempts += injected;
			errors += !!err;
		}
	}

	TH_LOG("%d injections, %d of which failed the call", attempts, errors);
	EXPECT_GT(errors, 0);
	for (int i = 0; i < MAX_SITES && sweep.sites[i]; i++) {
		EXPECT_TRUE(reached[i]) TH_LOG("nothing failed under %s", sweep.sites[i]);
	}
}

static void expect_nothing_left(struct __test_metadata *_metadata)
{
	EXPECT_TRUE(pool_drains_to(0));
	EXPECT_EQ(POOL, pool_info().largest_free);
	EXPECT_EQ(0, read_number(STATS "buffers"));
	EXPECT_EQ(0, pool_info().quota_used);
	EXPECT_EQ(0, unload_module("gpumap"));
}

/* Each attempt starts on a fresh module, so that its tables must grow, and ends by unloading it. */
static int attempt_alloc(void)
{
	int err = load_both("pool_size=1M"), fd;

	if (err || act_as(ALICE))
		return -EIO;
	inject();
	fd = stop(buffer_new(PAGE));
	if (fd >= 0)
		close(fd);
	err = pool_info().pool_used || pool_info().quota_used;
	return act_as(0) || err ? -EIO : fd < 0 ? fd : 0;
}

TEST_F(gpumap, allocating_survives_each_failure)
{
	ASSERT_EQ(0, aim(all_modules()));
	SWEEP(attempt_alloc, "gpumap_buffer_alloc", "gpumap_quota_charge", "__xa_alloc_cyclic");
}

/* Each attempt is at a new address, far from the last, so that it needs new page tables. */
static int attempt_mmap(void)
{
	static uintptr_t hint = 1UL << 36;
	int fd = buffer_open(), err;
	void *addr;

	hint += 1UL << 30;
	inject();
	addr = mmap((void *)hint, 3 * MIB, RW, MAP_SHARED, fd, 0);
	err = stop(addr == MAP_FAILED ? -errno : 0);
	if (!err)
		err = is_contiguous(addr, 3 * MIB) ? munmap(addr, 3 * MIB) : -EIO;
	close(fd);
	return err;
}

TEST_F(gpumap, mapping_survives_each_failure)
{
	ASSERT_EQ(0, aim(all_modules()));
	SWEEP(attempt_mmap, "gpumap_buffer_alloc", "gpumap_buffer_mmap");
	expect_nothing_left(_metadata);
}

static int attempt_share(void)
{
	int fd;

	inject();
	fd = stop(buffer_share(subject, 0));
	return fd < 0 ? fd : close(fd);
}

static int attempt_export(void)
{
	int fd;

	inject();
	fd = stop(buffer_export(subject));
	return fd < 0 ? fd : close(fd);
}

static int attempt_list(void)
{
	struct gpumap_ioc_next next = { 0 };

	inject();
	return stop(call(subject, GPUMAP_IOC_NEXT, &next));
}

TEST_F(gpumap, sharing_exporting_and_listing_survive_each_failure)
{
	subject = buffer_new(MIB);
	ASSERT_EQ(0, aim(all_modules()));
	SWEEP(attempt_share, "anon_inode_getfd");
	SWEEP(attempt_export, "gpumap_dmabuf_export", "dma_buf_export");
	SWEEP(attempt_list, "gpumap_ioctl");
	EXPECT_EQ(0, buffer_describe(buffer_query(subject).id).exports);
	close(subject);
	expect_nothing_left(_metadata);
}

static int attempt_import(void)
{
	int camera = camera_open(CAMERA_BY_CONTIGUOUS_DMA, V4L2_MEMORY_DMABUF), err;
	struct v4l2_buffer buffer = { .memory = V4L2_MEMORY_DMABUF, .m.fd = subject };

	if (camera < 0)
		return -EIO;
	inject();
	err = stop(camera_queue(camera, buffer));
	close(camera);
	/* V4L2 reports a dma-buf that it could not map as EINVAL. */
	return err == -EINVAL ? -ENOMEM : err;
}

TEST_F(gpumap, importing_survives_each_failure)
{
	int fd = buffer_new(FRAME_SIZE);

	subject = buffer_export(fd);
	close(fd);
	/* V4L2 itself leaks the dma-buf if its own allocation for the attachment fails. */
	ASSERT_EQ(0, aim(function("gpumap_dmabuf_map")));
	SWEEP(attempt_import, "gpumap_dmabuf_map", "sg_alloc_table");
	close(subject);
	expect_nothing_left(_metadata);
}

static int attempt_load(void)
{
	int err;

	unload_module("gpumap");
	inject();
	err = stop(load_module("gpumap", "pool_size=64K"));
	/* The driver core reports some failures of its own as these. */
	if (err == -ENODEV || err == -EINVAL)
		err = -ENOMEM;
	/* The device must be there after a success, and only then. */
	return !access(STATS, F_OK) == !err ? err : -EIO;
}

TEST_F(gpumap, loading_survives_each_failure)
{
	struct sweep sweep = { attempt_load,
			       { "gpumap_reclaim_init", "gpumap_pool_add", "misc_register" } };

	/* A device-tree pool finds its own old pins at the next load. */
	if (strstr(read_text(STATS "source"), "device-tree")) {
		int fd = buffer_open();
		void *addr = buffer_map(fd, PAGE);

		ASSERT_GT(driver_pin(self->driver, addr, PAGE, GPUMAP_TEST_PIN_NVMAP), 0);
		munmap(addr, PAGE);
		close(fd);
		sweep.sites[3] = "gpumap_buffer_adopt";
	}
	ASSERT_EQ(0, aim(all_modules()));
	run_sweep(_metadata, sweep);
	EXPECT_EQ(0, unload_module("gpumap"));
}

TEST_HARNESS_MAIN
