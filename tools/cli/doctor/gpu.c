// SPDX-License-Identifier: MIT
/* The doctor's checks of the driver and the GPUs. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "doctor.h"
#include "userlib/cuda/driver.h"

#define OLDEST_SM 70
#define SMALL_COPY (2 << 20)
#define LARGE_COPY (64 << 20)
#define SHORT_OF_RAM (128 << 20)

/* CUdevice_attribute */
static const struct {
	int number;
	const char *yes, *no;
} traits[] = {
	{ 18, "integrated", "discrete" },
	{ 99, "registers host memory", "cannot register host memory" },
	{ 113, "also read-only", "not read-only" },
	{ 86, "atomics shared with the CPU", "no atomics shared with the CPU" },
	{ 100, "uses the CPU's page tables", "own page tables" },
};

enum verdict check_driver(struct doctor *doctor)
{
	int version = 0;

	if (gpumap_cuda_open())
		return found(
			FAIL,
			"%s\ninstall NVIDIA's driver; in a container, pass --gpus all, or on a Jetson --runtime nvidia%s",
			gpumap_last_error(),
			getenv("CUDA_VISIBLE_DEVICES") ? "\nCUDA_VISIBLE_DEVICES is set: check it" :
							 "");
	doctor->has_driver = true;
	gpumap_cuda.cuDriverGetVersion(&version);
	return found(OK, "CUDA %d.%d", version / 1000, version % 1000 / 10);
}

static int attribute(int device, int number)
{
	int value = 0;

	return gpumap_cuda.cuDeviceGetAttribute(&value, number, device) ? 0 : value;
}

enum verdict check_devices(struct doctor *doctor)
{
	int count = 0, oldest = OLDEST_SM;
	struct text text;
	FILE *out;

	if (!doctor->has_driver)
		return found(SKIP, "needs the driver");
	if (gpumap_cuda.cuDeviceGetCount(&count) || !count)
		return found(FAIL, "the driver has no GPU\ncheck CUDA_VISIBLE_DEVICES");
	out = text_open(&text);
	for (int device = 0; device < count; device++) {
		int sm = 10 * attribute(device, CUDA_DEVICE_SM_MAJOR) +
			 attribute(device, CUDA_DEVICE_SM_MINOR);
		char name[256] = "";

		gpumap_cuda.cuDeviceGetName(name, sizeof(name), device);
		fprintf(out, "%s%s, sm_%d, %d SMs", device ? "; " : "", name, sm,
			attribute(device, CUDA_DEVICE_SM_COUNT));
		for (size_t i = 0; !device && i < ARRAY_SIZE(traits); i++)
			fprintf(out, ", %s",
				attribute(device, traits[i].number) ? traits[i].yes : traits[i].no);
		oldest = sm < oldest ? sm : oldest;
	}
	doctor->has_gpu = oldest >= OLDEST_SM;
	doctor->sms = attribute(0, CUDA_DEVICE_SM_COUNT);
	set_finding(
		"%s%s", text_close(&text),
		doctor->has_gpu ?
			"" :
			"\ngpumap needs sm_70 or later: hide older GPUs with CUDA_VISIBLE_DEVICES");
	free(text.data);
	return doctor->has_gpu ? VERDICT_OK : VERDICT_FAIL;
}

enum verdict check_managed(struct doctor *doctor)
{
	(void)doctor;
	if (attribute(0, CUDA_DEVICE_CONCURRENT_MANAGED))
		return found(
			OK,
			"the CPU may use managed memory while the GPU works, so maps live in device memory");
	return found(
		NOTE,
		"the CPU faults on managed memory while this GPU works, so gpumap starts no GPU work between a program's launches, and keeps maps in pinned memory");
}

