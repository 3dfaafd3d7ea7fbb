// SPDX-License-Identifier: MIT
/* A consumer, which adds up the first word of each event in `output`. */
#include <stdio.h>
#include <string.h>

#include <gpumap/consumer.h>

static unsigned long long sum;

void gpumap_consume(const struct gpumap_event *event)
{
	if (!strcmp(event->map, "output"))
		sum += *(const uint64_t *)event->data;
}

static __attribute__((destructor)) void print_sum(void)
{
	printf("{\"type\":\"tally\",\"sum\":%llu}\n", sum);
}
