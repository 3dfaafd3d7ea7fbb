// SPDX-License-Identifier: MIT
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "launch.h"

#define HOST_THREADS 4
#define MAX_THREADS 65536

struct outcome *outcomes;
struct totals totals;

static struct gpumap_module *module;
static struct gpumap_buf *outcomes_buf;

struct worker {
	pthread_t thread;
	uint64_t first;
	void (*kernel)(struct job job);
	struct shape shape;
	struct job job;
};

const char *launch_start(unsigned int flags)
{
	const char *why_not = rig_start(flags);
	static char ptx[MIB];
	FILE *file;
	size_t size;

	if (why_not || !(flags & RIG_GPU))
		return why_not;
	file = fopen(rig_path("kernels.ptx"), "re");
	if (!file)
		return "needs nvcc, which was missing when the suite was built";
	size = fread(ptx, 1, sizeof(ptx), file);
	fclose(file);
	if (gpumap_module_add(ptx, size, &module)) {
		fprintf(stderr, "# %s\n", gpumap_last_error());
		abort();
	}
	return NULL;
}

enum gpumap_side launch_side(void)
{
	return rig.flags & RIG_GPU ? GPUMAP_SIDE_GPU : GPUMAP_SIDE_CPU;
}

static void *work(void *arg)
{
	struct worker *worker = arg;
	struct gpumap_cpu_thread *self = &gpumap_cpu_thread;

	memcpy(self->grid_dim, worker->shape.grid, sizeof(self->grid_dim));
	memcpy(self->block_dim, worker->shape.block, sizeof(self->block_dim));
	for (uint64_t n = worker->first; n < totals.threads; n += HOST_THREADS) {
		uint64_t rest = n;

		for (int axis = 0; axis < 3; axis++) {
			self->thread_idx[axis] = rest % self->block_dim[axis];
			rest /= self->block_dim[axis];
			self->block_idx[axis] = rest % self->grid_dim[axis];
			rest /= self->grid_dim[axis];
		}
		worker->kernel(worker->job);
	}
	return NULL;
}

static void run_on_cpu(void (*kernel)(struct job job), struct shape shape, struct job job)
{
	struct worker workers[HOST_THREADS];

	job.outcomes = outcomes;
	for (int i = 0; i < HOST_THREADS; i++) {
		workers[i] =
			(struct worker){ .first = i, .kernel = kernel, .shape = shape, .job = job };
		if (pthread_create(&workers[i].thread, NULL, work, &workers[i]))
			abort();
	}
	for (int i = 0; i < HOST_THREADS; i++)
		pthread_join(workers[i].thread, NULL);
}

static int run_on_gpu(const char *name, struct shape shape, struct job job)
{
	struct gpumap_context context;
	struct gpumap_visit visit;
	void *function, *params[] = { &job };
	int err, result;

	err = gpumap_module_function(module, name, &function);
	if (!err)
		err = gpumap_buf_device_ptr(outcomes_buf, (void **)&job.outcomes);
	if (!err)
		err = gpumap_context_current(&context);
	if (!err)
		err = gpumap_context_enter(&context, &visit);
	if (err)
		return err;
	result = gpumap_cuda.cuLaunchKernel(function, shape.grid[0], shape.grid[1], shape.grid[2],
					    shape.block[0], shape.block[1], shape.block[2], 0, NULL,
					    params, NULL);
	if (!result)
		result = gpumap_cuda.cuCtxSynchronize();
	gpumap_context_leave(&visit);
	return result ? gpumap_cuda_fail(result, "run a kernel") : 0;
}

int launch(const char *name, void (*on_cpu)(struct job job), struct shape shape, struct job job)
{
	int err = 0;

	totals = (struct totals){ .threads = 1 };
	for (int axis = 0; axis < 3; axis++)
		totals.threads *= (uint64_t)shape.grid[axis] * shape.block[axis];
	if (totals.threads > MAX_THREADS)
		return -E2BIG;
	if (!outcomes_buf) {
		err = gpumap_buf_alloc(MAX_THREADS * sizeof(*outcomes), NULL, &outcomes_buf);
		if (err)
			return err;
		outcomes = gpumap_buf_ptr(outcomes_buf);
	}
	memset(outcomes, 0, totals.threads * sizeof(*outcomes));

	if (launch_side() == GPUMAP_SIDE_GPU)
		err = run_on_gpu(name, shape, job);
	else
		run_on_cpu(on_cpu, shape, job);
	for (uint64_t i = 0; i < totals.threads; i++) {
		totals.right += outcomes[i].right;
		totals.wrong += outcomes[i].wrong;
		totals.failed += outcomes[i].failed;
	}
	return err;
}

int answer(void *arg, const struct gpumap_calls *calls)
{
	for (size_t lane = 0; lane < calls->count; lane++) {
		uint64_t digest =
			answer_of(calls->op, calls->requests + lane * calls->request_count,
				  calls->request_count);

		for (uint32_t i = 0; i < calls->reply_count; i++)
			calls->replies[lane * calls->reply_count + i] = mix(digest + i);
	}
	return 0;
}
