// SPDX-License-Identifier: MIT
/*
 * The calling thread's stack, as a key. libgcc unwinds it by the tables that C++ exceptions use, so it
 * needs no frame pointers. That takes far longer than a launch, and is done once for each stack: a
 * memo keeps where the return addresses lay. If the stack pointer is the same later, and each of those
 * words still holds its address, unwinding would give the same frames.
 */
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <unwind.h>

#include "origin.h"

#define BUCKETS 8192
#define MOST_MEMO_BYTES (32 << 20)
#define MOST_SLOTS (2 * MAX_STACK_DEPTH)
/* On arm64 the bits above may hold a signature. */
#define ADDRESS_MASK ((1ULL << 48) - 1)

struct slot {
	uint32_t index; /* in words from the memo's @base */
	uintptr_t word;
} __attribute__((packed));

struct memo {
	struct memo *next;
	const uintptr_t *base;
	uint64_t hash;
	gpu_stack_t key;
	size_t count;
	struct slot slots[];
};

struct unwinding {
	const uintptr_t *base, *last_top;
	enum frame_kind end; /* FRAME_NATIVE if it got to the outermost frame */
	bool has_all_slots;
	size_t depth, slot_count;
	struct {
		uintptr_t address;
		bool runs_python;
	} frames[MAX_STACK_DEPTH];
	struct slot slots[MOST_SLOTS];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct memo **buckets;
static size_t memo_bytes;

static void reset_lock(void)
{
	pthread_mutex_init(&lock, NULL);
	buckets = NULL;
	memo_bytes = 0;
}

static __attribute__((constructor)) void watch_forks(void)
{
	pthread_atfork(NULL, NULL, reset_lock);
}

/* Called locked. */
static void drop_memos(void)
{
	for (size_t i = 0; buckets && i < BUCKETS; i++)
		for (struct memo *memo; (memo = buckets[i]); free(memo))
			buckets[i] = memo->next;
	free(buckets);
	buckets = NULL;
	memo_bytes = 0;
}

void stacks_forget(void)
{
	pthread_mutex_lock(&lock);
	drop_memos();
	pthread_mutex_unlock(&lock);
}

/* x86-64 has the address in the frame's top word. On arm64 any word that has it may be the one. */
static __attribute__((no_sanitize("address"))) void
note_slots(struct unwinding *u, const uintptr_t *top, uintptr_t address)
{
	size_t before = u->slot_count;

	for (const uintptr_t *word = top - 1; word >= u->last_top && top - u->base <= UINT32_MAX;
	     word--) {
		if ((*word & ADDRESS_MASK) != address)
			continue;
		u->has_all_slots &= u->slot_count < MOST_SLOTS;
		if (u->has_all_slots)
			u->slots[u->slot_count++] = (struct slot){ word - u->base, *word };
		if (word == top - 1)
			break;
	}
	u->has_all_slots &= u->slot_count > before;
	u->last_top = top;
}

static _Unwind_Reason_Code take_frame(struct _Unwind_Context *context, void *arg)
{
	const uintptr_t *top = (const uintptr_t *)_Unwind_GetCFA(context);
	int interrupted = 0;
	uintptr_t address = _Unwind_GetIPInfo(context, &interrupted);
	struct unwinding *u = arg;

	if (!address || u->depth == MAX_STACK_DEPTH) {
		u->end = address ? FRAME_TOO_DEEP : FRAME_NATIVE;
		return _URC_END_OF_STACK;
	}
	/* A signal's handler may have a stack of its own. */
	u->has_all_slots &= !interrupted;
	if (top <= u->base)
		return _URC_NO_REASON;
	if (u->has_all_slots)
		note_slots(u, top, address);
	/* One byte back is in the call, and so on its line. */
	u->frames[u->depth].address = address - !interrupted;
	u->frames[u->depth++].runs_python = python_runs_in(_Unwind_GetRegionStart(context));
	return _URC_NO_REASON;
}

struct file_place {
	uintptr_t address;
	const char *path;
	bool is_ours;
};

static bool file_has(const struct dl_phdr_info *file, uintptr_t address)
{
	for (size_t i = 0; i < file->dlpi_phnum; i++)
		if (file->dlpi_phdr[i].p_type == PT_LOAD &&
		    address - file->dlpi_addr - file->dlpi_phdr[i].p_vaddr <
			    file->dlpi_phdr[i].p_memsz)
			return true;
	return false;
}

/* dladdr() would also search the file's symbols, of which PyTorch has a great many. */
static int look_in_file(struct dl_phdr_info *file, size_t size, void *arg)
{
	struct file_place *place = arg;

	(void)size;
	if (!file_has(file, place->address))
		return 0;
	*place = (struct file_place){ place->address - file->dlpi_addr, file->dlpi_name,
				      file_has(file, (uintptr_t)stack_here) };
	return 1;
}

void frame_put(FILE *out, enum frame_kind kind, uint64_t place, const char *file,
	       const char *function)
{
	fwrite(&(struct frame_header){ kind, place }, sizeof(struct frame_header), 1, out);
	fprintf(out, "%s%c%s%c", file, 0, function, 0);
}

static void describe(const struct unwinding *u, FILE *out)
{
	char *program = realpath("/proc/self/exe", NULL);

	for (size_t i = 0; i < u->depth; i++) {
		struct file_place place = { .address = u->frames[i].address };

		dl_iterate_phdr(look_in_file, &place);
		if (place.path && !*place.path)
			place.path = program;
		if (!place.is_ours)
			frame_put(out, u->frames[i].runs_python ? FRAME_INTERPRETER : FRAME_NATIVE,
				  place.address, place.path ?: "", "");
	}
	if (u->end != FRAME_NATIVE)
		frame_put(out, u->end, 0, "", "");
	python_describe(out);
	free(program);
}

static void remember(const struct unwinding *u, uint64_t hash, gpu_stack_t key)
{
	size_t size = sizeof(struct memo) + u->slot_count * sizeof(struct slot);
	struct memo *memo;

	pthread_mutex_lock(&lock);
	if (memo_bytes > MOST_MEMO_BYTES)
		drop_memos();
	buckets = buckets ?: calloc(BUCKETS, sizeof(struct memo *));
	memo = buckets ? malloc(size) : NULL;
	if (memo) {
		*memo = (struct memo){ buckets[hash % BUCKETS], u->base, hash, key, u->slot_count };
		memcpy(memo->slots, u->slots, u->slot_count * sizeof(struct slot));
		buckets[hash % BUCKETS] = memo;
		memo_bytes += size;
	}
	pthread_mutex_unlock(&lock);
}

static __attribute__((noinline)) gpu_stack_t learn(const uintptr_t *base, uint64_t hash)
{
	struct unwinding *u = malloc(sizeof(*u));
	gpu_stack_t key = 0;
	char *text = NULL;
	size_t size;
	FILE *out = u ? open_memstream(&text, &size) : NULL;

	if (out) {
		*u = (struct unwinding){ base, base, FRAME_UNREADABLE, .has_all_slots = true };
		python_find();
		_Unwind_Backtrace(take_frame, u);
		describe(u, out);
		if (!fclose(out))
			key = key_from_runner(REQUEST_STACK, text, size);
		if (key && u->has_all_slots)
			remember(u, hash, key);
	}
	free(text);
	free(u);
	return key;
}

/*
 * Called locked. Memos are a tree: one that does not hold leads to the next by the first word that
 * differs. So only frames that are there are read. Leaves *@hash as that of a new memo, if none holds.
 */
static __attribute__((no_sanitize("address"))) gpu_stack_t recall(const uintptr_t *base,
								  uint64_t *hash)
{
	for (;;) {
		const struct memo *memo = buckets ? buckets[*hash % BUCKETS] : NULL;
		size_t i = 0;

		while (memo && (memo->hash != *hash || memo->base != base))
			memo = memo->next;
		if (!memo)
			return 0;
		while (i < memo->count && base[memo->slots[i].index] == memo->slots[i].word)
			i++;
		if (i == memo->count)
			return memo->key;
		*hash = mix(*hash + i + 1, base[memo->slots[i].index]);
	}
}

__attribute__((noinline)) gpu_stack_t stack_here(uint64_t callee)
{
	const uintptr_t *base = __builtin_frame_address(0);
	uint64_t hash = mix(mix(python_hash(), callee), (uintptr_t)base);
	/* The call below must not become a jump, which would leave @base under the stack pointer. */
	volatile gpu_stack_t key;

	pthread_mutex_lock(&lock);
	key = recall(base, &hash);
	pthread_mutex_unlock(&lock);
	if (!key)
		key = learn(base, hash);
	return key;
}
