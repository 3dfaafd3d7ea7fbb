// SPDX-License-Identifier: MIT
/*
 * Reads an object's instructions, relocations and line numbers. libbpf applies relocations only
 * when it loads into the kernel, and has no call for the lines.
 */
#include <bpf/btf.h>
#include <gelf.h>
#include <stdlib.h>
#include <string.h>

#include "object.h"

#define NO_CODE SIZE_MAX

struct reader {
	struct object *obj;
	struct code *code;
	size_t names; /* the section of section names */
	Elf_Data *symbols;
	size_t symbol_names;
};

/* .BTF.ext starts with this, and a part has each section's records after its name and their count. */
struct btf_ext_start {
	uint32_t magic_version_flags;
	uint32_t header_size;
	uint32_t functions_offset, functions_size;
	struct part {
		uint32_t offset, size;
	} lines, relocations;
};

static const char *section_name(const struct reader *r, const GElf_Shdr *header)
{
	const char *name = elf_strptr(r->obj->elf, r->names, header->sh_name);

	return name ? name : "";
}

static Elf_Scn *find_section(const struct reader *r, const char *name)
{
	Elf_Scn *section = NULL;
	GElf_Shdr header;

	while (name && (section = elf_nextscn(r->obj->elf, section)))
		if (gelf_getshdr(section, &header) && !strcmp(section_name(r, &header), name))
			break;
	return section;
}

static int reader_init(struct reader *r, struct object *obj, struct code *code)
{
	Elf_Scn *section = NULL;
	GElf_Shdr header;

	*r = (struct reader){ .obj = obj, .code = code };
	if (elf_getshdrstrndx(obj->elf, &r->names))
		return object_damaged(elf_errmsg(-1));
	while ((section = elf_nextscn(obj->elf, section))) {
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_SYMTAB) {
			r->symbols = elf_getdata(section, NULL);
			r->symbol_names = header.sh_link;
		}
	}
	return r->symbols ? 0 : object_damaged("it has no symbols");
}

static const char *symbol_name(const struct reader *r, const GElf_Sym *symbol)
{
	const char *name = elf_strptr(r->obj->elf, r->symbol_names, symbol->st_name);

	return name ? name : "";
}

/* The index of the instruction at byte @offset of @section, or NO_CODE. */
static size_t code_index(const struct code *code, size_t section, uint64_t offset)
{
	if (section >= code->sections || offset % 8 ||
	    offset / 8 >= code->section_start[section + 1] - code->section_start[section])
		return NO_CODE;
	return code->section_start[section] + offset / 8;
}

static void set_broken(struct insn *insn, const char *problem)
{
	insn->ref = REF_BROKEN;
	insn->problem = problem;
}

void code_append(struct code *code, const struct bpf_insn *insns, size_t count)
{
	size_t start = code->insns.count;

	for (size_t i = 0; i < count; i++) {
		struct insn *insn = vec_push(code->insns);
		struct bpf_insn raw;

		memcpy(&raw, &insns[i], sizeof(raw));
		*insn = (struct insn){ .code = raw.code,
				       .dst = raw.dst_reg,
				       .src = raw.src_reg,
				       .off = raw.off,
				       .imm = raw.imm,
				       .origin = i };
		if (raw.code == OP_CALL && raw.src_reg == BPF_PSEUDO_CALL) {
			insn->ref = REF_FUNCTION;
			insn->target = start + i + 1 + raw.imm;
		} else if (raw.code == OP_LOAD_IMM64 && i + 1 == count) {
			set_broken(insn, "a 64-bit immediate is cut short");
		} else if (raw.code == OP_LOAD_IMM64) {
			memcpy(&raw, &insns[i + 1], sizeof(raw));
			insn->imm = (uint64_t)raw.imm << 32 | (uint32_t)insn->imm;
		}
	}
}

static int read_instructions(struct reader *r)
{
	struct code *code = r->code;

	if (elf_getshdrnum(r->obj->elf, &code->sections))
		return object_damaged(elf_errmsg(-1));
	code->section_start = xcalloc(code->sections + 1, sizeof(size_t));
	for (size_t i = 0; i < code->sections; i++) {
		Elf_Scn *section = elf_getscn(r->obj->elf, i);
		Elf_Data *data = elf_getdata(section, NULL);
		GElf_Shdr header;

		if (gelf_getshdr(section, &header) && header.sh_flags & SHF_EXECINSTR && data &&
		    data->d_buf) {
			if (code->insns.count + data->d_size / 8 > MAX_CODE_INSNS)
				return gpumap_fail(EINVAL,
						   "the object has more than %d instructions",
						   MAX_CODE_INSNS);
			code_append(code, data->d_buf, data->d_size / 8);
		}
		code->section_start[i + 1] = code->insns.count;
	}
	return 0;
}

