// SPDX-License-Identifier: MIT
#include <gelf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cubin.h"

#define SHT_CUDA_INFO SHT_LOPROC
#define MAX_SECTIONS (SHN_LORESERVE - 1)
#define MAX_ALIGN 65536
#define INSTRUCTION_SIZE 16
#define BANK_SIZE 65536
#define CONSTANTS_ALIGN 16
#define CACHE_LINE 128

static int damaged(const char *what)
{
	return gpumap_fail(EINVAL, "its cubin is damaged: %s", what);
}

static bool attributes_fit(const struct cubin_section *section)
{
	size_t left = section->header.sh_size;

	if (left % sizeof(struct attribute))
		return false;
	for_each_attribute(attribute, section) {
		if (attribute_size(attribute) % sizeof(*attribute) ||
		    attribute_size(attribute) > left)
			return false;
		left -= attribute_size(attribute);
	}
	return true;
}

/* Splicing makes these grow, by any number of bytes. */
static bool is_table(const Elf64_Shdr *header)
{
	return header->sh_type == SHT_CUDA_INFO || header->sh_type == SHT_STRTAB ||
	       header->sh_type == SHT_SYMTAB || header->sh_type == SHT_RELA;
}

static int read_section(struct cubin *cubin, Elf *elf, size_t *room)
{
	Elf_Scn *from = elf_getscn(elf, cubin->sections.count);
	Elf64_Shdr copy, *header = gelf_getshdr(from, &copy);
	const char *name =
		header ? elf_strptr(elf, cubin->header.e_shstrndx, header->sh_name) : NULL;
	struct cubin_section *section;
	Elf_Data *data;

	if (!name || header->sh_addralign > MAX_ALIGN ||
	    header->sh_addralign & (header->sh_addralign - 1))
		return damaged("a section's header is wrong");
	section = vec_push(cubin->sections);
	*section = (struct cubin_section){ .header = *header, .name = must(strdup(name)) };
	if (header->sh_type == SHT_NULL || header->sh_type == SHT_NOBITS)
		return 0;
	data = elf_rawdata(from, NULL);
	if (header->sh_size && (!data || data->d_size != header->sh_size || data->d_size > *room))
		return damaged("a section does not fit in it");
	*room -= header->sh_size;
	section->old_size = header->sh_size;
	section->data = xcalloc(header->sh_size + 1, 1);
	if (header->sh_size)
		memcpy(section->data, data->d_buf, header->sh_size);
	if (header->sh_type == SHT_CUDA_INFO && !attributes_fit(section))
		return damaged("an attribute does not fit in its section");
	if (header->sh_flags & SHF_EXECINSTR && is_table(header))
		return damaged("a table in it is marked as code");
	if (header->sh_flags & SHF_EXECINSTR && header->sh_size % INSTRUCTION_SIZE)
		return damaged("its code ends within an instruction");
	if (header->sh_type == SHT_SYMTAB)
		cubin->symbols = cubin->sections.count - 1;
	return 0;
}

static int read_parts(struct cubin *cubin, Elf *elf, size_t room)
{
	const Elf64_Ehdr *header = gelf_getehdr(elf, &cubin->header);
	int err = 0;

	if (!header || header->e_machine != EM_CUDA || header->e_ident[EI_CLASS] != ELFCLASS64 ||
	    header->e_ident[EI_DATA] != ELFDATA2LSB)
		return gpumap_fail(EINVAL, "it is no cubin for 64-bit addresses");
	if (header->e_type != ET_EXEC)
		return gpumap_fail(EINVAL, "its cubin has not been linked");
	if (!header->e_shnum || header->e_shnum > MAX_SECTIONS)
		return gpumap_fail(EINVAL, "its cubin has no sections, or over the limit of %d",
				   MAX_SECTIONS);
	for (int i = 0; i < header->e_phnum; i++)
		if (header->e_phnum == PN_XNUM || !gelf_getphdr(elf, i, vec_push(cubin->segments)))
			return damaged("its segments do not fit in it");
	while (!err && cubin->sections.count < header->e_shnum)
		err = read_section(cubin, elf, &room);
	return err;
}

static struct cubin_section *section_of_type(const struct cubin *cubin, size_t index, uint32_t type)
{
	return index < cubin->sections.count && cubin->sections.at[index].header.sh_type == type ?
		       &cubin->sections.at[index] :
		       NULL;
}

static struct cubin_section *symbol_names(const struct cubin *cubin)
{
	return section_of_type(cubin, cubin->sections.at[cubin->symbols].header.sh_link,
			       SHT_STRTAB);
}

Elf64_Sym *cubin_symbol(const struct cubin *cubin, size_t index)
{
	const struct cubin_section *symbols = &cubin->sections.at[cubin->symbols];

	return index < symbols->header.sh_size / sizeof(Elf64_Sym) ?
		       (Elf64_Sym *)symbols->data + index :
		       NULL;
}

