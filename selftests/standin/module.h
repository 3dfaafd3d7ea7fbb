/* SPDX-License-Identifier: MIT */
/* The stand-in's modules, as the files that describe, launch and link them see them. */
#ifndef STANDIN_MODULE_H
#define STANDIN_MODULE_H

#include "standin.h"

#define MAX_VARIABLES 8
#define MAX_FUNCTIONS 16
#define MAX_NAME 16384
#define MAX_PARAMS 8
#define MAX_PARAM_BYTES 1024

struct function {
	struct module *module;
	bool is_kernel; /* a CUkernel, and no CUfunction */
	char name[MAX_NAME];
	int registers, shared_limit;
	size_t param_count, param_bytes;
	struct {
		size_t offset, size;
	} params[MAX_PARAMS];
};

struct module {
	bool refused;
	struct variable {
		const char *name; /* in the text */
		unsigned long long context;
		void *memory;
	} variables[MAX_VARIABLES];
	struct function functions[MAX_FUNCTIONS];
	size_t size;
	char text[]; /* or whatever else the image has */
};

/* A CUDA_KERNEL_NODE_PARAMS. */
struct launch {
	struct function *function;
	unsigned int grid[3], block[3], shared;
	void **params, **extra;
};

/* The variable's memory in @context, or NULL if nothing has asked for it there. */
void *standin_variable(struct module *module, const char *name,
		       const struct standin_context *context);

/* Packs the arguments of @launch into MAX_PARAM_BYTES. These two return a CUresult. */
int standin_pack(const struct launch *launch, void *packed);
int standin_launch(const struct launch *launch, void *stream);
/* Reads a whole file, for the caller to free. NULL if it cannot. */
char *standin_read(const char *path);

#endif
