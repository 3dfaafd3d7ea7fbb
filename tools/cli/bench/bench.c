// SPDX-License-Identifier: MIT
/* gpumap bench: what probes cost on this GPU, beside the targets that gpumap is held to. */
#include <string.h>

#include "bench.h"
#include "tools/cli/cli.h"
#include "userlib/cuda/driver.h"

/* Rows of one job are adjacent. */
static const struct row rows[] = {
	{ "empty", JOB_KERNELS, "us", TIMES_BARE, 1.02, "Empty entry and exit probe" },
	{ "count", JOB_KERNELS, "us", TIMES_BARE, 1.15, "Count every thread in a host map" },
	{ "keys", JOB_KERNELS, "us", TIMES_BARE, 1.5, "The same over 10 keys" },
	{ "hist", JOB_KERNELS, "us", TIMES_BARE, 1.25, "Histogram of each thread's duration" },
	{ "hash", JOB_KERNELS, "us", TIMES_BARE, 2, "Count by block in a hash of 1,000 keys" },
	{ "own", JOB_KERNELS, "us", TIMES_LIMIT, 1.3, "Per-thread update in a host map" },
	{ "event", JOB_KERNELS, "us", TIMES_LIMIT, 2.5, "A 16-byte event from each thread" },
	{ "drain", JOB_KERNELS, "M/s", AT_LEAST, 100, "Events drained by a C consumer" },
	{ "calls", JOB_MAILBOX, "M/s", AT_LEAST, 300, "Mailbox calls, one server thread" },
	{ "trip", JOB_MAILBOX, "us", TIMES_LIMIT, 1.6, "Mailbox round trip, one warp" },
	{ "triton", JOB_TRITON, "us", TIMES_BARE, 1.03, "Triton matmul, per-warp histogram" },
	{ "launch", JOB_PROCESSES, "us", TIMES_BARE, 1.03, "A launch that no probe matches" },
	{ "start", JOB_PROCESSES, "ms", TIMES_BARE, 1.15, "A short probed program, cache warm" },
	{ "memory", JOB_PROCESSES, "MiB", OVER_BARE, 32, "Resident memory of runner and program" },
	{ "growth", JOB_PROCESSES, "MiB", OVER_BARE, 1, "Its growth over a million launches" },
	{ "nospill", JOB_SPILL, "us", TIMES_BARE, 1.02,
	  "A buffer's life, --spill spilling nothing" },
	{ "spilled", JOB_SPILL, "us", TIMES_BARE, 0, "Vector add in spilled memory" },
	{ "gpt2", JOB_GPT2, "ms", TIMES_BARE, 0, "A token of GPT-2, all of it spilled" },
	{ "count-add", JOB_ACCESSES, "us", TIMES_BARE, 2, "Count a vector add's accesses by line" },
	{ "coalesce-add", JOB_ACCESSES, "us", TIMES_BARE, 5, "coalesce on a vector add" },
	{ "count-softmax", JOB_TRITON_ACCESSES, "us", TIMES_BARE, 2,
	  "Count a Triton softmax's accesses" },
	{ "count-matmul", JOB_TRITON_ACCESSES, "us", TIMES_BARE, 2,
	  "Count a Triton matmul's accesses" },
	{ "coalesce-softmax", JOB_TRITON_ACCESSES, "us", TIMES_BARE, 5,
	  "coalesce on a Triton softmax" },
	{ "coalesce-matmul", JOB_TRITON_ACCESSES, "us", TIMES_BARE, 5,
	  "coalesce on a Triton matmul" },
	{ "train-kerneltop", JOB_STEPS, "ms", TIMES_BARE, 1.05,
	  "kerneltop on an eager training step" },
	{ "train-blockhist", JOB_STEPS, "ms", TIMES_BARE, 1.1,
	  "blockhist on an eager training step" },
	{ "train-smload", JOB_STEPS, "ms", TIMES_BARE, 1.1, "smload on an eager training step" },
	{ "train-flame", JOB_STEPS, "ms", TIMES_BARE, 1.15, "flame on an eager training step" },
	{ "train-ranges", JOB_STEPS, "ms", TIMES_BARE, 1.05, "ranges on an eager training step" },
	{ "train-hostcalls", JOB_STEPS, "ms", TIMES_BARE, 1.05,
	  "hostcalls on an eager training step" },
	{ "decode-kerneltop", JOB_STEPS, "ms", TIMES_BARE, 1.05,
	  "kerneltop on an eagerly decoded token" },
	{ "decode-blockhist", JOB_STEPS, "ms", TIMES_BARE, 1.1,
	  "blockhist on an eagerly decoded token" },
	{ "decode-smload", JOB_STEPS, "ms", TIMES_BARE, 1.1, "smload on an eagerly decoded token" },
	{ "decode-flame", JOB_STEPS, "ms", TIMES_BARE, 1.15, "flame on an eagerly decoded token" },
	{ "decode-ranges", JOB_STEPS, "ms", TIMES_BARE, 1.05,
	  "ranges on an eagerly decoded token" },
	{ "decode-hostcalls", JOB_STEPS, "ms", TIMES_BARE, 1.05,
	  "hostcalls on an eagerly decoded token" },
	{ "replay-kerneltop", JOB_STEPS, "ms", TIMES_BARE, 1.05,
	  "kerneltop on a token decoded by a graph" },
	{ "replay-blockhist", JOB_STEPS, "ms", TIMES_BARE, 1.1,
	  "blockhist on a token decoded by a graph" },
	{ "replay-smload", JOB_STEPS, "ms", TIMES_BARE, 1.1,
	  "smload on a token decoded by a graph" },
	{ "cold", JOB_STEPS, "s", OVER_BARE, 10, "GPT-2's first token, with empty caches" },
	{ "warm", JOB_STEPS, "s", TIMES_BARE, 1.1, "GPT-2's first token, with full caches" },
	{ "standby", JOB_VISITS, "ms", TIMES_BARE, 1.02, "A decoded token on standby" },
	{ "visited", JOB_VISITS, "ms", TIMES_BARE, 1.02, "The same after a visit" },
	{ "attach", JOB_VISITS, "ms", OVER_BARE, 100, "The slowest token in visits by kerneltop" },
};

