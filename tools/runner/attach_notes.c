// SPDX-License-Identifier: MIT
/* The PTX that writes a kernel's notes, and the collector's. tools/wire/notes.h has the design. */
#include <inttypes.h>

#include "attach.h"
#include "tools/image/context.h"
#include "tools/wire/notes.h"

#define START(member) (offsetof(struct notes, starts) + offsetof(struct start_note, member))
#define END(shard, member)                                                               \
	(offsetof(struct notes, ends) + sizeof(struct end_note) * NOTE_SLOTS * (shard) + \
	 offsetof(struct end_note, member))
#define SHAPE_WORDS 3

static void put_opening(FILE *out)
{
	fputs("\t{ // gpumap: notes\n"
	      "\t.reg .b64 %gm_notes, %gm_note, %gm_id, %gm_time, %gm_n; .reg .b32 %gm_w<4>; .reg .pred %gm_p;\n",
	      out);
}

/* Leaves the slot in %gm_w0. */
static void put_finding(FILE *out)
{
	fprintf(out,
		"\tld.const.b64 %%gm_notes, [" GPUMAP_TABLE_SYMBOL "+%zu];\n"
		"\tsetp.eq.u64 %%gm_p, %%gm_notes, 0; @%%gm_p bra $gm_noted;\n"
		"\tmov.u64 %%gm_id, %%gridid; cvt.u32.u64 %%gm_w0, %%gm_id; and.b32 %%gm_w0, %%gm_w0, %d;\n",
		offsetof(struct gpumap_timed_table, notes), NOTE_SLOTS - 1);
}

static char *note_start(uint64_t programs)
{
	struct text text;
	FILE *out = text_open(&text);

	put_opening(out);
	fputs("\tactivemask.b32 %gm_w3; mov.b32 %gm_w0, 0;\n", out);
	for (int axis = 'x'; axis <= 'z'; axis++)
		fprintf(out,
			"\tmov.u32 %%gm_w1, %%tid.%c; mov.u32 %%gm_w2, %%ctaid.%c; or.b32 %%gm_w0, %%gm_w0, %%gm_w1; or.b32 %%gm_w0, %%gm_w0, %%gm_w2;\n",
			axis, axis);
	fputs("\tsetp.ne.u32 %gm_p, %gm_w0, 0; @%gm_p bra $gm_noted;\n", out);
	put_finding(out);
	fprintf(out,
		"\tmov.u64 %%gm_time, %%globaltimer; mad.wide.u32 %%gm_note, %%gm_w0, %zu, %%gm_notes;\n"
		"\tst.global.v2.b64 [%%gm_note+%zu], {%%gm_time, %%gm_ctx0};\n"
		"\tst.global.v2.b64 [%%gm_note+%zu], {%%gm_ctx1, %%gm_ctx2};\n"
		"\tmov.b64 %%gm_n, %#" PRIx64
		"; st.global.v2.b64 [%%gm_note+%zu], {%%gm_ctx3, %%gm_n};\n"
		"\tst.global.b64 [%%gm_note+%zu], %%gm_id;\n",
		sizeof(struct start_note), START(started), START(grid), programs, START(block[1]),
		START(launch));
	/* Only a grid's x needs more than 16 bits, and a block has at most 1,024 threads. */
	fputs("\tmov.u32 %gm_w1, %nctaid.z;\n", out);
	for (int axis = 'x'; axis <= 'z'; axis++)
		fprintf(out,
			"\tmov.u32 %%gm_w2, %%ntid.%c; mul.lo.u32 %%gm_w1, %%gm_w1, %%gm_w2;\n",
			axis);
	fprintf(out,
		"\tcvt.u64.u32 %%gm_time, %%gm_w1; mov.b64 {%%gm_w1, %%gm_w2}, %%gm_ctx%zu;\n"
		"\tmul.wide.u32 %%gm_n, %%gm_w1, %%gm_w2; mul.lo.u64 %%gm_n, %%gm_n, %%gm_time;\n"
		"\tred.global.add.u64 [%%gm_note+%zu], %%gm_n;\n"
		"\tshl.b64 %%gm_id, %%gm_id, 32; or.b64 %%gm_id, %%gm_id, 1;\n"
		"\tmad.wide.u32 %%gm_note, %%gm_w0, 8, %%gm_notes; red.global.add.u64 [%%gm_note], %%gm_id;\n"
		"$gm_noted:\n\tbar.warp.sync %%gm_w3;\n\t}\n",
		WORD_OF(grid), START(threads));
	return text_close(&text);
}

