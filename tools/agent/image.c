// SPDX-License-Identifier: MIT
/* The driver's loaders take an image with no length, so it has to be read from the image. */
#include <elf.h>
#include <string.h>

#include "agent.h"
#include "tools/image/fatbin.h"

static size_t larger(size_t a, size_t b)
{
	return a > b ? a : b;
}

static size_t cubin_size(const char *image)
{
	Elf64_Ehdr header;
	Elf64_Shdr section;
	size_t size;

	memcpy(&header, image, sizeof(header));
	size = larger(header.e_shoff + (size_t)header.e_shnum * header.e_shentsize,
		      header.e_phoff + (size_t)header.e_phnum * header.e_phentsize);
	for (size_t i = 0; i < header.e_shnum; i++) {
		memcpy(&section, image + header.e_shoff + i * header.e_shentsize, sizeof(section));
		/* CUDA has types of its own that take no room in the file, as SHT_NOBITS does. */
		if (section.sh_type == SHT_PROGBITS || section.sh_type == SHT_SYMTAB ||
		    section.sh_type == SHT_STRTAB)
			size = larger(size, section.sh_offset + section.sh_size);
	}
	return size;
}

/* Reads no further than a short text's end. */
static bool starts_with(const void *image, uint32_t magic)
{
	return !strncmp(image, (const char *)&magic, sizeof(magic));
}

const void *image_extent(const void *image, size_t *size)
{
	struct fatbin_header header;

	if (starts_with(image, FATBIN_WRAPPER_MAGIC))
		image = ((const struct fatbin_wrapper *)image)->fatbin;
	if (starts_with(image, FATBIN_MAGIC)) {
		memcpy(&header, image, sizeof(header));
		*size = header.header_size + header.body_size;
	} else if (!strncmp(image, ELFMAG "\2" /* ELFCLASS64 */, SELFMAG + 1)) {
		*size = cubin_size(image);
	} else {
		*size = strlen(image);
	}
	return image;
}
