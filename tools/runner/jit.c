// SPDX-License-Identifier: MIT
/* Splicing rests on facts that NVIDIA does not document, so each GPU and driver must show that they hold. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include <gpumap/probe_layout.h>

#include "jit.h"
#include "tools/image/context.h"
#include "tools/image/splice.h"
#include "tools/wire/bundle.h"
#include "tools/wire/notes.h"
#include "userlib/cuda/driver.h"

#define BLOCKS 256
#define BLOCK 200 /* so that the last warp is not full */
#define THREADS (BLOCKS * BLOCK)
#define ROUNDS 24
#define LONGEST_NS 60000000000ULL
#define PROGRAMS 0x500000003ULL
/* Before sm_90, the second does not fit in an instruction, so it tries the literals. */
#define FACTOR 0x5851f42d4c957f2dULL
#define ADDEND 0x14057b7ef767814fULL
#define KERNEL_ID 0x100000007ULL

/*
 * Lanes of the even blocks leave a few at a time, each just after a store, from inside branches and
 * loops where the rest are using barriers and uniform registers. expected_of() is the same in C.
 */
static const char kernel_ptx[] =
	".version 6.4\n.target sm_70\n.address_size 64\n"
	".visible .entry check(.param .b64 out, .param .b32 rounds)\n{\n"
	"	.reg .b32 %n, %x, %t, %round, %rounds, %step, %odd; .reg .b64 %out; .reg .pred %p;\n"
	"	mov.u32 %odd, %ctaid.x; mov.u32 %t, %ntid.x; mov.u32 %n, %tid.x; mad.lo.u32 %n, %odd, %t, %n;\n"
	"	ld.param.b64 %out, [out]; cvta.to.global.u64 %out, %out; mad.wide.u32 %out, %n, 4, %out;\n"
	"	ld.param.b32 %rounds, [rounds]; and.b32 %odd, %odd, 1; mul.lo.u32 %x, %n, 2654435761;\n"
	"	mov.b32 %round, 0; mov.b32 %step, %rounds;\n"
	"$round:	mad.lo.u32 %step, %step, 69069, %round; mad.lo.u32 %x, %x, 1664525, %step;\n"
	"	setp.ge.u32 %p, %x, 0x60000000; @%p bra $meet;\n"
	"$turn:	mad.lo.u32 %x, %x, 22695477, %step; shr.u32 %t, %x, 28; or.b32 %t, %t, %odd;\n"
	"	setp.ne.u32 %p, %t, 0; @%p bra $stay; st.global.b32 [%out], %x; ret;\n"
	"$stay:	setp.ge.u32 %p, %x, 0x80000000; @%p bra $turn;\n"
	"$meet:	bfe.u32 %t, %x, 16, 5; or.b32 %t, %t, %odd; setp.eq.u32 %p, %t, 0;\n"
	"	@%p st.global.b32 [%out], %round; @%p ret;\n"
	"	add.u32 %round, %round, 1; setp.lt.u32 %p, %round, %rounds; @%p bra $round;\n"
	"	st.global.b32 [%out], %x; ret;\n}\n";

static uint32_t expected_of(uint32_t thread)
{
	uint32_t x = thread * 2654435761U, step = ROUNDS, odd = thread / BLOCK & 1;

	for (uint32_t round = 0; round < ROUNDS; round++) {
		step = step * 69069 + round;
		x = x * 1664525 + step;
		for (bool turns = x < 0x60000000; turns; turns = x >= 0x80000000) {
			x = x * 22695477 + step;
			if (!(x >> 28 | odd))
				return x;
		}
		if (!((x >> 16 & 31) | odd))
			return round;
	}
	return x;
}

/* The table's first word points at this. */
struct results {
	uint64_t threads, sum, zero, unused; /* the notes are aligned */
	uint32_t out[THREADS];
	struct notes notes;
};

#define WORD(member) (1ULL << WORD_OF(member))

/* Keeps the kernel's id plus the lane's number, and for a block's first thread the id again. */
static char *entry_code(void)
{
	return xasprintf(
		"\tmov.u32 %%gm_half0, %%laneid; cvt.u64.u32 %%gm_piece, %%gm_half0;\n"
		"\tadd.u64 %%gm_ctx%zu, %%gm_ctx0, %%gm_piece; mov.b64 %%gm_ctx%zu, %%gm_ctx0;\n",
		WORD_OF(keep[0]), WORD_OF(keep[1]));
}

/*
 * After a loop that parts the lanes and yields, counts the thread, and adds the words that it has kept,
 * the second argument and a number of its own to the sum.
 */
