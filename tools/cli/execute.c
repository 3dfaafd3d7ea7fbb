// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <gpumap/arch.h>

#include "execute.h"
#include "tools/agent/binding.h"
#include "tools/bpf/interp.h"

/* Steps through a shape, x fastest. Returns false once it has gone round. */
static bool advance(uint32_t index[3], const uint32_t shape[3])
{
	for (int axis = 0; axis < 3; axis++) {
		if (++index[axis] < shape[axis])
			return true;
		index[axis] = 0;
	}
	return false;
}

static void run_thread(const struct object *obj, const struct gpumap_table *table,
		       struct gpu_ctx ctx)
{
	for (int at_exit = 0; at_exit < 2; at_exit++)
		vec_for_each(prog, obj->programs)
			if (prog->attach != ATTACH_NONE && program_runs_last(prog) == at_exit &&
			    !program_run(obj, prog, table, &ctx))
				return;
}

static void launch_on_cpu(struct session *session, const struct binding *binding)
{
	struct gpumap_cpu_thread *thread = &gpumap_cpu_thread;
	struct gpu_ctx ctx = { .kernel =
				       kernels_add(&session->attacher.kernels, EMPTY_KERNEL)->id };

	memcpy(ctx.grid, session->options->grid, sizeof(ctx.grid));
	memcpy(ctx.block, session->options->block, sizeof(ctx.block));
	memset(thread, 0, sizeof(*thread));
	memcpy(thread->grid_dim, session->options->grid, sizeof(thread->grid_dim));
	memcpy(thread->block_dim, session->options->block, sizeof(thread->block_dim));
	do {
		run_thread(&session->obj, &binding->table, ctx);
	} while (advance(thread->thread_idx, thread->block_dim) ||
		 advance(thread->block_idx, thread->grid_dim));
}

static int launch_module(const struct options *options, const struct binding *binding, void *module)
{
	const uint32_t *grid = options->grid, *block = options->block;
	uint64_t table;
	void *function;
	size_t size;
	int err, result;

	result = gpumap_cuda.cuModuleGetGlobal(&table, &size, module, GPUMAP_TABLE_SYMBOL);
	if (result)
		return gpumap_cuda_fail(result, "find the probe's table");
	err = gpumap_cuda_upload(table, &binding->table, size);
	if (err)
		return err;
	result = gpumap_cuda.cuModuleGetFunction(&function, module, EMPTY_KERNEL);
	if (!result)
		result = gpumap_cuda.cuLaunchKernel(function, grid[0], grid[1], grid[2], block[0],
						    block[1], block[2], 0, NULL, NULL, NULL);
	if (!result)
		result = gpumap_cuda.cuCtxSynchronize();
	return result ? gpumap_cuda_fail(result, "run the kernel") : 0;
}

static int launch_on_gpu(struct session *session, const struct binding *binding)
{
	char *ptx = attach_to_empty_kernel(&session->attacher, 70);
	struct gpumap_visit visit;
	char name[256] = "";
	void *module;
	int device, err;

	err = gpumap_context_enter(&binding->context, &visit);
	if (!err) {
		if (!session->device && !gpumap_cuda.cuCtxGetDevice(&device) &&
		    !gpumap_cuda.cuDeviceGetName(name, sizeof(name), device))
			session->device = must(strdup(name));
		err = load_ptx(ptx, &module);
		if (!err) {
			err = launch_module(session->options, binding, module);
			gpumap_cuda.cuModuleUnload(module);
		}
		gpumap_context_leave(&visit);
	}
	free(ptx);
	return err;
}

int execute(struct session *session)
{
	bool on_cpu = session->options->cpu;
	struct binding binding = { 0 };
	struct parts parts;
	int err;

	if (!on_cpu && gpumap_cuda_open())
		return fail("%s\n--cpu runs the probe without one", gpumap_last_error());
	if (session_attach(session, getpid(), &parts))
		return -1;
	binding.layout = parts.layout;
	memcpy(binding.bufs, parts.bufs, sizeof(binding.bufs));

	err = binding_open(&binding, on_cpu ? GPUMAP_SIDE_CPU : GPUMAP_SIDE_GPU);
	if (!err && on_cpu)
		launch_on_cpu(session, &binding);
	else if (!err)
		err = launch_on_gpu(session, &binding);
	if (!err)
		err = binding_flush(&binding);
	if (err)
		fail("%s", gpumap_last_error());
	binding_close(&binding);
	return err ? -1 : 0;
}
