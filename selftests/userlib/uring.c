// SPDX-License-Identifier: MIT
/*
 * Puts buffers in io_uring's entry array. Like the module's, that is a VM_MIXEDMAP mapping of pages
 * that the kernel owns, and it is there on machines where no module can be loaded. The tests are
 * linked with --wrap=gpumap_buf_alloc, so maps, mailboxes and arenas come here too.
 */
#include <inttypes.h>
#include <linux/io_uring.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "rig.h"
#include "uring.h"

#define ENTRY_SIZE 64
#define MAX_ENTRIES 32768

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
int __real_gpumap_buf_alloc(size_t size, const struct gpumap_buf_opts *opts,
			    struct gpumap_buf **buf);
int __wrap_gpumap_buf_alloc(size_t size, const struct gpumap_buf_opts *opts,
			    struct gpumap_buf **buf);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* The mapping lasts until the test ends. */
static void *map_entries(size_t size)
{
	struct io_uring_params params = { 0 };
	void *ptr;
	int fd;

	if (size > (size_t)MAX_ENTRIES * ENTRY_SIZE)
		return NULL;
	fd = (int)syscall(SYS_io_uring_setup, size / ENTRY_SIZE, &params);
	if (fd < 0)
		return NULL;
	ptr = mmap(NULL, (size_t)params.sq_entries * ENTRY_SIZE, PROT_READ | PROT_WRITE,
		   MAP_SHARED | MAP_POPULATE, fd, IORING_OFF_SQES);
	close(fd);
	return ptr == MAP_FAILED ? NULL : ptr;
}

static bool is_mixed_map(const void *ptr)
{
	FILE *smaps = fopen("/proc/self/smaps", "re");
	bool inside = false, mixed = false;
	char line[512], start[32];

	snprintf(start, sizeof(start), "%" PRIxPTR "-", (uintptr_t)ptr);
	while (smaps && fgets(line, sizeof(line), smaps)) {
		inside |= !strncmp(line, start, strlen(start));
		if (inside && !strncmp(line, "VmFlags:", 8)) {
			mixed = strstr(line, " mm ");
			break;
		}
	}
	if (smaps)
		fclose(smaps);
	return mixed;
}

const char *uring_why_not(void)
{
	void *ptr = map_entries(getpagesize());

	if (!ptr)
		return "needs io_uring";
	return is_mixed_map(ptr) ? NULL : "this kernel maps io_uring's entries by PFN";
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
int __wrap_gpumap_buf_alloc(size_t size, const struct gpumap_buf_opts *opts,
			    struct gpumap_buf **buf)
{
	void *ptr;

	if (!(rig.flags & RIG_URING))
		return __real_gpumap_buf_alloc(size, opts, buf);
	size = (size + getpagesize() - 1) & -(size_t)getpagesize();
	ptr = map_entries(size);
	return ptr ? gpumap_buf_wrap(ptr, size, buf) : -ENOMEM;
}
