// SPDX-License-Identifier: MIT
/*
 * Follows the program's NVTX ranges. Each copy of NVTX in it loads the library that TOOL_VARIABLE
 * names, and lets that fill in a table of calls. If the variable named another tool before, that one
 * fills the table first, and gets every call after us.
 *
 * A push and its pop are one thread's. A range with a start and an end is the whole process's.
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "origin.h"

#define TOOL_VARIABLE "NVTX_INJECTION64_PATH"
#define MAX_OPEN_RANGES 1024 /* in a thread, and in the process */
#define KEY_SLOTS (2 * (size_t)MAX_RANGE_NAMES)
#define STRING_BUCKETS 256
#define NO_TRACKING (-2) /* what a push or a pop gives if no tool counts the depth */

enum message_type {
	MESSAGE_ASCII = 1,
	MESSAGE_WIDE,
	MESSAGE_REGISTERED,
};

struct attributes {
	uint16_t version, size;
	uint32_t category, color[2], payload_type[2];
	uint64_t payload;
	int32_t message_type;
	const void *message;
};

struct range {
	struct range *outer;
	const void *domain, *thread;
	uint64_t id; /* from a start */
	uint64_t start_ns, hash;
	char name[];
};

struct range_stack {
	struct range *top;
	size_t depth; /* may be past the limit, where ranges are only counted */
};

struct string {
	struct string *next;
	const void *handle;
	char text[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static __thread struct range_stack pushed __attribute__((tls_model("initial-exec")));
static struct range_stack started;
static struct string *strings[STRING_BUCKETS], *domains;
static struct known_name {
	uint64_t hash;
	gpu_range_t key;
} * known;
static size_t known_count;
static bool is_installed, has_forgotten;

/* Member, NVTX's module and number for it, result, parameters. */
#define NVTX_CALLS(X)                                                              \
	X(start_ex, 1, 4, uint64_t, (const struct attributes *))                   \
	X(start_a, 1, 5, uint64_t, (const char *))                                 \
	X(start_w, 1, 6, uint64_t, (const wchar_t *))                              \
	X(end, 1, 7, void, (uint64_t))                                             \
	X(push_ex, 1, 8, int, (const struct attributes *))                         \
	X(push_a, 1, 9, int, (const char *))                                       \
	X(push_w, 1, 10, int, (const wchar_t *))                                   \
	X(pop, 1, 11, int, (void))                                                 \
	X(domain_start, 5, 2, uint64_t, (const void *, const struct attributes *)) \
	X(domain_end, 5, 3, void, (const void *, uint64_t))                        \
	X(domain_push, 5, 4, int, (const void *, const struct attributes *))       \
	X(domain_pop, 5, 5, int, (const void *))                                   \
	X(register_a, 5, 10, const void *, (const void *, const char *))           \
	X(register_w, 5, 11, const void *, (const void *, const wchar_t *))        \
	X(create_a, 5, 12, const void *, (const char *))                           \
	X(create_w, 5, 13, const void *, (const wchar_t *))

/* The other tool's. */
static struct {
#define X(member, module, number, result, params) result(*member) params;
	NVTX_CALLS(X)
#undef X
} next;

static void reset_lock(void)
{
	pthread_mutex_init(&lock, NULL);
}

/* In each process anew, for a profiler between gpumap and the program sets the variable too. */
static __attribute__((constructor)) void install(void)
{
	const char *tool = getenv(TOOL_VARIABLE);
	Dl_info self;

	pthread_atfork(NULL, NULL, reset_lock);
	if (!getenv(NVTX_VARIABLE) || !dladdr(&lock, &self))
		return;
	if (tool && strcmp(tool, self.dli_fname) != 0)
		setenv(NVTX_VARIABLE, tool, 1);
	is_installed = !setenv(TOOL_VARIABLE, self.dli_fname, 1);
}

char *put_utf8(char *at, const char *end, uint32_t character)
{
	int more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);

	if (end - at <= more + 1)
		return at;
	*at++ = (char)(more ? 0xff80 >> more | character >> 6 * more : character);
	while (more--)
		*at++ = (char)(0x80 | (character >> 6 * more & 0x3f));
	return at;
}

static const char *narrow(const wchar_t *wide, char buffer[MAX_NAME])
{
	char *at = buffer;

	for (size_t i = 0; wide && wide[i] && i < MAX_NAME; i++)
		at = put_utf8(at, buffer + MAX_NAME, wide[i]);
	*at = 0;
	return buffer;
}

#define NARROW(wide) narrow(wide, (char[MAX_NAME]){ 0 })

static struct string **bucket_of(const void *handle)
{
	return &strings[mix(0, (uintptr_t)handle) % STRING_BUCKETS];
}

static const char *message_of(const struct attributes *attributes, char buffer[MAX_NAME])
{
	int type = attributes && attributes->size >= sizeof(*attributes) ?
			   attributes->message_type :
			   0;

	if (type == MESSAGE_WIDE)
		return narrow(attributes->message, buffer);
	if (type != MESSAGE_REGISTERED)
		return type == MESSAGE_ASCII ? attributes->message : NULL;
	for (const struct string *string =
		     __atomic_load_n(bucket_of(attributes->message), __ATOMIC_ACQUIRE);
	     string; string = string->next)
		if (string->handle == attributes->message)
			return string->text;
	return NULL;
}

static uint64_t hash_of_name(const char *name)
{
	uint64_t hash = 1;

	while (*name)
		hash = mix(hash, (unsigned char)*name++);
	return hash;
}

/* Called locked. */
static struct known_name *slot_of(uint64_t hash)
{
	size_t i = hash % KEY_SLOTS;

