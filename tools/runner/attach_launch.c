// SPDX-License-Identifier: MIT
/*
 * The module that launch probes run in: a kernel for before the program's, and one for after it.
 *
 * The first leaves its time and its `keep` words in a slot of device memory. It claims the slot on
 * the GPU, as it runs, so slots are in use only while kernels are, however long the queues. The
 * second finds the slot by the tag that both were given, and frees it.
 *
 * On an idle GPU the time between the two would be mostly the host's, as it makes the other two
 * launches. So the first waits a little for the host to say that both are queued.
 */
#include <stdlib.h>

#include "attach.h"
#include "tools/image/context.h"

#define SLOTS 16384
#define SLOT_SIZE 64 /* the tag, or 0 if free; the time; the words kept */
#define MAX_GATE_NS 50000
#define FILLING "2" /* which is no launch's tag */

/* A kernel/ probe runs there for a kernel that cannot be timed inside. */
static bool runs_after(const struct program *prog)
{
	return prog->attach == ATTACH_LAUNCH_RETURN || prog->attach == ATTACH_KERNEL;
}

int launch_bit(const struct object *obj, const struct program *prog)
{
	int bit = 0;

	for (const struct program *other = obj->programs.at; other < prog; other++)
		bit += runs_after(prog) ? runs_after(other) : other->attach == prog->attach;
	return (prog->attach == ATTACH_LAUNCH || runs_after(prog)) && bit < MAX_LAUNCH_PROGRAMS ?
		       bit :
		       -1;
}

static void put_start(FILE *out, const struct attacher *attacher, const char *name)
{
	fprintf(out,
		"\n.visible .entry %s(.param .align 8 .b8 block[%zu])\n{\n"
		"\t.reg .b64 %%gm_ctx<%zu>, %%before, %%after, %%tag, %%now, %%slot, %%word;\n"
		"\t.reg .b32 %%index, %%tries;\n\t.reg .pred %%yes;\n"
		"\tmov.u64 %%now, %%globaltimer;\n",
		name, sizeof(struct launch_block), CONTEXT_WORDS);
	for (size_t word = 0; word < CONTEXT_WORDS; word++)
		fprintf(out, "\tld.param.b64 %%gm_ctx%zu, [block+%zu];\n", word, 8 * word);
	fprintf(out,
		"\tld.param.b64 %%before, [block+%zu];\n\tld.param.b64 %%after, [block+%zu];\n"
		"\tld.param.b64 %%tag, [block+%zu];\n",
		offsetof(struct launch_block, before), offsetof(struct launch_block, after),
		offsetof(struct launch_block, tag));
	fprintf(out,
		"\tld.param.b64 %%word, [block+%zu]; setp.ne.u64 %%yes, %%word, 0;\n"
		"\t@%%yes ld.relaxed.sys.b64 %%word, [%%word]; setp.ne.u64 %%yes, %%word, 0; @%%yes ret;\n",
		offsetof(struct launch_block, off));
	if (wants_origins(attacher->obj))
		put_replay_origin(out);
}

static void put_running(FILE *out, const char *kernel)
{
	fprintf(out,
		"\tld.param.b64 %%word, [block+%zu]; setp.ne.u64 %%yes, %%word, 0;\n"
		"\t@%%yes st.relaxed.sys.b64 [%%word], %s;\n",
		offsetof(struct launch_block, running), kernel);
}

void put_launch_programs(FILE *out, const struct attacher *attacher, enum attach attach,
			 const char *mask)
{
	for (size_t i = 0; i < attacher->obj->programs.count; i++) {
		int bit = launch_bit(attacher->obj, &attacher->obj->programs.at[i]);

		if (bit < 0 || attacher->obj->programs.at[i].attach != attach ||
		    attacher->obj->programs.at[i].on_host)
			continue;
		fprintf(out,
			"\tand.b64 %%word, %s, %#llx; setp.eq.u64 %%yes, %%word, 0; @%%yes bra $skip%d;\n"
			"%s$skip%d:\n",
			mask, 1ULL << bit, bit, attacher->code[i], bit);
	}
}