static char *exit_code(bool every_lane)
{
	return xasprintf(
		"\t.reg .b64 %%to, %%word, %%own; .reg .b32 %%lane, %%turns; .reg .pred %%p;\n"
		"\tld.const.b64 %%to, [" GPUMAP_TABLE_SYMBOL
		"]; mov.u32 %%lane, %%laneid; and.b32 %%turns, %%lane, 3;\n"
		"$poll:\tld.volatile.global.b64 %%word, [%%to+16]; add.u64 %%to, %%to, %%word; nanosleep.u32 20;\n"
		"\tsetp.ne.u32 %%p, %%turns, 0; sub.u32 %%turns, %%turns, 1; @%%p bra $poll;\n"
		"\tcvt.u64.u32 %%own, %%lane; mad.lo.u64 %%own, %%own, %llu, %llu;\n"
		"\tadd.u64 %%word, %%gm_ctx%zu, %%gm_ctx%zu;\n"
		"\tsetp.lt.u32 %%p, %%lane, %d; @%%p red.global.add.u64 [%%to+8], %%own;\n"
		"\t@%%p red.global.add.u64 [%%to], 1; @%%p red.global.add.u64 [%%to+8], %%word;\n"
		"\tmov.u32 %%lane, %%tid.x; setp.eq.u32 %%p, %%lane, 0; @%%p red.global.add.u64 [%%to+8], %%gm_ctx%zu;\n",
		FACTOR, ADDEND, WORD_OF(keep), WORD_OF(args) + 1, every_lane ? 32 : 1,
		WORD_OF(keep[1]));
}

static int jit_compile(const char *ptx, struct blob *cubin)
{
	char log[512] = "";
	int options[] = { CUDA_JIT_ERROR_LOG, CUDA_JIT_ERROR_LOG_SIZE };
	void *values[] = { log, (void *)(sizeof(log) - 1) }, *state, *data;
	int result = gpumap_cuda.cuLinkCreate(ARRAY_SIZE(options), options, values, &state);

	if (result)
		return gpumap_cuda_fail(result, "start the driver's compiler");
	result = gpumap_cuda.cuLinkAddData(state, CUDA_INPUT_PTX, ptx, strlen(ptx) + 1, "probe", 0,
					   NULL, NULL);
	if (!result)
		result = gpumap_cuda.cuLinkComplete(state, &data, &cubin->size);
	if (!result)
		cubin->data = memcpy(xcalloc(cubin->size, 1), data, cubin->size);
	gpumap_cuda.cuLinkDestroy(state);
	if (result && *log)
		return gpumap_fail(EINVAL, "the driver cannot compile it: %.*s",
				   (int)strcspn(log, "\n"), log);
	return result ? gpumap_cuda_fail(result, "compile it") : 0;
}

static int splice_sample(struct blob bare, unsigned int sm, bool every_lane, struct blob *spliced)
{
	uint64_t at_entry = WORD(kernel) | WORD(keep[0]), at_exit = WORD(keep[0]) | WORD(args[1]);
	struct stubs stubs = {
		.at[STUB_ENTRY].source = { entry_code(), at_entry | WORD(keep[1]), true, at_entry },
		.at[STUB_EXIT].source = { exit_code(every_lane), at_exit | WORD(keep[1]),
					  every_lane, at_exit },
		.max_registers = FEWEST_REGISTERS,
		.timed_for = PROGRAMS,
	};
	char *ptx = stubs_ptx(&stubs, sm);
	struct literals literals = { 0 };
	struct blob code = { 0 };
	struct cubin cubin;
	struct stub_data data;
	int err = cubin_read(&cubin, bare) ?: splice_check_cubin(&cubin);

	if (!err && cubin.kernels.count != 1)
		err = gpumap_fail(EINVAL, "the driver's compiler gave no kernel");
	if (!err && splice_check_kernel(&cubin, cubin.kernels.at) < 0)
		err = -ENOTSUP;
	if (!err)
		err = jit_compile(ptx, &code) ?: stubs_load(&stubs, code, &literals);
	if (!err)
		err = stubs_add_data(&cubin, sizeof(struct gpumap_timed_table), &literals, &data);
	if (!err) {
		splice_kernel(&cubin, cubin.kernels.at, &stubs, data, KERNEL_ID);
		*spliced = cubin_write(&cubin);
		err = spliced->data ? 0 : -EINVAL;
	}
	cubin_free(&cubin);
	stubs_free(&stubs);
	free(code.data);
	free(ptx);
	return err;
}

/* Gives a CUresult. The process is about to end, which frees what this takes. */
static int run_sample(struct blob cubin, struct results *results)
{
	struct gpumap_timed_table words = { 0 };
	uint64_t address, out, table;
	void *module, *function;
	size_t size;
	int result = gpumap_cuda.cuMemAlloc(&address, sizeof(*results));

	memcpy(&words, &address, sizeof(address));
	words.notes = address + offsetof(struct results, notes);
	out = address + offsetof(struct results, out);
	result = result ?: gpumap_cuda.cuModuleLoadDataEx(&module, cubin.data, 0, NULL, NULL);
	result = result ?: gpumap_cuda.cuModuleGetFunction(&function, module, "check");
	result =
		result ?: gpumap_cuda.cuModuleGetGlobal(&table, &size, module, GPUMAP_TABLE_SYMBOL);
	result = result ?: gpumap_cuda.cuMemcpyHtoDAsync(table, &words, sizeof(words), NULL);
	result = result ?: gpumap_cuda.cuMemcpyHtoDAsync(address, results, sizeof(*results), NULL);
	result =
		result ?:
			 gpumap_cuda.cuLaunchKernel(function, BLOCKS, 1, 1, BLOCK, 1, 1, 0, NULL,
						    (void *[]){ &out, &(uint32_t){ ROUNDS } }, NULL);
	result = result ?: gpumap_cuda.cuMemcpyDtoHAsync(results, address, sizeof(*results), NULL);
	return result ?: gpumap_cuda.cuCtxSynchronize();
}

