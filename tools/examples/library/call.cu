// SPDX-License-Identifier: MIT
/* A kernel that calls host functions and counts in a map, with no eBPF. Exits with 4 if no GPU. */
#include <err.h>
#include <errno.h>
#include <stdio.h>

#include <gpumap.h>
#include <gpumap/array.h>
#include <gpumap/call.h>

#define THREADS 1000

enum {
	OP_SQUARE,
	OP_REPORT
};

static __global__ void kernel(gpumap_caller *caller, gpumap_array digits)
{
	uint64_t number = gpumap_thread_number(), square;

	if (gpumap_call(caller, OP_SQUARE, &number, 1, &square, 1))
		return;
	if (void *count = gpumap_array_lookup(&digits, square % 10))
		gpumap_count((uint64_t *)count);
	if (square % 1000 == 444)
		gpumap_post(caller, OP_REPORT, &number, 1);
}

/* A handler gets all the calls that one warp made together. */
static int square(void *, const gpumap_calls *calls)
{
	for (uint32_t i = 0; i < calls->count; i++)
		calls->replies[i] = calls->requests[i] * calls->requests[i];
	return 0;
}

static int report(void *reported, const gpumap_calls *calls)
{
	for (uint32_t i = 0; i < calls->count; i++)
		printf("the square of %u ends in 444\n", (unsigned int)calls->requests[i]);
	*(unsigned int *)reported += calls->count;
	return 0;
}

static void must(int err)
{
	if (err)
		errx(err == -ENODEV ? 4 : 1, "%s", gpumap_last_error());
}

int main(void)
{
	gpumap_map_opts opts = {};
	unsigned int reported = 0;
	gpumap_map *map, *copy;
	gpumap_mailbox *mailbox;
	gpumap_caller *caller;
	gpumap_array digits;

	must(gpumap_mailbox_create(NULL, &mailbox));
	must(gpumap_mailbox_handle(mailbox, OP_SQUARE, square, NULL));
	must(gpumap_mailbox_handle(mailbox, OP_REPORT, report, &reported));
	must(gpumap_mailbox_connect(mailbox, NULL, &caller));

	opts.sz = sizeof(opts);
	opts.access = GPUMAP_ACCESS_ADD64;
	must(gpumap_map_create(GPUMAP_MAP_ARRAY, sizeof(uint32_t), sizeof(uint64_t), 10, &opts,
			       &map));
	must(gpumap_map_attach(map, &copy));
	must(gpumap_map_array(copy, GPUMAP_SIDE_GPU, &digits));

	kernel<<<THREADS / 250, 250>>>(caller, digits);
	if (cudaError_t result = cudaDeviceSynchronize())
		errx(1, "the kernel failed: %s", cudaGetErrorString(result));
	gpumap_mailbox_stop(mailbox);

	for (uint32_t digit = 0; digit < 10; digit++) {
		uint64_t count, expected = 0;

		must(gpumap_map_lookup(map, &digit, &count));
		for (unsigned int n = 0; n < THREADS; n++)
			expected += n * n % 10 == digit;
		printf("%3u squares end in %u\n", (unsigned int)count, digit);
		if (count != expected)
			errx(1, "that should be %u", (unsigned int)expected);
	}
	for (unsigned int n = 0; n < THREADS; n++)
		reported -= n * n % 1000 == 444;
	if (reported)
		errx(1, "a post was lost or doubled");
	must(gpumap_close());
	return 0;
}
