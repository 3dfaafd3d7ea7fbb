/* SPDX-License-Identifier: MIT */
/* A linked cubin, taken apart so that its sections can grow, and put together again. */
#ifndef IMAGE_CUBIN_H
#define IMAGE_CUBIN_H

#include <elf.h>

#include "tools/util.h"

#define STO_CUDA_ENTRY 0x10

/* Of a relocation: the halves of an address as immediates, and a call's target before sm_90 and on it. */
enum {
	R_CUDA_ABS32_LO_32 = 0x38,
	R_CUDA_ABS32_HI_32 = 0x39,
	R_CUDA_ABS47_34 = 0x3a,
	R_CUDA_ABS55_16_34 = 0x4b,
};

/* What a cubin says about a kernel, in its .nv.info sections. cuobjdump has EIATTR_ before each. */
enum attribute_type {
	ATTR_CTAIDZ_USED = 0x04,
	ATTR_MAX_THREADS = 0x05,
	ATTR_PARAM_CBANK = 0x0a,
	ATTR_MIN_STACK_SIZE = 0x12,
	ATTR_KPARAM_INFO = 0x17,
	ATTR_EXIT_INSTR_OFFSETS = 0x1c,
	ATTR_ATOM_SYS_INSTR_OFFSETS = 0x27,
	ATTR_REGCOUNT = 0x2f,
	ATTR_SW_WAR = 0x36,
	ATTR_KPARAM_INFO_V2 = 0x45,
	ATTR_SW_WAR_MEMBAR_SYS_INSTR_OFFSETS = 0x47,
};

#define ATTR_FLAG 1
#define ATTR_SIZED 4 /* @size bytes follow; in the other formats @size is itself the value */

struct attribute {
	uint8_t format, type;
	uint16_t size;
	uint32_t words[];
};

struct cubin_section {
	Elf64_Shdr header; /* as it was read, but for the size, which is that of @data */
	char *name;
	void *data; /* NULL if it takes no room in the file */
	size_t old_size;
	bool is_kernel;
	/* Of code: the sections that have its attributes, and its relocations with addends; or 0. */
	size_t info, relocations;
};

struct cubin_kernel {
	char *name;
	size_t symbol, text;
	/* In the cubin's attributes; NULL if it does not say. */
	uint32_t *registers, *stack;
};

struct cubin {
	Elf64_Ehdr header;
	unsigned int sm;
	vec(struct cubin_section) sections;
	vec(Elf64_Phdr) segments;
	vec(struct cubin_kernel) kernels;
	size_t symbols; /* the section */
};

/* The GPU that it is for, or 0 if it has no header. */
unsigned int cubin_sm(struct blob file);
/* Returns 0 or a negative errno. The cubin is to be freed either way. */
int cubin_read(struct cubin *cubin, struct blob file);
void cubin_free(struct cubin *cubin);
/* The result is for blob_close(). It has no data after gpumap_fail(). */
struct blob cubin_write(const struct cubin *cubin);

/* NULL if there is none. */
Elf64_Sym *cubin_symbol(const struct cubin *cubin, size_t index);
/* Empty if it has none. */
const char *cubin_symbol_name(const struct cubin *cubin, const Elf64_Sym *symbol);
bool cubin_has_symbol(const struct cubin *cubin, const char *name);
/* Takes @data over. */
void cubin_replace(struct cubin *cubin, size_t section, void *data, size_t size);
/* Adds a __device__ variable of zeroes. Returns its symbol, or a negative errno. */
int cubin_add_variable(struct cubin *cubin, const char *name, size_t size);
/* Adds to the bank in which ptxas keeps addresses. Returns the offset, or a negative errno. */
int cubin_add_constants(struct cubin *cubin, const void *data, size_t size);
/* For the driver to make in the section @text, which must have attributes. */
void cubin_add_relocations(struct cubin *cubin, size_t text, const Elf64_Rela *list, size_t count);

static inline size_t attribute_size(const struct attribute *attribute)
{
	return sizeof(*attribute) + (attribute->format == ATTR_SIZED ? attribute->size : 0);
}

static inline size_t attribute_words(const struct attribute *attribute)
{
	return attribute_size(attribute) / sizeof(uint32_t) - 1;
}

/* cubin_read() has seen that they fill their sections exactly. */
#define for_each_attribute(item, section)                                                \
	for (struct attribute *item = (section)->data;                                   \
	     item && (char *)item < (char *)(section)->data + (section)->header.sh_size; \
	     item = (void *)((char *)item + attribute_size(item)))

#endif
