// SPDX-License-Identifier: MIT
/*
 * At a kernel's entry, and at an EXIT, none of the thread's registers is live. So those instructions
 * become branches to code at the end of the section, nothing else moves, and nothing need be known
 * about the rest of the kernel.
 *
 * But uniform registers and convergence barriers belong to the warp, and lanes that do not exit still
 * use them. The GPU turns to other lanes of a warp only where those that are running part, wait or
 * yield. So unless the whole warp is leaving, each lane runs the stub alone, in a copy that has no
 * barriers and never yields, and puts the uniform registers back before any other lane can look.
 *
 * A kernel that is timed has its threads end in sass_notes.c's code, after any stub.
 */
#include <stdlib.h>
#include <string.h>

#include <gpumap/probe_layout.h>

#include "context.h"
#include "splice.h"

#define STACK_ALIGN 16
#define KERNEL_STACK_ALIGN 64
#define LANE_BITS 5
#define RESERVED_REGISTERS 2 /* the GPU keeps the last of those that a kernel asks for */
#define SPLICED_REGISTERS 24 /* enough for the code that is written here */
#define IS_FIRST (NOT | 0) /* in fill_home(), the guard for a block's first thread */

/* Registers, before a stub has them. */
enum {
	GROUP,
	VALUE = 2,
	TIME = 4,
};

/*
 * Those that splicing cannot make untrue, or that it keeps in step, as ranges. The gaps are for
 * graphics, for coroutines, for code from before CUDA 10, and for GPUs after sm_90.
 */
static const uint8_t known_attributes[][2] = {
	{ 0x02, 0x2b }, { 0x2d, 0x39 }, { 0x3c, 0x42 }, { 0x44, 0x47 }, { 0x4a, 0x4a },
	{ 0x4c, 0x4e }, { 0x50, 0x50 }, { 0x54, 0x55 }, { 0x5f, 0x5f },
};

struct splicer {
	const struct stubs *stubs;
	const struct cubin_section *info;
	struct stub_data data;
	uint64_t id;
	struct sass_code code;
	bool has_surfaces;
	unsigned int registers; /* that the new code needs */
	unsigned int
		depth; /* of the stack pointer below the top, in the code that is being written */
	unsigned int home; /* bytes at the top of the stack, whose lowest hold uniform registers */
	size_t notes; /* their first instruction */
	vec(Elf64_Rela) relocations;
	vec(struct copy {
		const struct stub *stub;
		size_t origin; /* where the stub's first instruction would be */
	}) copies;
};

static uint32_t round_up(uint32_t value, uint32_t step)
{
	return (value + step - 1) / step * step;
}

static uint32_t larger(uint32_t a, uint32_t b)
{
	return a > b ? a : b;
}

static size_t length_of(const struct cubin_section *text)
{
	return text->header.sh_size / sizeof(struct sass);
}

static bool has_opcode(const struct cubin_section *text, enum sass_opcode opcode)
{
	for (size_t i = 0; text->data && i < length_of(text); i++)
		if (sass_opcode(((const struct sass *)text->data)[i]) == opcode)
			return true;
	return false;
}

int splice_check_cubin(const struct cubin *cubin)
{
	if (cubin->sm < FIRST_SASS_SM || cubin->sm > LAST_SASS_SM)
		return gpumap_fail(ENOTSUP,
				   "its machine code is for sm_%u, and gpumap knows sm_%d to sm_%d",
				   cubin->sm, FIRST_SASS_SM, LAST_SASS_SM);
	vec_for_each(section, cubin->sections)
		if (strstr(section->name, ".nv.capmerc") == section->name)
			return gpumap_fail(
				ENOTSUP,
				"the driver may make its machine code anew, from a section that gpumap cannot read");
	if (cubin_has_symbol(cubin, GPUMAP_TABLE_SYMBOL))
		return gpumap_fail(EEXIST, "its cubin already has " GPUMAP_TABLE_SYMBOL);
	return 0;
}

