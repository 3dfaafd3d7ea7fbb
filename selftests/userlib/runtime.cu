// SPDX-License-Identifier: MIT
/* The library inside a program that uses CUDA's runtime. programs.c runs it, with a case's name. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <gpumap.h>
#include <gpumap/call.h>

#include "check.h"

#define THREADS 77

/* Each instance is a kernel of its own, which the driver loads when it is first launched. */
template <int ADD> static __global__ void ask(gpumap_caller *caller, uint64_t *out, int rounds)
{
	uint64_t value = threadIdx.x;

	for (int i = 0; i < rounds; i++)
		if (gpumap_call(caller, 0, &value, 1, &value, 1))
			return;
	out[threadIdx.x] = value + ADD;
}

static int increment(void *, const gpumap_calls *calls)
{
	for (uint32_t i = 0; i < calls->count; i++)
		calls->replies[i] = calls->requests[i] + 1;
	return 0;
}

static gpumap_mailbox *mailbox;
static gpumap_caller *caller;
static uint64_t *out, *out_on_gpu;

static void connect(void)
{
	gpumap_ptr_info info = {};

	info.sz = sizeof(info);
	CHECK(!gpumap_mailbox_connect(mailbox, NULL, &caller));
	CHECK(!gpumap_query(out, &info));
	out_on_gpu = (uint64_t *)info.device_ptr;
}

static void expect_out(const uint64_t *values, int added)
{
	for (int i = 0; i < THREADS; i++)
		CHECK(values[i] == (uint64_t)i + added);
}

static void reset(void)
{
	for (int round = 1; round <= 2; round++) {
		cudaPointerAttributes now;

		/* The runtime resets only a device that it has used. */
		CHECK(!cudaFree(0));
		CHECK(!cudaDeviceReset());
		CHECK(!cudaPointerGetAttributes(&now, out) &&
		      now.type == cudaMemoryTypeUnregistered);
		CHECK(!gpumap_context_add());
		connect();
		ask<0><<<1, THREADS>>>(caller, out_on_gpu, round);
		CHECK(!cudaDeviceSynchronize());
		expect_out(out, round);
	}
}

/* While a kernel is calling, the host blocks in a lazy load and in a synchronous copy. */
static void blocking(void)
{
	uint64_t *device, copy[THREADS];

	CHECK(!cudaMalloc(&device, sizeof(copy)));
	ask<1><<<1, THREADS>>>(caller, out_on_gpu, 2000);
	ask<2><<<1, THREADS>>>(caller, device, 2000);
	CHECK(!cudaMemcpy(copy, device, sizeof(copy), cudaMemcpyDeviceToHost));
	expect_out(out, 2001);
	expect_out(copy, 2002);
}

static void errors(void)
{
	void *page = mmap(NULL, getpagesize(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	gpumap_buf *buf;

	CHECK(!gpumap_buf_wrap(page, getpagesize(), &buf));
	CHECK(gpumap_buf_register(buf) < 0);
	CHECK(cudaGetLastError() == cudaSuccess);

	/* Nor do we swallow an error of the program's. */
	CHECK(cudaSetDevice(9999) == cudaErrorInvalidDevice);
	CHECK(gpumap_buf_register(buf) < 0);
	CHECK(cudaGetLastError() == cudaErrorInvalidDevice);
	ask<0><<<1, THREADS>>>(caller, out_on_gpu, 1);
	CHECK(!cudaDeviceSynchronize());
	expect_out(out, 1);
}

/* Growing an arena registers a buffer, which a capture in global mode would forbid. */
static void capture(void)
{
	cudaStream_t stream;
	cudaGraph_t graph;
	void *ptr;

	CHECK(!cudaStreamCreate(&stream));
	CHECK(!cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
	CHECK(!gpumap_alloc(4 << 20, NULL, &ptr));
	CHECK(!cudaStreamEndCapture(stream, &graph));
}

static __global__ void number(uint64_t *values, int added)
{
	values[threadIdx.x] = threadIdx.x + added;
}

/* The runtime's own allocators, which pin.c runs with and without --pin. */
static void pinned(void)
{
	for (int round = 1; round <= 2; round++) {
		cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
		cudaPointerAttributes seen;
		cudaStream_t stream;
		cudaGraph_t graph;
		unsigned int flags;
		uint64_t *ptrs[3];

		CHECK(!cudaMallocHost(&ptrs[0], 1 << 20));
		CHECK(!cudaHostAlloc(&ptrs[1], 1000, cudaHostAllocPortable));
		CHECK(!cudaHostAlloc(&ptrs[2], 100 << 20, cudaHostAllocMapped));
		for (uint64_t *ptr : ptrs) {
			number<<<1, THREADS>>>(ptr, round);
			CHECK(!cudaDeviceSynchronize());
			expect_out(ptr, round);
			CHECK(!cudaHostGetFlags(&flags, ptr) &&
			      !cudaPointerGetAttributes(&seen, ptr));
			printf("flags %u, type %d, %d\n", flags, seen.type,
			       seen.devicePointer == ptr);
		}
		/* A free leaves a capture alone, where the capture's mode allows it. */
		CHECK(!cudaStreamCreate(&stream) && !cudaStreamBeginCapture(stream, mode));
		printf("free in a capture: %d\n", cudaFreeHost(ptrs[2]));
		printf("its end: %d\n", cudaStreamEndCapture(stream, &graph));
		CHECK(!cudaFreeHost(ptrs[0]) && !cudaDeviceReset());
	}
	puts("done");
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} cases[] = { { "reset", reset },
		      { "blocking", blocking },
		      { "errors", errors },
		      { "capture", capture },
		      { "pinned", pinned } };

	if (gpumap_context_add() == -ENODEV) {
		puts(gpumap_last_error());
		return 4;
	}
	CHECK(!gpumap_alloc(THREADS * sizeof(*out), NULL, (void **)&out));
	CHECK(!gpumap_mailbox_create(NULL, &mailbox));
	CHECK(!gpumap_mailbox_handle(mailbox, 0, increment, NULL));
	connect();
	/* All of that is left for exit, by when the driver has shut down. */
	for (const auto &one : cases) {
		if (argc == 2 && !strcmp(argv[1], one.name)) {
			one.run();
			return 0;
		}
	}
	return 2;
}
