// SPDX-License-Identifier: MIT
/* A mapping behaves like ordinary shared memory, to programs, to the kernel and to drivers. */
#include "fixture.h"

#include <inttypes.h>
#include <linux/futex.h>
#include <sys/socket.h>
#include <sys/syscall.h>

/* Copies the VmFlags line of the mapping that starts at @addr. */
static bool read_vm_flags(const void *addr, char flags[128])
{
	const char *text = read_text("/proc/self/smaps");
	char start[32];

	snprintf(start, sizeof(start), "\n%" PRIxPTR "-", (uintptr_t)addr);
	text = strstr(text, start);
	text = text ? strstr(text, "VmFlags:") : NULL;
	return text && sscanf(text, "%127[^\n]", flags) == 1;
}

TEST_F(gpumap, first_mmap_gives_a_zeroed_contiguous_buffer)
{
	int fd = buffer_open();
	char *addr = buffer_map(fd, 12 * MIB);

	ASSERT_NE(NULL, addr);
	EXPECT_EQ(12 * MIB, buffer_query(fd).size);
	EXPECT_TRUE(is_contiguous(addr, 12 * MIB));
	EXPECT_TRUE(is_filled(addr, 12 * MIB, 0));
}

TEST_F(gpumap, mapping_is_shared_and_neither_pfn_nor_io)
{
	void *addr = buffer_map(buffer_open(), MIB);
	char flags[128];

	ASSERT_TRUE(read_vm_flags(addr, flags));
	EXPECT_NE(NULL, strstr(flags, " sh "));
	EXPECT_EQ(NULL, strstr(flags, " pf "));
	EXPECT_EQ(NULL, strstr(flags, " io "));
}

TEST_F(gpumap, all_three_drivers_pin_it_in_place_and_cacheable)
{
	char *addr = buffer_map(buffer_open(), 8 * MIB), byte = 0;
	uint64_t phys = phys_of(addr);

	for (int method = 0; method < GPUMAP_TEST_PIN_METHODS; method++) {
		struct gpumap_test_pin pin = { .addr = (uintptr_t)addr,
					       .size = 8 * MIB,
					       .method = method };

		ASSERT_EQ(0, call(self->driver, GPUMAP_TEST_IOC_PIN, &pin));
		EXPECT_EQ(phys, pin.phys);
		EXPECT_EQ(1, pin.runs);
		EXPECT_TRUE(pin.cacheable);

		addr[MIB] = (char)('a' + method);
		EXPECT_EQ(0, driver_read(self->driver, pin.handle, MIB, &byte, 1));
		EXPECT_EQ(0, driver_write(self->driver, pin.handle, 8 * MIB - 1, &byte, 1));
		EXPECT_EQ('a' + method, addr[8 * MIB - 1]);
		EXPECT_EQ(0, driver_unpin(self->driver, pin.handle));
	}
}

TEST_F(gpumap, private_and_executable_mappings_are_refused)
{
	int fd = buffer_open();
	void *addr;

	EXPECT_EQ(-EINVAL, map_error(fd, PAGE, RW, MAP_PRIVATE, 0));
	EXPECT_EQ(-EPERM, map_error(fd, PAGE, RW | PROT_EXEC, MAP_SHARED, 0));
	EXPECT_EQ(0, buffer_query(fd).size);

	addr = buffer_map(fd, PAGE);
	ASSERT_NE(NULL, addr);
	EXPECT_EQ(-EINVAL, map_error(fd, PAGE, PROT_READ, MAP_PRIVATE, 0));
	EXPECT_EQ(-1, mprotect(addr, PAGE, PROT_READ | PROT_EXEC));
}

TEST_F(gpumap, no_mapping_reaches_past_the_buffer)
{
	int fd = buffer_new(4 * PAGE);
	void *addr = buffer_map(fd, 4 * PAGE);

	EXPECT_EQ(0, map_error(fd, PAGE, RW, MAP_SHARED, 3 * PAGE));
	EXPECT_EQ(-EINVAL, map_error(fd, 5 * PAGE, RW, MAP_SHARED, 0));
	EXPECT_EQ(-EINVAL, map_error(fd, 2 * PAGE, RW, MAP_SHARED, 3 * PAGE));
	EXPECT_EQ(-EINVAL, map_error(fd, PAGE, RW, MAP_SHARED, 1LL << 44));
	EXPECT_EQ(-EINVAL, map_error(buffer_open(), PAGE, RW, MAP_SHARED, PAGE));
	EXPECT_EQ(MAP_FAILED, mremap(addr, 4 * PAGE, 5 * PAGE, MREMAP_MAYMOVE));
}

