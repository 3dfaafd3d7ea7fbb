// SPDX-License-Identifier: MIT
#include <unistd.h>

#include "binding.h"
#include "notes.h"

#define POLL_US 50
#define POLLS 20

int notes_open(struct binding *binding, void *module)
{
	size_t size;
	int result;

	if (!binding->layout.has_notes)
		return 0;
	result = gpumap_cuda.cuModuleGetGlobal(&binding->table.notes, &size, module, NOTES_SYMBOL);
	if (!result && binding->works_unasked)
		result = gpumap_cuda.cuStreamCreate(&binding->collector_stream,
						    CUDA_STREAM_NON_BLOCKING);
	return result ?: gpumap_cuda.cuModuleGetFunction(&binding->collector, module, COLLECTOR);
}

int notes_collect(const struct binding *binding, void *stream, bool is_last)
{
	struct collection collection = { STATUS_ADDRESS(binding, launches_lost), is_last,
					 binding->records };

	return gpumap_cuda.cuLaunchKernel(binding->collector, NOTE_SLOTS / COLLECTOR_BLOCK, 1, 1,
					  COLLECTOR_BLOCK, 1, 1, 0, stream,
					  (void *[]){ &collection }, NULL);
}

int notes_collect_aside(struct binding *binding)
{
	int result = gpumap_cuda.cuStreamQuery(binding->collector_stream);

	if (!result)
		result = notes_collect(binding, binding->collector_stream, false);
	for (int i = 0;
	     !result && i < POLLS && gpumap_cuda.cuStreamQuery(binding->collector_stream); i++)
		usleep(POLL_US);
	return result == CUDA_NOT_READY ? 0 : result;
}
