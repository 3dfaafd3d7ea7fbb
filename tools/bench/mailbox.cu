// SPDX-License-Identifier: MIT
/*
 * Usage: mailbox [--ports N] [--warps N] [--samples]
 *
 * The mailbox with one server thread: calls a second, the round trip beside the least that the link
 * allows, and what an idle server costs. Every reply is checked. Figures are medians;
 * --samples also prints each measurement, for `gpumap bench`.
 */
#include <unistd.h>

#include <thread>

#include <gpumap/call.h>

#include "library.cuh"
#include "probes/records.h"

#define REPEATS 5
#define TRIPS 10000
#define CALLS (32 << 20)
#define GIVE_UP_NS 2000000000ULL

enum {
	OP_INVERT,
	OP_SUM
};

static __device__ unsigned long long right_answers;
static bool samples;

static __global__ void call_kernel(gpumap_caller *caller, unsigned int rounds)
{
	uint64_t request = gpumap_thread_number() << 32, reply;
	unsigned int right = 0;

	for (unsigned int i = 0; i < rounds; i++, request++)
		right += !gpumap_call(caller, OP_INVERT, &request, 1, &reply, 1) &&
			 reply == ~request;
	atomicAdd(&right_answers, right);
}

static __global__ void post_kernel(gpumap_caller *caller, unsigned int rounds)
{
	unsigned int right = 0;

	for (uint64_t i = 1; i <= rounds; i++)
		right += !gpumap_post(caller, OP_SUM, &i, 1);
	atomicAdd(&right_answers, right);
}

/* One thread, one word each way, and nothing else. */
static __global__ void ping_kernel(uint64_t *ping, const uint64_t *pong, unsigned int rounds)
{
	for (uint64_t i = 1; i <= rounds; i++) {
		gpumap_store(ping, i);
		for (unsigned int polls = 0; gpumap_load(pong) != i; polls++)
			if (polls == GIVE_UP_NS / 1000)
				return;
	}
	atomicAdd(&right_answers, rounds);
}

static int invert(void *, const gpumap_calls *calls)
{
	for (uint32_t i = 0, count = calls->count; i < count; i++)
		calls->replies[i] = ~calls->requests[i];
	return 0;
}

static int sum(void *total, const gpumap_calls *calls)
{
	uint64_t part = 0;

	for (uint32_t i = 0; i < calls->count; i++)
		part += calls->requests[i];
	*(uint64_t *)total += part;
	return 0;
}

/* Seconds for each of the @expected answers. */
template <typename Launch> static double time_checked(unsigned long long expected, Launch launch)
{
	unsigned long long right = 0;
	double time;

	CUDA(cudaMemcpyToSymbol(right_answers, &right, sizeof(right)));
	CUDA(cudaDeviceSynchronize());
	time = time_of([&] {
		launch();
		CUDA(cudaGetLastError());
		CUDA(cudaDeviceSynchronize());
	});
	CUDA(cudaMemcpyFromSymbol(&right, right_answers, sizeof(right)));
	if (right != expected)
		errx(1, "%llu of %llu answers were right", right, expected);
	return time / expected;
}

static gpumap_mailbox *open_mailbox(unsigned int ports, gpumap_caller **caller)
{
	gpumap_mailbox_opts opts = {};
	gpumap_mailbox *mailbox;

	opts.sz = sizeof(opts);
	opts.ports = ports;
	must(gpumap_mailbox_create(&opts, &mailbox));
	must(gpumap_mailbox_handle(mailbox, OP_INVERT, invert, NULL));
	must(gpumap_mailbox_connect(mailbox, NULL, caller));
	return mailbox;
}