/* A branch cannot leave its section, so the EXITs of such a function cannot be turned to a stub. */
static bool may_end_in_a_callee(const struct cubin *cubin, const struct cubin_section *text)
{
	if (!has_opcode(text, SASS_CALL_ABS))
		return false;
	vec_for_each(section, cubin->sections)
		if (section->header.sh_flags & SHF_EXECINSTR && !section->is_kernel &&
		    has_opcode(section, SASS_EXIT))
			return true;
	return false;
}

static bool is_known(const struct attribute *attribute)
{
	for (size_t i = 0; i < ARRAY_SIZE(known_attributes); i++)
		if (attribute->type >= known_attributes[i][0] &&
		    attribute->type <= known_attributes[i][1])
			return true;
	return false;
}

int splice_check_kernel(const struct cubin *cubin, const struct cubin_kernel *kernel)
{
	const struct cubin_section *text = &cubin->sections.at[kernel->text];
	const struct sass *code = text->data;
	uint32_t fewest = STUB_REGISTERS;

	if (!text->info || !kernel->registers || !kernel->stack)
		return gpumap_fail(ENOTSUP, "its cubin does not give its registers and its stack");
	for_each_attribute(attribute, &cubin->sections.at[text->info])
		if (!is_known(attribute))
			return gpumap_fail(
				ENOTSUP,
				"its machine code has the attribute %#x, which gpumap does not know",
				attribute->type);
	if (may_end_in_a_callee(cubin, text))
		return gpumap_fail(
			ENOTSUP,
			"its threads may end in a device function that was compiled apart from it");
	if (sass_find_start(code, length_of(text)) < 0)
		return gpumap_fail(ENOTSUP,
				   "its machine code starts in a way that gpumap does not know");
	for (size_t i = 0; i < length_of(text); i++) {
		if (sass_opcode(code[i]) == SASS_EXIT && !sass_is_plain_exit(code[i]))
			return gpumap_fail(
				ENOTSUP,
				"its machine code has a kind of EXIT that gpumap does not know");
		if (sass_opcode(code[i]) == SASS_USETMAXREG && sass_field(code[i], 32, 32) < fewest)
			fewest = sass_field(code[i], 32, 32);
	}
	if (fewest < FEWEST_REGISTERS)
		return gpumap_fail(ENOTSUP, "it leaves a warp %u registers, and a probe needs %d",
				   fewest, FEWEST_REGISTERS);
	return fewest < STUB_REGISTERS ? FEWEST_REGISTERS : STUB_REGISTERS;
}

static void set_stack(struct splicer *s, unsigned int depth)
{
	sass_set_stack(&s->code, s->depth = depth);
}

/* If every thread stored it for nothing, that would rival a short kernel's own traffic. */
static void store_word(struct splicer *s, unsigned int word, unsigned int at, unsigned int from,
		       unsigned int bytes)
{
	unsigned int guard = stubs_common_words(s->stubs) >> word & 1 ? PT : IS_FIRST;

	sass_store(&s->code, guard, s->depth - stubs_depth_of(s->stubs, word) + at, from, bytes);
}

struct param {
	uint32_t offset, size; /* in constant bank 0 */
};

/* It has no size if the kernel has no such parameter. */
static struct param find_param(const struct splicer *s, unsigned int ordinal)
{
	struct param param = { 0 };

	for_each_attribute(attribute, s->info) {
		const uint32_t *words = attribute->words;
		bool is_old = attribute->type == ATTR_KPARAM_INFO;

		if (attribute->type == ATTR_PARAM_CBANK && attribute_words(attribute) == 2)
			param.offset += words[1] & 0xffff;
		if ((!is_old && attribute->type != ATTR_KPARAM_INFO_V2) ||
		    attribute_words(attribute) != 3 || (words[1] & 0xffff) != ordinal)
			continue;
		param.offset += words[1] >> 16;
		param.size = is_old ? words[2] >> 18 : words[2] & 0xffff;
	}
	return param;
}

