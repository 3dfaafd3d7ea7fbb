// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <string.h>

#include <gpumap/probe_layout.h>

#include "context.h"
#include "rejoin.h"
#include "stub.h"

#define LITERAL_BANK 2
#define WORDS (sizeof(struct gpu_ctx) / 8)
#define KEEP_WORDS (((1ULL << GPU_KEEP_WORDS) - 1) << WORD_OF(keep))
#define ARG_WORDS (((1ULL << GPU_ARG_WORDS) - 1) << WORD_OF(args))
#define KERNEL_WORD (1ULL << WORD_OF(kernel))
#define HOST_WORDS (KERNEL_WORD | ARG_WORDS)
#define NOTED_WORDS (KERNEL_WORD | 1ULL << START_WORD)

/* The pmevent keeps the compiler from letting some lanes leave early. */
#define NOTE_GROUP "\t.reg .b32 %gm_group; activemask.b32 %gm_group;\n"
#define END_TOGETHER "\tbar.warp.sync %gm_group; pmevent 0;\n"

_Static_assert(WORDS <= START_WORD, "a context's words are bits of a mask");
_Static_assert(sizeof(struct gpumap_timed_table) / TABLE_SECTOR < 64, "so are the table's sectors");

static const char *const names[STUB_PLACES] = { "__gpumap_entry", "__gpumap_exit" };

bool stubs_have_entry(const struct stubs *stubs)
{
	return stubs->at[STUB_ENTRY].source.code || stubs->timed_for;
}

static uint64_t kept_words(const struct stubs *stubs)
{
	uint64_t early = (stubs->at[STUB_ENTRY].source.words & KEEP_WORDS) |
			 (stubs_have_entry(stubs) ? KERNEL_WORD : 0);

	return (stubs->at[STUB_EXIT].source.words & early) | (stubs->timed_for ? NOTED_WORDS : 0);
}

uint64_t stubs_exit_sectors(const struct stubs *stubs)
{
	static const char start[] = GPUMAP_TABLE_SYMBOL "+";
	const char *code = stubs->at[STUB_EXIT].source.code;
	uint64_t sectors = 0;

	if (stubs->timed_for)
		sectors = 1ULL << offsetof(struct gpumap_timed_table, notes) / TABLE_SECTOR;
	while (code && (code = strstr(code, start))) {
		code += strlen(start);
		sectors |= 1ULL << strtoul(code, NULL, 10) / TABLE_SECTOR;
	}
	return sectors;
}

uint64_t stubs_host_words(const struct stubs *stubs, enum stub_place place)
{
	uint64_t own = stubs->at[place].source.words & HOST_WORDS, kept = kept_words(stubs);

	return place == STUB_ENTRY ? own | (kept & NOTED_WORDS) : own & ~kept;
}

unsigned int stubs_kept_bytes(const struct stubs *stubs)
{
	return 8 * __builtin_popcountll(kept_words(stubs));
}

uint64_t stubs_common_words(const struct stubs *stubs)
{
	return stubs->at[STUB_ENTRY].source.common_words | stubs->at[STUB_EXIT].source.common_words;
}

/* First come the words of the notes, then the others that are kept, and then the rest. */
unsigned int stubs_depth_of(const struct stubs *stubs, unsigned int word)
{
	uint64_t kept = kept_words(stubs), above = 0;
	uint64_t groups[] = { kept & NOTED_WORDS, kept,
			      stubs_host_words(stubs, STUB_ENTRY) |
				      stubs_host_words(stubs, STUB_EXIT) };

	for (size_t i = 0; i < ARRAY_SIZE(groups); above |= groups[i++])
		if (groups[i] >> word & 1)
			return 8 +
			       8 * __builtin_popcountll(above | (groups[i] & ((1ULL << word) - 1)));
	return 0;
}

unsigned int stubs_home_bytes(const struct stubs *stubs)
{
	return 8 * __builtin_popcountll(kept_words(stubs) | stubs_host_words(stubs, STUB_ENTRY) |
					stubs_host_words(stubs, STUB_EXIT));
}

/* Both are in constant bank 0, and PTX has no other way to the first. */
static int stack_top_from_params(unsigned int sm)
{
	return SASS_STACK_TOP - (sm >= 90 ? 0x210 : 0x160);
}

