// SPDX-License-Identifier: MIT
/* Counts at entry and at exit, in as little code as can be. */
#include <gpumap/probe.h>

__u64 entries, exits;

SEC("kprobe/*")
int on_entry(void *ctx)
{
	__sync_fetch_and_add(&entries, 1);
	return 0;
}

SEC("kretprobe/*")
int on_exit(void *ctx)
{
	__sync_fetch_and_add(&exits, 1);
	return 0;
}
