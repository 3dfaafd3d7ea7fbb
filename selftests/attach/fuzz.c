// SPDX-License-Identifier: MIT
/* libFuzzer's entry to the readers. READER names one: fatbin, cubin, ptx or splice. */
#include <elf.h>
#include <stdlib.h>
#include <string.h>

#include "tools/image/fatbin.h"
#include "tools/image/image.h"
#include "tools/image/patch.h"
#include "tools/image/splice.h"

#ifndef READER
#define READER ptx
#endif
#define JOIN(a, b) a##b
#define FUZZ(reader) JOIN(fuzz_, reader)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static char *code_at(const struct access_probe *probe, struct access_site *site, bool *defers)
{
	*defers = (site->number + probe->number) % 2;
	return site->number % 3 ? xasprintf("\tmembar.cta;\n") : NULL;
}

/* Kernels take turns at the kinds of probe. Returns NULL if the text is refused. */
static char *patch_all(const char *text, unsigned int turn)
{
	struct access_probe before = { .words = UINT64_MAX >> (64 - sizeof(struct gpu_ctx) / 8),
				       .code = "",
				       .code_at = code_at };
	struct access_probe after = { 1, true, before.words, .code = "", .code_at = code_at };
	struct access_probe *probes[] = { &before, &after, NULL };
	struct insert *inserts;
	char *patched = NULL;
	struct ptx ptx;

	if (!ptx_scan(&ptx, text)) {
		inserts = xcalloc(ptx.functions.count, sizeof(*inserts));
		for (size_t i = 0; i < ptx.functions.count; i++, turn++)
			if (ptx.functions.at[i].is_kernel)
				inserts[i] = (struct insert){
					.entry = "\tmembar.gl;\n",
					.exit = turn % 3 ? "\tmembar.sys;\n" : NULL,
					.access = turn % 4 ? probes : NULL,
					.uses_context = turn % 2,
					.max_registers = turn % 5 * 32,
				};
		patched = ptx_patch(&ptx, "", 0, inserts);
		free(inserts);
	}
	ptx_free(&ptx);
	return patched;
}

static int expect_text(void *text, const struct module *module)
{
	if (!module->ptx || strcmp(module->ptx, text) != 0)
		abort();
	return 1;
}

/* What is wrapped for the driver must read back as it was. */
static int visit(void *unused, const struct module *module)
{
	struct blob image;

	if (!module->ptx || !module->ptx_entry)
		return 0;
	image = image_wrap(module->ptx_entry, (struct blob){ module->ptx, strlen(module->ptx) });
	if (image_walk(image, 0, expect_text, module->ptx) != 1)
		abort();
	free(image.data);
	return 0;
}

/* A copy of just that size, which starts with @magic so that it gets to its reader. */
static void walk_as(const void *magic, const uint8_t *data, size_t size)
{
	char *copy;

	if (size < 4)
		return;
	copy = memcpy(xcalloc(size, 1), data, size);
	memcpy(copy, magic, 4);
	image_walk((struct blob){ copy, size }, data[size - 1] % 2 ? 90 : 0, visit, NULL);
	free(copy);
}

static inline void fuzz_fatbin(const uint8_t *data, size_t size)
{
	walk_as(&(uint32_t){ FATBIN_MAGIC }, data, size);
}

static inline void fuzz_cubin(const uint8_t *data, size_t size)
{
	walk_as(ELFMAG, data, size);
}

static inline void fuzz_ptx(const uint8_t *data, size_t size)
{
	char *text = must(strndup((const char *)data, size));

	free(patch_all(text, size));
	free(text);
}

/* Stubs that only exit, but are given every word of the context and save every uniform register. */
static void splice_all(struct cubin *cubin, struct stub_data data, bool every_lane)
{
	struct stub stub = { .source = { "", (1ULL << sizeof(struct gpu_ctx) / 8) - 1, every_lane },
			     .code.sm = cubin->sm,
			     .registers = FEWEST_REGISTERS,
			     .uniform_registers = UINT64_MAX >> 1,
			     .uniform_predicates = 0x7f };

	sass_exit(&stub.code, PT);
	vec_for_each(kernel, cubin->kernels)
		if (splice_check_kernel(cubin, kernel) > 0)
			splice_kernel(cubin, kernel,
				      &(struct stubs){ { stub, stub }, .timed_for = 1 }, data, 1);
	free(stub.code.at);
}

/* What is written must read back, with the same kernels. */
static inline void fuzz_splice(const uint8_t *data, size_t size)
{
	struct blob in = { memcpy(xcalloc(size + 1, 1), data, size), size }, out = { 0 };
	struct cubin cubin, again;

	if (!cubin_read(&cubin, in) && cubin.kernels.count && !splice_check_cubin(&cubin)) {
		struct stub_data added;

		if (!stubs_add_data(&cubin, 8, &(struct literals){ 16 }, &added)) {
			splice_all(&cubin, added, size % 2);
			out = cubin_write(&cubin);
		}
	}
	if (out.data) {
		if (cubin_read(&again, out) || again.kernels.count != cubin.kernels.count)
			abort();
		cubin_free(&again);
	}
	blob_close(&out);
	cubin_free(&cubin);
	free(in.data);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	FUZZ(READER)(data, size);
	return 0;
}