/* Copies @code, with each @old as @new. */
static void put_replacing(FILE *out, const char *code, const char *old, const char *new)
{
	for (const char *found; (found = strstr(code, old)); code = found + strlen(old))
		fprintf(out, "%.*s%s", (int)(found - code), code, new);
	fputs(code, out);
}

/*
 * An EXIT here will mean "go on with the kernel", so a real one is written as a breakpoint. All lanes
 * must get to it together.
 */
static void put_entry(FILE *out, const struct stubs *stubs)
{
	struct text probes;

	put_with_meetings(text_open(&probes), stubs->at[STUB_ENTRY].source.code, false);
	fputs(NOTE_GROUP, out);
	put_replacing(out, text_close(&probes), " exit;", " brkpt;");
	free(probes.data);
	fputs("\t.reg .b32 %gm_tid<3>; .reg .pred %gm_first;\n"
	      "\tmov.u32 %gm_tid0, %tid.x; mov.u32 %gm_tid1, %tid.y; mov.u32 %gm_tid2, %tid.z;\n"
	      "\tor.b32 %gm_tid0, %gm_tid0, %gm_tid1; or.b32 %gm_tid0, %gm_tid0, %gm_tid2;\n"
	      "\tsetp.eq.u32 %gm_first, %gm_tid0, 0;\n",
	      out);
	for_each_bit(word, kept_words(stubs) & KEEP_WORDS)
		fprintf(out, "\t%sst.local.b64 [%%gm_top+-%u], %%gm_ctx%zu;\n",
			stubs_common_words(stubs) >> word & 1 ? "" : "@%gm_first ",
			stubs_depth_of(stubs, word), (size_t)word);
	fputs(END_TOGETHER, out);
}

/* Lanes that came to the notes apart would run them one group after the other. */
static void put_exit(FILE *out, const struct stubs *stubs)
{
	if (stubs->timed_for)
		fputs(NOTE_GROUP, out);
	fputs(stubs->at[STUB_EXIT].source.code, out);
	if (stubs->timed_for)
		fputs(END_TOGETHER, out);
}

static void put_stub(FILE *out, const struct stubs *stubs, enum stub_place place, unsigned int sm)
{
	const struct stub *stub = &stubs->at[place];
	uint64_t words =
		stub->source.words & (HOST_WORDS | (place == STUB_EXIT ? kept_words(stubs) : 0));

	fprintf(out, "\n.visible .entry %s(.param .b32 first) .maxnreg %u\n{\n", names[place],
		stubs->max_registers);
	context_put_shape(out, 0);
	fprintf(out, "\t.reg .b32 %%gm_top; ld.param.b32 %%gm_top, [first+%d];\n",
		stack_top_from_params(sm));
	for_each_bit(word, words)
		fprintf(out, "\tld.local.b64 %%gm_ctx%zu, [%%gm_top+-%u];\n", (size_t)word,
			stubs_depth_of(stubs, word));
	if (place == STUB_ENTRY)
		put_entry(out, stubs);
	else
		put_exit(out, stubs);
	fputs("\tret;\n}\n", out);
}

char *stubs_ptx(const struct stubs *stubs, unsigned int sm)
{
	struct text kernels, text;

	text_open(&kernels);
	for (int place = 0; place < STUB_PLACES; place++)
		if (stubs->at[place].source.code)
			put_stub(kernels.out, stubs, place, sm);
	fprintf(text_open(&text),
		".version 6.4\n.target sm_70\n.address_size 64\n\n"
		".visible .global .align 8 .b8 " GPUMAP_TABLE_SYMBOL "[%zu];\n%s",
		sizeof(struct gpumap_timed_table), MEET_FUNCTION);
	put_replacing(text.out, text_close(&kernels), "ld.const.", "ld.global.nc.");
	free(kernels.data);
	return text_close(&text);
}

static int strange(const char *what)
{
	return gpumap_fail(EINVAL, "the probe's machine code cannot be moved: it has %s", what);
}

struct loader {
	const struct cubin *cubin;
	struct stub *stub;
	struct literals *literals;
	size_t *starts; /* of each section in the stub's code; SIZE_MAX until it is there */
};

static int take_section(struct loader *l, size_t index);

/* Each host will have a table of its own. */
static int note_table(struct stub *stub, size_t at, const Elf64_Rela *relocation)
{
	unsigned int type = ELF64_R_TYPE(relocation->r_info);

	if (type != R_CUDA_ABS32_LO_32 && type != R_CUDA_ABS32_HI_32)
		return strange("a relocation of an unknown kind");
	*vec_push(stub->relocations) =
		(Elf64_Rela){ at * sizeof(struct sass), type, relocation->r_addend };
	return 0;
}

