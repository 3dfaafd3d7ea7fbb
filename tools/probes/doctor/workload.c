// SPDX-License-Identifier: MIT
/* A CUDA program with known behaviour, for `gpumap doctor --full`. It needs only the driver. */
#include <stdio.h>
#include <stdlib.h>

#include <gpumap.h>

#include "userlib/cuda/driver.h"
#include "workload.h"

#define WORDS ((size_t)COPY_BLOCKS * COPY_THREADS)

#define SPIN(name)                                                        \
	".visible .entry " name "(.param .u64 first, .param .u64 rest)\n" \
	"{\n"                                                             \
	"	.reg .pred %p;\n"                                               \
	"	.reg .b32 %block;\n"                                            \
	"	.reg .b64 %now, %end;\n"                                        \
	"	mov.u32 %block, %ctaid.x;\n"                                    \
	"	setp.eq.u32 %p, %block, 0;\n"                                   \
	"	ld.param.u64 %end, [rest];\n"                                   \
	"	@%p ld.param.u64 %end, [first];\n"                              \
	"	mov.u64 %now, %globaltimer;\n"                                  \
	"	add.u64 %end, %end, %now;\n"                                    \
	"again:\n"                                                        \
	"	mov.u64 %now, %globaltimer;\n"                                  \
	"	setp.lt.u64 %p, %now, %end;\n"                                  \
	"	@%p bra again;\n"                                               \
	"	ret;\n"                                                         \
	"}\n"

#define COPY(name)                                                                       \
	".visible .entry " name "(.param .u64 to, .param .u64 from, .param .u32 step)\n" \
	"{\n"                                                                            \
	"	.reg .b32 %i, %a, %b;\n"                                                       \
	"	.reg .b64 %at;\n"                                                              \
	"	.shared .align 4 .b8 tile[4096];\n"                                            \
	"	mov.u32 %i, %tid.x;\n"                                                         \
	"	mov.u32 %a, %ctaid.x;\n"                                                       \
	"	mov.u32 %b, %ntid.x;\n"                                                        \
	"	mad.lo.u32 %i, %a, %b, %i;\n"                                                  \
	"	ld.param.u32 %a, [step];\n"                                                    \
	"	ld.param.u64 %at, [from];\n"                                                   \
	"	mad.wide.u32 %at, %i, %a, %at;\n"                                              \
	"	mov.u32 %b, %tid.x;\n"                                                         \
	"	mul.lo.u32 %b, %b, %a;\n"                                                      \
	"	mov.u32 %a, tile;\n"                                                           \
	"	add.u32 %b, %b, %a;\n"                                                         \
	"	ld.global.u32 %a, [%at];\n"                                                    \
	"	st.shared.u32 [%b], %a;\n"                                                     \
	"	ld.shared.u32 %a, [%b];\n"                                                     \
	"	ld.param.u64 %at, [to];\n"                                                     \
	"	mad.wide.u32 %at, %i, 4, %at;\n"                                               \
	"	st.global.f32 [%at], %a;\n"                                                    \
	"	ret;\n"                                                                        \
	"}\n"

static const char ptx[] = ".version 6.4\n.target sm_70\n.address_size 64\n" SPIN("uneven")
	SPIN("even") COPY("dense") COPY("strided");

static void check(int err)
{
	if (!err)
		return;
	fprintf(stderr, "workload: %s\n", gpumap_last_error());
	exit(1);
}

static void launch(void *function, int blocks, int threads, void **params)
{
	int result = gpumap_cuda.cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, 0, NULL,
						params, NULL);

	check(result && gpumap_cuda_fail(result, "launch a kernel"));
}

static void wait_for_gpu(void)
{
	int result = gpumap_cuda.cuCtxSynchronize();

	check(result && gpumap_cuda_fail(result, "run a kernel"));
}

static void spin(struct gpumap_module *module)
{
	uint64_t short_ns = SHORT_NS, long_ns = LONG_NS;
	void *uneven, *even;
	int sms = 0;

	gpumap_cuda.cuDeviceGetAttribute(&sms, CUDA_DEVICE_SM_COUNT, 0);
	check(gpumap_module_function(module, "uneven", &uneven));
	check(gpumap_module_function(module, "even", &even));
	for (int round = 0; round < ROUNDS; round++) {
		launch(uneven, sms, 32, (void *[]){ &long_ns, &short_ns });
		launch(even, sms, 32, (void *[]){ &short_ns, &short_ns });
		wait_for_gpu();
	}
}

static void copy(struct gpumap_module *module, const char *name, uint32_t stride)
{
	uint32_t *words, step = stride * sizeof(*words);
	void *function, *to, *from;
	struct gpumap_buf *buf;

	check(gpumap_module_function(module, name, &function));
	check(gpumap_buf_alloc(WORDS * (1 + stride) * sizeof(*words), NULL, &buf));
	check(gpumap_buf_device_ptr(buf, &to));
	from = (uint32_t *)to + WORDS;
	words = gpumap_buf_ptr(buf);
	for (size_t i = 0; i < WORDS * stride; i++)
		words[WORDS + i] = i == WORDS ? UINT32_MAX : i + 1;
	launch(function, COPY_BLOCKS, COPY_THREADS, (void *[]){ &to, &from, &step });
	wait_for_gpu();
	for (size_t i = 0; i < WORDS; i++) {
		if (words[i] != words[WORDS + i * stride]) {
			fprintf(stderr, "workload: `%s` got word %zu wrong\n", name, i);
			exit(1);
		}
	}
}

int main(void)
{
	struct gpumap_context context;
	struct gpumap_module *module;
	struct gpumap_visit visit;

	check(gpumap_context_current(&context));
	check(gpumap_context_enter(&context, &visit));
	check(gpumap_module_add(ptx, sizeof(ptx), &module));
	spin(module);
	copy(module, "dense", 1);
	copy(module, "strided", COPY_STRIDE);
	return 0;
}