	while (known[i].key && known[i].hash != hash)
		i = (i + 1) % KEY_SLOTS;
	return &known[i];
}

/* Called locked. */
static gpu_range_t key_of(const struct range *range)
{
	struct known_name *slot;

	if (known_count > MAX_RANGE_NAMES) {
		memset(known, 0, KEY_SLOTS * sizeof(*known));
		known_count = 0;
	}
	known = known ?: calloc(KEY_SLOTS, sizeof(*known));
	if (!known)
		return 0;
	slot = slot_of(range->hash);
	if (!slot->key) {
		slot->hash = range->hash;
		slot->key = key_from_runner(REQUEST_RANGE, range->name, strlen(range->name) + 1);
		known_count += !!slot->key;
	}
	return slot->key;
}

void ranges_forget(void)
{
	pthread_mutex_lock(&lock);
	free(known);
	known = NULL;
	known_count = 0;
	pthread_mutex_unlock(&lock);
}

static void tell_once(bool *told, const char *text)
{
	if (!__atomic_load_n(told, __ATOMIC_RELAXED) &&
	    !__atomic_exchange_n(told, true, __ATOMIC_RELAXED))
		report(PROBLEM_INEXACT, "%s", text);
}

/* Of the thread's own, the one that began last. If it has none, the last that any has started. */
gpu_range_t range_here(void)
{
	static bool told_lost, told_deep;
	const struct range *range = pushed.top, *own;
	gpu_range_t key;

	if (!is_installed)
		tell_once(
			&told_lost,
			"a process's NVTX ranges are missed, for its environment lacks " NVTX_VARIABLE);
	if (pushed.depth > MAX_OPEN_RANGES || __atomic_load_n(&has_forgotten, __ATOMIC_RELAXED))
		tell_once(&told_deep, "over 1024 NVTX ranges are open at once, so some are missed");
	if (!range && !__atomic_load_n(&started.top, __ATOMIC_RELAXED))
		return 0;
	pthread_mutex_lock(&lock);
	for (own = started.top; own && own->thread != &pushed;)
		own = own->outer;
	if (own && (!range || own->start_ns > range->start_ns))
		range = own;
	range = range ?: started.top;
	key = range ? key_of(range) : 0;
	pthread_mutex_unlock(&lock);
	return key;
}

static struct range *new_range(const void *domain, const char *name, uint64_t id)
{
	size_t length = name ? strnlen(name, MAX_NAME - 1) : 0;
	struct range *range = malloc(sizeof(*range) + length + 1);

