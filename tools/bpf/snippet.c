// SPDX-License-Identifier: MIT
/* Cuts pieces out of the trampoline's PTX, which the build has put into this program. */
#include <assert.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "emitter.h"
#include "tools/image/ptx.h"

extern const char trampoline_ptx[];

static pthread_once_t scan_once = PTHREAD_ONCE_INIT;
static struct ptx trampoline;

static void scan(void)
{
	ptx_scan(&trampoline, trampoline_ptx);
}

static const struct ptx_function *find(const char *name)
{
	const struct ptx_function *function;

	pthread_once(&scan_once, scan);
	function = ptx_find(&trampoline, name, strlen(name));
	assert(function);
	return function;
}

void put_snippet(FILE *out, const char *name)
{
	char *symbol = xasprintf("gpumap_snippet_%s", name);

	fputs("\t{", out);
	ptx_put_body(out, find(symbol), PTX_RET, "$gm_pasted");
	fputs("$gm_pasted:\n\t}\n", out);
	free(symbol);
}
