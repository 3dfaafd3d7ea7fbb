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

#define SAMPLES 501
#define TURNS 24
#define BATCH 7
#define WARM_UP 10000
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
 * the hook and, by way of the loader's own dlsym, past it. A sample fits the driver's queue.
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
	for (int sample = 0; sample < SAMPLES; sample++) {
		double times[3] = {};

		CUDA(cudaDeviceSynchronize());
		for (int turn = 0; turn < 3 * TURNS; turn++) {
			int variant = (turn + turn / 3 + sample) % 3;
			auto call = (launch_fn)(variant == 2 ? hooked : direct);

			times[variant] += time_of([&] {
				for (int i = 0; i < BATCH; i++)
					call(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL);
			});
		}
		for (int i = 0; i < 3; i++)
			put_sample("launch", 0, variants[i], 1e6 * times[i] / TURNS / BATCH, false);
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
		others = SAMPLES * 3 * TURNS * BATCH;
	} else if (!strcmp(argv[1], "memory")) {
		launch(probed, WARM_UP);
		early = held_mib(argv[2]);
		launch(probed, MILLION);
		put_sample("growth", 0, argv[2], held_mib(argv[2]) - early, false);
		put_sample("memory", 0, argv[2], held_mib(argv[2]), false);
		fired += WARM_UP + MILLION;
	}
	CUDA(cudaMemcpyFromSymbol(&counted, launched, sizeof(counted)));
	if (counted != fired + others)
		errx(1, "%llu of %llu launches ran", counted, fired + others);
	expect_sum("count", ALL_KEYS, fired);
	return 0;
}