const char *cubin_symbol_name(const struct cubin *cubin, const Elf64_Sym *symbol)
{
	const struct cubin_section *names = symbol_names(cubin);

	return symbol->st_name < names->header.sh_size ? (char *)names->data + symbol->st_name : "";
}

bool cubin_has_symbol(const struct cubin *cubin, const char *name)
{
	const Elf64_Sym *symbol;

	for (size_t i = 0; (symbol = cubin_symbol(cubin, i)); i++)
		if (!strcmp(cubin_symbol_name(cubin, symbol), name))
			return true;
	return false;
}

static int find_kernels(struct cubin *cubin)
{
	const struct cubin_section *names = cubin->symbols ? symbol_names(cubin) : NULL;
	const Elf64_Sym *symbol;

	if (!names || !section_of_type(cubin, cubin->header.e_shstrndx, SHT_STRTAB))
		return damaged("it has no symbols");
	for (size_t i = 0; (symbol = cubin_symbol(cubin, i)); i++) {
		struct cubin_section *text = section_of_type(cubin, symbol->st_shndx, SHT_PROGBITS);

		if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC ||
		    !(symbol->st_other & STO_CUDA_ENTRY) || !symbol->st_shndx)
			continue;
		if (!text || !(text->header.sh_flags & SHF_EXECINSTR) || symbol->st_value ||
		    text->is_kernel || symbol->st_size != text->header.sh_size ||
		    symbol->st_name >= names->header.sh_size)
			return damaged("a kernel's symbol is wrong");
		text->is_kernel = true;
		*vec_push(cubin->kernels) = (struct cubin_kernel){
			.name = must(strdup(cubin_symbol_name(cubin, symbol))),
			.symbol = i,
			.text = symbol->st_shndx,
		};
	}
	return 0;
}

static int compare_symbol(const void *symbol, const void *kernel)
{
	size_t a = *(const uint32_t *)symbol, b = ((const struct cubin_kernel *)kernel)->symbol;

	return (a > b) - (a < b);
}

/* One section has the figures of all functions, each after its symbol. */
static void find_figures(struct cubin *cubin, const struct cubin_section *section)
{
	for_each_attribute(attribute, section) {
		struct cubin_kernel *kernel;

		if (attribute_words(attribute) != 2 || !cubin->kernels.count)
			continue;
		kernel = bsearch(attribute->words, cubin->kernels.at, cubin->kernels.count,
				 sizeof(*kernel), compare_symbol);
		if (kernel && attribute->type == ATTR_REGCOUNT)
			kernel->registers = &attribute->words[1];
		if (kernel && attribute->type == ATTR_MIN_STACK_SIZE)
			kernel->stack = &attribute->words[1];
	}
}

unsigned int cubin_sm(struct blob file)
{
	Elf64_Ehdr header;

	if (file.size < sizeof(header))
		return 0;
	memcpy(&header, file.data, sizeof(header));
	return header.e_flags >> (header.e_ident[EI_ABIVERSION] >= 8 ? 8 : 0) & 0xff;
}

int cubin_read(struct cubin *cubin, struct blob file)
{
	Elf *elf;
	int err;

	*cubin = (struct cubin){ .sm = cubin_sm(file) };
	elf_version(EV_CURRENT);
	elf = elf_memory(file.data, file.size);
	err = read_parts(cubin, elf, file.size) ?: find_kernels(cubin);
	elf_end(elf);
	for (size_t i = 0; !err && i < cubin->sections.count; i++) {
		const struct cubin_section *section = &cubin->sections.at[i];
		struct cubin_section *text =
			section_of_type(cubin, section->header.sh_info, SHT_PROGBITS);

		if (section->header.sh_type == SHT_RELA && text)
			text->relocations = i;
		else if (section->header.sh_type == SHT_CUDA_INFO && text)
			text->info = i;
		else if (section->header.sh_type == SHT_CUDA_INFO)
			find_figures(cubin, section);
	}
	return err;
}

void cubin_free(struct cubin *cubin)
{
	vec_for_each(section, cubin->sections) {
		free(section->name);
		free(section->data);
	}
	vec_for_each(kernel, cubin->kernels)
		free(kernel->name);
	free(cubin->sections.at);
	free(cubin->segments.at);
	free(cubin->kernels.at);
}

void cubin_replace(struct cubin *cubin, size_t section, void *data, size_t size)
{
	free(cubin->sections.at[section].data);
	cubin->sections.at[section].data = data;
	cubin->sections.at[section].header.sh_size = size;
}