/* A static map is referred to by its section and an offset, so go by the place, not the name. */
static void refer_to_map(struct reader *r, struct insn *insn, size_t section, uint64_t offset)
{
	GElf_Sym symbol;

	for (int i = 0; gelf_getsym(r->symbols, i, &symbol); i++) {
		if (symbol.st_shndx != section || symbol.st_value != offset)
			continue;
		vec_for_each(map, r->obj->maps) {
			if (map < r->obj->maps.at + r->obj->first_map || map->section ||
			    strcmp(map->name, symbol_name(r, &symbol)) != 0)
				continue;
			insn->ref = REF_HANDLE;
			insn->target = map - r->obj->maps.at;
			return;
		}
	}
	set_broken(insn, "this refers to .maps, but to no map in it");
}

static bool has_relocations(const struct reader *r, size_t index)
{
	Elf_Scn *section = NULL;
	GElf_Shdr header;

	while ((section = elf_nextscn(r->obj->elf, section)))
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_REL &&
		    header.sh_info == index)
			return true;
	return false;
}

static void refer_to_globals(struct reader *r, struct insn *insn, size_t index,
			     const GElf_Shdr *header)
{
	Elf_Data *data = elf_getdata(elf_getscn(r->obj->elf, index), NULL);
	const char *name = section_name(r, header);
	bool read_only = !(header->sh_flags & SHF_WRITE);
	struct object *obj = r->obj;
	int btf_id;

	insn->ref = REF_VALUE;
	for (insn->target = obj->first_map; insn->target < obj->maps.count; insn->target++)
		if (obj->maps.at[insn->target].section == index)
			return;

	if (obj->maps.count == GPUMAP_MAX_MAPS)
		return set_broken(insn, "the object has too many maps and sections of globals");
	if (!data || !data->d_size || data->d_size > (read_only ? MAX_CONSTANTS_SIZE : INT32_MAX))
		return set_broken(
			insn,
			"this section of globals is empty, or over the limit of 1 MiB for constants and 2 GiB for variables");
	if (has_relocations(r, index))
		return set_broken(
			insn,
			"this uses a section of globals or constants that has a pointer in an initialiser\n"
			"assign the pointer in a statement; for a table of strings, use `char names[][N]`");
	btf_id = obj->btf ? btf__find_by_name_kind(obj->btf, name, BTF_KIND_DATASEC) : 0;
	*vec_push(obj->maps) = (struct map_def){
		.name = must(strdup(name)),
		.declared_type = BPF_MAP_TYPE_ARRAY,
		.storage = STORAGE_ARRAY,
		.key_size = sizeof(uint32_t),
		.value_size = data->d_size,
		.max_entries = 1,
		.threads = 1,
		.value_btf = btf_id > 0 ? btf_id : 0,
		.section = index,
		.initial = data->d_buf ?
				   memcpy(xcalloc(data->d_size, 1), data->d_buf, data->d_size) :
				   NULL,
		.read_only = read_only,
	};
}

static void relocate(struct reader *r, struct insn *insn, const GElf_Sym *symbol)
{
	GElf_Shdr header;

	if (!symbol->st_shndx || !gelf_getshdr(elf_getscn(r->obj->elf, symbol->st_shndx), &header))
		return set_broken(
			insn,
			"this refers to an extern symbol, and a GPU has no kernel to supply it");
	if (insn->ref == REF_FUNCTION) {
		insn->target = code_index(r->code, symbol->st_shndx,
					  symbol->st_value + (insn->imm + 1) * 8);
		return;
	}
	if (insn->code != OP_LOAD_IMM64)
		return set_broken(insn, "this instruction cannot be relocated");

	insn->imm = (uint64_t)insn->imm + symbol->st_value;
	if (header.sh_flags & SHF_EXECINSTR) {
		insn->ref = REF_CALLBACK;
		insn->target = code_index(r->code, symbol->st_shndx, insn->imm);
		insn->imm = CALLBACK_HANDLE(insn->target);
	} else if (!strcmp(section_name(r, &header), ".maps")) {
		refer_to_map(r, insn, symbol->st_shndx, insn->imm);
	} else {
		refer_to_globals(r, insn, symbol->st_shndx, &header);
	}
}

