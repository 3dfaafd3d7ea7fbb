/* SPDX-License-Identifier: MIT */
/*
 * A probe object on its way to being run. The passes, one file each:
 *
 *	vet.c			refuse a damaged file
 *	object.c, code.c	read the ELF file: maps, programs, relocated instructions
 *	link.c			give each program one body, with its calls inlined
 *	fetch.c			find the atomic adds whose result is unused
 *	flow.c			work out what each register may hold at each instruction
 *	check.c			refuse what is certainly wrong, and see how maps and stacks are used
 *	plan.c			decide how large each map is, and where it lives
 *	site.c			go over a memory probe again, with what is known at one access
 *	interp.c or emit*.c	run it on the CPU, or translate it to PTX
 *
 * Safety does not rest on refusals. Beside its bits, each register carries the bounds of the object
 * that it points into, which no instruction can set or widen. An access is checked against them at
 * run time unless flow.c has proved it; a failed check stops that call of the probe.
 */
#ifndef BPF_OBJECT_H
#define BPF_OBJECT_H

#include <linux/bpf.h>

#include <gpumap/map_layout.h>
#include <gpumap/probe_context.h>
#include <gpumap/probe_layout.h>

#include "tools/util.h"

#define MAX_OBJECT_SIZE (256 << 20)
#define MAX_CODE_INSNS (1 << 20) /* in the file */
#define MAX_PROGRAM_INSNS 65536 /* in a program, once its calls are inlined */
#define MAX_OBJECT_INSNS (4 * MAX_PROGRAM_INSNS) /* in all programs, likewise */
#define MAX_CONSTANTS_SIZE (1 << 20) /* of a read-only section */
#define MAX_CALL_DEPTH 8
#define MAX_RECORDS 7 /* calls of bpf_ringbuf_reserve in a program */
#define MAX_KEY_SIZE 512
#define MAX_HASH_ENTRIES (1 << 28)

/* One call of a probe ends after this many backward jumps, or this long after its first. */
#ifndef MAX_LOOP_TURNS
#define MAX_LOOP_TURNS (1 << 20)
#endif
#define MAX_LOOP_NS 2000000000ULL
/* The clock is read after 1, 2, 4 and so on, and from then on at least this often. */
#define TURNS_PER_CLOCK 1024

/*
 * A program's private memory is frames: one for each depth of call, then one for its context, and
 * one for each record that it reserves. Those last two fill only a frame's top.
 */
#define MAX_FRAMES (MAX_CALL_DEPTH + 1 + MAX_RECORDS)
#define FRAME_SIZE 512
#define FRAME_SLOTS (FRAME_SIZE / 8)
#define CONTEXT_FLOOR (FRAME_SIZE - sizeof(struct gpu_ctx))
#define CONTEXT_WORDS (sizeof(struct gpu_ctx) / 8)

/*
 * Each call depth has its own r6 to r10, so an inlined call saves nothing. A stack slot can hold a
 * spilled pointer, so it is numbered as one more register.
 */
#define FRAME_REGS (5 + FRAME_SLOTS)
#define REG(number, frame) ((number) < BPF_REG_6 ? (number) : (number) + FRAME_REGS * (frame))
#define SLOT_REG(frame, offset) (REG(BPF_REG_10, frame) + 1 + (offset) / 8)
#define REG_COUNT(frames) (BPF_REG_6 + FRAME_REGS * (frames))

/* What a map's handle looks like to a probe. */
#define MAP_HANDLE(index) (0x6d61700000000000ULL + (index))
/* And a function that is passed to bpf_loop. */
#define CALLBACK_HANDLE(index) (0x666e000000000000ULL + (index))

#define PINNING_NOTE                                                      \
	"map `%s` is private to this run: gpumap ignores its `pinning`\n" \
	"other processes can reach it with `gpumap map`"

#define GPU_RINGBUF_MAP 1527