TEST_F(gpumap, dropped_page_tables_fault_back_to_the_same_pages)
{
	int neighbour = buffer_new(3 * PAGE), fd = buffer_new(8 * PAGE);
	char *whole = buffer_map(fd, 8 * PAGE);
	char *part = mmap(NULL, 4 * PAGE, RW, MAP_SHARED, fd, 2 * PAGE);

	ASSERT_GE(neighbour, 0);
	ASSERT_NE(MAP_FAILED, part);
	whole[3 * PAGE] = 'x';
	ASSERT_EQ(0, munmap(part, PAGE));
	ASSERT_EQ(0, madvise(part + PAGE, 3 * PAGE, MADV_DONTNEED));
	ASSERT_EQ(0, phys_of(part + PAGE));

	EXPECT_EQ('x', part[PAGE]);
	EXPECT_GT(driver_pin(self->driver, part + PAGE, 3 * PAGE, GPUMAP_TEST_PIN_LONGTERM), 0);
	EXPECT_TRUE(is_contiguous(part + PAGE, 3 * PAGE));
	EXPECT_EQ(phys_of(whole + 3 * PAGE), phys_of(part + PAGE));
}

TEST_F(gpumap, a_forked_child_writes_to_the_same_pages)
{
	char *addr = buffer_map(buffer_open(), MIB);
	pid_t child = fork();

	if (!child) {
		memset(addr, 'c', MIB);
		_exit(0);
	}
	ASSERT_EQ(0, exit_status(child));
	EXPECT_TRUE(is_filled(addr, MIB, 'c'));
}

TEST_F(gpumap, racing_first_mmaps_end_up_on_one_buffer)
{
	for (int round = 0; round < 20; round++) {
		int fd = buffer_open();
		pid_t child = fork();
		char *addr = buffer_map(fd, MIB);

		if (!child)
			_exit(addr ? (addr[0] = 'c', 0) : 1);
		ASSERT_EQ(0, exit_status(child));
		ASSERT_NE(NULL, addr);
		EXPECT_EQ('c', addr[0]);
		EXPECT_EQ(MIB, pool_info().pool_used);
		munmap(addr, MIB);
		close(fd);
	}
}

TEST_F(gpumap, direct_io_works_on_a_buffer)
{
	char *from = buffer_map(buffer_open(), MIB), *to = buffer_map(buffer_open(), MIB);
	int disk;

	ASSERT_EQ(0, run("[ -e /dev/ram0 ] || modprobe brd rd_nr=1"));
	disk = open("/dev/ram0", O_RDWR | O_DIRECT);
	ASSERT_GE(disk, 0);
	memset(from, 'd', MIB);
	ASSERT_EQ(MIB, pwrite(disk, from, MIB, 0));
	ASSERT_EQ(MIB, pread(disk, to, MIB, 0));
	EXPECT_TRUE(is_filled(to, MIB, 'd'));
}

TEST_F(gpumap, files_sockets_and_debuggers_work_on_a_buffer)
{
	char *addr = buffer_map(buffer_open(), 4 * PAGE);
	int file = memfd_create("file", 0), mem = open("/proc/self/mem", O_RDWR), pair[2];

	ASSERT_EQ(0, socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
	memset(addr, 's', PAGE);
	EXPECT_EQ(PAGE, write(file, addr, PAGE));
	EXPECT_EQ(PAGE, pread(file, addr + PAGE, PAGE, 0));
	EXPECT_EQ(PAGE, send(pair[0], addr + PAGE, PAGE, 0));
	EXPECT_EQ(PAGE, recv(pair[1], addr + 2 * PAGE, PAGE, MSG_WAITALL));
	EXPECT_EQ(PAGE, pread(mem, addr + 3 * PAGE, PAGE, (off_t)(addr + 2 * PAGE)));
	EXPECT_TRUE(is_filled(addr, 4 * PAGE, 's'));
}

/* The manual warns of this, since shared memory of other kinds allows it. */
TEST_F(gpumap, a_process_shared_futex_is_refused)
{
	int *word = buffer_map(buffer_open(), PAGE);

	ASSERT_NE(NULL, word);
	EXPECT_EQ(0, syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1));
	EXPECT_EQ(-1, syscall(SYS_futex, word, FUTEX_WAKE, 1));
	EXPECT_EQ(EFAULT, errno);
}

TEST_HARNESS_MAIN
