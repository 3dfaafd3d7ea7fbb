/* SPDX-License-Identifier: MIT */
/* One description for all of the driver's copies. */
#ifndef AGENT_COPY_H
#define AGENT_COPY_H

#include "memory.h"

struct copy_end {
	enum cuda_memory_type type; /* as the call states it */
	uint64_t address;
	size_t pitch, rows; /* bytes in a row, and rows in a layer */
};

struct copy {
	struct copy_end to, from;
	size_t width, height, depth;
	bool is_memset;
};

struct cuda_copy_3d {
	struct {
		size_t x, y, z, level;
		enum cuda_memory_type type;
		const void *host;
		uint64_t device;
		void *array, *context;
		size_t pitch, rows;
	} from, to;
	size_t width, height, depth;
};

struct copy copy_of_3d(const struct cuda_copy_3d *shape);

/* Is there a spilled end that runs past its allocation? The driver sees only the whole buffer. */
bool copy_overruns(const struct copy *copy);
/* Is an end spilled, and the other one spilled too, or in the GPU? */
bool copy_is_between_devices(const struct copy *copy);
/* Queues the copy if the driver would wait for @stream because of a spill. Returns false if not. */
bool copy_queue(const struct copy *copy, void *stream);

/* For a host probe. */
struct host_call copy_as_call(const struct copy *copy);

#endif
