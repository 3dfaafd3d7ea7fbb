// SPDX-License-Identifier: MIT
/* Each context's private stream, whose work waits for none of the program's. */
#include "internal.h"

static struct gpumap_home *home_of(struct gpumap_holding *holding)
{
	return GPUMAP_OWNER(holding, struct gpumap_home, stream_holding);
}

static int release(struct gpumap_holding *holding)
{
	return gpumap_cuda.cuStreamDestroy(home_of(holding)->stream);
}

static void ended(struct gpumap_holding *holding)
{
	home_of(holding)->stream = NULL;
}

int gpumap_context_stream(void **stream)
{
	struct gpumap_home *home = NULL;
	struct gpumap_visit visit;
	int result = 0, err = gpumap_registry_enter(&home, &visit);

	if (err)
		return err;
	if (!home->stream_holding.home) {
		result = gpumap_cuda.cuStreamCreate(&home->stream, CUDA_STREAM_NON_BLOCKING);
		home->stream_holding =
			(struct gpumap_holding){ .release = release, .ended = ended };
		if (!result)
			gpumap_holding_add(home, &home->stream_holding);
	}
	*stream = home->stream;
	gpumap_registry_leave(&visit);
	return result ? gpumap_cuda_fail(result, "create a stream") : 0;
}

int gpumap_cuda_upload(uint64_t to, const void *from, size_t size)
{
	void *stream = NULL;
	int result, err = gpumap_context_stream(&stream);

	if (err)
		return err;
	result = gpumap_cuda.cuMemcpyHtoDAsync(to, from, size, stream);
	if (!result)
		result = gpumap_cuda.cuStreamSynchronize(stream);
	return result ? gpumap_cuda_fail(result, "copy to the GPU") : 0;
}