/* Makes an address one from the start of the code, and a call relative. */
/* NOLINTNEXTLINE(misc-no-recursion): each section is taken once */
static int relocate(struct loader *l, size_t section, const Elf64_Rela *relocation)
{
	const Elf64_Sym *symbol = cubin_symbol(l->cubin, ELF64_R_SYM(relocation->r_info));
	size_t at = l->starts[section] + relocation->r_offset / sizeof(struct sass), target;
	struct sass_code *code = &l->stub->code;
	int err;

	if (!symbol || relocation->r_offset >= l->cubin->sections.at[section].header.sh_size)
		return strange("a relocation that is out of range");
	if (!strcmp(cubin_symbol_name(l->cubin, symbol), GPUMAP_TABLE_SYMBOL))
		return note_table(l->stub, at, relocation);
	err = take_section(l, symbol->st_shndx);
	if (err)
		return err;
	target = l->starts[symbol->st_shndx] * sizeof(struct sass) + symbol->st_value +
		 relocation->r_addend;
	switch (ELF64_R_TYPE(relocation->r_info)) {
	case R_CUDA_ABS32_LO_32:
		sass_set(&code->at[at], 32, 32, target);
		return 0;
	case R_CUDA_ABS32_HI_32:
		sass_set(&code->at[at], 32, 32, 0);
		return 0;
	case R_CUDA_ABS47_34:
	case R_CUDA_ABS55_16_34:
		if (sass_opcode(code->at[at]) != SASS_CALL_ABS)
			break;
		sass_set(&code->at[at], 0, 9, SASS_CALL_REL);
		sass_aim(code, at, target / sizeof(struct sass));
		return 0;
	}
	return strange("a relocation of an unknown kind");
}

/* The driver patches the instructions in these two lists, on GPUs that have a fault in them. */
static void take_attributes(struct loader *l, const struct cubin_section *info, size_t start)
{
	FILE *out = l->stub->attributes.out;

	for_each_attribute(attribute, info) {
		bool is_list = attribute->type == ATTR_ATOM_SYS_INSTR_OFFSETS ||
			       attribute->type == ATTR_SW_WAR_MEMBAR_SYS_INSTR_OFFSETS;

		if (!is_list && attribute->type != ATTR_CTAIDZ_USED &&
		    attribute->type != ATTR_SW_WAR)
			continue;
		for (size_t i = 0; is_list && i < attribute_words(attribute); i++)
			attribute->words[i] += start * sizeof(struct sass);
		fwrite(attribute, attribute_size(attribute), 1, out);
	}
}

/* The driver's compiler puts even a division in a section of its own. */
/* NOLINTNEXTLINE(misc-no-recursion): as relocate() */
static int take_section(struct loader *l, size_t index)
{
	const struct cubin_section *text = &l->cubin->sections.at[index];
	int err = 0;

	if (index >= l->cubin->sections.count || !(text->header.sh_flags & SHF_EXECINSTR) ||
	    !text->data)
		return strange("a variable of its own");
	if (l->starts[index] != SIZE_MAX)
		return 0;
	l->starts[index] =
		sass_append(&l->stub->code, text->data, text->header.sh_size / sizeof(struct sass));
	take_attributes(l, &l->cubin->sections.at[text->info], l->starts[index]);
	vec_for_each(section, l->cubin->sections) {
		size_t size = section->header.sh_type == SHT_RELA ? sizeof(Elf64_Rela) :
			      section->header.sh_type == SHT_REL  ? sizeof(Elf64_Rel) :
								    0;

		for (size_t at = 0; size && section->header.sh_info == index && !err &&
				    at + size <= section->header.sh_size;
		     at += size) {
			Elf64_Rela relocation = { 0 };

			memcpy(&relocation, (char *)section->data + at, size);
			err = relocate(l, index, &relocation);
		}
	}
	return err;
}

/* The section in which the compiler has put the constants of @text for bank 2, or NULL. */
static const struct cubin_section *find_literals(const struct cubin *cubin, size_t text)
{
	static const char prefix[] = ".nv.constant2.";

	vec_for_each(section, cubin->sections)
		if (!strncmp(section->name, prefix, strlen(prefix)) &&
		    section->header.sh_info == text && section->data)
			return section;
	return NULL;
}

