// SPDX-License-Identifier: MIT
/* The calls that registered memory cannot stand in for. They go to the driver, and are counted. */
#include "memory.h"

static int count_allocation(enum pin_outcome outcome, size_t size, int result)
{
	bool refused = result == CUDA_OUT_OF_MEMORY;
	enum spill_mode mode = tally()->asked.spill;

	if (mode && (refused || (mode == SPILL_ALWAYS && !result)))
		tally_add(&tally()->spill.outcomes[outcome], size);
	if (mode && refused)
		tally_add(&tally()->refused, size);
	return result;
}

static int count_export(uint64_t address, int result)
{
	struct block block;

	if (heap_find_spilled(address, &block))
		tally_add(&tally()->spill.outcomes[PIN_IPC], block.size);
	return result;
}

HOOK(cuMemCreate, , 10020, uint64_t *handle, size_t size, const void *properties, uint64_t flags)
{
	return count_allocation(PIN_VIRTUAL, size,
				HOST_CALL(GPU_ALLOC, NULL, *handle, size,
					  REAL(cuMemCreate, handle, size, properties, flags)));
}

/* Only the driver knows how many bytes an array takes. */
HOOK(cuArrayCreate, _v2, 3020, void **array, const void *shape)
{
	return count_allocation(
		PIN_ARRAY, 0,
		HOST_CALL(GPU_ALLOC, NULL, *array, 0, REAL(cuArrayCreate_v2, array, shape)));
}

HOOK(cuArray3DCreate, _v2, 3020, void **array, const void *shape)
{
	return count_allocation(
		PIN_ARRAY, 0,
		HOST_CALL(GPU_ALLOC, NULL, *array, 0, REAL(cuArray3DCreate_v2, array, shape)));
}

HOOK(cuMipmappedArrayCreate, , 5000, void **array, const void *shape, unsigned int levels)
{
	return count_allocation(PIN_ARRAY, 0,
				HOST_CALL(GPU_ALLOC, NULL, *array, 0,
					  REAL(cuMipmappedArrayCreate, array, shape, levels)));
}

HOOK(cuIpcGetMemHandle, , 4010, void *handle, uint64_t address)
{
	return count_export(address, REAL(cuIpcGetMemHandle, handle, address));
}

HOOK(cuMemPoolExportPointer, , 11020, void *handle, uint64_t address)
{
	return count_export(address, REAL(cuMemPoolExportPointer, handle, address));
}