#ifndef BPF_MEMSX
#define BPF_MEMSX 0x80
#endif
#define OP_LOAD_IMM64 (BPF_LD | BPF_IMM | BPF_DW)
#define OP_CALL (BPF_JMP | BPF_CALL)
#define OP_EXIT (BPF_JMP | BPF_EXIT)
#define OP_JUMP (BPF_JMP | BPF_JA)

enum kind {
	KIND_UNSET = 1 << 0, /* never written; reads as zero */
	KIND_ZERO = 1 << 1,
	KIND_NUMBER = 1 << 2,
	KIND_STACK = 1 << 3,
	KIND_VALUE = 1 << 4, /* points into a map's value or a section of globals */
	KIND_HANDLE = 1 << 5,
	KIND_POINTERS = KIND_STACK | KIND_VALUE,
};

/* All that a register may hold at some instruction, over every path to it. */
struct fact {
	uint64_t bits; /* if known: the number, or the offset into the object pointed to */
	uint64_t maps; /* of a KIND_VALUE or a KIND_HANDLE */
	uint16_t frames; /* of a KIND_STACK */
	uint16_t floor; /* the highest of those frames' floors */
	uint16_t
		entry; /* at a site: 1 + the array's key or the hash's cell, if all lanes have the same */
	uint8_t kinds;
	bool known; /* but for KIND_UNSET and KIND_ZERO, which need no bits */
};

/* What a 64-bit immediate or a call refers to. */
enum reference {
	REF_NONE,
	REF_HANDLE, /* of the map @target */
	REF_VALUE, /* at offset @imm of the globals @target */
	REF_FUNCTION, /* at the instruction @target */
	REF_CALLBACK, /* the address of that; of a move, what its source must hold */
	REF_RECORD, /* a reservation, which the frame @target stands in for */
	REF_BROKEN, /* @problem says how; an error only if a GPU program gets there */
};

struct insn {
	uint8_t code;
	uint8_t ref; /* enum reference */
	uint16_t dst;
	uint16_t src;
	int16_t off;
	int64_t imm;
	uint32_t target; /* see enum reference; for a linked jump, where it goes */
	const char *problem;

	const char *file; /* NULL without line information */
	uint32_t line;
	uint32_t origin; /* its index in its section */
};

/* What holds just before a linked instruction. */
struct site {
	bool reached;
	bool is_target;
	union {
		struct {
			struct fact dst, src;
		};
		/*
		 * Of a helper. After those of an update or a vprintk, all that its data may hold; and
		 * after those of a lookup, its result.
		 */
		struct fact args[5];
	};
};

enum storage {
	STORAGE_NONE, /* the type is not supported */
	STORAGE_ARRAY,
	STORAGE_HASH,
	STORAGE_RING,
};

struct map_def {
	char *name;
	uint32_t declared_type;
	enum storage storage;
	bool per_thread;
	bool asks_pinning; /* in bpffs, which only Linux's own maps can be */
	uint32_t key_size;
	uint32_t value_size;
	uint32_t max_entries;
	uint32_t threads;
	uint32_t key_btf, value_btf; /* 0 if untyped */
	enum gpumap_map_access access;
	unsigned int uses; /* enum use */
	/* For a hash, whose values may have members that describe a key beside those that count. */
	uint64_t added; /* which of a value's first 64 four-byte parts are added to */
	bool adds_anywhere; /* and others may be */
	bool inserts_data; /* an update's value may be other than zeroes */
	uint64_t sources; /* the maps that such values come from */
	bool in_device; /* a context works on device memory, which is published by copy */
	bool combined; /* a warp's adds to one word are made as one */
	bool is_searched; /* a probe can tell whether it has a key, or can reset a value */
	bool has_sites; /* a memory probe calls gpu_map_entry() on it */
	struct cells *cells; /* of a hash, or NULL */
	uint32_t shards; /* of an array; warps add to different ones */
	uint32_t slots; /* of a hash, or a ring's units */
	bool whole_launches; /* of a ring: GPU_WHOLE_LAUNCHES */

	bool on_gpu, on_host; /* programs that run there use it, and so need a copy */
	bool counts_calls; /* a host probe is one of them */