/* Their bank will be the host's, so they move to one that can grow. */
static int move_literals(struct loader *l, size_t text)
{
	const struct cubin_section *own = find_literals(l->cubin, text);
	size_t size = own ? (own->header.sh_size + 15) / 16 * 16 : 0, offset = l->literals->size;

	if (size > sizeof(l->literals->data) - offset)
		return strange("too many large constants");
	if (own)
		memcpy(l->literals->data + offset, own->data, own->header.sh_size);
	l->literals->size += size;
	vec_for_each(insn, l->stub->code) {
		int bank = sass_bank(*insn);

		if (sass_opcode(*insn) == SASS_BRX)
			return strange("a table of jumps");
		if (bank == LITERAL_BANK && own)
			sass_move_constant(insn, SASS_ADDRESS_BANK, offset);
		else if (bank > 0)
			return strange("a variable of its own");
	}
	return 0;
}

static int study(struct stub *stub, enum stub_place place)
{
	struct sass_code *code = &stub->code;
	int start = sass_find_start(code->at, code->count);

	if (start < 0)
		return strange("an unknown start");
	stub->start = start + 1;
	/* The padding would only cost misses in the instruction cache. */
	while (code->count > stub->start && sass_opcode(code->at[code->count - 1]) == SASS_NOP)
		code->count--;
	for (size_t i = stub->start; i < code->count; i++) {
		struct sass *insn = &code->at[i];

		sass_uniform_writes(*insn, &stub->uniform_registers, &stub->uniform_predicates);
		switch (sass_opcode(*insn)) {
		case SASS_BSSY:
			stub->barriers |= 1U << sass_field(*insn, 16, 4);
			break;
		case SASS_CALL_ABS:
			return strange("a call through a pointer");
		case SASS_RET:
			/* From RET.ABS to RET.REL, which adds the register to its target. */
			if (sass_field(*insn, 85, 1))
				sass_aim(code, i, 0);
			sass_set(insn, 85, 1, 0);
			break;
		case SASS_PMTRIG:
			sass_make_nop(code, i);
			break;
		case SASS_EXIT:
			if (place == STUB_ENTRY && !sass_is_unconditional(*insn))
				return strange("lanes that leave before the others");
		}
	}
	return 0;
}

static int load_stub(struct stub *stub, enum stub_place place, const struct cubin *cubin,
		     struct literals *literals)
{
	struct loader l = { cubin, stub, literals, xcalloc(cubin->sections.count, sizeof(size_t)) };
	int err = gpumap_fail(EINVAL, "the compiler's output lacks %s", names[place]);

	memset(l.starts, 0xff, cubin->sections.count * sizeof(size_t));
	stub->code.sm = cubin->sm;
	text_open(&stub->attributes);
	vec_for_each(kernel, cubin->kernels) {
		if (strcmp(kernel->name, names[place]) != 0 || !kernel->registers || !kernel->stack)
			continue;
		stub->registers = *kernel->registers;
		stub->stack = *kernel->stack;
		err = take_section(&l, kernel->text)	      ?:
			      move_literals(&l, kernel->text) ?:
								study(stub, place);
	}
	text_close(&stub->attributes);
	free(l.starts);
	return err;
}

int stubs_load(struct stubs *stubs, struct blob file, struct literals *literals)
{
	struct cubin cubin;
	int err = cubin_read(&cubin, file);

	for (int place = 0; place < STUB_PLACES && !err; place++) {
		struct stub *stub = &stubs->at[place];

		if (stub->source.code)
			err = load_stub(stub, place, &cubin, literals);
		if (!err && stub->registers > stubs->max_registers)
			err = strange("too many registers");
	}
	cubin_free(&cubin);
	return err;
}

int stubs_add_data(struct cubin *cubin, size_t table_size, const struct literals *literals,
		   struct stub_data *data)
{
	int table = cubin_add_variable(cubin, GPUMAP_TABLE_SYMBOL, table_size), offset = 0;

	if (table < 0)
		return table;
	if (literals->size)
		offset = cubin_add_constants(cubin, literals->data, literals->size);
	*data = (struct stub_data){ table, offset };
	return offset < 0 ? offset : 0;
}

void stubs_free(struct stubs *stubs)
{
	for (int place = 0; place < STUB_PLACES; place++) {
		free(stubs->at[place].source.code);
		free(stubs->at[place].code.at);
		free(stubs->at[place].relocations.at);
		free(stubs->at[place].attributes.data);
	}
}