/* Leaves %slot at one that held @wanted and now is ours, or goes to $none. */
static void put_search(FILE *out, const char *wanted)
{
	fprintf(out,
		"\tmul.lo.u64 %%word, %%tag, 0x9e3779b97f4a7c15; shr.u64 %%word, %%word, 40;\n"
		"\tcvt.u32.u64 %%index, %%word; mov.b32 %%tries, 0;\n"
		"$search:\n"
		"\tsetp.eq.u32 %%yes, %%tries, %d; @%%yes bra $none;\n"
		"\tadd.u32 %%tries, %%tries, 1; add.u32 %%index, %%index, 1; and.b32 %%index, %%index, %d;\n"
		"\tmov.u64 %%slot, __gpumap_slots; mad.wide.u32 %%slot, %%index, %d, %%slot;\n"
		"\tatom.acquire.gpu.global.cas.b64 %%word, [%%slot], %s, " FILLING ";\n"
		"\tsetp.ne.u64 %%yes, %%word, %s; @%%yes bra $search;\n",
		SLOTS, SLOTS - 1, SLOT_SIZE, wanted, wanted);
}

static void put_gate(FILE *out)
{
	fprintf(out,
		"\t.reg .b64 %%gate, %%until;\n"
		"\tld.param.b64 %%gate, [block+%zu]; setp.eq.u64 %%yes, %%gate, 0; @%%yes bra $open;\n"
		"\tadd.u64 %%until, %%now, %d;\n"
		"$shut:\n"
		"\tld.relaxed.sys.b64 %%word, [%%gate]; mov.u64 %%now, %%globaltimer;\n"
		"\tsetp.lt.u64 %%yes, %%word, %%tag; setp.lt.and.u64 %%yes, %%now, %%until, %%yes; @%%yes bra $shut;\n"
		"$open:\n",
		offsetof(struct launch_block, gate), MAX_GATE_NS);
}

static void put_before(FILE *out, const struct attacher *attacher)
{
	put_start(out, attacher, LAUNCH_BEFORE);
	put_launch_programs(out, attacher, ATTACH_LAUNCH, "%before");
	fputs("\tsetp.eq.u64 %yes, %after, 0; @%yes bra $none;\n", out);
	put_running(out, "%gm_ctx0");
	put_search(out, "0");
	for (size_t i = 0; i < GPU_KEEP_WORDS; i++)
		fprintf(out, "\tst.global.b64 [%%slot+%zu], %%gm_ctx%zu;\n", 16 + 8 * i,
			WORD_OF(keep) + i);
	put_gate(out);
	fputs("\tmov.u64 %now, %globaltimer; st.global.b64 [%slot+8], %now;\n"
	      "\tst.release.gpu.global.b64 [%slot], %tag;\n"
	      "$none:\n\tret;\n}\n",
	      out);
}

static void put_after(FILE *out, const struct attacher *attacher)
{
	put_start(out, attacher, LAUNCH_AFTER);
	fputs("\tsetp.eq.u64 %yes, %tag, 0; @%yes bra $none;\n", out);
	put_running(out, "0");
	put_search(out, "%tag");
	for (size_t i = 0; i < GPU_KEEP_WORDS; i++)
		fprintf(out, "\tld.global.b64 %%gm_ctx%zu, [%%slot+%zu];\n", WORD_OF(keep) + i,
			16 + 8 * i);
	fprintf(out,
		"\tld.global.b64 %%word, [%%slot+8]; sub.u64 %%gm_ctx%zu, %%now, %%word;\n"
		"\tmov.b64 %%word, 0; st.release.gpu.global.b64 [%%slot], %%word;\n$none:\n",
		WORD_OF(gpu_ns));
	put_launch_programs(out, attacher, ATTACH_LAUNCH_RETURN, "%after");
	for (size_t word = WORD_OF(keep); word < WORD_OF(gpu_ns); word++)
		fprintf(out, "\tmov.b64 %%gm_ctx%zu, 0;\n", word);
	fprintf(out, "\tsub.u64 %%gm_ctx%zu, %%now, %%gm_ctx%zu; mov.b64 %%gm_ctx%zu, {0, %d};\n",
		WORD_OF(started), WORD_OF(gpu_ns), WORD_OF(launch), GPU_TIMED_AROUND);
	put_launch_programs(out, attacher, ATTACH_KERNEL, "%after");
	put_forwarding(out, attacher, "%after", "0", "block",
		       offsetof(struct launch_block, records));
	fputs("\tret;\n}\n", out);
}

char *attach_launcher(const struct attacher *attacher)
{
	struct text text;
	FILE *out = text_open(&text);

	fprintf(out,
		".version 6.4\n.target sm_70\n.address_size 64\n\n%s"
		".global .align %d .b8 __gpumap_slots[%d];\n",
		attacher->prelude, SLOT_SIZE, SLOTS * SLOT_SIZE);
	if (wants_origins(attacher->obj)) {
		put_origin_variables(out);
		put_mark_kernel(out);
	}
	put_before(out, attacher);
	put_after(out, attacher);
	if (object_has(attacher->obj, ATTACH_KERNEL))
		put_collector(out, attacher);
	return text_close(&text);
}