	/* A section of globals is an array of one value. */
	size_t section;
	void *initial; /* NULL for zeroes */
	bool read_only;
};

enum use {
	USE_READ = 1 << 0,
	USE_WRITE = 1 << 1,
	USE_ADD32 = 1 << 2,
	USE_ADD64 = 1 << 3,
	USE_ATOMIC = 1 << 4, /* any other */
	USE_INSERT = 1 << 5, /* bpf_map_update_elem on a hash */
	USE_DELETE = 1 << 6,
	USE_CHANGES = USE_WRITE | USE_ADD32 | USE_ADD64 | USE_ATOMIC,
	USE_ATOMICS = USE_ADD32 | USE_ADD64 | USE_ATOMIC,
};

enum attach {
	ATTACH_NONE, /* no GPU program: @why_not says what it is */
	ATTACH_ENTRY,
	ATTACH_EXIT,
	ATTACH_MEMORY,
	ATTACH_LAUNCH, /* in a kernel of one thread, before the one that it names */
	ATTACH_LAUNCH_RETURN,
	ATTACH_KERNEL, /* in a later kernel of ours, for each one that has finished */
	ATTACH_HOST, /* in the runner, for the calls that it names */
	ATTACH_DIRECT, /* to no kernel; `gpumap exec` runs it */
};

/* Which threads a program fires in. */
enum once {
	ONCE_A_THREAD,
	ONCE_A_WARP,
	ONCE_A_BLOCK,
	ONCE_A_GRID,
};

struct frame_use {
	bool in_memory; /* some access has no fixed slot, so the slots cannot be registers */
	uint32_t lowest; /* offset in use, at a slot's start; FRAME_SIZE if there is none */
	uint32_t floor; /* the lowest offset that may be used */
	/* Of a record: the instruction that reserves it, its ring and its size. */
	uint32_t pc, ring, size;
};

struct program {
	const char *name;
	const char *section;
	enum attach attach;
	enum once once;
	bool is_after; /* of a memory probe: it follows the access */
	const char *targets; /* kernel names, with commas */
	const char *why_not;
	unsigned int calls; /* of a host probe: a bit for each enum gpu_call */
	bool on_host; /* the runner interprets it; planned */
	unsigned int source; /* which of the object's files it is from */

	vec(struct insn) insns;
	struct site *sites;
	unsigned int frames;
	unsigned int context_frame; /* those after it are records */
	struct frame_use frame[MAX_FRAMES];
	uint64_t context_words; /* a bit for each that it may use */
	uint64_t changed_words; /* and for each that it may write */
	uint32_t first_stop; /* its first row in gpumap_counters.stops */
};

/* A file that has been read before the last. Names and lines point into it. */
struct object_source {
	struct blob file;
	struct Elf *elf;
	struct bpf_object *bpf;
};

struct object {
	vec(struct map_def) maps;
	vec(struct program) programs;
	uint32_t stop_count;
	bool calls_host;
	bool reads_clock; /* the host's */
	bool reads_timer; /* the GPU's */
	bool unsafe; /* probes may change the target */

	struct blob file;
	struct Elf *elf;
	struct bpf_object *bpf;
	struct btf *btf; /* NULL without -g */

	/* Several probes can be one object. */
	vec(struct object_source) earlier;
	size_t first_map; /* of the last file's */
	struct btf *all_types; /* of them all, or NULL; once the object is checked, @btf is this */
};

/* Every instruction of an object, one for each 8 bytes, with relocations applied. */
struct code {
	vec(struct insn) insns;
	size_t *section_start; /* by ELF section index */
	size_t sections;
};

/* object.c. Reads, links and checks. The object is to be closed whatever the result. */
int object_open(struct object *obj, const char *path, bool unsafe);
/* The same in steps. This reads and links one more @file, and takes it over. @path is for messages. */
int object_add(struct object *obj, struct blob file, const char *path);
int object_finish(struct object *obj);
void object_close(struct object *obj);

/* vet.c */
int object_vet(const struct object *obj);
int object_damaged(const char *what);