/* In pieces as wide as their alignment allows. What the parameter does not fill is zero. */
static void put_argument(struct splicer *s, unsigned int word, struct param rest)
{
	if (rest.size < 8)
		store_word(s, word, 0, RZ, 8);
	for (unsigned int at = 0, width; at < rest.size && at < 8; at += width) {
		for (width = 8; (rest.offset + at) % width || at % width || width > rest.size - at;)
			width /= 2;
		sass_load_constant(&s->code, VALUE, rest.offset + at, width);
		store_word(s, word, at, VALUE, width);
	}
}

/* Also points the stack pointer @depth below the top. */
static void fill_home(struct splicer *s, enum stub_place place, unsigned int depth)
{
	uint64_t words = stubs_host_words(s->stubs, place);
	struct param rest = { 0 };
	unsigned int ordinal = 0;

	if (words & ~stubs_common_words(s->stubs)) {
		sass_read_special(&s->code, VALUE, SASS_THREAD);
		sass_test(&s->code, VALUE, VALUE);
	}
	set_stack(s, depth);
	if (words >> START_WORD & 1) {
		sass_read_timer(&s->code, IS_FIRST, TIME);
		store_word(s, START_WORD, 0, TIME, 8);
		words ^= 1ULL << START_WORD;
	}
	if (words >> WORD_OF(kernel) & 1) {
		sass_move(&s->code, VALUE, s->id);
		sass_move(&s->code, VALUE + 1, s->id >> 32);
		store_word(s, WORD_OF(kernel), 0, VALUE, 8);
	}
	for (unsigned int word = WORD_OF(args); words >> word; word++) {
		rest = rest.size > 8 ? (struct param){ rest.offset + 8, rest.size - 8 } :
				       find_param(s, ordinal++);
		if (words >> word & 1)
			put_argument(s, word, rest);
	}
}

static void relocate(struct splicer *s, size_t offset, unsigned int type, int64_t addend)
{
	*vec_push(s->relocations) =
		(Elf64_Rela){ offset, ELF64_R_INFO(s->data.table, type), addend };
}

/* Into a pair of registers. */
static void put_table_address(struct splicer *s, unsigned int to)
{
	relocate(s, s->code.count * sizeof(struct sass), R_CUDA_ABS32_LO_32, 0);
	sass_move(&s->code, to, 0);
	relocate(s, s->code.count * sizeof(struct sass), R_CUDA_ABS32_HI_32, 0);
	sass_move(&s->code, to + 1, 0);
}

/* Returns the index of the first instruction. What follows the copy is reached only by a branch. */
static size_t put_copy(struct splicer *s, const struct stub *stub)
{
	size_t first;

	sass_wait(&s->code);
	first = sass_append(&s->code, stub->code.at + stub->start, stub->code.count - stub->start);
	for (struct sass *insn = s->code.at + first; insn < s->code.at + s->code.count; insn++)
		if (sass_bank(*insn) == SASS_ADDRESS_BANK)
			sass_move_constant(insn, SASS_ADDRESS_BANK, s->data.literals);
	vec_for_each(own, stub->relocations)
		relocate(s, own->r_offset + (first - stub->start) * sizeof(struct sass),
			 ELF64_R_TYPE(own->r_info), own->r_addend);
	s->registers = larger(s->registers, stub->registers);
	*vec_push(s->copies) = (struct copy){ stub, first - stub->start };
	return first;
}

static void redirect_exits(struct sass_code *code, size_t first, size_t end, size_t target)
{
	for (size_t i = first; i < end; i++)
		if (sass_opcode(code->at[i]) == SASS_EXIT)
			sass_make_branch(code, i, target);
}

/* Each launch finds the caches empty. So these are fetched while the entry waits for the stack's top. */
static void prefetch_params(struct splicer *s)
{
	sass_prefetch_constant(&s->code, SASS_STACK_TOP);
	if (find_param(s, 0).size)
		sass_prefetch_constant(&s->code, find_param(s, 0).offset);
}

