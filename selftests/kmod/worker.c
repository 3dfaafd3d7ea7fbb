// SPDX-License-Identifier: MIT
/*
 * One process of the stress test.
 *
 * A new buffer must be all zero, and is then filled with a word made from its id. Every later
 * look, through a mapping or a pin, must find that word. Pins also write it again, as a late
 * driver would. So a range that is zeroed or given out too early is noticed from both sides.
 */
#include "worker.h"

#include <signal.h>
#include <stdarg.h>
#include <sys/prctl.h>

#include "tools/bench/pool_random.h"

#define SLOTS 6
#define LOOK_MAX (128 * KIB)

/* A slot is empty while its size is 0. */
struct hold {
	size_t size;
	uint64_t word;
	bool writable;
	bool dmabuf;
	int handle; /* an fd or a pin */
	char *addr;
};

static struct hold files[SLOTS], maps[SLOTS], pins[SLOTS];
static struct arena *arena;
static uint64_t rng;
static int driver, own_index;

static void __attribute__((noreturn, format(printf, 1, 2))) fail(const char *format, ...)
{
	va_list args;

	/* First, in case a SIGKILL is on its way. */
	arena->failed = true;
	va_start(args, format);
	dprintf(STDOUT_FILENO, "# worker %d (errno %d): ", own_index, errno);
	vdprintf(STDOUT_FILENO, format, args);
	dprintf(STDOUT_FILENO, "\n");
	va_end(args);
	_exit(1);
}

#define MUST(condition) ((condition) ? (void)0 : fail("line %d: %s", __LINE__, #condition))

static size_t below(size_t limit)
{
	return random_below(&rng, limit);
}

static uint64_t word_of(uint64_t id)
{
	return random_next(&id) | 0x0101010101010101;
}

static void expect_words(const void *data, size_t size, uint64_t word, const char *where)
{
	const uint64_t *words = data;

	for (size_t i = 0; i < size / sizeof(word); i++)
		if (words[i] != word)
			fail("%s holds %#llx and not %#llx", where, (unsigned long long)words[i],
			     (unsigned long long)word);
}

/* Returns a slot that is in use, or NULL. */
static struct hold *any(struct hold *slots)
{
	size_t first = below(SLOTS);

	for (size_t i = 0; i < SLOTS; i++)
		if (slots[(first + i) % SLOTS].size)
			return &slots[(first + i) % SLOTS];
	return NULL;
}

/* Narrows @hold to some of its pages. Returns their offset. */
static size_t narrow(struct hold *hold, size_t limit)
{
	size_t offset = below(hold->size / PAGE) * PAGE, room = hold->size - offset;

	hold->size = (1 + below((room < limit ? room : limit) / PAGE)) * PAGE;
	if (hold->addr)
		hold->addr += offset;
	return offset;
}

static void look_at_map(struct hold map)
{
	if (map.size > LOOK_MAX)
		narrow(&map, LOOK_MAX);
	expect_words(map.addr, map.size, map.word, "a mapping");
}

static void look_at_pin(struct hold pin)
{
	static uint64_t words[LOOK_MAX / sizeof(uint64_t)];

	MUST(!driver_read(driver, pin.handle, 0, words, pin.size));
	expect_words(words, pin.size, pin.word, "a pin");
	MUST(!driver_write(driver, pin.handle, 0, words, pin.size));
}

static bool drop(struct hold *slots, struct hold *hold)
{
	if (!hold || !hold->size)
		return false;

	if (slots == files) {
		MUST(!close(hold->handle));
	} else if (slots == maps) {
		look_at_map(*hold);
		MUST(!munmap(hold->addr, hold->size));
	} else {
		look_at_pin(*hold);
		MUST(!driver_unpin(driver, hold->handle));
	}
	hold->size = 0;
	return true;
}

/* Takes the place of whatever is in a random slot. */
static bool keep(struct hold *slots, struct hold hold)
{
	struct hold *slot = &slots[below(SLOTS)];

	drop(slots, slot);
	*slot = hold;
	return true;
}

