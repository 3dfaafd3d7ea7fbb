/* SPDX-License-Identifier: MIT */
/* What a benchmark's program tells `gpumap bench`, on its standard output. */
#ifndef BENCH_RECORDS_H
#define BENCH_RECORDS_H

#include <stdio.h>

/*
 * One measurement, in the row's unit. @of is bare, control, limit, gpumap, ncu, profiler,
 * bpftime or bpftime_device. @scaled says that it was taken over fewer threads, and multiplied up.
 */
static inline void put_sample(const char *row, unsigned int threads, const char *of, double value,
			      int scaled)
{
	printf("{\"type\":\"sample\",\"row\":\"%s\",\"threads\":%u,\"of\":\"%s\",\"value\":%g,\"scaled\":%d}\n",
	       row, threads, of, value, scaled);
}

#define ALL_KEYS (-1)

/* What the sum of a map's values at @key must come to. */
static inline void expect_sum(const char *map, int key, unsigned long long sum)
{
	printf("{\"type\":\"sum\",\"map\":\"%s\",\"key\":%d,\"value\":%llu}\n", map, key, sum);
}

/* The same for one @member of its values, over all keys. */
static inline void expect_member(const char *map, const char *member, unsigned long long sum)
{
	printf("{\"type\":\"sum\",\"map\":\"%s\",\"key\":%d,\"member\":\"%s\",\"value\":%llu}\n",
	       map, ALL_KEYS, member, sum);
}

/* How many events went into a ring. */
static inline void expect_events(const char *map, unsigned long long count, int may_drop)
{
	printf("{\"type\":\"events\",\"map\":\"%s\",\"value\":%llu,\"may_drop\":%d}\n", map, count,
	       may_drop);
}

#endif
