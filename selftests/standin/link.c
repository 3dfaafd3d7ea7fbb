// SPDX-License-Identifier: MIT
/* The linker. It takes PTX, and its "cubin" is an ELF header with the texts after it. */
#include <elf.h>
#include <stdlib.h>
#include <string.h>

#include "module.h"

#define ROOM (1 << 22)
#define INPUT_PTX 1

STANDIN_API(cuLinkCreate_v2, unsigned int count, int *options, void **values, Elf64_Ehdr **state)
{
	STANDIN_CALL(NEED_CONTEXT);
	(void)count, (void)options, (void)values;
	*state = calloc(1, ROOM);
	if (!*state)
		return CUDA_OUT_OF_MEMORY;
	**state = (Elf64_Ehdr){ .e_ident = { 0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB,
					     EV_CURRENT },
				.e_machine = EM_CUDA,
				.e_shoff = sizeof(**state) };
	return 0;
}

STANDIN_API(cuLinkAddData_v2, Elf64_Ehdr *state, int kind, const char *data, size_t size,
	    const char *name, unsigned int count, int *options, void **values)
{
	STANDIN_CALL(NEED_CONTEXT);
	(void)name, (void)count, (void)options, (void)values;
	if (kind != INPUT_PTX || !data || size > ROOM - state->e_shoff)
		return CUDA_NOT_SUPPORTED;
	size = strnlen(data, size);
	memcpy((char *)state + state->e_shoff, data, size);
	state->e_shoff += size;
	return 0;
}

STANDIN_API(cuLinkAddFile_v2, void *state, int kind, const char *path, unsigned int count,
	    int *options, void **values)
{
	char *text = standin_read(path);
	int result = cuLinkAddData_v2(state, kind, text, text ? strlen(text) : 0, path, count,
				      options, values);

	free(text);
	return result;
}

STANDIN_API(cuLinkComplete, Elf64_Ehdr *state, void **cubin, size_t *size)
{
	STANDIN_CALL(NEED_CONTEXT);
	*cubin = state;
	*size = state->e_shoff;
	return 0;
}

STANDIN_API(cuLinkDestroy, void *state)
{
	free(state);
	return 0;
}

/* NVRTC asks for the driver's cache by this, and crashes if the call is missing. */
STANDIN_API(cuGetExportTable, const void **table, const void *id)
{
	(void)id;
	*table = NULL;
	return CUDA_NOT_SUPPORTED;
}
