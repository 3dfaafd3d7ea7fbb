// SPDX-License-Identifier: MIT
/* Hooks the loaders: a patched module takes the original's place, which stays the way out. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "hooks.h"

/* The arguments of any of the loaders. */
struct load {
	void **handle;
	bool is_library;
	const void *image;
	const char *path;
	int *jit_options, *library_options;
	void **jit_values, **library_values;
	unsigned int jit_count, library_count;
};

static bool load_patched(const struct load *load);

HOOK(cuModuleLoad, , 2000, void **module, const char *path)
{
	return load_patched(&(struct load){ module, .path = path }) ?
		       0 :
		       REAL(cuModuleLoad, module, path);
}

HOOK(cuModuleLoadData, , 2000, void **module, const void *image)
{
	return load_patched(&(struct load){ module, .image = image }) ?
		       0 :
		       REAL(cuModuleLoadData, module, image);
}

HOOK(cuModuleLoadFatBinary, , 2000, void **module, const void *image)
{
	return load_patched(&(struct load){ module, .image = image }) ?
		       0 :
		       REAL(cuModuleLoadFatBinary, module, image);
}

HOOK(cuModuleLoadDataEx, , 2010, void **module, const void *image, unsigned int count, int *options,
     void **values)
{
	struct load load = { module, .image = image, .jit_options = options, .jit_values = values,
			     .jit_count = count };

	return load_patched(&load) ?
		       0 :
		       REAL(cuModuleLoadDataEx, module, image, count, options, values);
}

#define LIBRARY_HOOK(name, source)                                                                \
	HOOK(name, , 12000, void **library, const void *source, int *jit_options,                 \
	     void **jit_values, unsigned int jit_count, int *options, void **values,              \
	     unsigned int count)                                                                  \
	{                                                                                         \
		struct load load = { library,                                                     \
				     true,                                                        \
				     .source = (source),                                          \
				     .jit_options = jit_options,                                  \
				     options,                                                     \
				     jit_values,                                                  \
				     values,                                                      \
				     jit_count,                                                   \
				     count };                                                     \
                                                                                                  \
		return load_patched(&load) ? 0 :                                                  \
					     REAL(name, library, source, jit_options, jit_values, \
						  jit_count, options, values, count);             \
	}

LIBRARY_HOOK(cuLibraryLoadData, image)
LIBRARY_HOOK(cuLibraryLoadFromFile, path)

HOOK(cuModuleUnload, , 2000, void *module)
{
	registry_remove(module);
	return REAL(cuModuleUnload, module);
}

HOOK(cuLibraryUnload, , 12000, void *library)
{
	registry_remove(library);
	return REAL(cuLibraryUnload, library);
}

/* A library may be loaded on any of the GPUs. Returns 0 if there is none. */
static uint32_t oldest_sm(void)
{
	int count = 0, major, minor, oldest = 0;

	if (gpumap_cuda_open() || gpumap_cuda.cuDeviceGetCount(&count))
		return 0;
	for (int device = 0; device < count; device++)
		if (!gpumap_cuda.cuDeviceGetAttribute(&major, CUDA_DEVICE_SM_MAJOR, device) &&
		    !gpumap_cuda.cuDeviceGetAttribute(&minor, CUDA_DEVICE_SM_MINOR, device) &&
		    (!oldest || major * 10 + minor < oldest))
			oldest = major * 10 + minor;
	return oldest;
}

static int copy_to_file(const void *image)
{
	int fd = memfd_create("gpumap-image", MFD_CLOEXEC);
	size_t left;
	const char *at = image_extent(image, &left);

	while (fd >= 0 && left) {
		ssize_t written = TEMP_FAILURE_RETRY(write(fd, at, left));

		if (written < 0) {
			close(fd);
			return -1;
		}
		at += written;
		left -= written;
	}
	return fd;
}

/* Returns false if the original is to be loaded. */
static bool fetch_patched(const struct load *load, struct patched *patched)
{
	struct request request = { .op = REQUEST_LOAD, .sm = oldest_sm() };
	struct fds fds = { 0 };
	struct reply reply;
	struct stat st;
	int fd;

	/* What the driver would refuse is left for it to refuse. */
	if (!request.sm || !load->handle || (!load->image && !load->path))
		return false;
	fd = load->path ? open(load->path, O_RDONLY | O_CLOEXEC) : copy_to_file(load->image);
	if (fd < 0) {
		if (!load->path)
			report_problem("cannot pass a module to the runner: %m");
		return false;
	}
	if (!runner_ask(&request, fd, &reply, &fds) && fds.count && !fstat(fds.at[0], &st)) {
		patched->number = reply.module;
		patched->ptx_size = st.st_size;
		patched->ptx = mmap(NULL, st.st_size, PROT_READ, MAP_PRIVATE, fds.at[0], 0);
		if (patched->ptx == MAP_FAILED)
			runner_tell(REQUEST_REJECTED, reply.module, "cannot map its PTX: %m");
	}
	fds_close(&fds);
	close(fd);
	return patched->ptx && patched->ptx != MAP_FAILED;
}

static int load_text(const struct load *load, struct patched *patched)
{
	if (!load->is_library)
		return REAL(cuModuleLoadDataEx, &patched->handle, patched->ptx, load->jit_count,
			    load->jit_options, load->jit_values);
	return REAL(cuLibraryLoadData, &patched->handle, patched->ptx, load->jit_options,
		    load->jit_values, load->jit_count, load->library_options, load->library_values,
		    load->library_count);
}

/* The program's own options had no room for the JIT's log, so it is asked again. */
static void report_rejected(const struct patched *patched, int result)
{
	void *context = NULL, *module;

	gpumap_cuda_fail(result, "load it");
	if (!gpumap_cuda.cuCtxGetCurrent(&context) && context && !load_ptx(patched->ptx, &module))
		gpumap_cuda.cuModuleUnload(module);
	runner_tell(REQUEST_REJECTED, patched->number, "%s", gpumap_last_error());
}

static bool load_patched(const struct load *load)
{
	struct patched patched = { .is_library = load->is_library };
	int result;

	if (!(runner_wants() & WANTS_IMAGES) || !fetch_patched(load, &patched))
		return false;
	result = load_text(load, &patched);
	if (result) {
		report_rejected(&patched, result);
		munmap(patched.ptx, patched.ptx_size);
		return false;
	}
	registry_add(&patched);
	*load->handle = patched.handle;
	return true;
}
