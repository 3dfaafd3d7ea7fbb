/* SPDX-License-Identifier: MIT */
/* What the workload does, from which the right answer of each ready-made probe follows. */
#ifndef PROBES_WORKLOAD_H
#define PROBES_WORKLOAD_H

/*
 * Each round launches `uneven` on an idle GPU, and `even` right behind it. Both have a block for
 * each SM. Blocks last SHORT_NS, but the first of `uneven` lasts LONG_NS. Both times lie well inside
 * a histogram's slot.
 */
#define ROUNDS 5
#define SHORT_NS 6000000
#define LONG_NS 24000000

/*
 * Then `dense` and `strided` copy a float in each thread, by way of shared memory. The second uses
 * one word of each sector and every eighth bank, and one of its floats is a NaN.
 */
#define COPY_BLOCKS 64
#define COPY_THREADS 128
#define COPY_STRIDE 8

#endif
