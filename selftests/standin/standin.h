/* SPDX-License-Identifier: MIT */
/* What the stand-in's files share. One lock guards all of it. */
#ifndef STANDIN_H
#define STANDIN_H

#include "userlib/cuda/driver.h"

#include "control.h"

#define STANDIN_DRIVER_VERSION 12060
#define STANDIN_MAX_DEVICES 8

/* No CPU can follow a pointer with this added. */
#define DISTINCT_OFFSET (1ULL << 54)

struct standin_export {
	const char *name;
	void *address;
};

/* Starts the definition of an entry point, and lists it for cuGetProcAddress(). */
#define STANDIN_API(name, ...)                                                                    \
	__attribute__((visibility("default"))) int name(__VA_ARGS__);                             \
	static const struct standin_export export_##name                                          \
		__attribute__((used, section("standin_exports"), aligned(16))) = { #name, name }; \
	int name(__VA_ARGS__)

enum standin_need {
	NEED_NOTHING,
	NEED_INIT,
	NEED_CONTEXT,
};

int standin_enter(const char *name, enum standin_need need);
void standin_leave(const int *result);

/* An entry point's first line: holds the lock until it returns, and returns if the call must fail. */
#define STANDIN_CALL(need)                                                                         \
	const int entered __attribute__((cleanup(standin_leave))) = standin_enter(__func__, need); \
	if (entered)                                                                               \
	return entered

extern struct standin_state standin_state;

struct standin_context {
	unsigned long long id; /* new for each life */
	int device;
	int references; /* of a primary context */
	bool alive;
	bool busy;
	bool stuck; /* it runs a kernel that never ends */
	bool faulted;
	void *captured; /* the one stream that is being captured, or NULL */
	struct standin_context *primary; /* of a green context */
};

/* The thread's context, dead or alive, or NULL. For a green one, its primary. */
struct standin_context *standin_current(void);
bool standin_any_busy(void);
void standin_wait_for_all(void);
void standin_make_busy(void);

/* launch.c. A kernel whose first argument is one of these never ends, ends such a one, or faults. */
#define STANDIN_ENDLESS 0xdead
#define STANDIN_RELEASING 0xfee
#define STANDIN_FAULTY 0xbad
#define STANDIN_FAULT 700

/* Adds a line to the trace, and returns false if there is none. */
bool standin_trace(const char *fmt, ...) __attribute__((format(printf, 1, 2)));
/* For each call in a context: traces it if it would harm the program, and returns its fault. */
int standin_watch(const char *call);
/* The call would wait for the current context's kernels. */
void standin_would_wait(const char *call);

/* event.c */
struct event {
	uint64_t time;
	bool stuck;
};

uint64_t standin_timer(void);

enum standin_kind {
	KIND_REGISTRATION = 1,
	KIND_HOST_MEMORY = 2,
	KIND_DEVICE_MEMORY = 4,
	KIND_STREAM = 8,
	KIND_MODULE = 16,
	KIND_EVENT = 32,
};

/* Something that a context owns, and that ends with it. */
struct standin_object {
	enum standin_kind kind;
	struct standin_context *context;
	char *start;
	size_t size;
	unsigned int flags;
	unsigned int pin; /* /dev/gpumap_test's handle, or 0 */
	void (*release)(struct standin_object *object);
	struct standin_object *next;
};

/* Adds an object to the current context. Aborts when out of memory. */
struct standin_object *standin_add(enum standin_kind kind, void *start, size_t size,
				   void (*release)(struct standin_object *object));
/* The same around new memory, which is freed with it. NULL if there is not that much. */
struct standin_object *standin_allocate(enum standin_kind kind, size_t size);
/* The object of one of @kinds that overlaps the range, or NULL. */
struct standin_object *standin_find(unsigned int kinds, const void *start, size_t size);
void standin_drop(struct standin_object *object);
void standin_drop_all(const struct standin_context *context);

/* No CPU can follow a pointer with this added. */
#define STANDIN_DISTINCT_OFFSET (1ULL << 54)

/* The memory that holds a host or a device address, or NULL. @byte is the address for the CPU. */
struct standin_object *standin_memory_at(uint64_t address, char **byte);
bool standin_nvmap_refuses(size_t size);

#endif