static bool is_noted(const struct notes *notes)
{
	static const uint32_t shape[] = { BLOCKS, 1, 1, BLOCK, 1, 1 };
	uint64_t ended = 0, latest = 0;
	const struct start_note *start;
	size_t slot = 0;

	while (slot < NOTE_SLOTS - 1 && !notes->runs[slot])
		slot++;
	for (int shard = 0; shard < NOTE_SHARDS; shard++) {
		const struct end_note *end = &notes->ends[shard][slot];

		ended += end->threads;
		latest = end->latest > latest ? end->latest : latest;
	}
	start = &notes->starts[slot];
	return notes->runs[slot] == (start->launch << 32 | 1) &&
	       start->launch % NOTE_SLOTS == slot && start->kernel == KERNEL_ID &&
	       start->programs == PROGRAMS && !memcmp(start->grid, shape, sizeof(start->grid)) &&
	       !memcmp(start->block, shape + 3, sizeof(start->block)) &&
	       start->threads == (uint64_t)THREADS && ended == (uint64_t)THREADS &&
	       latest - start->started < LONGEST_NS;
}

static int judge(const struct results *results, bool every_lane)
{
	size_t wrong = 0;
	uint64_t threads = 0, sum = BLOCKS * KERNEL_ID;

	for (uint32_t thread = 0; thread < THREADS; thread++) {
		uint32_t lane = thread % BLOCK % 32;

		wrong += results->out[thread] != expected_of(thread);
		threads += every_lane || !lane;
		sum += every_lane || !lane ? KERNEL_ID + lane + ROUNDS + lane * FACTOR + ADDEND : 0;
	}
	if (wrong)
		return gpumap_fail(EIO, "%zu of its %d results are wrong", wrong, THREADS);
	if (results->threads != threads)
		return gpumap_fail(EIO, "its probe counted %" PRIu64 " of %" PRIu64 " threads",
				   results->threads, threads);
	if (!is_noted(&results->notes))
		return gpumap_fail(EIO, "its time was not noted as it should be");
	return results->sum == sum ? 0 : gpumap_fail(EIO, "its probe read the wrong context");
}

static int check(struct blob bare, unsigned int sm, bool every_lane)
{
	struct results *results = xcalloc(1, sizeof(*results));
	struct blob spliced = { 0 };
	int err = splice_sample(bare, sm, every_lane, &spliced);
	int result = err ? 0 : run_sample(spliced, results);

	if (!err)
		err = result ? gpumap_cuda_fail(result, "run it") : judge(results, every_lane);
	blob_close(&spliced);
	free(results);
	return err;
}

static int enter_gpu(unsigned int *sm)
{
	int count = 0, major, minor, result = gpumap_cuda.cuDeviceGetCount(&count);
	void *context;

	for (int device = 0; device < count; device++) {
		if (gpumap_cuda.cuDeviceGetAttribute(&major, CUDA_DEVICE_SM_MAJOR, device) ||
		    gpumap_cuda.cuDeviceGetAttribute(&minor, CUDA_DEVICE_SM_MINOR, device) ||
		    (*sm && *sm != 10U * major + minor))
			continue;
		*sm = 10 * major + minor;
		result = gpumap_cuda.cuDevicePrimaryCtxRetain(&context, device) ?:
				 gpumap_cuda.cuCtxPushCurrent(context);
		if (!result)
			return 0;
	}
	return result ? gpumap_cuda_fail(result, "make a context") :
			gpumap_fail(ENODEV, "gpumap itself sees no GPU of sm_%u", *sm);
}

int jit_compile_checked(const char *ptx, unsigned int sm, struct blob *cubin)
{
	struct blob bare = { 0 };
	int err = gpumap_cuda_open() ?: enter_gpu(&sm);

	if (!err && !gpumap_cuda.cuLinkCreate)
		err = gpumap_fail(ENOTSUP, "the driver has no compiler");
	if (!err)
		err = jit_compile(kernel_ptx, &bare) ?:
			      check(bare, sm, true)  ?:
						       check(bare, sm, false);
	free(bare.data);
	if (err)
		return gpumap_fail(-err, "splicing failed its check on a small kernel: %s",
				   gpumap_last_error());
	err = jit_compile(ptx, cubin);
	return err ? gpumap_fail(-err, "the probe has no machine code: %s", gpumap_last_error()) :
		     0;
}
