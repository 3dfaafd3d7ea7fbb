/* SPDX-License-Identifier: MIT */
/* NVIDIA's fatbin container. It is undocumented; this is what CUDA 13 writes. */
#ifndef IMAGE_FATBIN_H
#define IMAGE_FATBIN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FATBIN_WRAPPER_MAGIC 0x466243B1
#define FATBIN_MAGIC 0xBA55ED50

/* The GPUs whose machine code can be spliced. */
#define FIRST_SASS_SM 70
#define LAST_SASS_SM 90

/* In the name of each function by which GPU code launches a kernel. */
#define DEVICE_LAUNCH "LaunchDevice"

/* What the CUDA runtime hands to the driver. */
struct fatbin_wrapper {
	uint32_t magic;
	uint32_t version;
	const void *fatbin;
	const void *const *units; /* in version 2, of -rdc=true: the fatbins linked, up to a NULL */
};

struct fatbin_header {
	uint32_t magic;
	uint16_t version;
	uint16_t header_size;
	uint64_t body_size; /* of the entries that follow */
};

enum {
	FATBIN_PTX = 1,
	FATBIN_CUBIN = 2,
};

#define FATBIN_LZ4 0x2000 /* one raw block */
#define FATBIN_ZSTD 0x8000
#define FATBIN_ONE_GPU 0x100000 /* as sm_90a */
#define FATBIN_ONE_FAMILY 0x200000 /* as sm_100f */

struct fatbin_entry {
	uint16_t kind;
	uint16_t unknown0;
	uint32_t header_size;
	uint64_t payload_size; /* with padding */
	uint32_t compressed_size;
	uint32_t options; /* where the header goes on with those of ptxas */
	uint16_t minor, major; /* of the PTX */
	uint32_t sm;
	uint32_t unknown2[2];
	uint64_t flags;
	uint64_t unknown3;
	uint64_t plain_size;
};

/* An entry, and where it is. It has no @start if there is none. */
struct fatbin_item {
	struct fatbin_entry entry;
	const char *start;
};

struct fatbin_choice {
	struct fatbin_item ptx, cubin; /* the best that the GPU can run */
	struct fatbin_item any_cubin;
	struct fatbin_item to_splice; /* @cubin, or for any GPU, the best that can be spliced */
	bool has_ptx; /* for whatever GPU */
};

/* Looks through a fatbin's entries for a GPU of @sm, or for any if 0. Returns NULL, or its fault. */
const char *fatbin_choose(const char *body, size_t size, unsigned int sm,
			  struct fatbin_choice *choice);

#endif