/* The time and the count share a sector, so they arrive in order. */
static char *note_end(void)
{
	struct text text;
	FILE *out = text_open(&text);

	put_opening(out);
	fputs("\tmov.u64 %gm_time, %globaltimer; activemask.b32 %gm_w3;\n"
	      "\tmov.u32 %gm_w1, %lanemask_lt; and.b32 %gm_w1, %gm_w1, %gm_w3;\n"
	      "\tsetp.ne.u32 %gm_p, %gm_w1, 0; @%gm_p bra $gm_noted;\n",
	      out);
	put_finding(out);
	fprintf(out,
		"\tmov.u32 %%gm_w1, %%smid; and.b32 %%gm_w1, %%gm_w1, %d; mad.lo.u32 %%gm_w0, %%gm_w1, %d, %%gm_w0;\n"
		"\tmad.wide.u32 %%gm_note, %%gm_w0, %zu, %%gm_notes; red.global.max.u64 [%%gm_note+%zu], %%gm_time;\n"
		"\tpopc.b32 %%gm_w3, %%gm_w3; cvt.u64.u32 %%gm_n, %%gm_w3; red.global.add.u64 [%%gm_note+%zu], %%gm_n;\n"
		"$gm_noted:\n\t}\n",
		NOTE_SHARDS - 1, NOTE_SLOTS, sizeof(struct end_note), END(0, latest),
		END(0, threads));
	return text_close(&text);
}

/* The end comes after the exit probes, so that a kernel/ probe finds all that those have done. */
void notes_add(char **entry, char **exit, uint64_t programs)
{
	char *probes = *entry;

	*entry = note_start(programs);
	if (probes)
		code_add(entry, probes);
	code_add(exit, note_end());
}

/* Goes on only if the thread's slot has a launch whose threads have all ended. */
static void put_looking(FILE *out)
{
	fprintf(out,
		"\tmov.u32 %%index, %%ctaid.x; mov.u32 %%runs, %%tid.x; mad.lo.u32 %%index, %%index, %d, %%runs;\n"
		"\tmov.u64 %%word, " NOTES_SYMBOL "; mad.wide.u32 %%sums, %%index, 8, %%word;\n"
		"\tmad.wide.u32 %%start, %%index, %zu, %%word; mad.wide.u32 %%ends, %%index, %zu, %%word;\n"
		"\tld.relaxed.gpu.global.b64 %%sum, [%%sums]; setp.eq.u64 %%yes, %%sum, 0; @%%yes ret;\n"
		"\tld.relaxed.gpu.global.b64 %%started, [%%start+%zu];\n"
		"\tld.relaxed.gpu.global.b64 %%threads, [%%start+%zu]; mov.b64 %%ended, 0; mov.b64 %%latest, 0;\n",
		COLLECTOR_BLOCK, sizeof(struct start_note), sizeof(struct end_note), START(started),
		START(threads));
	for (int shard = 0; shard < NOTE_SHARDS; shard++)
		fprintf(out,
			"\tld.relaxed.gpu.global.v2.b64 {%%word, %%count%d}, [%%ends+%zu];\n"
			"\tmax.u64 %%latest, %%latest, %%word; add.u64 %%ended, %%ended, %%count%d;\n",
			shard, END(shard, latest), shard);
	fprintf(out,
		"\tld.param.b64 %%word, [collection+%zu]; setp.eq.u64 %%yes, %%word, 0;\n"
		"\tsetp.ne.and.u64 %%yes, %%ended, %%threads, %%yes; setp.eq.or.u64 %%yes, %%threads, 0, %%yes;\n"
		"\tsetp.eq.or.u64 %%yes, %%started, 0, %%yes; @%%yes ret;\n",
		offsetof(struct collection, is_last));
}

static void put_subtraction(FILE *out, const char *from, size_t offset, const char *amount)
{
	fprintf(out, "\tneg.s64 %%word, %s; red.global.add.u64 [%s+%zu], %%word;\n", amount, from,
		offset);
}

