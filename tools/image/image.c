// SPDX-License-Identifier: MIT
#include <gelf.h>
#include <lz4.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

#include "cubin.h"
#include "fatbin.h"
#include "image.h"
#include "lines.h"
#include "patch.h"

struct walk {
	unsigned int sm;
	module_fn fn;
	void *arg;
};

static int deliver(const struct walk *walk, struct module *module)
{
	int result = walk->fn(walk->arg, module);

	vec_for_each(name, module->kernels)
		free(*name);
	free(module->kernels.at);
	free(module->ptx);
	return result;
}

static Elf_Scn *find_section(Elf *elf, const char *wanted, GElf_Shdr *header)
{
	Elf_Scn *section = NULL;
	size_t names;

	if (elf_getshdrstrndx(elf, &names))
		return NULL;
	while ((section = elf_nextscn(elf, section)) && gelf_getshdr(section, header)) {
		const char *name = elf_strptr(elf, names, header->sh_name);

		if (name && !strcmp(name, wanted))
			return section;
	}
	return NULL;
}

static Elf_Data *section_data(Elf *elf, const char *wanted)
{
	GElf_Shdr header;
	Elf_Data *data = elf_rawdata(find_section(elf, wanted, &header), NULL);

	return data && data->d_buf ? data : NULL;
}

static void list_kernels(Elf *cubin, struct module *module)
{
	Elf_Scn *section = NULL;
	GElf_Shdr header;
	GElf_Sym symbol;

	while ((section = elf_nextscn(cubin, section)) && gelf_getshdr(section, &header)) {
		if (header.sh_type != SHT_SYMTAB)
			continue;
		for (int i = 0; gelf_getsym(elf_getdata(section, NULL), i, &symbol); i++) {
			const char *name = elf_strptr(cubin, header.sh_link, symbol.st_name);

			if (!name || GELF_ST_TYPE(symbol.st_info) != STT_FUNC)
				continue;
			if (symbol.st_other & STO_CUDA_ENTRY)
				*vec_push(module->kernels) = must(strdup(name));
			else if (!strncmp(name, "__cuda", 6) || !strncmp(name, "cuda", 4))
				module->launches |= !!strstr(name, DEVICE_LAUNCH);
		}
	}
}

/* Returns the payload with a NUL after it, or NULL after gpumap_fail(). */
static char *unpack(const struct fatbin_item *item, size_t *size)
{
	const struct fatbin_entry *entry = &item->entry;
	const char *payload = item->start + entry->header_size;
	bool compressed = entry->flags & (FATBIN_LZ4 | FATBIN_ZSTD);
	size_t packed = entry->compressed_size;
	bool whole = true;
	char *plain;

	*size = compressed ? entry->plain_size : entry->payload_size;
	if (*size > MAX_PLAIN_SIZE || (compressed && packed > MAX_PLAIN_SIZE)) {
		gpumap_fail(EINVAL, "a fatbin entry of %zu bytes is over the limit of %d MiB",
			    *size, MAX_PLAIN_SIZE >> 20);
		return NULL;
	}
	plain = xcalloc(*size + 1, 1);
	if (!compressed)
		memcpy(plain, payload, *size);
	else if (packed > entry->payload_size)
		whole = false;
	else if (entry->flags & FATBIN_ZSTD)
		whole = !ZSTD_isError(ZSTD_decompress(plain, *size, payload, packed));
	else
		whole = LZ4_decompress_safe(payload, plain, packed, *size) >= 0;
	if (whole)
		return plain;
	gpumap_fail(EINVAL, "a compressed fatbin entry is damaged");
	free(plain);
	return NULL;
}

static const char *why_no_ptx(const struct fatbin_choice *choice)
{
	uint64_t special = FATBIN_ONE_GPU | FATBIN_ONE_FAMILY;

	if (!choice->ptx.start)
		return choice->has_ptx ? "its PTX is for another GPU" : "it has no PTX";
	/* CUTLASS, for one, compiles its kernels to stubs for any other target. */
	if (choice->cubin.entry.flags & special && !(choice->ptx.entry.flags & special))
		return "its machine code uses features of one GPU, which its PTX does without";
	return NULL;
}

static int walk_fatbin(const struct walk *walk, const char *body, size_t size)
{
	struct fatbin_choice choice;
	const char *fault = fatbin_choose(body, size, walk->sm, &choice);
	const struct fatbin_item *item =
		choice.to_splice.start ? &choice.to_splice : &choice.any_cubin;
	struct module module = { .why_no_ptx = why_no_ptx(&choice),
				 .cubin_entry = choice.to_splice.start };
	struct blob cubin = { 0 };
	int result = -EINVAL;
	Elf *elf;

	if (fault)
		return gpumap_fail(EINVAL, "%s", fault);
	if (item->start && (module.cubin_entry || module.why_no_ptx)) {
		cubin.data = unpack(item, &cubin.size);
		if (!cubin.data)
			return -EINVAL;
	}
	if (module.cubin_entry)
		module.cubin = cubin;
	if (!module.why_no_ptx) {
		module.ptx_entry = choice.ptx.start;
		module.ptx = unpack(&choice.ptx, &size);
	}
	if (module.ptx || module.why_no_ptx) {
		elf = elf_memory(cubin.data, cubin.size);
		list_kernels(elf, &module);
		elf_end(elf);
		result = deliver(walk, &module);
	}
	free(cubin.data);
	return result;
}

