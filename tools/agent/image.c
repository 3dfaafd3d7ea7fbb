// SPDX-License-Identifier: MIT
/*
 * Picks out what the runner needs of an image. The driver's loaders take one with no length, so that
 * has to be read from the image.
 */
#include <elf.h>
#include <string.h>
#include <unistd.h>

#include "load.h"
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

bool image_is_wrapper(const void *image)
{
	return starts_with(image, FATBIN_WRAPPER_MAGIC);
}

const void *image_extent(const void *image, size_t *size)
{
	struct fatbin_header header;

	if (image_is_wrapper(image))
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

/* Returns whether @image is a sound fatbin. */
static bool choose(const char *image, size_t size, unsigned int sm, struct fatbin_choice *choice)
{
	struct fatbin_header header;

	if (size < sizeof(header) || !starts_with(image, FATBIN_MAGIC))
		return false;
	memcpy(&header, image, sizeof(header));
	return header.header_size <= size && header.body_size <= size - header.header_size &&
	       !fatbin_choose(image + header.header_size, header.body_size, sm, choice);
}

static bool has_cubin(const char *image, size_t size, unsigned int sm)
{
	struct fatbin_choice choice;

	return runner_wants() & WANTS_CUBINS && choose(image, size, sm, &choice) &&
	       choice.cubin.start;
}

/* PyTorch loads gigabytes that have no PTX, so that much is found out here. */
static bool is_worth_sending(const char *image, size_t size, unsigned int sm)
{
	struct fatbin_choice choice;

	return runner_wants() & WANTS_IMAGES && size &&
	       (!choose(image, size, sm, &choice) || choice.ptx.start);
}

static const void *const *units_of(const void *image)
{
	const struct fatbin_wrapper *wrapper = image;

	return image_is_wrapper(image) && wrapper->version == 2 ? wrapper->units : NULL;
}

static int add_units(int fd, const void *const *units, struct part linked)
{
	struct part part = { .kind = PART_UNIT, .detail = CUDA_INPUT_FATBIN };
	int err = 0;

	for (; *units && !err; units++) {
		part.data = image_extent(*units, &part.size);
		err = bundle_add(fd, part);
	}
	linked.kind = PART_LINKED;
	return err || !(runner_wants() & WANTS_CUBINS) ? err : bundle_add(fd, linked);
}

/* Of the runtime's fatbins, only those that were linked can. Compression would hide the name. */
static bool may_launch(const void *image, const struct part *part, unsigned int sm)
{
	struct fatbin_choice choice;

	if (!(runner_wants() & WANTS_LAUNCH_PROBES) ||
	    (image_is_wrapper(image) && !units_of(image)))
		return false;
	if (image_is_wrapper(image) && choose(part->data, part->size, sm, &choice) &&
	    choice.cubin.entry.flags & (FATBIN_LZ4 | FATBIN_ZSTD))
		return true;
	return memmem(part->data, part->size, DEVICE_LAUNCH, strlen(DEVICE_LAUNCH));
}

int image_bundle(const void *image, size_t size, unsigned int sm)
{
	struct part part = { PART_IMAGE, 0, size, image };
	const void *const *units = size ? NULL : units_of(image);
	bool wanted;
	int fd;

	if (!size)
		part.data = image_extent(image, &part.size);
	wanted = is_worth_sending(part.data, part.size, sm);
	if (wanted)
		units = NULL;
	else
		wanted = may_launch(image, &part, sm);
	for (const void *const *unit = units; unit && *unit && !wanted; unit++) {
		const char *data = image_extent(*unit, &size);

		wanted = is_worth_sending(data, size, sm);
	}
	if (!wanted)
		units = NULL;
	if (!wanted && !has_cubin(part.data, part.size, sm))
		return -1;

	fd = bundle_create();
	if (fd >= 0 && !(units ? add_units(fd, units, part) : bundle_add(fd, part)))
		return fd;
	report_problem("cannot pass a module to the runner: %s", gpumap_last_error());
	if (fd >= 0)
		close(fd);
	return -1;
}
