/* SPDX-License-Identifier: MIT */
/* What the benchmark's probes, its hand-written kernels and its consumer agree on. */
#ifndef BENCH_ROWS_H
#define BENCH_ROWS_H

#define KEYS 10
#define SLOTS 65
#define HASH_KEYS 1000
#define RING_BYTES (64 << 20)

struct event {
	unsigned long long thread;
	unsigned long long check;
};

#define EVENT_CHECK(thread) (~(thread))

#endif