/* What the exits will read. compute-sanitizer checks these loads, so the stack pointer must be set. */
static void prefetch_table(struct splicer *s)
{
	uint64_t sectors = stubs_exit_sectors(s->stubs);

	if (sectors)
		put_table_address(s, VALUE);
	for_each_bit(sector, sectors)
		sass_prefetch(&s->code, VALUE, sector * TABLE_SECTOR);
}

/* Threads end in the notes, if there are any. */
static void put_leaving(struct splicer *s, unsigned int guard)
{
	if (s->stubs->timed_for)
		sass_branch(&s->code, guard, s->notes);
	else
		sass_exit(&s->code, guard);
}

static void put_entry_stub(struct splicer *s)
{
	struct sass_code *code = &s->code;
	size_t first = put_copy(s, &s->stubs->at[STUB_ENTRY]);

	redirect_exits(code, first, code->count, code->count);
	for (size_t i = first; i < code->count; i++)
		if (sass_opcode(code->at[i]) == SASS_BPT && s->stubs->timed_for)
			sass_make_branch(code, i, s->notes);
		else if (sass_opcode(code->at[i]) == SASS_BPT)
			sass_make_exit(code, i);
	sass_drain(code, false);
	sass_sync_warp(code);
}

/* The kernel's own stack starts below the words that are kept. */
static void put_entry(struct splicer *s, size_t start)
{
	unsigned int kept = round_up(stubs_kept_bytes(s->stubs), KERNEL_STACK_ALIGN);
	const struct stub *stub = &s->stubs->at[STUB_ENTRY];
	bool goes_deeper = stub->stack || (stub->source.code && stubs_home_bytes(s->stubs) > kept);

	sass_make_branch(&s->code, start, s->code.count);
	prefetch_params(s);
	fill_home(s, STUB_ENTRY, goes_deeper ? s->home : kept);
	prefetch_table(s);
	if (stub->source.code)
		put_entry_stub(s);
	if (goes_deeper)
		set_stack(s, kept);
	sass_branch(&s->code, PT, start + 1);
}

static bool needs_home(const struct splicer *s)
{
	return s->stubs->at[STUB_EXIT].stack || stubs_host_words(s->stubs, STUB_EXIT);
}

/* Barriers may still name lanes that were to meet after the EXIT. */
static void put_whole_warp(struct splicer *s, const struct stub *stub)
{
	size_t first;

	for_each_bit(barrier, stub->barriers)
		sass_clear_barrier(&s->code, barrier);
	if (needs_home(s))
		fill_home(s, STUB_EXIT, s->home);
	first = put_copy(s, stub);
	if (s->stubs->timed_for)
		redirect_exits(&s->code, first, s->code.count, s->notes);
}

/*
 * Parts the lanes by the @bits of their numbers, which are in P0 and up. Lanes that wait at one
 * address may be resumed together, so each ends at a branch of its own, and those all go to @alone.
 */
/* NOLINTNEXTLINE(misc-no-recursion): LANE_BITS deep */
static void put_parting(struct sass_code *code, unsigned int bits, size_t alone)
{
	size_t fork = sass_branch(code, bits ? bits - 1 : PT, alone);

	if (!bits)
		return;
	put_parting(code, bits - 1, alone);
	sass_aim(code, fork, code->count);
	put_parting(code, bits - 1, alone);
}

static bool lets_others_run(struct sass insn)
{
	switch (sass_opcode(insn)) {
	case SASS_BSSY:
	case SASS_BSYNC:
	case SASS_BREAK:
	case SASS_BMOV_FROM:
	case SASS_BMOV_TO:
	case SASS_WARPSYNC:
	case SASS_ENDCOLLECTIVE:
	case SASS_YIELD:
	case SASS_NANOSLEEP:
		return true;
	default:
		return false;
	}
}

