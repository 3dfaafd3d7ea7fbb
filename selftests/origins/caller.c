// SPDX-License-Identifier: MIT
/*
 * Usage: caller JOB...
 *
 * Calls the driver from known places, for a GPU or for the stand-in. Each allocation has a size that
 * tells where it was made. It loads a tool for NVTX as the real headers do, and needs no toolkit.
 */
#include <alloca.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wchar.h>

#include "nvtx.h"

#define THREADS 4
#define ROUNDS 3000 /* which goes round the journal twice */
#define APART __attribute__((noinline, noclone))
/* Keeps the call before it from becoming a jump. */
#define STAY() __asm__ volatile("")

int cuInit(int flags);
int cuCtxCreate_v2(void **context, int flags, int device);
int cuCtxSetCurrent(void *context);
int cuCtxSynchronize(void);
int cuMemAlloc_v2(uint64_t *address, size_t size);
int cuMemFree_v2(uint64_t address);
int cuMemcpyHtoD_v2(uint64_t to, const void *from, size_t size);
int cuMemcpyDtoH_v2(void *to, uint64_t from, size_t size);

static void *context;

static void check(int result)
{
	if (result)
		exit(1);
}

static APART void allocate(size_t size)
{
	uint64_t address;

	check(cuMemAlloc_v2(&address, size));
	check(cuMemFree_v2(address));
}

static void *copy_in_thread(void *arg)
{
	size_t size = 100 * (uintptr_t)arg;
	char bytes[100 * THREADS] = "";
	uint64_t address;

	check(cuCtxSetCurrent(context));
	for (int i = 0; i < ROUNDS; i++) {
		check(cuMemAlloc_v2(&address, size));
		check(cuMemcpyHtoD_v2(address, bytes, size));
		check(cuMemcpyDtoH_v2(bytes, address, size / 2));
		check(cuCtxSynchronize());
		check(cuMemFree_v2(address));
		check(!cuMemAlloc_v2(&address, 0));
	}
	return NULL;
}

static void threads(void)
{
	pthread_t all[THREADS];

	for (uintptr_t i = 0; i < THREADS; i++)
		check(pthread_create(&all[i], NULL, copy_in_thread, (void *)(i + 1)));
	for (int i = 0; i < THREADS; i++)
		pthread_join(all[i], NULL);
}

static inline __attribute__((always_inline)) void inlined(void)
{
	allocate(1); /* in inlined */
	STAY();
}

/* These two have frames of one size, so the stack pointer does not tell them apart. */
static APART void left(void)
{
	inlined(); /* in left */
	STAY();
}

static APART void right(void)
{
	allocate(1000); /* in right */
	STAY();
}

static APART void with_room(size_t room)
{
	char *bytes = alloca(room);

	allocate(1000000);
	__asm__ volatile("" : : "r"(bytes));
}

static void stacks(void)
{
	for (size_t i = 0; i < 100; i++) {
		left();
		right();
		with_room((1 + i % 5) * 64);
	}
}

/* Has nothing to unwind it by. */
void opaque(size_t size, void (*function)(size_t));
#if defined(__x86_64__)
__asm__(".text\n.type opaque, @function\nopaque: push %rax; call *%rsi; pop %rax; ret\n.size opaque, . - opaque");
#else
__asm__(".text\n.type opaque, @function\nopaque: stp x29, x30, [sp, -16]!\nblr x1\nldp x29, x30, [sp], 16\nret\n.size opaque, . - opaque");
#endif

static void unreadable(void)
{
	opaque(7, allocate);
}

/* NOLINTNEXTLINE(misc-no-recursion): each @path is another stack */
static APART void descend(int depth, unsigned int path)
{
	if (!depth) {
		allocate(1);
	} else if (path & 1) {
		descend(depth - 1, path >> 1);
		__asm__ volatile("nop");
	} else {
		descend(depth - 1, path >> 1);
		__asm__ volatile("nop; nop");
	}
	STAY();
}

static void deep(void)
{
	descend(1100, 0);
}

