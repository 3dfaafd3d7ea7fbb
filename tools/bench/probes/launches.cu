// SPDX-License-Identifier: MIT
/*
 * Usage: launches start|launch|memory VARIANT, by itself or under `gpumap run launches.bpf.o`.
 *
 * The rows that compare whole processes. `start` launches once; `launch` times a kernel that no
 * probe matches; `memory` says what this process and its parent hold, early and late.
 */
#include <unistd.h>

#include <fstream>
#include <string>

#include "../library.cuh"
#include "records.h"

#define BATCHES 51
#define BATCH 1000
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

/* The host's time, in batches that fit the queue. */
static double launch_us(void)
{
	std::vector<double> times;

	for (int i = 0; i < BATCHES; i++) {
		CUDA(cudaDeviceSynchronize());
		times.push_back(time_of([] { launch(unmatched, BATCH); }));
	}
	return 1e6 * median(times) / BATCH;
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
		put_sample("launch", 0, argv[2], launch_us(), false);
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
