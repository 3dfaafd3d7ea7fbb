// SPDX-License-Identifier: MIT
/* The agent's side of a load. tools/runner/attach_load.c describes the rounds. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "load.h"

struct attempt {
	const struct load *load;
	const void *original;
	int source; /* a bundle */
	struct load_request request;
	struct mapping bundle, linked;
	void *handle, *bare;
	bool refused; /* the driver has found fault with @bundle */
};

/* A library may be loaded on any of the GPUs. Returns false if there is none. */
static bool find_gpus(struct load_request *request)
{
	int count = 0, major, minor;

	if (gpumap_cuda_open() || gpumap_cuda.cuDeviceGetCount(&count))
		return false;
	for (int device = 0; device < count; device++) {
		uint32_t sm;

		if (gpumap_cuda.cuDeviceGetAttribute(&major, CUDA_DEVICE_SM_MAJOR, device) ||
		    gpumap_cuda.cuDeviceGetAttribute(&minor, CUDA_DEVICE_SM_MINOR, device))
			continue;
		sm = major * 10 + minor;
		if (!request->sm || sm < request->sm)
			request->sm = sm;
		if (sm > request->newest_sm)
			request->newest_sm = sm;
	}
	return request->sm;
}

/* Those of these functions that return an int return a CUresult. */

static int load_image(const struct load *load, const void *image, bool is_ours, void **handle)
{
	int result = load->is_library ?
			     CALL(cuLibraryLoadData, handle, image, load->jit_options,
				  load->jit_values, load->jit_count, load->library_options,
				  load->library_values, is_ours ? load->library_count : 0) :
			     gpumap_cuda.cuModuleLoadDataEx(handle, image, load->jit_count,
							    load->jit_options, load->jit_values);

	if (result)
		*handle = NULL;
	return result;
}

static void unload(const struct load *load, void **handle)
{
	if (*handle && load->is_library)
		CALL(cuLibraryUnload, *handle);
	else if (*handle)
		gpumap_cuda.cuModuleUnload(*handle);
	*handle = NULL;
}

static int get_attribute(const struct load *load, void *kernel, int attribute, uint32_t *value)
{
	int device;

	if (!load->is_library)
		return CALL(cuFuncGetAttribute, (int *)value, attribute, kernel);
	if (gpumap_cuda.cuCtxGetDevice(&device))
		device = 0;
	return CALL(cuKernelGetAttribute, (int *)value, attribute, kernel, device);
}

static int get_kernel(const struct load *load, void *handle, const char *name, void **kernel)
{
	return load->is_library ? CALL(cuLibraryGetKernel, kernel, handle, name) :
				  gpumap_cuda.cuModuleGetFunction(kernel, handle, name);
}

static void get_figures(const struct load *load, void *handle, const char *name,
			struct kernel_figures *figures)
{
	void *kernel;

	if (!handle || get_kernel(load, handle, name, &kernel) ||
	    get_attribute(load, kernel, CUDA_FUNCTION_REGISTERS, &figures->registers) ||
	    get_attribute(load, kernel, CUDA_FUNCTION_LOCAL_SIZE, &figures->local_bytes) ||
	    get_attribute(load, kernel, CUDA_FUNCTION_MAX_THREADS, &figures->max_threads))
		*figures = (struct kernel_figures){ 0 };
}

/* 0 if the driver cannot tell. */
static unsigned int count_kernels(const struct load *load, void *handle)
{
	unsigned int count;

	return (load->is_library ? CALL(cuLibraryGetKernelCount, &count, handle) :
				   CALL(cuModuleGetFunctionCount, &count, handle)) ?
		       0 :
		       count;
}

/* The driver compiles lazily, and takes any text until a kernel is asked for. */
static int force_compilation(const struct attempt *a)
{
	struct kernel_cost cost;
	void *kernel;

	bundle_for_each(part, a->bundle) {
		const char *name = part_kernel(&part, &cost, NULL);

		if (name && part.kind == PART_KERNEL)
			return get_kernel(a->load, a->handle, name, &kernel);
	}
	return 0;
}

/* The program's own options had no room for the JIT's log, so it is asked again. */
static void explain(const void *image, int result)
{
	void *context = NULL, *module;

	gpumap_cuda_fail(result, "load it");
	if (!gpumap_cuda.cuCtxGetCurrent(&context) && context && !load_ptx(image, &module))
		gpumap_cuda.cuModuleUnload(module);
}

/* These two leave the reason for false in gpumap_last_error(). */