/* From the buffer's first half to the GPU's memory, and from there to its second half. */
static int copy_round(char *bytes, size_t half)
{
	struct gpumap_alloc_opts opts = { .sz = sizeof(opts), .flags = GPUMAP_ALLOC_DEVICE };
	struct gpumap_context context;
	struct gpumap_visit visit;
	void *device, *stream;
	int result;

	if (gpumap_alloc(half, &opts, &device) || gpumap_context_stream(&stream) ||
	    gpumap_context_current(&context) || gpumap_context_enter(&context, &visit))
		return -EIO;
	result = gpumap_cuda.cuMemcpyHtoDAsync((uintptr_t)device, bytes, half, stream);
	if (!result)
		result = gpumap_cuda.cuMemcpyDtoHAsync(bytes + half, (uintptr_t)device, half,
						       stream);
	if (!result)
		result = gpumap_cuda.cuStreamSynchronize(stream);
	gpumap_context_leave(&visit);
	return result ? gpumap_cuda_fail(result, "copy through the GPU") : 0;
}

static enum verdict try_registration(struct gpumap_buf *buf)
{
	bool of_pool = gpumap_buf_backing(buf) == GPUMAP_BACKING_POOL;
	size_t half = gpumap_buf_size(buf) / 2;
	char *bytes = gpumap_buf_ptr(buf);
	int err = gpumap_buf_register(buf);

	for (size_t i = 0; i < half; i++)
		bytes[i] = (char)(1 + i % 251);
	if (err || copy_round(bytes, half))
		return found(
			FAIL, "%s\n%s", gpumap_last_error(),
			err == -EOPNOTSUPP ?
				"use a newer GPU: on a Jetson, Xavier or later" :
			of_pool ?
				"see whether `gpumap doctor --backing memfd` passes, and " REPORT_IT :
				"stop programs that hold the GPU or the memory, and try again");
	if (memcmp(bytes, bytes + half, half) != 0)
		return found(FAIL, "data came back from the GPU changed\n" REPORT_IT);
	return found(OK, "%s of %s pinned, and copied to the GPU and back", SIZE(2 * half),
		     of_pool ? "the pool" : "memfd");
}

/* By the drivers' rule and not by trial, which would empty the page cache of a busy machine. */
static enum verdict add_registrable(uint64_t room)
{
	uint64_t available = gpumap_ram_available();

	room = room < available ? room : available;
	set_finding("%s; up to %s can be registered now", finding(), SIZE(room));
	return available >= SHORT_OF_RAM ?
		       VERDICT_OK :
		       found(NOTE,
			     "%s\nRAM is short: start programs while it is not, with `gpumap run --spill --reserve SIZE`",
			     finding());
}

enum verdict check_registration(struct doctor *doctor)
{
	struct gpumap_buf_opts opts = { .sz = sizeof(opts),
					.label = "doctor",
					.backing = doctor->options->backing };
	size_t size = doctor->options->full ? LARGE_COPY : SMALL_COPY;
	struct gpumap_buf *buf;
	enum verdict verdict;
	uint64_t room;
	bool of_pool;

	while (size > SMALL_COPY &&
	       ((doctor->has_node && size > doctor->room) || 2 * size > gpumap_ram_available()))
		size /= 2;
	if (gpumap_buf_alloc(size, &opts, &buf))
		return found(SKIP, "needs a buffer of %s", SIZE(size));
	of_pool = gpumap_buf_backing(buf) == GPUMAP_BACKING_POOL;
	verdict = try_registration(buf);
	/* Later checks run other processes, which a GPU in exclusive mode would refuse beside ours. */
	gpumap_close();
	room = gpumap_ram_room();
	return verdict ?: add_registrable(of_pool && doctor->room > room ? doctor->room : room);
}

enum verdict check_splicing(struct doctor *doctor)
{
	struct blob cubin = { 0 };
	int err = assemble_by_driver(
		".version 6.4\n.target sm_70\n.address_size 64\n.visible .entry none() { ret; }\n",
		0, &cubin);

	(void)doctor;
	free(cubin.data);
	if (err)
		return found(NOTE, "%s\nbuild with PTX the kernels that probes are to go into",
			     gpumap_last_error());
	return found(OK,
		     "a divergent kernel gave its known answers with probes in its machine code");
}