	if (!range)
		return NULL;
	*range = (struct range){ NULL, domain, &pushed, id, gpumap_clock_ns(), 0 };
	*(char *)mempcpy(range->name, name ?: "", length) = 0;
	range->hash = hash_of_name(range->name);
	return range;
}

static void close_range(struct range *range)
{
	uint64_t now = range && call_start(GPU_RANGE) ? call_end(0) : 0;

	if (now) {
		struct journal_entry entry = { JOURNAL_CALL, .queued_ns = range->start_ns,
					       .origin = origin_here(NULL, GPU_RANGE),
					       .call = { GPU_RANGE, .ns = now - range->start_ns } };

		pthread_mutex_lock(&lock);
		entry.origin.range = runner_wants() & WANTS_RANGES ? key_of(range) : 0;
		pthread_mutex_unlock(&lock);
		journal_write(&entry);
		call_leave();
	}
	free(range);
}

/* Passes on @result. */
static int push(const void *domain, const char *name, int result)
{
	struct range *range = pushed.depth++ < MAX_OPEN_RANGES ? new_range(domain, name, 0) : NULL;

	if (range) {
		range->outer = pushed.top;
		pushed.top = range;
	}
	return result;
}

static struct range *take_out(struct range_stack *stack, const void *domain, uint64_t id)
{
	struct range **link = &stack->top, *range;

