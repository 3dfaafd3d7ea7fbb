/* SPDX-License-Identifier: GPL-2.0 */
#ifndef GPUMAP_PLACE_H
#define GPUMAP_PLACE_H

#include "runs.h"

bool gpumap_place(const struct gpumap_runs *extents, unsigned int nr_extents, unsigned long pages,
		  unsigned long align, unsigned long *pfn);

#endif
