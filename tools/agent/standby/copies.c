// SPDX-License-Identifier: MIT
/*
 * Patched copies of the program's modules. The runner makes none of a module that has variables.
 *
 * A copy is a library, which the driver compiles without putting it into a context. Only that last
 * step needs a quiet moment. A module can have thousands of kernels, so a copy is for those that
 * have been launched, and a later one gets another copy. All of this belongs to the visit's thread.
 */
#include <argz.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "visit.h"

#define LAZY_LOADING 2
/* Then the program gets a turn. */
#define LONGEST_BATCH_NS (15 * NS_PER_MS)
#define PAUSE_US 30000

struct copy {
	uint64_t source;
	char *names;
	size_t names_size;
	void *library; /* NULL if there is none */
	char *why_not; /* NULL if the runner knows */
	struct copy *next;
};

static struct copy *copies;

static void forget_all(void)
{
	copies = NULL;
}

static __attribute__((constructor)) void watch_forks(void)
{
	pthread_atfork(NULL, NULL, forget_all);
}

static struct copy *find_copy(const struct pending *pending)
{
	struct copy *copy = copies;

	while (copy && (copy->source != pending->source ||
			!names_have(copy->names, copy->names_size, pending->name)))
		copy = copy->next;
	return copy;
}

/* Otherwise the program's launches would have to wait for the compiler. */
static int check_loading(void)
{
	const char *data = getenv("CUDA_MODULE_DATA_LOADING");
	int mode = 0;

	CALL(cuModuleGetLoadingMode, &mode);
	if (!(runner_wants() & WANTS_IMAGES) ||
	    (mode == LAZY_LOADING && !(data && !strcasecmp(data, "EAGER"))))
		return 0;
	return gpumap_fail(ENOTSUP, "a visit goes inside kernels only with CUDA's lazy loading");
}

/* For @pending, and for those that follow it up to @end and are of its module. */
static void make_copy(const struct pending *pending, const struct pending *end)
{
	struct copy *copy = calloc(1, sizeof(*copy));
	struct gpumap_visit visited;
	char *image = NULL;

	if (!copy || argz_add(&copy->names, &copy->names_size, pending->name)) {
		free(copy);
		return kernel_settle(pending);
	}
	for (const struct pending *other = pending + 1; other < end; other++)
		if (other->source == pending->source && other->name)
			argz_add(&copy->names, &copy->names_size, other->name);
	copy->source = pending->source;
	copy->next = copies;
	copies = copy;
	if (check_loading() || source_read(pending->source, &image)) {
		copy->why_not = strdup(gpumap_last_error());
		return;
	}
	if (!gpumap_context_push(&pending->context->id, &visited)) {
		load_patched(&(struct load){
			&copy->library, true, .image = image,
			.wanted = { PART_WANTED, 0, copy->names_size, copy->names } });
		gpumap_context_leave(&visited);
	}
	free(image);
}

static void do_without(const struct pending *pending, const char *why)
{
	struct request request = { .type = REQUEST_UNCOPIED };
	int fd = -1;

	if (why && runner_wants() & WANTS_IMAGES) {
		strncpy(request.uncopied.why, why, sizeof(request.uncopied.why) - 1);
		fd = memfd_of(pending->name, strlen(pending->name) + 1);
		runner_ask(&request, fd, NULL, NULL);
	}
	if (fd >= 0)
		close(fd);
	kernel_settle(pending);
}

/* Loads the kernel now, which its first launch would do otherwise. Returns a CUresult. */
static int install(struct pending *pending, void *library)
{
	void *kernel, *function;
	int registers, result = CALL(cuLibraryGetKernel, &kernel, library, pending->name);

	if (!result)
		result = CALL(cuKernelGetFunction, &function, kernel);
	if (!result)
		result = CALL(cuFuncGetAttribute, &registers, CUDA_FUNCTION_REGISTERS, function);
	if (result)
		return result;
	tables_fill(pending->context, pending->name, kernel);
	pending->copy = function;
	return 0;
}

/* Those of one context, for as long as a quiet moment may last. Returns whether some are left. */
static bool install_batch(struct pending *list, size_t count)
{
	struct gpumap_visit visited;
	int err = gpumap_context_enter(&list->context->id, &visited), result = 0;
	bool has_entered = !err;
	char why[MAX_REASON];
	uint64_t deadline;
	size_t done = 0;

	err = err ?: quiet_begin(true);
	deadline = gpumap_clock_ns() + LONGEST_BATCH_NS;
	while (!err && !result && done < count && list[done].context == list->context &&
	       gpumap_clock_ns() < deadline) {
		result = install(&list[done], find_copy(&list[done])->library);
		done++;
	}
	quiet_end();
	if (has_entered)
		gpumap_context_leave(&visited);
	if (result)
		gpumap_cuda_fail(result, "load a copy of it");
	snprintf(why, sizeof(why), "%s", gpumap_last_error());
	if (err)
		done = count;
	for (size_t i = 0; i < done; i++) {
		if (list[i].copy)
			kernel_settle(&list[i]);
		else
			do_without(&list[i], why);
	}
	return done < count;
}

static void prepare(struct pending *list, size_t count)
{
	size_t copied = 0;

	for (size_t i = 0; i < count; i++)
		if (list[i].name && !find_copy(&list[i]))
			return make_copy(&list[i], list + count);
	for (size_t i = 0; i < count; i++) {
		const struct copy *copy = list[i].name ? find_copy(&list[i]) : NULL;
		struct pending pending = list[i];

		if (!copy || !copy->library) {
			do_without(&pending, copy ? copy->why_not : NULL);
			continue;
		}
		list[i] = list[copied];
		list[copied++] = pending;
	}
	if (copied && install_batch(list, copied))
		usleep(PAUSE_US);
}

bool copies_prepare(void)
{
	struct pending *list;
	size_t count = kernels_pending(&list);

	prepare(list, count);
	for (size_t i = 0; i < count; i++)
		free(list[i].name);
	free(list);
	return count;
}

bool copies_exist(void)
{
	return copies;
}

bool copies_unload(void)
{
	uint64_t deadline = gpumap_clock_ns() + LONGEST_BATCH_NS;

	while (copies && gpumap_clock_ns() < deadline) {
		struct copy *copy = copies;

		if (copy->library) {
			struct mapping image = tables_remove(copy->library);

			CALL(cuLibraryUnload, copy->library);
			mapping_close(&image);
		}
		copies = copy->next;
		free(copy->names);
		free(copy->why_not);
		free(copy);
	}
	return !copies;
}
