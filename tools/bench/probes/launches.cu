// SPDX-License-Identifier: MIT
/*
 * Usage: launches start|launch|memory VARIANT, by itself or under `gpumap run launches.bpf.o`.
 *
 * The rows on what the host pays. `start` launches once; `launch` times a kernel that no
 * probe matches; `memory` says what this process and its parent hold, early and late.
 */
#include <dlfcn.h>
#include <unistd.h>

#include <fstream>
#include <string>

#include "../library.cuh"
#include "records.h"

#define BATCHES (3 * 201)
#define BATCH 500
#define MILLION 1000000

static __device__ unsigned long long launched;

extern "C" __global__ void probed(void)
{
	launched++;
}

extern "C" __global__ void unmatched(void)
{
	launched++;
}

static void launch(void (*kernel)(void), int count)
{
	for (int i = 0; i < count; i++)
		kernel<<<1, 1>>>();
	CUDA(cudaGetLastError());
}

typedef int (*launch_fn)(cudaFunction_t kernel, unsigned int gx, unsigned int gy, unsigned int gz,
			 unsigned int bx, unsigned int by, unsigned int bz, unsigned int shared,
			 void *stream, void **params, void **extra);

/*
 * Two processes differ by more than the hook costs. So this one calls the driver by turns through
 * the hook and, by way of the loader's own dlsym, past it. A batch fits the driver's queue.
 */
static void time_launches(void)
{
	auto own_dlsym = (decltype(&dlsym))dlsym(dlopen("libdl.so.2", RTLD_LAZY), "dlsym");
	void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
	void *direct = own_dlsym(driver, "cuLaunchKernel"),
	     *hooked = dlsym(driver, "cuLaunchKernel");
	const char *const variants[] = { "bare", "control", "gpumap" };
	cudaFunction_t kernel;

	if (hooked == direct)
		errx(1, "the launch is not hooked");
	CUDA(cudaGetFuncBySymbol(&kernel, (void *)unmatched));
	for (int i = 0; i < BATCHES; i++) {
		int variant = (i + i / 3) % 3;
		auto call = (launch_fn)(variant == 2 ? hooked : direct);
		double time;

		CUDA(cudaDeviceSynchronize());
		time = time_of([&] {
			for (int n = 0; n < BATCH; n++)
				call(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL);
		});
		put_sample("launch", 0, variants[variant], 1e6 * time / BATCH, false);
	}
}

static double resident_mib(pid_t pid)
{
	std::ifstream statm("/proc/" + std::to_string(pid) + "/statm");
	double pages;

	if (!(statm >> pages >> pages))
		errx(1, "cannot read the memory use of process %d", pid);
	return pages * getpagesize() / (1 << 20);
}

static double held_mib(const char *variant)
{
	CUDA(cudaDeviceSynchronize());
	return resident_mib(getpid()) + (strcmp(variant, "gpumap") ? 0 : resident_mib(getppid()));
}

int main(int argc, char **argv)
{
	unsigned long long fired = 1, others = 0, counted;
	double early;

	if (argc != 3)
		errx(2, "usage: launches start|launch|memory VARIANT");
	launch(probed, 1);
	if (!strcmp(argv[1], "launch")) {
		time_launches();
		others = BATCHES * BATCH;
	} else if (!strcmp(argv[1], "memory")) {
		launch(probed, 10 * BATCH);
		early = held_mib(argv[2]);
		launch(probed, MILLION);
		put_sample("growth", 0, argv[2], held_mib(argv[2]) - early, false);
		put_sample("memory", 0, argv[2], held_mib(argv[2]), false);
		fired += 10 * BATCH + MILLION;
	}
	CUDA(cudaMemcpyFromSymbol(&counted, launched, sizeof(counted)));
	if (counted != fired + others)
		errx(1, "%llu of %llu launches ran", counted, fired + others);
	expect_sum("count", ALL_KEYS, fired);
	return 0;
}