/* code.c */
int code_read(struct object *obj, struct code *code);
int code_find(struct object *obj, const struct code *code, const char *function, size_t *entry);
void code_append(struct code *code, const struct bpf_insn *insns, size_t count);
void code_free(struct code *code);

/* link.c */
int program_link(struct program *prog, const struct code *code, size_t entry);
/* "hist.bpf.c:31", or the program's name and the instruction's index. To be freed. */
char *insn_place(const struct program *prog, const struct insn *insn);
/* gpumap_fail() for EINVAL, with that place in front. */
int insn_fail(const struct program *prog, const struct insn *insn, const char *fmt, ...)
	__printf(3, 4);

/* check.c. What went wrong when @insn stopped a probe for @why, and what to change. */
const char *insn_stop_reason(const struct insn *insn, enum gpumap_stop why);

/* fetch.c. The last step of linking. */
void program_drop_fetches(struct program *prog);

/* What is the same each time that a memory probe runs at one access. */
struct givens {
	struct gpu_ctx ctx;
	struct gpu_ctx mask; /* has all bits set in the members that are given */
	/* Returns the cell of @key in the hash @map, or -1. If it is NULL, no key has one. */
	int (*place)(void *arg, unsigned int map, const void *key);
	void *arg;
	struct tallies *tallies; /* NULL unless the access is in a loop that can have them */
};

/* flow.c. @givens may be NULL. */
int program_flow(const struct object *obj, struct program *prog, const struct givens *givens);
/* What an arithmetic instruction gives. */
struct fact alu_fact(const struct insn *insn, const struct site *site);

/* check.c. Takes an object whose programs are linked. */
int object_check(struct object *obj);

/* What the user asks of the maps. Zero is the default. */
struct plan {
	uint32_t threads; /* that a per-thread map has room for */
	uint32_t launch_threads; /* the default for that, if the launch is known */
	uint32_t ring_size; /* in bytes */
	bool direct; /* host maps are worked on in place, with each add as it comes */
};

/* plan.c. Takes a checked object, and must come before it is run or translated. */
void object_plan(struct object *obj, const struct plan *plan);
bool object_uses_device(const struct object *obj);

static inline bool program_uses_context(const struct program *prog)
{
	return prog->frame[prog->context_frame].lowest < FRAME_SIZE;
}

static inline bool object_has(const struct object *obj, enum attach attach)
{
	vec_for_each(prog, obj->programs)
		if (prog->attach == attach)
			return true;
	return false;
}

#define CONTEXT_BIT(member) (1ULL << offsetof(struct gpu_ctx, member) / 8)

/* Does a probe on a launch or a call read one of these @words of its context? */
static inline bool object_asks_for(const struct object *obj, uint64_t words)
{
	vec_for_each(prog, obj->programs)
		if (prog->attach >= ATTACH_LAUNCH && prog->attach <= ATTACH_HOST &&
		    prog->context_words & words)
			return true;
	return false;
}

static inline bool object_runs_on_host(const struct object *obj, enum attach attach)
{
	vec_for_each(prog, obj->programs)
		if (prog->attach == attach && prog->on_host)
			return true;
	return false;
}

/* Under `gpumap exec`, which has one kernel for all programs. */
static inline bool program_runs_last(const struct program *prog)
{
	return prog->attach == ATTACH_EXIT || prog->attach == ATTACH_LAUNCH_RETURN ||
	       prog->attach == ATTACH_KERNEL;
}

static inline enum gpumap_map_type array_type(const struct map_def *map)
{
	return map->per_thread ? GPUMAP_MAP_PER_THREAD_ARRAY : GPUMAP_MAP_ARRAY;
}

static inline uint64_t array_size(const struct map_def *map)
{
	return (uint64_t)map->max_entries * map->threads * map->value_size;
}

/* What a ring takes in one record. */
static inline uint32_t largest_record(const struct map_def *map)
{
	return map->declared_type == GPU_RINGBUF_MAP ? map->value_size : GPUMAP_RING_MAX_RECORD;
}

#endif