/* The uniform registers wait above the stub's registers if there is room, and else in the home. */
static void put_alone(struct splicer *s, const struct stub *stub)
{
	unsigned int predicates = stub->uniform_predicates,
		     spare = stub->registers - RESERVED_REGISTERS;
	unsigned int needed = stub->registers + uniform_words(stub->uniform_registers, predicates);
	bool fit = needed <= s->stubs->max_registers;
	struct sass_code *code = &s->code;
	size_t first;

	if (!fit || needs_home(s))
		fill_home(s, STUB_EXIT, s->home);
	if (fit)
		sass_copy_uniforms(code, spare, stub->uniform_registers, predicates);
	else
		sass_save_uniforms(code, stub->uniform_registers, predicates);
	first = put_copy(s, stub);
	for (size_t i = first; i < code->count; i++)
		if (lets_others_run(code->at[i]))
			sass_make_nop(code, i);
	redirect_exits(code, first, code->count, code->count);
	sass_drain(code, false);
	if (fit) {
		sass_return_uniforms(code, spare, stub->uniform_registers, predicates);
		s->registers = larger(s->registers, needed);
	} else {
		set_stack(s, s->home);
		sass_restore_uniforms(code, stub->uniform_registers, predicates);
	}
	put_leaving(s, PT);
}

static void put_exit(struct splicer *s)
{
	const struct stub *stub = &s->stubs->at[STUB_EXIT];
	struct sass_code *code = &s->code;
	size_t partial;

	sass_drain(code, s->has_surfaces);
	sass_active_lanes(code, GROUP);
	sass_test(code, GROUP, RZ);
	partial = sass_branch(code, 0, 0);
	put_whole_warp(s, stub);
	sass_aim(code, partial, code->count);
	if (stub->source.every_lane) {
		sass_read_special(code, VALUE, SASS_LANE);
		sass_to_predicates(code, VALUE);
		put_parting(code, LANE_BITS, code->count + (2 << LANE_BITS) - 1);
	} else {
		sass_read_special(code, VALUE, SASS_LANE);
		sass_test(code, VALUE, VALUE);
		put_leaving(s, 0);
	}
	put_alone(s, stub);
}

/* Gathers the words of the attributes of one type, in the kernel and in each copy of a stub. */
static void put_merged(const struct splicer *s, FILE *out, enum attribute_type type)
{
	struct attribute head = { ATTR_SIZED, type, 0 };
	vec(uint32_t) words = { 0 };

	if (type == ATTR_CTAIDZ_USED && s->stubs->timed_for)
		head.format = ATTR_FLAG;
	for_each_attribute(attribute, s->info)
		for (size_t i = 0; attribute->type == type && i < attribute_words(attribute); i++)
			*vec_push(words) = attribute->words[i];
	vec_for_each(copy, s->copies) {
		struct cubin_section own = { .header.sh_size = copy->stub->attributes.size,
					     .data = copy->stub->attributes.data };

		for_each_attribute(attribute, &own) {
			if (attribute->type != type)
				continue;
			if (type == ATTR_CTAIDZ_USED)
				head.format = ATTR_FLAG;
			for (size_t i = 0; i < attribute_words(attribute); i++)
				if (type == ATTR_SW_WAR && words.count)
					words.at[0] |= attribute->words[i];
				else
					*vec_push(words) =
						attribute->words[i] +
						(type == ATTR_SW_WAR ?
							 0 :
							 copy->origin * sizeof(struct sass));
		}
	}
	head.size = words.count * sizeof(uint32_t);
	if (words.count || head.format == ATTR_FLAG)
		fwrite(&head, sizeof(head), 1, out);
	if (words.count)
		fwrite(words.at, head.size, 1, out);
	free(words.at);
}

static void put_exits(const struct splicer *s, FILE *out)
{
	struct attribute head = { ATTR_SIZED, ATTR_EXIT_INSTR_OFFSETS, 0 };

	vec_for_each(insn, s->code)
		head.size += sass_opcode(*insn) == SASS_EXIT ? sizeof(uint32_t) : 0;
	if (head.size)
		fwrite(&head, sizeof(head), 1, out);
	for (uint32_t i = 0, left = head.size / sizeof(uint32_t); left; i++)
		if (sass_opcode(s->code.at[i]) == SASS_EXIT && left--)
			fwrite(&(uint32_t){ i * sizeof(struct sass) }, sizeof(uint32_t), 1, out);
}

