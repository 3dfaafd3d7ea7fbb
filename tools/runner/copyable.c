// SPDX-License-Identifier: MIT
/*
 * A copy of a module has variables of its own, so its kernels would not see what the program and the
 * original's kernels keep there. Its functions have other addresses too. So a visit copies only a
 * module that has no use for either. Whatever is not understood here is refused.
 */
#include <ctype.h>
#include <gelf.h>
#include <stdlib.h>
#include <string.h>

#include "demangle.h"
#include "internal.h"
#include "tools/image/ptx.h"

#define STO_CUDA_ENTRY 0x10
#define ADVICE "\nstart the program with `gpumap run` to probe inside it"

static bool starts_with(const char *name, const char *start)
{
	return !strncmp(name, start, strlen(start));
}

/* The driver's, ours, and the tables of CUDA's mathematics. */
static bool is_internal(const char *name)
{
	return starts_with(name, ".nv.") || starts_with(name, "__gpumap_") ||
	       starts_with(name, "__cudart_");
}

static bool has_messages(struct blob code)
{
	return memmem(code.data, code.size, "__assertfail", 12) ||
	       memmem(code.data, code.size, "vprintf", 7);
}

/* For assertions and prints, which have done with it once the kernel has ended. */
static bool is_message(const char *name)
{
	return starts_with(name, "$str") || starts_with(name, "__unnamed_");
}

/* An object with no members, of which NVIDIA's headers put dozens into each module. */
static bool is_tag(const char *name, uint64_t size)
{
	return size == 1 && starts_with(name, "_ZN") &&
	       (strstr(name, "4cuda3std") || strstr(name, "6thrust") || strstr(name, "4cute"));
}

static int check_variable(const char *name, uint64_t size, bool prints)
{
	char *plain;

	if (is_internal(name) || (prints && is_message(name)) || is_tag(name, size))
		return 0;
	plain = demangle(name, false);
	gpumap_fail(ENOTSUP, "a visit would split its module's variable `%.100s`" ADVICE, plain);
	free(plain);
	return -ENOTSUP;
}

static int refuse_pointers(void)
{
	return gpumap_fail(ENOTSUP,
			   "its module may call through pointers, which a visit would move" ADVICE);
}

static int check_cubin(struct blob cubin)
{
	Elf *elf = elf_memory(cubin.data, cubin.size);
	Elf_Scn *section = NULL;
	bool has_symbols = false, prints = has_messages(cubin);
	GElf_Shdr header;
	GElf_Sym symbol;
	int err = 0;

	while (!err && (section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header)) {
		has_symbols |= header.sh_type == SHT_SYMTAB;
		for (int i = 0; !err && header.sh_type == SHT_SYMTAB &&
				gelf_getsym(elf_getdata(section, NULL), i, &symbol);
		     i++) {
			const char *name = elf_strptr(elf, header.sh_link, symbol.st_name) ?: "";
			int type = GELF_ST_TYPE(symbol.st_info);

			/* One that is part of a kernel is named after it, and has no address. */
			if (type == STT_FUNC && symbol.st_shndx != SHN_UNDEF && *name != '$' &&
			    !(symbol.st_other & STO_CUDA_ENTRY) && !is_internal(name))
				err = refuse_pointers();
			else if (type != STT_FUNC && type != STT_SECTION && type != STT_NOTYPE)
				err = check_variable(name, symbol.st_size, prints);
		}
	}
	elf_end(elf);
	return err || has_symbols ? err : gpumap_fail(EINVAL, "its module has no symbols");
}

/* @token is its state space, as in `.global .attribute(.managed) .align 4 .u32 name[2]`. */
static int check_declaration(struct token token, bool prints)
{
	bool is_byte;
	char *name;
	int err;

	while (token.length && (strchr(".()", *token.at) || isdigit((unsigned char)*token.at)))
		token = ptx_next(token);
	name = must(strndup(token.at, token.length));
	is_byte = starts_with(token.at + token.length, "[1];");
	err = check_variable(name, is_byte, prints);
	free(name);
	return err;
}

/* A patched image has one kind of code: PTX that is to be compiled anew, or a spliced cubin. */
static int check_module(void *unused, const struct module *module)
{
	bool prints =
		module->ptx && has_messages((struct blob){ module->ptx, strlen(module->ptx) });
	struct token last = { module->ptx, 0 }, token;
	int err = 0;

	(void)unused;
	if (module->cubin.data)
		return check_cubin(module->cubin);
	if (!module->ptx)
		return gpumap_fail(ENOTSUP, "a visit cannot tell whether its module has variables");
	for (; !err && (token = ptx_next(last)).length; last = token) {
		if (token_is(token, ".callprototype") || token_is(token, ".calltargets"))
			err = refuse_pointers();
		else if ((token_is(token, ".global") || token_is(token, ".const") ||
			  token_is(token, ".tex")) &&
			 !token_is(last, ".ptr"))
			err = check_declaration(token, prints);
	}
	return err;
}

int check_copyable(struct blob bundle, unsigned int sm)
{
	int err = 0;

	elf_version(EV_CURRENT);
	bundle_for_each(part, bundle) {
		struct blob image = { (void *)part.data, part.size };

		if (part.kind == PART_UNIT)
			return gpumap_fail(ENOTSUP,
					   "its module is linked from several units" ADVICE);
		if (part.kind == PART_IMAGE && !err)
			err = starts_with(part.data, ELFMAG) ?
				      check_cubin(image) :
				      image_walk(image, sm, check_module, NULL);
	}
	return err;
}
