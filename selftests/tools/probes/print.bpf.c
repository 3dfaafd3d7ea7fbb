// SPDX-License-Identifier: MIT
#include "common.h"

SEC("kprobe/step")
int print(struct gpu_ctx *ctx)
{
	char name[] = "st\033ack\xfe";

	bpf_printk("%d %u %llx\n", -1, -1, -1LL);
	bpf_printk("[%5d|%-4s|%03hhx]", 42, "ab", 0x1ff);
	bpf_printk("%s and %s", name, ctx->grid[0]);
	bpf_printk("%n %f 100%% %*d %", 1);
	bpf_printk("%d %d %s %d %c %lu", 1, 2, name + 3, 4, 'x', gpu_thread_number() + 6);
	ebpf_puts("as it is: %s \"quoted\"");
	return 0;
}