static int choose(const struct options *options, bool *chosen)
{
	memset(chosen, !options->operands.count, ARRAY_SIZE(rows));
	vec_for_each(name, options->operands) {
		struct text names;
		size_t i = 0;

		while (i < ARRAY_SIZE(rows) && strcmp(*name, rows[i].name) != 0)
			i++;
		if (i < ARRAY_SIZE(rows)) {
			chosen[i] = true;
			continue;
		}
		text_open(&names);
		for (i = 0; i < ARRAY_SIZE(rows); i++)
			fprintf(names.out, " %s", rows[i].name);
		return gpumap_fail(EINVAL, "there is no row `%s`; the rows are:%s", *name,
				   text_close(&names));
	}
	return 0;
}

static int print_device(bool json)
{
	json_object *summary = json_record("summary");
	char name[256] = "";

	if (gpumap_cuda.cuDeviceGetName(name, sizeof(name), 0))
		return gpumap_fail(EINVAL, "cannot get the GPU's name");
	json_add_text(summary, "device", name);
	if (json)
		json_print_line(stdout, summary);
	else
		printf("\nOn the GPU: %s. Every result was checked.\n", name);
	return 0;
}

int cmd_bench(const struct options *options)
{
	const struct row *job[ARRAY_SIZE(rows)];
	bool chosen[ARRAY_SIZE(rows)];
	size_t count = 0;
	int err = choose(options, chosen) ?: gpumap_cuda_open();

	if (err)
		return err;
	if (!options->json)
		bench_print_heading(stdout);

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		json_object *samples;

		if (chosen[i])
			job[count++] = &rows[i];
		if (!count || (i + 1 < ARRAY_SIZE(rows) && rows[i + 1].job == rows[i].job))
			continue;
		fflush(stdout);
		samples = json_object_new_array();
		err = bench_run(job, count, samples);
		if (err)
			return err;
		for (size_t done = 0; done < count; done++)
			bench_print_row(stdout, job[done], samples, options->json);
		json_object_put(samples);
		count = 0;
	}
	if (!options->json)
		bench_print_legend(stdout);
	return print_device(options->json);
}
