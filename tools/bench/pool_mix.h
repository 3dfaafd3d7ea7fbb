/* SPDX-License-Identifier: MIT */
/*
 * The sizes and lifetimes that the pool benchmark replays. They are a guess at a robot with
 * several cameras, not a recording of one. Left to itself, the mix would hold about 360 MiB.
 */
#ifndef BENCH_POOL_MIX_H
#define BENCH_POOL_MIX_H

#define KIB 1024UL
#define MIB (1024 * KIB)

#define FRAME_1080P (1920UL * 1080 * 3 / 2) /* NV12: 3 MB */
#define FRAME_4K (3840UL * 2160 * 3 / 2) /* NV12: 12 MB */
#define FRAME_4K_RGBA (3840UL * 2160 * 4) /* 33 MB */

static const struct kind {
	unsigned int per_mille; /* of all allocations */
	unsigned long min_bytes; /* sizes are uniform in their logarithm */
	unsigned long max_bytes;
	double lifetime; /* in allocations; the mean of an exponential distribution */
} mix[] = {
	{ 458, 4 * KIB, 64 * KIB, 200 }, /* messages */
	{ 50, 4 * KIB, 256 * KIB, 10000 }, /* maps, rings and mailboxes */
	{ 300, 256 * KIB, 4 * MIB, 120 }, /* tensors */
	{ 2, 1 * MIB, 6 * MIB, 8000 }, /* weights and tables */
	{ 120, FRAME_1080P, FRAME_1080P, 80 },
	{ 50, FRAME_4K, FRAME_4K, 160 },
	{ 20, FRAME_4K_RGBA, FRAME_4K_RGBA, 160 },
};

#endif