static void many(void)
{
	for (unsigned int path = 0; path < 32768 + 5; path++)
		descend(16, path);
}

static void *calls[MODULES][CALLS];

static int function_table(int module, void ****table, unsigned int *count)
{
	static void **tables[MODULES][CALLS];

	for (int i = 0; i < CALLS; i++)
		tables[module][i] = &calls[module][i];
	*table = tables[module];
	*count = CALLS - 1;
	return 1;
}

static const void *export_table(uint32_t id)
{
	static const struct callbacks callbacks = { sizeof(callbacks), function_table };

	return id == 1 ? &callbacks : NULL;
}

#define NVTX(type, module, number, ...) ((type)calls[module][number])(__VA_ARGS__)
#define PUSH(name) NVTX(int (*)(const char *), CORE, PUSH_A, name)
#define POP() NVTX(int (*)(void), CORE, POP_RANGE)

static void load_tool(void)
{
	void *tool = dlopen(getenv("NVTX_INJECTION64_PATH") ?: "", RTLD_LAZY);
	int (*initialize)(export_fn) = tool ? dlsym(tool, "InitializeInjectionNvtx2") : NULL;

	check(!initialize || !initialize(export_table));
}

static void *allocate_in_thread(void *size)
{
	check(cuCtxSetCurrent(context));
	allocate((uintptr_t)size);
	return NULL;
}

static void allocate_aside(uintptr_t size)
{
	pthread_t thread;

	check(pthread_create(&thread, NULL, allocate_in_thread, (void *)size));
	pthread_join(thread, NULL);
}

static void ranges(void)
{
	struct attributes attributes = { .size = sizeof(attributes), .message_type = 3 };
	void *domain;
	uint64_t id;

	load_tool();
	domain = NVTX(void *(*)(const char *), CORE2, CREATE_A, "library");
	attributes.message =
		NVTX(void *(*)(void *, const char *), CORE2, REGISTER_A, domain, "registered");
	PUSH("outer");
	allocate(1);
	PUSH("a;b \"c\"\n\x1b\xff");
	allocate(2);
	allocate_aside(4);
	POP();
	allocate(8);
	NVTX(int (*)(void *, void *), CORE2, DOMAIN_PUSH, domain, &attributes);
	/* It ends "outer", which is of its own domain. */
	POP();
	allocate(16);
	NVTX(int (*)(void *), CORE2, DOMAIN_POP, domain);
	id = NVTX(uint64_t(*)(const wchar_t *), CORE, START_W, L"caf\xe9");
	allocate_aside(32);
	NVTX(void (*)(uint64_t), CORE, END, id);
	POP();
	allocate(64);
}

static void names(void)
{
	char name[16];

	load_tool();
	for (int i = 0; i < 32768 + 5; i++) {
		snprintf(name, sizeof(name), "%d", i);
		PUSH(name);
		allocate(1);
		POP();
	}
}

static void split(void)
{
	load_tool();
	for (int i = 0; i < 200; i++) {
		if (i == 100 && fork()) {
			wait(NULL);
			break;
		}
		PUSH("either");
		POP();
	}
}

/* Allocates a byte for each line of its input, in a range, and answers it. */
static void serve(void)
{
	load_tool();
	PUSH("serving");
	for (char line[64]; puts("ready"), fflush(stdout), fgets(line, sizeof(line), stdin);)
		left();
}

int main(int argc, char **argv)
{
#define JOB(name)           \
	{                   \
#name, name \
	}
	static const struct {
		const char *name;
		void (*run)(void);
	} jobs[] = { JOB(threads), JOB(stacks), JOB(unreadable), JOB(deep), JOB(many),
		     JOB(ranges),  JOB(names),	JOB(split),	 JOB(serve) };

	check(cuInit(0) || cuCtxCreate_v2(&context, 0, 0));
	for (int i = 1; i < argc; i++)
		for (size_t job = 0; job < sizeof(jobs) / sizeof(*jobs); job++)
			if (!strcmp(argv[i], jobs[job].name))
				jobs[job].run();
	return 0;
}