/* With zeroes if there is no @data. Returns where they went. */
static size_t extend(struct cubin_section *section, const void *data, size_t size)
{
	size_t end = section->header.sh_size;

	section->data = must(realloc(section->data, end + size + 1));
	memset((char *)section->data + end, 0, size + 1);
	if (data)
		memcpy((char *)section->data + end, data, size);
	section->header.sh_size += size;
	return end;
}

static uint64_t align(uint64_t offset, uint64_t to)
{
	return to ? (offset + to - 1) / to * to : offset;
}

/* In the file it goes just before the sections whose offset @header has. */
static size_t add_section(struct cubin *cubin, const char *name, Elf64_Shdr header)
{
	header.sh_name =
		extend(&cubin->sections.at[cubin->header.e_shstrndx], name, strlen(name) + 1);
	*vec_push(cubin->sections) =
		(struct cubin_section){ .header = header, .name = must(strdup(name)) };
	return cubin->sections.count - 1;
}

/* A new one goes before the code, and so into a segment. NULL if the name is another kind's. */
static struct cubin_section *need_data_section(struct cubin *cubin, const char *name,
					       uint64_t flags)
{
	Elf64_Shdr header = { .sh_type = SHT_PROGBITS, .sh_flags = flags, .sh_offset = UINT64_MAX };
	size_t index;

	vec_for_each(section, cubin->sections) {
		bool is_code = section->header.sh_flags & SHF_EXECINSTR;

		if (!strcmp(section->name, name))
			return section->header.sh_type == SHT_PROGBITS && !is_code ? section : NULL;
		if (is_code && section->header.sh_offset < header.sh_offset)
			header.sh_offset = section->header.sh_offset;
	}
	index = add_section(cubin, name, header);
	return &cubin->sections.at[index];
}

/* As extend(), at a multiple of @alignment. */
static size_t append(struct cubin_section *section, const void *data, size_t size, size_t alignment)
{
	if (section->header.sh_addralign < alignment)
		section->header.sh_addralign = alignment;
	extend(section, NULL, align(section->header.sh_size, alignment) - section->header.sh_size);
	return extend(section, data, size);
}

int cubin_add_variable(struct cubin *cubin, const char *name, size_t size)
{
	struct cubin_section *data =
		need_data_section(cubin, ".nv.global.init", SHF_ALLOC | SHF_WRITE);
	struct cubin_section *symbols = &cubin->sections.at[cubin->symbols];
	Elf64_Sym symbol = { .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_OBJECT), .st_size = size };

	if (!data || symbols->header.sh_size % sizeof(symbol))
		return damaged("its variables or its symbols are wrong");
	symbol.st_shndx = data - cubin->sections.at;
	symbol.st_value = append(data, NULL, size, CACHE_LINE);
	symbol.st_name = extend(symbol_names(cubin), name, strlen(name) + 1);
	return (int)(extend(symbols, &symbol, sizeof(symbol)) / sizeof(symbol));
}

int cubin_add_constants(struct cubin *cubin, const void *data, size_t size)
{
	struct cubin_section *bank = need_data_section(cubin, ".nv.constant4", SHF_ALLOC);

	if (!bank)
		return damaged("its constants are wrong");
	if (align(bank->header.sh_size, CONSTANTS_ALIGN) + size > BANK_SIZE)
		return gpumap_fail(
			ENOSPC,
			"the addresses of its module's variables leave no room for the probe's constants");
	return (int)append(bank, data, size, CONSTANTS_ALIGN);
}

void cubin_add_relocations(struct cubin *cubin, size_t text, const Elf64_Rela *list, size_t count)
{
	const struct cubin_section *code = &cubin->sections.at[text];
	size_t index = code->relocations;

	if (!index) {
		char *name = xasprintf(".rela%s", code->name);

		index = add_section(
			cubin, name,
			(Elf64_Shdr){ .sh_type = SHT_RELA,
				      .sh_flags = SHF_INFO_LINK,
				      .sh_offset = cubin->sections.at[code->info].header.sh_offset,
				      .sh_link = cubin->symbols,
				      .sh_info = text,
				      .sh_entsize = sizeof(*list) });
		cubin->sections.at[text].relocations = index;
		free(name);
	}
	append(&cubin->sections.at[index], list, count * sizeof(*list), sizeof(uint64_t));
}

/* A section, and where it now goes in the file. */
struct place {
	const struct cubin_section *section;
	uint64_t offset, size;
};

static int compare_places(const void *left, const void *right)
{
	const struct cubin_section *a = ((const struct place *)left)->section,
				   *b = ((const struct place *)right)->section;

	if (a->header.sh_offset != b->header.sh_offset)
		return a->header.sh_offset < b->header.sh_offset ? -1 : 1;
	if (a->old_size != b->old_size)
		return a->old_size < b->old_size ? -1 : 1;
	return a < b ? -1 : 1;
}

