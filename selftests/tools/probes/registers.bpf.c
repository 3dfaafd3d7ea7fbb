// SPDX-License-Identifier: MIT
/* What BPF_KPROBE comes to. */
#include "common.h"

struct pt_regs {
	unsigned long registers[21];
};

SEC("kprobe/step")
int first_argument(struct pt_regs *ctx)
{
	return ctx->registers[14];
}