static void report_throughput(unsigned int ports, unsigned int warps)
{
	unsigned long long rounds = CALLS / 32 / warps, count = rounds * warps * 32;
	std::vector<double> calls, posts;
	gpumap_caller *caller;
	gpumap_mailbox *mailbox = open_mailbox(ports, &caller);
	uint64_t total = 0;

	must(gpumap_mailbox_handle(mailbox, OP_SUM, sum, &total));
	for (int i = 0; i < REPEATS; i++) {
		calls.push_back(
			time_checked(count, [&] { call_kernel<<<warps, 32>>>(caller, rounds); }));
		if (samples)
			put_sample("calls", 0, "gpumap", 1e-6 / calls.back(), false);
		posts.push_back(
			time_checked(count, [&] { post_kernel<<<warps, 32>>>(caller, rounds); }));
	}
	must(gpumap_mailbox_free(mailbox));
	if (total != REPEATS * count * (rounds + 1) / 2)
		errx(1, "the posts do not add up");
	printf("%-44s %8.1f M/s   (%u warps, %u ports)\n", "calls, one value each way",
	       1e-6 / median(calls), warps, ports);
	printf("%-44s %8.1f M/s\n", "posts, one value", 1e-6 / median(posts));
}

static double time_ping_pong(void)
{
	uint64_t *ping, *pong, *device;
	bool over = false;
	gpumap_buf *buf;
	double time;

	must(gpumap_buf_alloc(256, NULL, &buf));
	must(gpumap_buf_device_ptr(buf, (void **)&device));
	ping = (uint64_t *)gpumap_buf_ptr(buf);
	pong = ping + 16;
	std::thread host([&] {
		for (uint64_t last = 0; !__atomic_load_n(&over, __ATOMIC_RELAXED);) {
			uint64_t word = __atomic_load_n(ping, __ATOMIC_RELAXED);

			if (word != last)
				__atomic_store_n(pong, last = word, __ATOMIC_RELAXED);
		}
	});
	time = time_checked(TRIPS, [&] { ping_kernel<<<1, 1>>>(device, device + 16, TRIPS); });
	__atomic_store_n(&over, true, __ATOMIC_RELAXED);
	host.join();
	must(gpumap_buf_free(buf));
	return time;
}

static double time_round_trip(void)
{
	gpumap_caller *caller;
	gpumap_mailbox *mailbox = open_mailbox(0, &caller);
	double time = time_checked(32 * TRIPS, [&] { call_kernel<<<1, 32>>>(caller, TRIPS); });

	must(gpumap_mailbox_free(mailbox));
	return 32 * time;
}

/* By turns, each with a new thread and buffer, since where those land moves both figures. */
static void report_round_trip(void)
{
	std::vector<double> floor, trip;

	for (int i = 0; i < 2 * REPEATS + 1; i++) {
		floor.push_back(time_ping_pong());
		trip.push_back(time_round_trip());
		if (samples) {
			put_sample("trip", 0, "limit", 1e6 * floor.back(), false);
			put_sample("trip", 0, "gpumap", 1e6 * trip.back(), false);
		}
	}
	printf("%-44s %8.2f us\n", "ping-pong, one thread, one word", 1e6 * median(floor));
	printf("%-44s %8.2f us    (%.2f x ping-pong)\n", "round trip, one warp, one value each way",
	       1e6 * median(trip), median(trip) / median(floor));
}

/* By the whole process's clock, so the driver's threads count against it too. */
static void report_idle(void)
{
	gpumap_caller *caller;
	gpumap_mailbox *mailbox = open_mailbox(0, &caller);
	double cpu, wall;

	usleep(50000);
	cpu = seconds(CLOCK_PROCESS_CPUTIME_ID);
	wall = time_of([] { usleep(500000); });
	cpu = seconds(CLOCK_PROCESS_CPUTIME_ID) - cpu;
	must(gpumap_mailbox_free(mailbox));
	printf("%-44s %8.2f %% of a core\n", "idle server", 100 * cpu / wall);
}

int main(int argc, char **argv)
{
	unsigned int ports = 256, warps = 2048;

	for (int i = 1; i < argc; i++) {
		if (i + 1 < argc && !strcmp(argv[i], "--ports"))
			ports = parse_count(argv[++i], GPUMAP_MAX_PORTS);
		else if (i + 1 < argc && !strcmp(argv[i], "--warps"))
			warps = parse_count(argv[++i], CALLS / 32);
		else if (!strcmp(argv[i], "--samples"))
			samples = true;
		else
			errx(2, "usage: mailbox [--ports N] [--warps N] [--samples]");
	}
	start_on_gpu();
	report_throughput(ports, warps);
	report_round_trip();
	report_idle();
	return 0;
}