/* A linked program has one fatbin for each translation unit, with zeroes between them. */
static int walk_fatbins(const struct walk *walk, const char *at, size_t left)
{
	struct fatbin_header header;
	int result = 0;

	while (left && !result) {
		size_t size = 1;

		if (*at) {
			if (left < sizeof(header))
				return gpumap_fail(EINVAL, "a fatbin is cut short");
			memcpy(&header, at, sizeof(header));
			if (header.magic != FATBIN_MAGIC || header.header_size < sizeof(header))
				return gpumap_fail(EINVAL, "a fatbin's header is damaged");
			if (header.header_size > left ||
			    header.body_size > left - header.header_size)
				return gpumap_fail(EINVAL, "a fatbin is cut short");
			result = walk_fatbin(walk, at + header.header_size, header.body_size);
			size = header.header_size + header.body_size;
		}
		at += size;
		left -= size;
	}
	return result;
}

static struct blob section_blob(Elf *elf, const char *wanted)
{
	Elf_Data *data = section_data(elf, wanted);

	return data ? (struct blob){ data->d_buf, data->d_size } : (struct blob){ "", 0 };
}

/* With line information, as Triton always has it, ptxas keeps its input, with NUL for newline. */
static char *embedded_ptx(Elf *cubin)
{
	Elf_Data *data = section_data(cubin, ".nv_debug_ptx_txt");
	struct line_tables tables = { section_blob(cubin, ".debug_line"),
				      section_blob(cubin, ".nv_debug_line_sass") };
	char *ptx, *with_lines;

	if (!data)
		return NULL;
	ptx = memcpy(xcalloc(data->d_size + 1, 1), data->d_buf, data->d_size);
	for (char *at = ptx; (at = memchr(at, 0, ptx + data->d_size - at));)
		*at = '\n';
	with_lines = lines_restore(ptx, &tables);
	free(ptx);
	return with_lines;
}

static int walk_elf(const struct walk *walk, struct blob image, Elf *elf, const GElf_Ehdr *header)
{
	struct module module = { .why_no_ptx = "it is a cubin, with no PTX", .cubin = image };
	Elf_Data *fatbins = section_data(elf, ".nv_fatbin");
	/* With -rdc=true the PTX is there, and the linked code has none. */
	Elf_Data *units = section_data(elf, "__nv_relfatbin");
	int result;

	if (header->e_machine == EM_CUDA) {
		module.ptx = embedded_ptx(elf);
		list_kernels(elf, &module);
		return deliver(walk, &module);
	}
	if (!fatbins && !units)
		return gpumap_fail(EINVAL,
				   "it has no CUDA kernels of its own (no section .nv_fatbin)");
	result = units ? walk_fatbins(walk, units->d_buf, units->d_size) : 0;
	return result || !fatbins ? result : walk_fatbins(walk, fatbins->d_buf, fatbins->d_size);
}

int image_walk(struct blob image, unsigned int sm, module_fn fn, void *arg)
{
	static const uint32_t magic = FATBIN_MAGIC;
	struct walk walk = { sm, fn, arg };
	GElf_Ehdr header;
	int result;
	Elf *elf;

	elf_version(EV_CURRENT);
	elf = elf_memory(image.data, image.size);
	if (gelf_getehdr(elf, &header))
		result = walk_elf(&walk, image, elf, &header);
	else if (image.size >= sizeof(magic) && !memcmp(image.data, &magic, sizeof(magic)))
		result = walk_fatbins(&walk, image.data, image.size);
	else if (memmem(image.data, strnlen(image.data, image.size), ".version", 8))
		result = deliver(&walk,
				 &(struct module){ .ptx = must(strndup(image.data, image.size)) });
	else
		result = gpumap_fail(EINVAL,
				     "it is not a program, library, fatbin, cubin or PTX file");
	elf_end(elf);
	return result;
}

/* Patched PTX may have been raised. */
static void raise_entry(struct fatbin_entry *entry)
{
	if (entry->sm < LEAST_SM)
		entry->sm = LEAST_SM;
	if (entry->major < LEAST_MAJOR ||
	    (entry->major == LEAST_MAJOR && entry->minor < LEAST_MINOR)) {
		entry->major = LEAST_MAJOR;
		entry->minor = LEAST_MINOR;
	}
}

struct blob image_wrap(const char *from, struct blob code)
{
	struct fatbin_header header = { FATBIN_MAGIC, 1, sizeof(header), 0 };
	struct fatbin_entry entry;
	char *image;

	if (!from)
		return (struct blob){ memcpy(xcalloc(code.size + 1, 1), code.data, code.size),
				      code.size };
	memcpy(&entry, from, sizeof(entry));
	entry.flags &= ~(uint64_t)(FATBIN_LZ4 | FATBIN_ZSTD);
	entry.compressed_size = entry.plain_size = 0;
	entry.payload_size = (code.size + 8) / 8 * 8;
	if (entry.kind == FATBIN_PTX)
		raise_entry(&entry);
	header.body_size = entry.header_size + entry.payload_size;

	image = xcalloc(sizeof(header) + header.body_size, 1);
	memcpy(image, &header, sizeof(header));
	memcpy(image + sizeof(header), from, entry.header_size);
	memcpy(image + sizeof(header), &entry, sizeof(entry));
	memcpy(image + sizeof(header) + entry.header_size, code.data, code.size);
	return (struct blob){ image, sizeof(header) + header.body_size };
}

size_t image_wrappers(struct blob file, uint64_t *address)
{
	GElf_Shdr header;
	bool found;
	Elf *elf;

	elf_version(EV_CURRENT);
	elf = elf_memory(file.data, file.size);
	found = find_section(elf, ".nvFatBinSegment", &header);
	elf_end(elf);
	*address = found ? header.sh_addr : 0;
	return found ? header.sh_size : 0;
}