	while ((range = *link) && (range->domain != domain || range->id != id))
		link = &range->outer;
	if (!range)
		return NULL;
	__atomic_store_n(link, range->outer, __ATOMIC_RELAXED);
	stack->depth--;
	return range;
}

static int pop(const void *domain, int result)
{
	if (pushed.depth > MAX_OPEN_RANGES)
		pushed.depth--;
	else
		close_range(take_out(&pushed, domain, 0));
	return result;
}

/* @id is the other tool's, or 0. Past the limit, the oldest range is forgotten. */
static uint64_t start(const char *name, uint64_t id)
{
	static uint64_t ids;
	struct range *range, *oldest;

	id = id ?: __atomic_add_fetch(&ids, 1, __ATOMIC_RELAXED);
	range = new_range(NULL, name, id);
	if (!range)
		return id;
	pthread_mutex_lock(&lock);
	range->outer = started.top;
	__atomic_store_n(&started.top, range, __ATOMIC_RELAXED);
	if (++started.depth > MAX_OPEN_RANGES) {
		for (oldest = range; oldest->outer;)
			oldest = oldest->outer;
		free(take_out(&started, NULL, oldest->id));
		__atomic_store_n(&has_forgotten, true, __ATOMIC_RELAXED);
	}
	pthread_mutex_unlock(&lock);
	return id;
}

static void end(uint64_t id)
{
	struct range *range;

	pthread_mutex_lock(&lock);
	range = take_out(&started, NULL, id);
	pthread_mutex_unlock(&lock);
	close_range(range);
}

/* Gives @handle if there is one, and otherwise its own. Like NVTX's handles, these are never freed. */
static const void *keep_string(const char *text, const void *handle, bool is_domain)
{
	size_t length = text ? strnlen(text, MAX_NAME - 1) : 0;
	struct string *string = malloc(sizeof(*string) + length + 1), **list, *same;

	if (!string)
		return handle;
	*(char *)mempcpy(string->text, text ?: "", length) = 0;
	string->handle = handle ?: string;
	list = is_domain ? &domains : bucket_of(string->handle);
	pthread_mutex_lock(&lock);
	for (same = *list; same && strcmp(same->text, string->text) != 0;)
		same = same->next;
	if (same && (!handle || same->handle == handle)) {
		free(string);
		string = same;
	} else {
		string->next = *list;
		__atomic_store_n(list, string, __ATOMIC_RELEASE);
	}
	pthread_mutex_unlock(&lock);
	return string->handle;
}

#define NEXT(member, otherwise, ...) (next.member ? next.member(__VA_ARGS__) : (otherwise))

static uint64_t on_start_ex(const struct attributes *attributes)
{
	char buffer[MAX_NAME];

	return start(message_of(attributes, buffer), NEXT(start_ex, 0, attributes));
}

static uint64_t on_start_a(const char *name)
{
	return start(name, NEXT(start_a, 0, name));
}

static uint64_t on_start_w(const wchar_t *name)
{
	return start(NARROW(name), NEXT(start_w, 0, name));
}

static uint64_t on_domain_start(const void *domain, const struct attributes *attributes)
{
	char buffer[MAX_NAME];

	return start(message_of(attributes, buffer), NEXT(domain_start, 0, domain, attributes));
}

static void on_end(uint64_t id)
{
	end(id);
	NEXT(end, (void)0, id);
}

static void on_domain_end(const void *domain, uint64_t id)
{
	end(id);
	NEXT(domain_end, (void)0, domain, id);
}

static int on_push_ex(const struct attributes *attributes)
{
	char buffer[MAX_NAME];

	return push(NULL, message_of(attributes, buffer), NEXT(push_ex, NO_TRACKING, attributes));
}

static int on_push_a(const char *name)
{
	return push(NULL, name, NEXT(push_a, NO_TRACKING, name));
}

static int on_push_w(const wchar_t *name)
{
	return push(NULL, NARROW(name), NEXT(push_w, NO_TRACKING, name));
}

static int on_domain_push(const void *domain, const struct attributes *attributes)
{
	char buffer[MAX_NAME];

	return push(domain, message_of(attributes, buffer),
		    NEXT(domain_push, NO_TRACKING, domain, attributes));
}

static int on_pop(void)
{
	return pop(NULL, next.pop ? next.pop() : NO_TRACKING);
}

static int on_domain_pop(const void *domain)
{
	return pop(domain, NEXT(domain_pop, NO_TRACKING, domain));
}

static const void *on_register_a(const void *domain, const char *text)
{
	return keep_string(text, NEXT(register_a, NULL, domain, text), false);
}

static const void *on_register_w(const void *domain, const wchar_t *text)
{
	return keep_string(NARROW(text), NEXT(register_w, NULL, domain, text), false);
}

/* The other tool must get no domain that it has not made. */
static const void *on_create_a(const char *name)
{
	return next.create_a ? next.create_a(name) : keep_string(name, NULL, true);
}

static const void *on_create_w(const wchar_t *name)
{
	return next.create_w ? next.create_w(name) : keep_string(NARROW(name), NULL, true);
}

typedef const void *(*export_fn)(uint32_t table);

struct callbacks {
	size_t size;
	int (*function_table)(int module, void ****table, unsigned int *count);
};

/* Where the calling copy of NVTX keeps one of its calls, or NULL. */
static void **place_of(export_fn get, int module, unsigned int number)
{
	const struct callbacks *callbacks = get(1);
	unsigned int count = 0;
	void ***table;

	return callbacks && callbacks->function_table(module, &table, &count) && number < count ?
		       table[number] :
		       NULL;
}

static void start_other_tool(export_fn get)
{
	const char *path = getenv(NVTX_VARIABLE);
	void *tool = path && *path ? dlopen(path, RTLD_LAZY) : NULL;
	int (*initialize)(export_fn) = tool ? real_dlsym(tool, "InitializeInjectionNvtx2") : NULL;
	__typeof__(next) before;
	void **place;

	if (!initialize)
		return;
#define X(member, module, number, result, params) \
	before.member = (place = place_of(get, module, number)) ? *place : NULL;
	NVTX_CALLS(X)
#undef X
	if (!initialize(get))
		return;
#define X(member, module, number, result, params)                               \
	if ((place = place_of(get, module, number)) && *place != before.member) \
		next.member = *place;
	NVTX_CALLS(X)
#undef X
}

EXPORT int InitializeInjectionNvtx2(export_fn get);

int InitializeInjectionNvtx2(export_fn get)
{
	void **place;

	start_other_tool(get);
#define X(member, module, number, result, params)    \
	if ((place = place_of(get, module, number))) \
		*place = on_##member;
	NVTX_CALLS(X)
#undef X
	return 1;
}