static void update_attributes(const struct splicer *s, struct cubin *cubin, size_t section)
{
	static const uint8_t merged[] = { ATTR_SW_WAR, ATTR_ATOM_SYS_INSTR_OFFSETS,
					  ATTR_SW_WAR_MEMBAR_SYS_INSTR_OFFSETS };
	bool has_flag = false;
	struct text text;
	FILE *out = text_open(&text);

	for_each_attribute(attribute, s->info) {
		has_flag |= attribute->type == ATTR_CTAIDZ_USED;
		if (attribute->type != ATTR_EXIT_INSTR_OFFSETS &&
		    !memchr(merged, attribute->type, sizeof(merged)))
			fwrite(attribute, attribute_size(attribute), 1, out);
	}
	for (size_t i = 0; i < sizeof(merged); i++)
		put_merged(s, out, merged[i]);
	if (!has_flag)
		put_merged(s, out, ATTR_CTAIDZ_USED);
	put_exits(s, out);
	text_close(&text);
	cubin_replace(cubin, section, text.data, text.size);
}

static void update_figures(const struct splicer *s, const struct cubin_kernel *kernel,
			   Elf64_Shdr *text)
{
	uint32_t registers = larger(*kernel->registers, s->registers), stack = 0;

	vec_for_each(copy, s->copies)
		stack = larger(stack, s->home + copy->stub->stack);
	*kernel->registers = registers;
	/* Before sm_90, the section has the count too. */
	if (text->sh_info >> 24)
		text->sh_info = (text->sh_info & 0xffffff) | registers << 24;
	/* All ones stand for recursion, where the context's limit applies. */
	if (*kernel->stack != UINT32_MAX)
		*kernel->stack = larger(stack, *kernel->stack + round_up(stubs_kept_bytes(s->stubs),
									 KERNEL_STACK_ALIGN));
}

void splice_kernel(struct cubin *cubin, const struct cubin_kernel *kernel,
		   const struct stubs *stubs, struct stub_data data, uint64_t id)
{
	struct cubin_section *text = &cubin->sections.at[kernel->text];
	const struct stub *last = &stubs->at[STUB_EXIT];
	struct splicer s = { stubs,
			     &cubin->sections.at[text->info],
			     data,
			     id,
			     .code.sm = cubin->sm,
			     .registers = SPLICED_REGISTERS };
	int start = sass_find_start(text->data, length_of(text));

	s.home = round_up(stubs_home_bytes(stubs) +
				  sizeof(uint32_t) * uniform_words(last->uniform_registers,
								   last->uniform_predicates),
			  STACK_ALIGN);
	sass_append(&s.code, text->data, length_of(text));
	vec_for_each(insn, s.code)
		s.has_surfaces |= sass_uses_surface(*insn);
	if (stubs->timed_for) {
		s.notes = s.code.count;
		sass_drain(&s.code, s.has_surfaces);
		put_table_address(&s, SASS_NOTES_TABLE);
		sass_put_notes(&s.code, stubs->timed_for);
	}
	/* The nearer it is to the kernel's start, the likelier that the GPU has fetched it ahead. */
	if (stubs_have_entry(stubs))
		put_entry(&s, start);
	if (stubs->timed_for || last->source.code)
		redirect_exits(&s.code, 0, length_of(text),
			       last->source.code ? s.code.count : s.notes);
	if (last->source.code)
		put_exit(&s);
	sass_finish(&s.code);

	update_attributes(&s, cubin, text->info);
	update_figures(&s, kernel, &text->header);
	cubin_replace(cubin, kernel->text, s.code.at, s.code.count * sizeof(struct sass));
	cubin_symbol(cubin, kernel->symbol)->st_size = text->header.sh_size;
	if (s.relocations.count)
		cubin_add_relocations(cubin, kernel->text, s.relocations.at, s.relocations.count);
	free(s.relocations.at);
	free(s.copies.at);
}
