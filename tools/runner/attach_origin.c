// SPDX-License-Identifier: MIT
/* The launcher's PTX for probes that ask where a launch came from. See tools/wire/journal.h. */
#include <inttypes.h>

#include "attach.h"
#include "tools/image/context.h"

#define ORIGIN_WORDS (sizeof(struct origin) / 8)
#define CELL_SIZE (8 + sizeof(struct origin)) /* the graph's number comes first */
#define RECORD(member) offsetof(struct finished, member)

_Static_assert(sizeof(struct finished) % 16 == 0, "a record is written in pairs of words");

bool wants_origins(const struct object *obj)
{
	vec_for_each(prog, obj->programs)
		if (launch_bit(obj, prog) >= 0 && prog->context_words >= CONTEXT_BIT(stack))
			return true;
	return false;
}

void put_origin_variables(FILE *out)
{
	fprintf(out,
		".global .align 8 .b64 __gpumap_records;\n.global .align 8 .b8 __gpumap_replays[%zu];\n",
		REPLAY_CELLS * CELL_SIZE);
}

/* Leaves the cell of the graph in %graph in %cell. */
static void put_cell(FILE *out)
{
	fprintf(out,
		"\tand.b64 %%cell, %%graph, %d; mov.u64 %%word, __gpumap_replays; mad.lo.u64 %%cell, %%cell, %zu, %%word;\n",
		REPLAY_CELLS - 1, CELL_SIZE);
}

void put_replay_origin(FILE *out)
{
	fprintf(out, "\t{\n\t.reg .b64 %%graph, %%cell; ld.param.b64 %%graph, [block+%zu];\n",
		offsetof(struct launch_block, graph));
	put_cell(out);
	fputs("\tld.global.b64 %word, [%cell]; setp.ne.u64 %yes, %graph, 0; setp.eq.and.u64 %yes, %word, %graph, %yes;\n",
	      out);
	for (size_t i = 0; i < ORIGIN_WORDS; i++)
		fprintf(out, "\t@%%yes ld.global.b64 %%gm_ctx%zu, [%%cell+%zu];\n",
			WORD_OF(stack) + i, 8 + 8 * i);
	fputs("\t}\n", out);
}

/* Sends the registers %r1 and up as a record, to the ring whose address is the parameter @ring. */
static void put_sending(FILE *out, const char *ring)
{
	fprintf(out,
		"\tatom.relaxed.gpu.global.add.u64 %%r0, [__gpumap_records], 1; and.b64 %%to, %%r0, %d;\n"
		"\tld.param.b64 %%word, [%s]; mad.lo.u64 %%to, %%to, %zu, %%word;\n"
		"\tst.global.b64 [%%to+8], %%r1;\n",
		FINISHED_RECORDS - 1, ring, sizeof(struct finished));
	for (size_t i = 2; i < sizeof(struct finished) / 8; i += 2)
		fprintf(out, "\tst.global.v2.b64 [%%to+%zu], {%%r%zu, %%r%zu};\n", 8 * i, i, i + 1);
	fputs("\tadd.u64 %r0, %r0, 1; st.release.sys.global.b64 [%to], %r0;\n", out);
}

static void put_record(FILE *out)
{
	fprintf(out, "\t.reg .b64 %%r<%zu>, %%to;\n", sizeof(struct finished) / 8);
	for (size_t i = 1; i < sizeof(struct finished) / 8; i++)
		fprintf(out, "\tmov.b64 %%r%zu, 0;\n", i);
}

void put_forwarding(FILE *out, const struct attacher *attacher, const char *mask, const char *id,
		    const char *param, size_t ring_offset)
{
	static const struct {
		size_t to, from, words;
	} moves[] = {
		{ RECORD(launch), WORD_OF(kernel), sizeof(struct launch_kind) / 8 },
		{ RECORD(keep), WORD_OF(keep), GPU_KEEP_WORDS },
		{ RECORD(started), WORD_OF(started), 1 },
		{ RECORD(gpu_ns), WORD_OF(gpu_ns), 1 },
		{ RECORD(low_id), WORD_OF(launch), 1 },
		{ RECORD(queued_ns), WORD_OF(queued_ns), 1 },
		{ RECORD(origin), WORD_OF(stack), ORIGIN_WORDS },
	};
	uint64_t on_host = 0;
	char ring[64];

	vec_for_each(prog, attacher->obj->programs)
		if (prog->on_host && launch_bit(attacher->obj, prog) >= 0)
			on_host |= 1ULL << launch_bit(attacher->obj, prog);
	if (!on_host)
		return;
	fputs("\t{\n", out);
	put_record(out);
	fprintf(out,
		"\tand.b64 %%r%zu, %s, %#" PRIx64
		"; setp.eq.u64 %%yes, %%r%zu, 0; @%%yes bra $sent;\n"
		"\tmov.b64 %%r%zu, %s;\n",
		RECORD(programs) / 8, mask, on_host, RECORD(programs) / 8, RECORD(id) / 8, id);
	for (size_t i = 0; i < ARRAY_SIZE(moves); i++)
		for (size_t word = 0; word < moves[i].words; word++)
			fprintf(out, "\tmov.b64 %%r%zu, %%gm_ctx%zu;\n", moves[i].to / 8 + word,
				moves[i].from + word);
	snprintf(ring, sizeof(ring), "%s+%zu", param, ring_offset);
	put_sending(out, ring);
	fputs("$sent:\n\t}\n", out);
}

void put_mark_kernel(FILE *out)
{
	fprintf(out,
		"\n.visible .entry " MARK_KERNEL "(.param .align 8 .b8 mark[%zu])\n{\n"
		"\t.reg .b64 %%graph, %%cell, %%word; .reg .pred %%yes;\n"
		"\tld.param.b64 %%graph, [mark+%zu]; setp.ne.u64 %%yes, %%graph, 0;\n",
		sizeof(struct mark_block), offsetof(struct mark_block, replayed));
	put_cell(out);
	fputs("\t@%yes st.global.b64 [%cell], %graph;\n", out);
	for (size_t i = 0; i < ORIGIN_WORDS; i++)
		fprintf(out,
			"\tld.param.b64 %%word, [mark+%zu]; @%%yes st.global.b64 [%%cell+%zu], %%word;\n",
			offsetof(struct mark_block, origin) + 8 * i, 8 + 8 * i);
	put_record(out);
	fprintf(out,
		"\tld.param.b64 %%word, [mark]; setp.eq.u64 %%yes, %%word, 0; @%%yes ret;\n"
		"\tld.param.b64 %%r%zu, [mark+%zu]; mov.u64 %%r%zu, %%gridid; mov.u64 %%r%zu, %%globaltimer;\n",
		RECORD(mark) / 8, offsetof(struct mark_block, number), RECORD(id) / 8,
		RECORD(started) / 8);
	put_sending(out, "mark");
	fputs("\tret;\n}\n", out);
}
