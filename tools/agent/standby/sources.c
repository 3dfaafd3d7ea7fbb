// SPDX-License-Identifier: MIT
/*
 * Remembers the code of each module that the program loads, which the driver does not give back.
 * Most is a read-only part of a program or a library, and stays where it is. The rest is copied.
 */
#include <link.h>
#include <stdlib.h>
#include <string.h>

#include "tools/agent/hooks.h"
#include "visit.h"

#define BUCKET_BITS 8
#define MAX_KEPT (128 << 20)

/* The CUjit_options that leave the code as it is: the wall time, the logs and their detail. */
#define HARMLESS_OPTIONS (1U << 2 | 0xfU << 3 | 1U << 12)

/* A module or a library. A library's module in one context has only a handle and a number. */
struct source {
	void *handle;
	void *context; /* that it ends with, or NULL */
	uint64_t number;
	const char *image;
	size_t size;
	uint64_t object; /* as in struct search; 0 if @image is ours */
	const char *why_not; /* there is no @image */
	struct source *next;
};

struct search {
	const char *image;
	size_t size;
	uint64_t object; /* tells the file that has it from a later one at that address */
	char *copy; /* if not NULL, gets the bytes if @object is still there */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct source *buckets[1 << BUCKET_BITS];
static uint64_t last_number;
static size_t kept_bytes;

static void forget_all(void)
{
	pthread_mutex_init(&lock, NULL);
	if (last_number)
		memset(buckets, 0, sizeof(buckets));
}

static __attribute__((constructor)) void watch_forks(void)
{
	pthread_atfork(NULL, NULL, forget_all);
}

/* The loader unmaps nothing meanwhile. Returns 1 if it is found, and -1 if it is not to be. */
static int search_object(struct dl_phdr_info *info, size_t size, void *arg)
{
	struct search *search = arg;
	uint64_t object = info->dlpi_addr;

	(void)size;
	for (const ElfW(Phdr) *h = info->dlpi_phdr; h < info->dlpi_phdr + info->dlpi_phnum; h++) {
		uint64_t offset = (uintptr_t)search->image - info->dlpi_addr - h->p_vaddr;

		if (h->p_type != PT_LOAD || offset >= h->p_memsz)
			continue;
		for (const char *at = info->dlpi_name; *at; at++)
			object = object * 31 + *at;
		object = (object + h->p_memsz) | 1;
		if (h->p_flags & PF_W || search->size > h->p_memsz - offset ||
		    (search->copy && object != search->object))
			return -1;
		if (search->copy)
			memcpy(search->copy, search->image, search->size);
		search->object = object;
		return 1;
	}
	return 0;
}

static void keep_image(struct source *source, const char *image, size_t size)
{
	struct search search = { image, size, 0, NULL };

	source->size = size;
	if (dl_iterate_phdr(search_object, &search) > 0) {
		source->image = image;
		source->object = search.object;
		return;
	}
	if (__atomic_add_fetch(&kept_bytes, size, __ATOMIC_RELAXED) <= MAX_KEPT)
		source->image = malloc(size);
	if (source->image) {
		memcpy((char *)source->image, image, size);
		return;
	}
	__atomic_fetch_sub(&kept_bytes, size, __ATOMIC_RELAXED);
	source->why_not =
		"its code was not kept: standby has room for 128 MiB of code from the heap";
}

static void keep_code(struct source *source, const struct load *load)
{
	struct mapping file = { 0 };
	const char *image;
	size_t size;

	for (unsigned int i = 0; i < load->jit_count; i++) {
		if ((unsigned int)load->jit_options[i] >= 32 ||
		    !(HARMLESS_OPTIONS >> load->jit_options[i] & 1)) {
			source->why_not = "its module was loaded with options for the compiler";
			return;
		}
	}
	if (!load->path) {
		image = image_extent(load->image, &size);
		keep_image(source, image, size);
	} else if (!mapping_read(load->path, &file)) {
		keep_image(source, file.data, file.size);
		mapping_close(&file);
	} else {
		source->why_not = "its module's file could not be read";
	}
}

static struct source **find(void *handle)
{
	struct source **link = &buckets[hash_of(handle, BUCKET_BITS)];