static bool keep_fd(int fd)
{
	struct gpumap_ioc_query query = buffer_query(fd);

	return keep(files, (struct hold){ .size = query.size,
					  .word = word_of(query.id),
					  .writable = !(query.flags & GPUMAP_QUERY_READ_ONLY),
					  .handle = fd });
}

static bool op_allocate(void)
{
	size_t size = 1 + below(below(32) ? 128 * KIB : 12 * MIB);
	int fd = below(2) ? buffer_open() : buffer_new_with(size, PAGE << below(6), "stress");
	uint64_t *words = fd < 0 ? NULL : buffer_map(fd, size), word;
	int err = fd < 0 ? -fd : errno;

	if (!words) {
		MUST(err == ENOSPC || err == ERANGE || err == EDQUOT);
		arena->refused++;
		return fd < 0 || !close(fd);
	}

	size = buffer_query(fd).size;
	word = word_of(buffer_query(fd).id);
	expect_words(words, size, 0, "a new buffer");
	for (size_t i = 0; i < size / sizeof(word); i++)
		words[i] = word;
	keep(maps, (struct hold){ size, word, .writable = true, .addr = (char *)words });
	return keep_fd(fd);
}

static bool op_close(void)
{
	return drop(files, any(files));
}

static bool op_map(void)
{
	struct hold *file = any(files), map;
	size_t offset;

	if (!file)
		return false;
	map = *file;
	offset = narrow(&map, SIZE_MAX);
	map.addr = mmap(NULL, map.size, PROT_READ | (map.writable ? PROT_WRITE : 0), MAP_SHARED,
			file->handle, (off_t)offset);
	MUST(map.addr != MAP_FAILED);
	look_at_map(map);
	return keep(maps, map);
}

static bool op_unmap(void)
{
	return drop(maps, any(maps));
}

/* Cuts a hole, and keeps what is left on both sides. */
static bool op_unmap_part(void)
{
	struct hold *head = any(maps), hole, tail;

	if (!head || head->size == PAGE)
		return false;
	hole = tail = *head;
	head->size = narrow(&hole, head->size - PAGE);
	tail.addr = hole.addr + hole.size;
	tail.size -= head->size + hole.size;
	MUST(!munmap(hole.addr, hole.size));
	return !tail.size || keep(maps, tail);
}

/* Moves a mapping and perhaps shrinks it. Growing must fail. */
static bool op_mremap(void)
{
	struct hold *map = any(maps);
	size_t size;
	char *to;

	if (!map)
		return false;
	MUST(mremap(map->addr, map->size, map->size + PAGE, MREMAP_MAYMOVE) == MAP_FAILED);

	size = (1 + below(map->size / PAGE)) * PAGE;
	to = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	MUST(mremap(map->addr, map->size, size, MREMAP_MAYMOVE | MREMAP_FIXED, to) == to);
	map->addr = to;
	map->size = size;
	look_at_map(*map);
	return true;
}

static bool op_madvise(void)
{
	static const int advice[] = { MADV_DONTNEED, MADV_DONTNEED, MADV_WILLNEED, MADV_PAGEOUT,
				      MADV_COLD,     MADV_FREE,	    MADV_REMOVE };
	struct hold *map = any(maps), part;
	int choice = advice[below(sizeof(advice) / sizeof(advice[0]))];

	if (!map)
		return false;
	part = *map;
	narrow(&part, SIZE_MAX);
	/* The others may be refused, as long as the data stays. */
	MUST(!madvise(part.addr, part.size, choice) || choice != MADV_DONTNEED);
	look_at_map(part);
	return true;
}

/* The child inherits every hold, and looks after the parent has dropped its own mapping. */
static bool op_fork(void)
{
	struct hold *map = any(maps);
	int status;
	pid_t child;

	if (!map)
		return false;
	child = fork();
	MUST(child >= 0);
	if (!child) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		look_at_map(*map);
		_exit(0);
	}
	drop(maps, map);
	if (below(2))
		kill(child, SIGKILL);
	status = exit_status(child);
	MUST(!status || status == 128 + SIGKILL);
	return true;
}

