// SPDX-License-Identifier: MIT
/* Prints how long the checker takes over ever longer programs that are all branches. No test. */
#include <stdlib.h>
#include <time.h>

#include "branchy.h"

int main(void)
{
	puts("instructions        ms  us each");
	for (size_t length = MAX_PROGRAM_INSNS / 16; length <= 8 * MAX_PROGRAM_INSNS; length *= 2) {
		struct function function = branchy(length - 32);
		struct object obj;
		struct batch batch;
		clock_t start;
		double us;
		int err;

		batch_init(&batch, &function, 1, 1);
		start = clock();
		err = batch_build(&batch, &obj);
		us = (clock() - start) * 1e6 / CLOCKS_PER_SEC;
		printf("%12zu %9.1f %8.2f%s\n", length, us / 1e3, us / length,
		       err ? "  refused" : "");
		object_close(&obj);
		batch_free(&batch);
		free(function.insns.at);
	}
	return 0;
}