static int read_relocations(struct reader *r)
{
	Elf_Scn *section = NULL;

	while ((section = elf_nextscn(r->obj->elf, section))) {
		GElf_Shdr header;
		GElf_Sym symbol;
		GElf_Rel rel;

		if (!gelf_getshdr(section, &header) || header.sh_type != SHT_REL ||
		    code_index(r->code, header.sh_info, 0) == NO_CODE)
			continue;
		for (int i = 0; gelf_getrel(elf_getdata(section, NULL), i, &rel); i++) {
			size_t index = code_index(r->code, header.sh_info, rel.r_offset);

			if (index == NO_CODE ||
			    !gelf_getsym(r->symbols, GELF_R_SYM(rel.r_info), &symbol))
				return object_damaged("a relocation points nowhere");
			relocate(r, &r->code->insns.at[index], &symbol);
		}
	}
	return 0;
}

/* A record covers the instructions up to the next one. */
static void spread_lines(struct code *code)
{
	for (size_t i = 1; i < code->insns.count; i++) {
		struct insn *insn = &code->insns.at[i];

		if (!insn->line && insn->origin) {
			insn->file = insn[-1].file;
			insn->line = insn[-1].line;
		}
	}
}

static void take_line(const struct reader *r, struct insn *insn, const void *record)
{
	struct bpf_line_info info;

	memcpy(&info, record, sizeof(info));
	if (!BPF_LINE_INFO_LINE_NUM(info.line_col))
		return;
	insn->file = btf__name_by_offset(r->obj->btf, info.file_name_off);
	insn->line = BPF_LINE_INFO_LINE_NUM(info.line_col);
}

static void take_relocation(const struct reader *r, struct insn *insn, const void *record)
{
	(void)r;
	(void)record;
	set_broken(insn, "this needs a CO-RE relocation, and a GPU has no kernel's types\n"
			 "for a kernel's arguments, use GPU_PROBE from <gpumap/probe.h>");
}

/* Both kinds of record start with their instruction's offset. Any damage just ends the reading. */
static void read_part(const struct reader *r, const Elf_Data *data, uint64_t header_size,
		      struct part part,
		      void (*take)(const struct reader *r, struct insn *insn, const void *record))
{
	uint64_t at = header_size + part.offset, end = at + part.size;
	const char *bytes = data->d_buf;
	uint32_t record_size, head[2], offset;

	if (end > data->d_size || part.size < sizeof(record_size))
		return;
	memcpy(&record_size, bytes + at, sizeof(record_size));
	if (record_size < sizeof(struct bpf_line_info))
		return;

	for (at += sizeof(record_size); at + sizeof(head) <= end;) {
		size_t section, index;

		memcpy(head, bytes + at, sizeof(head));
		section = elf_ndxscn(find_section(r, btf__name_by_offset(r->obj->btf, head[0])));
		for (at += sizeof(head); head[1]-- && at + record_size <= end; at += record_size) {
			memcpy(&offset, bytes + at, sizeof(offset));
			index = code_index(r->code, section, offset);
			if (index != NO_CODE)
				take(r, &r->code->insns.at[index], bytes + at);
		}
	}
}

static void read_btf_ext(const struct reader *r)
{
	Elf_Data *data = elf_getdata(find_section(r, ".BTF.ext"), NULL);
	struct btf_ext_start start;

	if (!r->obj->btf || !data || !data->d_buf || data->d_size < sizeof(start))
		return;
	memcpy(&start, data->d_buf, sizeof(start));
	read_part(r, data, start.header_size, start.lines, take_line);
	spread_lines(r->code);
	if (start.header_size >= sizeof(start))
		read_part(r, data, start.header_size, start.relocations, take_relocation);
}

int code_read(struct object *obj, struct code *code)
{
	struct reader r;

	if (reader_init(&r, obj, code) || read_instructions(&r) || read_relocations(&r))
		return -EINVAL;
	read_btf_ext(&r);
	return 0;
}

int code_find(struct object *obj, const struct code *code, const char *function, size_t *entry)
{
	struct reader r;
	GElf_Sym symbol;

	if (reader_init(&r, obj, NULL))
		return -EINVAL;
	for (int i = 0; gelf_getsym(r.symbols, i, &symbol); i++) {
		*entry = code_index(code, symbol.st_shndx, symbol.st_value);
		if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC && *entry != NO_CODE &&
		    !strcmp(symbol_name(&r, &symbol), function))
			return 0;
	}
	return object_damaged("a program has no instructions");
}

void code_free(struct code *code)
{
	free(code->insns.at);
	free(code->section_start);
}