static bool op_pass(void)
{
	struct hold *file = any(files);
	int fd, err;

	if (!file || file->dmabuf)
		return false;
	fd = buffer_share(file->handle, file->writable && below(2) ? 0 : GPUMAP_SHARE_READ_ONLY);
	MUST(fd >= 0);
	err = send_fd(arena->post[0], fd);
	MUST(!err || err == -EAGAIN);
	close(fd);
	return !err;
}

static bool op_receive(void)
{
	int fd = receive_fd(arena->post[1]);

	MUST(fd >= 0 || fd == -EAGAIN);
	return fd >= 0 && keep_fd(fd);
}

static bool op_pin(void)
{
	struct hold *map = any(maps), pin;

	if (!map)
		return false;
	pin = *map;
	narrow(&pin, LOOK_MAX);
	pin.handle = driver_pin(driver, pin.addr, pin.size, (int)below(GPUMAP_TEST_PIN_METHODS));
	MUST(pin.writable ? pin.handle > 0 : pin.handle == -EFAULT);
	return !pin.writable || keep(pins, pin);
}

static bool op_unpin(void)
{
	return drop(pins, any(pins));
}

static bool op_export(void)
{
	struct hold *file = any(files), export;

	if (!file || file->dmabuf)
		return false;
	export = *file;
	export.dmabuf = true;
	export.handle = buffer_export(file->handle);
	MUST(export.writable ? export.handle >= 0 : export.handle == -EACCES);
	return !export.writable || keep(files, export);
}

static bool op_list(void)
{
	struct gpumap_ioc_next next = { 0 };
	int fd = buffer_open(), ret;
	bool waits = false;

	while (!(ret = call(fd, GPUMAP_IOC_NEXT, &next))) {
		MUST(next.uid == geteuid() || !next.label[0]);
		waits |= next.state == GPUMAP_STATE_WAITING;
	}
	MUST(ret == -ENOENT);
	arena->saw_waiting += waits;
	return !close(fd);
}

static bool op_kill(void)
{
	pid_t victim = arena->pids[(own_index + 1 + below(WORKERS - 1)) % WORKERS];

	return victim && !kill(victim, SIGKILL);
}

/* An operation returns false, and is not counted, if it had nothing to work on. */
static const struct {
	const char *name;
	bool (*run)(void);
	size_t weight;
} ops[] = {
	{ "allocate", op_allocate, 16 },
	{ "close", op_close, 6 },
	{ "map", op_map, 10 },
	{ "unmap", op_unmap, 5 },
	{ "unmap-part", op_unmap_part, 8 },
	{ "mremap", op_mremap, 8 },
	{ "madvise", op_madvise, 8 },
	{ "fork", op_fork, 2 },
	{ "pass", op_pass, 6 },
	{ "receive", op_receive, 8 },
	{ "pin", op_pin, 10 },
	{ "unpin", op_unpin, 4 },
	{ "export", op_export, 6 },
	{ "list", op_list, 2 },
	{ "SIGKILL", op_kill, 1 },
};

#define OPS ((int)(sizeof(ops) / sizeof(ops[0])))
_Static_assert(OPS <= MAX_OPS, "the arena needs a counter for each operation");

const char *worker_op_name(int op)
{
	return op < OPS ? ops[op].name : NULL;
}

static int draw_op(void)
{
	size_t ticket = 0;
	int op;

	for (op = 0; op < OPS; op++)
		ticket += ops[op].weight;
	ticket = below(ticket);
	for (op = 0; ticket >= ops[op].weight; op++)
		ticket -= ops[op].weight;
	return op;
}

/* Exits with all that it holds, which is for the kernel to clean up. */
int worker_run(struct arena *shared, int index, unsigned long seed)
{
	arena = shared;
	own_index = index;
	rng = seed;
	driver = driver_open();
	MUST(driver >= 0);

	while (arena->total < arena->goal && !arena->failed) {
		int op = draw_op();

		if (ops[op].run()) {
			arena->done[op]++;
			arena->total++;
		}
	}
	return 0;
}
