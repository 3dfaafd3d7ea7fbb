// SPDX-License-Identifier: MIT
/*
 * Usage: frames [--cpu] [COUNT]
 *
 * A producer draws 4K frames with the GPU into a ring, and two consumer processes check every word
 * of each with the GPU, in place. One consumer is killed halfway. With --cpu the CPU does the GPU's
 * part. Exits with 4 if there is no GPU.
 *
 * Only frame numbers cross the sockets. A slot is drawn again once every live consumer has handed
 * its frame back, so no frame tears. A dead consumer's socket hangs up, which hands back all it held.
 */
#include <err.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <gpumap.h>

#define FRAME_BYTES (3840 * 2160 * 3 / 2) /* NV12 */
#define WORDS (FRAME_BYTES / sizeof(uint64_t))
#define SLOTS 4
#define CONSUMERS 2
/* A consumer that holds the ring up for this long is dropped as a dead one is. */
#define PATIENCE_MS 20000

struct consumer {
	pid_t pid;
	int sock; /* -1 once it has gone */
	long checked; /* frames before this one are handed back */
};

struct verdict {
	long frame;
	long torn;
};

static bool on_cpu;

static __host__ __device__ uint64_t pixels(long frame, size_t word)
{
	return (frame + 1) * 0x9e3779b97f4a7c15ULL ^ word;
}

static __global__ void draw_kernel(uint64_t *slot, long frame)
{
	for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < WORDS;
	     i += gridDim.x * blockDim.x)
		slot[i] = pixels(frame, i);
}

static __global__ void check_kernel(const uint64_t *slot, long frame, long *torn)
{
	for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < WORDS;
	     i += gridDim.x * blockDim.x)
		if (slot[i] != pixels(frame, i))
			*torn = 1;
}

static void must(int err)
{
	if (err)
		errx(err == -ENODEV ? 4 : 1, "%s", gpumap_last_error());
}

static void finish_kernel(void)
{
	cudaError_t result = cudaGetLastError();

	if (result || (result = cudaDeviceSynchronize()))
		errx(1, "a kernel failed: %s", cudaGetErrorString(result));
}

static uint64_t *address_of(gpumap_buf *buf)
{
	void *ptr = gpumap_buf_ptr(buf);

	if (!on_cpu)
		must(gpumap_buf_device_ptr(buf, &ptr));
	return (uint64_t *)ptr;
}

static void draw(uint64_t *slot, long frame)
{
	if (on_cpu) {
		for (size_t i = 0; i < WORDS; i++)
			slot[i] = pixels(frame, i);
		return;
	}
	draw_kernel<<<256, 256>>>(slot, frame);
	finish_kernel();
}

/* Sets *@torn, which like @slot is an address for whoever does the work. */
static void check(const uint64_t *slot, long frame, long *torn)
{
	if (on_cpu) {
		for (size_t i = 0; i < WORDS; i++)
			if (slot[i] != pixels(frame, i))
				*torn = 1;
		return;
	}
	check_kernel<<<256, 256>>>(slot, frame, torn);
	finish_kernel();
}

static int consume(int sock)
{
	pollfd wake = { sock, POLLIN, 0 };
	gpumap_buf *ring, *flag;
	uint64_t *slots;
	verdict seen;
	long *torn;

	/* A producer that finds no GPU sends nothing. */
	if (poll(&wake, 1, -1) < 0 || wake.revents & POLLHUP)
		return 1;
	must(gpumap_buf_recv(sock, NULL, &ring));
	must(gpumap_buf_alloc(sizeof(*torn), NULL, &flag));
	slots = address_of(ring);
	torn = (long *)address_of(flag);

	while (poll(&wake, 1, -1) > 0 && recv(sock, &seen.frame, sizeof(seen.frame), 0) > 0) {
		check(slots + seen.frame % SLOTS * WORDS, seen.frame, torn);
		seen.torn = *(long *)gpumap_buf_ptr(flag);
		send(sock, &seen, sizeof(seen), MSG_NOSIGNAL);
	}
	return 0;
}

static void drop(consumer *gone)
{
	kill(gone->pid, SIGKILL);
	waitpid(gone->pid, NULL, 0);
	close(gone->sock);
	gone->sock = -1;
}

/* Returns once the consumer has handed back all frames before @frame, or has gone. */
static void wait_for(consumer *one, long frame)
{
	while (one->sock >= 0 && one->checked < frame) {
		pollfd wake = { one->sock, POLLIN, 0 };
		verdict seen;

		if (poll(&wake, 1, PATIENCE_MS) <= 0 ||
		    recv(one->sock, &seen, sizeof(seen), 0) <= 0)
			drop(one);
		else if (seen.torn || seen.frame != one->checked++)
			errx(1, "frame %ld was torn or out of order", seen.frame);
	}
}

static void produce(consumer *consumers, long count)
{
	gpumap_buf *ring;
	uint64_t *slots;

	must(gpumap_buf_alloc(SLOTS * FRAME_BYTES, NULL, &ring));
	slots = address_of(ring);
	for (int c = 0; c < CONSUMERS; c++)
		must(gpumap_buf_send(consumers[c].sock, ring, NULL));

	for (long frame = 0; frame < count; frame++) {
		for (int c = 0; c < CONSUMERS; c++)
			wait_for(&consumers[c], frame - SLOTS + 1);
		draw(slots + frame % SLOTS * WORDS, frame);
		for (int c = 0; c < CONSUMERS; c++)
			if (consumers[c].sock >= 0)
				send(consumers[c].sock, &frame, sizeof(frame), MSG_NOSIGNAL);
		/* The accident. The rest of the producer learns of it only through the socket. */
		if (frame == count / 2 && consumers[1].sock >= 0)
			kill(consumers[1].pid, SIGKILL);
	}
	for (int c = 0; c < CONSUMERS; c++)
		wait_for(&consumers[c], count);
}

int main(int argc, char **argv)
{
	consumer consumers[CONSUMERS];
	long count = 10000;
	char *end = NULL;

	on_cpu = argc > 1 && !strcmp(argv[1], "--cpu");
	if (argc > 1 + on_cpu)
		count = strtol(argv[1 + on_cpu], &end, 10);
	if (argc > 2 + on_cpu || (end && *end) || count < 4 * SLOTS)
		errx(2, "usage: frames [--cpu] [COUNT], where COUNT is %d or more", 4 * SLOTS);

	/* Before any CUDA call, since CUDA does not survive fork(). */
	for (int c = 0; c < CONSUMERS; c++) {
		int socks[2];

		if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, socks))
			err(1, "cannot make a socket pair");
		consumers[c] = { fork(), socks[0], 0 };
		if (consumers[c].pid < 0)
			err(1, "cannot fork");
		if (!consumers[c].pid) {
			for (int older = 0; older <= c; older++)
				close(consumers[older].sock);
			return consume(socks[1]);
		}
		close(socks[1]);
	}
	produce(consumers, count);

	printf("%ld frames of 3840x2160 on the %s: one consumer checked %ld, the other %ld before it was killed; none torn\n",
	       count, on_cpu ? "CPU" : "GPU", consumers[0].checked, consumers[1].checked);
	if (consumers[0].checked != count || consumers[1].sock >= 0 || !consumers[1].checked)
		errx(1, "that is not how it should have gone");
	close(consumers[0].sock);
	waitpid(consumers[0].pid, NULL, 0);
	return 0;
}
