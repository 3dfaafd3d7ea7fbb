// SPDX-License-Identifier: MIT
/* C as people write it: calls, loops, callbacks, tables, structs and globals. */
#include "common.h"

ARRAY(results, 8, __s64);

enum colour {
	RED,
	GREEN,
	BLUE
};

const volatile __u32 limit = 10;
static const __u8 primes[] = { 2, 3, 5, 7, 11, 13, 17, 19 };
__u64 seeded = 5;

struct {
	enum colour colour;
	_Bool flag;
	short negative;
	unsigned int low : 3, high : 9;
	enum colour mixed : 2;
	char name[8];
	__u8 bytes[2];
	float real;
	void *pointer;
	union {
		int whole;
		__u16 halves[2];
	};
	gpu_kernel_t kernel;
} shown;

static __attribute__((noinline)) __u32 gcd(__u32 a, __u32 b)
{
	while (b) {
		__u32 rest = a % b;

		a = b;
		b = rest;
	}
	return a;
}

__attribute__((noinline)) int fill(__u32 *squares, __u32 count)
{
	for (__u32 i = 0; i < count && i < 16; i++)
		squares[i] = i * i;
	return 0;
}

/* Its tests keep it safe, whatever it is called with. */
__attribute__((noinline)) int guarded(__u32 *out, __u64 index)
{
	if (out && index < 16)
		out[index] += 0x100 * primes[index % 8];
	return 0;
}

static long add_until_100(__u32 index, void *sum)
{
	*(__u64 *)sum += index;
	return *(__u64 *)sum >= 100;
}

SEC("kprobe/step")
int language(struct gpu_ctx *ctx)
{
	__u32 squares[16] = { 0 };
	__u64 sum = 0;

	set(&results, 0, gcd(84 * limit, 1071));
	guarded(NULL, 0);
	guarded(squares, 1000);
	fill(squares, limit);
	set(&results, 1, squares[(limit - 1) % 16]);
	set(&results, 2, bpf_loop(limit, add_until_100, &sum, 0));
	set(&results, 3, sum);
	set(&results, 4, bpf_loop(1000, add_until_100, &sum, 0));
	set(&results, 5, primes[limit % 8]);
	set(&results, 6, __builtin_bswap32(limit) + (-(__s64)limit >> 1));
	set(&results, 7, bpf_loop(1, add_until_100, &sum, 1));
	seeded *= 3;

	shown.colour = BLUE;
	shown.mixed = GREEN | BLUE;
	shown.flag = 1;
	shown.negative = -2;
	shown.high = 300;
	__builtin_memcpy(shown.name, "a\"\xff", 4);
	shown.bytes[1] = 200;
	shown.whole = 0x20001;
	shown.kernel = ctx->kernel;
	return 0;
}
