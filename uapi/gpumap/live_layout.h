/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note OR MIT */
/*
 * How a running `gpumap run` serves its maps to its user's other processes. It listens on the
 * abstract stream socket GPUMAP_LIVE_PREFIX "<pid>/<nonce>". A connection carries one request, which
 * is followed by the map's name, the key and the value; then one reply, followed by its data.
 */
#ifndef _UAPI_GPUMAP_LIVE_LAYOUT_H
#define _UAPI_GPUMAP_LIVE_LAYOUT_H

#include <stdint.h>

#define GPUMAP_LIVE_PREFIX "gpumap-maps/"
#define GPUMAP_LIVE_VERSION 1
#define GPUMAP_LIVE_MAX_PART (1U << 30)

enum gpumap_live_op {
	GPUMAP_LIVE_INFO, /* gives a struct gpumap_live_info; as text with no name, a list of all maps */
	GPUMAP_LIVE_READ, /* for each entry, or each of the key: an int32_t context, key and value */
	GPUMAP_LIVE_UPDATE,
	GPUMAP_LIVE_DELETE,
	GPUMAP_LIVE_FLUSH,
};

enum gpumap_live_form {
	GPUMAP_LIVE_BYTES,
	GPUMAP_LIVE_TEXT, /* keys, values and the reply are as the command line has them */
	GPUMAP_LIVE_JSON, /* the same, with the reply in JSON */
};

struct gpumap_live_request {
	uint32_t version;
	uint32_t op;
	uint32_t form;
	uint32_t name_size, key_size, value_size;
	uint64_t flags; /* of an update */
};

struct gpumap_live_reply {
	int32_t result; /* 0, or a negative errno, and then the data is a sentence */
	uint32_t reserved;
	uint64_t size;
};

struct gpumap_live_info {
	uint32_t type; /* as the probe declares it */
	uint32_t key_size;
	uint32_t value_size;
	uint32_t max_entries;
	uint32_t threads; /* values for each key; 1 unless the map is per thread */
	uint32_t reserved[11];
};

#endif
