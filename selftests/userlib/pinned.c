// SPDX-License-Identifier: MIT
/*
 * Usage: pinned gpu|standin CASE
 *
 * Uses the driver's pinned allocator, and prints how that behaved. pin.c runs it with and without
 * --pin, so the driver itself says what is right.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "check.h"
#include "rig.h"

#define SIZE (5 * KIB)
#define THREADS 4

static int (*host_alloc)(void **ptr, size_t size, unsigned int flags);
static int (*alloc_host)(void **ptr, size_t size);
static int (*free_host)(void *ptr);
static int (*get_flags)(unsigned int *flags, void *ptr);

static struct gpumap_module *module;
static void *context;

/* Programs give a kernel the host's own pointer. */
static void use(void *ptr, uint8_t byte)
{
	uint64_t address;

	CHECK(!gpumap_cuda.cuMemHostGetDevicePointer(&address, ptr, 0) &&
	      address == (uintptr_t)ptr);
	CHECK(!rig_fill(module, ptr, SIZE, byte) && rig_is_filled(ptr, SIZE, byte));
}

static void *used(size_t size, unsigned int flags)
{
	static uint8_t byte;
	void *ptr;

	CHECK(!host_alloc(&ptr, size, flags));
	use(ptr, ++byte);
	return ptr;
}

static void flags(void)
{
	unsigned int first, last;
	char *ptrs[6];

	for (unsigned int asked = 0; asked <= CUDA_HOST_WRITE_COMBINED; asked++)
		ptrs[asked] = used(SIZE, asked);
	CHECK(!alloc_host((void **)&ptrs[5], SIZE));
	use(ptrs[5], 99);
	for (int i = 0; i < 6; i++) {
		CHECK(!get_flags(&first, ptrs[i]) && !get_flags(&last, ptrs[i] + SIZE - 1));
		printf("flags %u and %u, misaligned by %d\n", first, last,
		       (int)((uintptr_t)ptrs[i] % 512));
		CHECK(!free_host(ptrs[i]));
	}
}

static void misuse(void)
{
	char *ptr = used(SIZE, 0), *other = used(SIZE, 0);
	void *none = NULL;

	printf("no bytes: %d\n", host_alloc(&none, 0, 0));
	printf("unregister: %d\n", gpumap_cuda.cuMemHostUnregister(ptr));
	printf("interior free: %d\n", free_host(ptr + 1));
	use(ptr, 77);
	CHECK(!free_host(ptr));
	printf("second free: %d\n", free_host(ptr));
	printf("foreign free: %d\n", free_host(&none));
	printf("NULL free: %d\n", free_host(NULL));
	use(other, 78);
	CHECK(!rig.cuda.set_current(NULL));
	printf("allocate with no context: %d\n", host_alloc(&none, SIZE, 0));
	printf("free with no context: %d\n", free_host(other));
}

/* The kernel writes elsewhere, so that there is something to look at after the free. */
static void wait_in(void *worker, unsigned int flags)
{
	void *ptr = used(SIZE, flags), *device_ptr;
	struct gpumap_buf *buf;
	bool waited;

	CHECK(!gpumap_buf_alloc(SIZE, NULL, &buf) && !rig.cuda.set_current(worker));
	CHECK(!gpumap_buf_device_ptr(buf, &device_ptr));
	CHECK(!rig_start_fill(module, device_ptr, SIZE, 1, 300) && !rig.cuda.set_current(context));
	CHECK(!free_host(ptr));
	waited =
		rig.standin ? !rig.standin->is_busy() : rig_is_filled(gpumap_buf_ptr(buf), SIZE, 1);
	printf("flags %u, a kernel of %s context: %s\n", flags,
	       worker == context ? "its own" : "another", waited ? "waited" : "did not wait");
	CHECK(!gpumap_buf_free(buf));
}

static void waiting(void)
{
	void *other;

	CHECK(!rig.cuda.create(&other, 0, 0) && !rig.cuda.set_current(context));
	used(SIZE, 0);
	used(SIZE, CUDA_HOST_PORTABLE);
	wait_in(context, 0);
	wait_in(other, 0);
	wait_in(other, CUDA_HOST_PORTABLE);
}

static void ending(void)
{
	void *kept = used(SIZE, 0), *brief;
	int fds = 0;

	for (int round = 0; round < 3; round++) {
		CHECK(!rig.cuda.create(&brief, 0, 0));
		used(SIZE, 0);
		CHECK(!gpumap_context_remove() && !rig.cuda.destroy(brief));
		CHECK(!free_host(used(SIZE, 0)));
		CHECK(!round || rig_count_fds() == fds);
		fds = rig_count_fds();
	}
	use(kept, 55);
	CHECK(!free_host(kept));
}

static void forking(void)
{
	void *ptr = used(SIZE, 0);
	pid_t child = fork();

	if (!child) {
		memset(ptr, 66, SIZE);
		_exit(!free_host(ptr) || !host_alloc(&ptr, SIZE, 0));
	}
	CHECK(!rig_wait(child) && rig_is_filled(ptr, SIZE, 66));
	use(ptr, 67);
}

static void *churn(void *arg)
{
	uint64_t state = (uintptr_t)arg;

	CHECK(!rig.cuda.set_current(context));
	for (int i = 0; i < 100; i++) {
		size_t size = 1 + rig_random(&state) % MIB;
		void *ptr;

		CHECK(!host_alloc(&ptr, size, 0));
		memset(ptr, (uint8_t)state, size);
		sched_yield();
		CHECK(rig_is_filled(ptr, size, state) && !free_host(ptr));
	}
	return NULL;
}

static void threads(void)
{
	pthread_t all[THREADS];

	for (uintptr_t i = 0; i < THREADS; i++)
		CHECK(!pthread_create(&all[i], NULL, churn, (void *)i));
	for (int i = 0; i < THREADS; i++)
		pthread_join(all[i], NULL);
}

static void large(void)
{
	used(SIZE, 0);
	CHECK(!free_host(used(256 * MIB, 0)));
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} cases[] = { { "flags", flags },   { "misuse", misuse },   { "waiting", waiting },
		      { "ending", ending }, { "forking", forking }, { "threads", threads },
		      { "large", large } };
	const char *why_not;
	void *driver;

	if (argc != 3)
		return 2;
	why_not = rig_start(strcmp(argv[1], "gpu") ? RIG_STANDIN : RIG_GPU);
	if (why_not) {
		puts(why_not);
		return 4;
	}
	driver = dlopen(CUDA_LIBRARY, RTLD_NOW);
	host_alloc = dlsym(driver, "cuMemHostAlloc");
	alloc_host = dlsym(driver, "cuMemAllocHost_v2");
	free_host = dlsym(driver, "cuMemFreeHost");
	get_flags = dlsym(driver, "cuMemHostGetFlags");
	CHECK(!gpumap_cuda_open() && !rig.cuda.create(&context, 0, 0));
	CHECK(!gpumap_module_add(rig_ptx, strlen(rig_ptx), &module));

	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
		if (!strcmp(argv[2], cases[i].name)) {
			cases[i].run();
			puts("done");
			return 0;
		}
	}
	return 2;
}