	while (*link && (*link)->handle != handle)
		link = &(*link)->next;
	return link;
}

static void drop(struct source **link)
{
	struct source *source = *link;

	*link = source->next;
	if (source->image && !source->object) {
		__atomic_fetch_sub(&kept_bytes, source->size, __ATOMIC_RELAXED);
		free((char *)source->image);
	}
	free(source);
}

/* It takes the place of one that had its handle before. */
static void add(struct source *source)
{
	struct source **link;

	pthread_mutex_lock(&lock);
	link = find(source->handle);
	if (*link)
		drop(link);
	source->number = source->number ?: ++last_number;
	source->next = *link;
	*link = source;
	pthread_mutex_unlock(&lock);
}

static uint64_t number_of(void *handle)
{
	const struct source *source;
	uint64_t number;

	pthread_mutex_lock(&lock);
	source = *find(handle);
	number = source ? source->number : 0;
	pthread_mutex_unlock(&lock);
	return number;
}

int standby_loaded(const struct load *load, int result)
{
	struct source *source = result || !on_standby() ? NULL : calloc(1, sizeof(*source));

	if (!source)
		return result;
	source->handle = *load->handle;
	if (!load->is_library)
		CALL(cuCtxGetCurrent, &source->context);
	keep_code(source, load);
	add(source);
	return 0;
}

void standby_unloading(void *handle)
{
	uint64_t number = on_standby() ? number_of(handle) : 0;

	if (!number)
		return;
	kernels_forget(number);
	pthread_mutex_lock(&lock);
	if (*find(handle))
		drop(find(handle));
	pthread_mutex_unlock(&lock);
}

/* The driver tells a function's module, but not that module's library. */
static void add_module(void *module, void *library)
{
	uint64_t number = number_of(library);
	struct source *source = number == number_of(module) ? NULL : calloc(1, sizeof(*source));

	if (!source)
		return;
	source->handle = module;
	source->number = number;
	CALL(cuCtxGetCurrent, &source->context);
	add(source);
}

/* cuBLAS asks again before each launch. */
void standby_derived(void *function, void *kernel)
{
	void *module, *library;

	if (!kernel_is_noted(function, NULL) && !CALL(cuFuncGetModule, &module, function) &&
	    !CALL(cuKernelGetLibrary, &library, kernel))
		add_module(module, library);
}

HOOK(cuLibraryGetModule, , 12000, void **module, void *library)
{
	int result = REAL(cuLibraryGetModule, module, library);

	if (!result && on_standby())
		add_module(*module, library);
	return result;
}

uint64_t source_of(void *function)
{
	const char *name;
	void *owner;

	if (CALL(cuFuncGetName, &name, function))
		return CALL(cuKernelGetLibrary, &owner, function) ? 0 : number_of(owner);
	return CALL(cuFuncGetModule, &owner, function) ? 0 : number_of(owner);
}

static const struct source *find_code(uint64_t number)
{
	for (size_t i = 0; i < 1 << BUCKET_BITS; i++)
		for (const struct source *source = buckets[i]; source; source = source->next)
			if (source->number == number && (source->image || source->why_not))
				return source;
	return NULL;
}

int source_read(uint64_t number, char **image)
{
	const char *why_not = "its module was loaded past gpumap's hooks";
	struct search search = { 0 };
	const struct source *source;

	pthread_mutex_lock(&lock);
	source = find_code(number);
	if (source && source->image) {
		search = (struct search){ source->image, source->size, source->object,
					  calloc(source->size + 1, 1) };
		if (search.copy && !search.object)
			memcpy(search.copy, search.image, search.size);
	}
	if (source)
		why_not = source->why_not ?: "there is no memory for a copy of its module";
	pthread_mutex_unlock(&lock);

	*image = search.copy;
	if (!search.copy)
		return gpumap_fail(ENOENT, "%s", why_not);
	if (!search.object || dl_iterate_phdr(search_object, &search) > 0)
		return 0;
	free(search.copy);
	return gpumap_fail(ENOENT, "the library that had its code has been closed");
}

void sources_forget(void *context)
{
	pthread_mutex_lock(&lock);
	for (size_t i = 0; context && i < 1 << BUCKET_BITS; i++) {
		for (struct source **link = &buckets[i]; *link;) {
			if ((*link)->context == context)
				drop(link);
			else
				link = &(*link)->next;
		}
	}
	pthread_mutex_unlock(&lock);
}
