/* SPDX-License-Identifier: MIT */
/* NVIDIA's fatbin container. It is undocumented; this is what CUDA 13 writes. */
#ifndef IMAGE_FATBIN_H
#define IMAGE_FATBIN_H

#include <stdint.h>

#define FATBIN_WRAPPER_MAGIC 0x466243B1
#define FATBIN_MAGIC 0xBA55ED50

/* What the CUDA runtime hands to the driver. */
struct fatbin_wrapper {
	uint32_t magic;
	uint32_t version;
	const void *fatbin;
	const void *units; /* with -rdc=true, the fatbins that were linked */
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

struct fatbin_entry {
	uint16_t kind;
	uint16_t unknown0;
	uint32_t header_size;
	uint64_t payload_size; /* with padding */
	uint32_t compressed_size;
	uint32_t unknown1[2];
	uint32_t sm;
	uint32_t unknown2[2];
	uint64_t flags;
	uint64_t unknown3;
	uint64_t plain_size;
};

#endif
