/* SPDX-License-Identifier: MIT */
/* As much of NVTX's interface to a tool as the tests use. lines.cu uses the real headers. */
#ifndef ORIGINS_NVTX_H
#define ORIGINS_NVTX_H

#include <stddef.h>
#include <stdint.h>

enum {
	CORE = 1,
	CORE2 = 5,
	MODULES
};
enum {
	START_W = 6,
	END,
	PUSH_A = 9,
	POP_RANGE = 11
};
enum {
	DOMAIN_PUSH = 4,
	DOMAIN_POP,
	REGISTER_A = 10,
	CREATE_A = 12,
	CALLS = 17
};

typedef const void *(*export_fn)(uint32_t id);

struct callbacks {
	size_t size;
	int (*function_table)(int module, void ****table, unsigned int *count);
};

struct attributes {
	uint16_t version, size;
	uint32_t unused[7];
	int32_t message_type;
	const void *message;
};

#endif
