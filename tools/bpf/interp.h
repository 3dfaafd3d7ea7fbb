/* SPDX-License-Identifier: MIT */
/* The CPU executor. It checks every access, proved or not, and so is the oracle for the GPU path. */
#ifndef BPF_INTERP_H
#define BPF_INTERP_H

#include "object.h"

/*
 * Runs one call of a checked program as the thread in gpumap_cpu_thread, over a table of host
 * addresses. Of @ctx, only `keep` is changed. Returns false if the probe ended the thread.
 */
bool program_run(const struct object *obj, const struct program *prog,
		 const struct gpumap_table *table, struct gpu_ctx *ctx);

#endif
