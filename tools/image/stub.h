/* SPDX-License-Identifier: MIT */
/*
 * A stub is the machine code of the probes at a kernel's entry, or at its exits. It is compiled once,
 * as a kernel of its own, and copied into any number of others. So all that it knows about its host
 * comes from the top of the thread's stack, its home, which splice.c fills.
 */
#ifndef IMAGE_STUB_H
#define IMAGE_STUB_H

#include "cubin.h"
#include "sass.h"

/* The numbers of all stubs that did not fit in their instructions. */
struct literals {
	size_t size;
	char data[768];
};

/* No more registers than the first ever lower how many blocks an SM holds. */
#define STUB_REGISTERS 32
#define FEWEST_REGISTERS 24 /* that setmaxnreg can leave a warp */

enum stub_place {
	STUB_ENTRY,
	STUB_EXIT,
	STUB_PLACES,
};

/* It is kept like a word of the context: the time of a timed kernel's entry. */
#define START_WORD 63

struct stub_source {
	char *code; /* PTX, as for struct insert; NULL for none */
	uint64_t words; /* of struct gpu_ctx that it uses */
	bool every_lane; /* if not, it acts only in the first lane of a warp */
	uint64_t common_words; /* those that it uses beyond a block's first thread */
};

struct stub {
	struct stub_source source;

	/* Set by stubs_load(). */
	struct sass_code code; /* what it calls follows it, and all its addresses are relative */
	size_t start; /* the instructions before this one are left out */
	uint32_t registers, stack;
	uint64_t uniform_registers; /* that it may write */
	unsigned int uniform_predicates, barriers;
	vec(Elf64_Rela) relocations; /* for the table's address, with no symbol yet */
	struct text attributes; /* for the driver, with offsets into @code */
};

struct stubs {
	struct stub at[STUB_PLACES];
	uint64_t timed_for; /* the kernel/ programs, as in struct start_note */
	unsigned int max_registers;
};

/*
 * Where a cubin has what stubs read. The table is a __device__ variable there, with its address in the
 * instructions, because a __constant__ variable makes every launch of its module slower.
 */
struct stub_data {
	unsigned int table; /* its symbol */
	unsigned int literals; /* their offset in SASS_ADDRESS_BANK */
};

/* The module to compile for @sm, to be freed. The result must not be position-independent. */
char *stubs_ptx(const struct stubs *stubs, unsigned int sm);
/* Takes the machine code from what that was compiled to. */
int stubs_load(struct stubs *stubs, struct blob file, struct literals *literals);
int stubs_add_data(struct cubin *cubin, size_t table_size, const struct literals *literals,
		   struct stub_data *data);
void stubs_free(struct stubs *stubs);

/* Whether a kernel needs code at its entry, if only to keep words for its exits. */
bool stubs_have_entry(const struct stubs *stubs);
/* The sectors of the table that are read as a thread ends, as a mask. */
#define TABLE_SECTOR 32
uint64_t stubs_exit_sectors(const struct stubs *stubs);
/* The words that splice.c puts in the home at @place. */
uint64_t stubs_host_words(const struct stubs *stubs, enum stub_place place);
/* Only a block's first thread need have any other word in its home. */
uint64_t stubs_common_words(const struct stubs *stubs);
/* How far below the stack's top a word is. */
unsigned int stubs_depth_of(const struct stubs *stubs, unsigned int word);
unsigned int stubs_home_bytes(const struct stubs *stubs);
/* The bytes at the top that must outlast the kernel's own code. */
unsigned int stubs_kept_bytes(const struct stubs *stubs);

#endif