/* The sections keep their order in the file. Returns where they end. */
static uint64_t lay_out(const struct cubin *cubin, struct place *places)
{
	uint64_t end = sizeof(Elf64_Ehdr);

	for (size_t i = 1; i < cubin->sections.count; i++)
		places[i].section = &cubin->sections.at[i];
	qsort(places + 1, cubin->sections.count - 1, sizeof(*places), compare_places);
	for (size_t i = 1; i < cubin->sections.count; i++) {
		const struct cubin_section *section = places[i].section;

		places[i].offset = section->data ? align(end, section->header.sh_addralign) : end;
		places[i].size = section->data ? section->header.sh_size : 0;
		end = places[i].offset + places[i].size;
	}
	return end;
}

/* A segment keeps the sections that it had. One that had none starts where they did. */
static Elf64_Phdr move_segment(const struct cubin *cubin, const struct place *places,
			       Elf64_Phdr old)
{
	Elf64_Phdr segment = old;
	bool found = false;

	for (size_t i = 1; i < cubin->sections.count; i++) {
		const struct cubin_section *section = places[i].section;
		uint64_t start = section->header.sh_offset - old.p_offset;

		if (section->header.sh_offset < old.p_offset ||
		    (old.p_filesz ? start >= old.p_filesz || !places[i].size :
				    start || places[i].size))
			continue;
		if (!found)
			segment.p_offset = places[i].offset;
		found = true;
		segment.p_filesz =
			old.p_filesz ? places[i].offset + places[i].size - segment.p_offset : 0;
	}
	segment.p_memsz += segment.p_filesz - old.p_filesz;
	return segment;
}

static bool put_sections(const struct cubin *cubin, const struct place *places, Elf *elf)
{
	for (size_t i = 1; i < cubin->sections.count; i++)
		if (!elf_newscn(elf))
			return false;
	for (size_t i = 1; i < cubin->sections.count; i++) {
		const struct cubin_section *section = places[i].section;
		Elf_Scn *to = elf_getscn(elf, section - cubin->sections.at);
		Elf_Data *data = elf_newdata(to);
		Elf64_Shdr *header = elf64_getshdr(to);

		if (!data || !header)
			return false;
		*header = section->header;
		header->sh_offset = places[i].offset;
		*data = (Elf_Data){ .d_buf = section->data,
				    .d_type = ELF_T_BYTE,
				    .d_version = EV_CURRENT,
				    .d_size = places[i].size,
				    .d_align = 1 };
	}
	return true;
}

static bool put_all(const struct cubin *cubin, struct place *places, Elf *elf)
{
	Elf64_Ehdr *header = elf64_newehdr(elf);
	Elf64_Phdr *segments =
		cubin->segments.count ? elf64_newphdr(elf, cubin->segments.count) : NULL;

	if (!header || (cubin->segments.count && !segments))
		return false;
	*header = cubin->header;
	header->e_version = EV_CURRENT;
	header->e_shoff = align(lay_out(cubin, places), sizeof(uint64_t));
	header->e_phoff =
		segments ? header->e_shoff + cubin->sections.count * sizeof(Elf64_Shdr) : 0;
	for (size_t i = 0; i < cubin->segments.count; i++) {
		segments[i] = cubin->segments.at[i];
		if (segments[i].p_offset == cubin->header.e_phoff && segments[i].p_filesz)
			segments[i].p_offset = header->e_phoff;
		else
			segments[i] = move_segment(cubin, places, segments[i]);
	}
	elf_flagelf(elf, ELF_C_SET, ELF_F_LAYOUT | ELF_F_PERMISSIVE);
	return put_sections(cubin, places, elf) && elf_update(elf, ELF_C_WRITE) > 0;
}

struct blob cubin_write(const struct cubin *cubin)
{
	struct place *places = xcalloc(cubin->sections.count, sizeof(*places));
	int fd = memfd_create("cubin", MFD_CLOEXEC);
	Elf *elf = fd < 0 ? NULL : elf_begin(fd, ELF_C_WRITE, NULL);
	struct blob file = { 0 };

	if (cubin->sections.count > MAX_SECTIONS)
		gpumap_fail(ENOSPC, "its cubin would have more than the limit of %d sections",
			    MAX_SECTIONS);
	else if (!elf || !put_all(cubin, places, elf))
		gpumap_fail(EINVAL, "cannot write its cubin: %s",
			    fd < 0 ? strerror(errno) : elf_errmsg(-1));
	else if (!blob_map(fd, &file))
		/* Before CUDA 13 this is the toolkit's version, which libelf would refuse to write. */
		((Elf64_Ehdr *)file.data)->e_version = cubin->header.e_version;
	elf_end(elf);
	if (fd >= 0)
		close(fd);
	free(places);
	return file;
}