/* Two collectors may run at once, and a new launch may be adding to the sums. */
static void put_taking(FILE *out)
{
	char count[16];

	for (size_t word = 0; word < CONTEXT_WORDS; word++)
		fprintf(out, "\tmov.b64 %%gm_ctx%zu, 0;\n", word);
	for (size_t word = 0; word <= SHAPE_WORDS; word++)
		fprintf(out, "\tld.relaxed.gpu.global.b64 %%gm_ctx%zu, [%%start+%zu];\n", word,
			START(kernel) + 8 * word);
	fprintf(out,
		"\tld.relaxed.gpu.global.b64 %%id, [%%start+%zu]; cvt.u32.u64 %%launch, %%id;\n"
		"\tld.relaxed.gpu.global.b64 %%programs, [%%start+%zu];\n"
		"\tatom.relaxed.gpu.global.cas.b64 %%word, [%%start+%zu], %%started, 0;\n"
		"\tsetp.ne.u64 %%yes, %%word, %%started; @%%yes ret;\n",
		START(launch), START(programs), START(started));
	put_subtraction(out, "%sums", 0, "%sum");
	put_subtraction(out, "%start", START(threads), "%threads");
	for (int shard = 0; shard < NOTE_SHARDS; shard++) {
		snprintf(count, sizeof(count), "%%count%d", shard);
		put_subtraction(out, "%ends", END(shard, threads), count);
	}
}

/* Leaves in %runs how often the last launch ran. Any others in the slot are lost. */
static void put_judging(FILE *out)
{
	fprintf(out,
		"\tmov.b64 {%%runs, %%ids}, %%sum; setp.eq.u32 %%yes, %%runs, 1;\n"
		"\tsetp.eq.and.u64 %%yes, %%ended, %%threads, %%yes; setp.ge.and.u64 %%yes, %%latest, %%started, %%yes;\n"
		"\tsub.u64 %%word, %%latest, %%started; selp.b64 %%gm_ctx%zu, %%word, 0, %%yes;\n"
		"\tselp.b32 %%index, %d, %d, %%yes; mov.b64 %%gm_ctx%zu, {%%launch, %%index}; mov.b64 %%gm_ctx%zu, %%started;\n"
		"\tmul.lo.u32 %%index, %%runs, %%launch; setp.eq.u32 %%yes, %%index, %%ids; @%%yes bra $run;\n"
		"\tld.param.b64 %%word, [collection+%zu]; cvt.u64.u32 %%sum, %%runs; sub.u64 %%sum, %%sum, 1;\n"
		"\tred.add.u64 [%%word], %%sum; mov.b32 %%runs, 1;\n",
		WORD_OF(gpu_ns), GPU_TIMED_INSIDE, GPU_NOT_TIMED, WORD_OF(launch), WORD_OF(started),
		offsetof(struct collection, lost));
}

void put_collector(FILE *out, const struct attacher *attacher)
{
	fprintf(out,
		"\n.visible .global .align 128 .b8 " NOTES_SYMBOL "[%zu];\n"
		"\n.visible .entry " COLLECTOR
		"(.param .align 8 .b8 collection[%zu]) .maxntid %d\n{\n"
		"\t.reg .b64 %%gm_ctx<%zu>, %%count<%d>, %%sums, %%start, %%ends, %%sum, %%word, %%programs;\n"
		"\t.reg .b64 %%started, %%latest, %%threads, %%ended, %%id;\n"
		"\t.reg .b32 %%index, %%runs, %%ids, %%launch;\n\t.reg .pred %%yes;\n",
		sizeof(struct notes), sizeof(struct collection), COLLECTOR_BLOCK, CONTEXT_WORDS,
		NOTE_SHARDS);
	put_looking(out);
	put_taking(out);
	put_judging(out);
	fputs("$run:\n", out);
	put_launch_programs(out, attacher, ATTACH_KERNEL, "%programs");
	put_forwarding(out, attacher, "%programs", "%id", "collection",
		       offsetof(struct collection, records));
	fputs("\tsub.u32 %runs, %runs, 1; setp.ne.u32 %yes, %runs, 0; @%yes bra $run;\n\tret;\n}\n",
	      out);
}