static bool load_bundle(struct attempt *a)
{
	struct part first = { 0 };
	const char *image;
	int result;

	bundle_next(a->bundle.data, a->bundle.size, &first);
	result = first.kind == PART_IMAGE ? 0 : link_bundle(&a->bundle, &a->linked);
	a->refused = result == -EINVAL;
	if (result)
		return false;
	image = first.kind == PART_IMAGE ? first.data : a->linked.data;
	result = load_image(a->load, image, true, &a->handle) ?: force_compilation(a);
	a->refused = result && result != CUDA_OUT_OF_MEMORY;
	if (result)
		explain(image, result);
	return !result;
}

static bool measure(struct attempt *a)
{
	size_t size;

	/* Of the loaders, that of modules takes no wrapper. */
	if (!a->bare)
		load_image(a->load,
			   a->load->is_library || !image_is_wrapper(a->original) ?
				   a->original :
				   image_extent(a->original, &size),
			   false, &a->bare);
	if (a->bare && count_kernels(a->load, a->handle) < count_kernels(a->load, a->bare))
		return !gpumap_fail(EINVAL, "its PTX lacks kernels that its machine code has");
	bundle_for_each(part, a->bundle) {
		struct kernel_cost cost;
		const char *name = part_kernel(&part, &cost, NULL);

		if (!name || part.kind != PART_KERNEL)
			continue;
		get_figures(a->load, a->bare, name, &cost.bare);
		get_figures(a->load, a->handle, name, &cost.probed);
		if (bundle_add_kernel(a->source, PART_KERNEL, &cost, name, ""))
			return !gpumap_fail(EIO, "cannot pass its figures on: %s",
					    gpumap_last_error());
	}
	return true;
}

static void drop_patched(struct attempt *a)
{
	unload(a->load, &a->handle);
	mapping_close(&a->bundle);
	mapping_close(&a->linked);
}

/* Leaves a handle if a patched module has been loaded. */
static void negotiate(struct attempt *a)
{
	for (;;) {
		struct request request = { .type = REQUEST_LOAD, .load = a->request };
		struct mapping next;
		union reply reply;
		int err;

		err = runner_fetch(&request, a->source, &reply, &next);
		if (!err && !next.data && reply.load.settled)
			return;
		drop_patched(a);
		if (err)
			return report_problem("a module runs unprobed: %s", gpumap_last_error());
		if (!next.data)
			return;
		a->bundle = next;
		a->request.module = reply.load.module;
		a->request.measured = true;
		if (load_bundle(a) && (reply.load.settled || measure(a))) {
			if (reply.load.settled)
				return;
			continue;
		}
		drop_patched(a);
		if (!a->refused || bundle_add_text(a->source, PART_REFUSAL, gpumap_last_error()))
			return report_rejected(a->request.module);
	}
}

/* Returns whether a patched module has been loaded. @size is as for image_bundle(). */
static bool obtain(struct attempt *a, size_t size)
{
	int mode = CUDA_CAPTURE_RELAXED;

	if (!find_gpus(&a->request))
		return false;
	a->source = image_bundle(a->original, size, a->request.sm);
	if (a->source < 0)
		return false;
	/* Without it, there is only more to patch. */
	if (a->load->wanted.data)
		bundle_add(a->source, a->load->wanted);
	CALL(cuDriverGetVersion, (int *)&a->request.driver);
	gpumap_cuda.cuThreadExchangeStreamCaptureMode(&mode);
	negotiate(a);
	if (a->request.measured)
		runner_ask(&(struct request){ .type = REQUEST_LOADED }, -1, NULL, NULL);
	unload(a->load, &a->bare);
	gpumap_cuda.cuThreadExchangeStreamCaptureMode(&mode);
	close(a->source);
	return a->handle;
}

const void *try_patched(const void *image)
{
	struct load load = { .image = image };
	struct attempt a = { .load = &load, .original = image };
	struct part first = { 0 };

	if (!obtain(&a, 0))
		return NULL;
	unload(&load, &a.handle);
	bundle_next(a.bundle.data, a.bundle.size, &first);
	return first.data;
}

static bool replace(const struct load *load, const void *original, size_t size)
{
	struct attempt a = { .load = load, .original = original };

	if (!obtain(&a, size))
		return false;
	if (a.linked.data)
		mapping_close(&a.bundle);
	tables_add(&(struct patched){ a.handle, load->is_library, a.request.module,
				      a.linked.data ? a.linked : a.bundle });
	*load->handle = a.handle;
	return true;
}

bool load_patched(const struct load *load)
{
	struct mapping file = { 0 };
	bool replaced;

	/* What the driver would refuse is left for it to refuse. */
	if (!(runner_wants() & (WANTS_IMAGES | WANTS_LAUNCH_PROBES)) || !load->handle ||
	    (!load->image && !load->path))
		return false;
	if (load->path && mapping_read(load->path, &file))
		return false;
	replaced =
		replace(load, load->path ? file.data : embedded_original(load->image), file.size);
	mapping_close(&file);
	return replaced;
}
