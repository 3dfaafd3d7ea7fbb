// SPDX-License-Identifier: MIT
/* Runs the benchmark's programs, under `gpumap run` as anyone would, and checks what it printed. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "bench.h"
#include "tools/cli/capture.h"
#include "tools/cli/cli.h"
#include "tools/cli/output/progress.h"

#define EXIT_SKIPPED 4
#define START_TURNS 9
#define MAX_WORDS 64 /* of a command */

struct run {
	char *folder;
	json_object *samples;
	const char *kernels; /* that the probe is to go into, or NULL for those that it names */
	double ms; /* that the last program took */
};

static json_object *read_records(int fd)
{
	json_object *records = json_object_new_array(), *record;
	FILE *file = must(fdopen(fd, "r"));
	char *line = NULL;
	size_t size = 0;

	rewind(file);
	while (getline(&line, &size, file) > 0)
		if ((record = json_tokener_parse(line)))
			json_object_array_add(records, record);
	free(line);
	fclose(file);
	return records;
}

static json_object *find(json_object *array, const char *key, const char *text)
{
	json_object *item;

	for (size_t i = 0; (item = item_at(array, i)); i++)
		if (!strcmp(text_in(item, key), text))
			break;
	return item;
}

/* Over every thread, in a per-thread map. A negative @key stands for all. @member may be empty. */
static uint64_t sum_of(json_object *map, int64_t key, const char *member)
{
	json_object *entry, *value, *own;
	uint64_t sum = 0;

	for (size_t i = 0; (entry = item_at(json_object_object_get(map, "entries"), i)); i++) {
		if (key >= 0 && number_in(entry, "key") != key)
			continue;
		value = json_object_object_get(entry, "value");
		value = *member ? json_object_object_get(value, member) : value;
		sum += json_object_get_uint64(value);
		for (size_t thread = 0; (own = item_at(value, thread)); thread++)
			sum += json_object_get_uint64(own);
	}
	return sum;
}

static int check(json_object *wanted, json_object *report)
{
	json_object *rings = json_object_object_get(find(report, "type", "summary"), "events");
	const char *map = text_in(wanted, "map");
	json_object *ring = find(rings, "map", map);
	uint64_t got;

	if (!strcmp(text_in(wanted, "type"), "sum"))
		got = sum_of(find(report, "name", map), number_in(wanted, "key"),
			     text_in(wanted, "member"));
	else
		got = number_in(ring, "delivered") +
		      number_in(ring, "dropped") * number_in(wanted, "may_drop");
	if (got == (uint64_t)number_in(wanted, "value"))
		return 0;
	return gpumap_fail(EINVAL, "a wrong result: `%s` came to %" PRIu64 ", and not %" PRId64,
			   map, got, number_in(wanted, "value"));
}

/* Returns the status. What it says on stderr is shown only if that is not 0. */
static int spawn(struct run *run, const char *const *argv, int out)
{
	int err = capture_file(), status;
	uint64_t start = gpumap_clock_ns();
	char *said;

	status = run_program((char *const *)argv, out, err, 0);
	run->ms = (gpumap_clock_ns() - start) / 1e6;
	said = capture_text(err);
	if (status > 0)
		fputs(said, stderr);
	free(said);
	return status;
}

/* Runs @command, which ends in NULL, with the probe @name in it unless that is NULL. */
static int run_checked(struct run *run, const char *name, const char *const *command)
{
	int out = capture_file(), maps = memfd_create("maps", 0), status;
	char *gpumap = installed_file("bin/gpumap"), *output = xasprintf("/dev/fd/%d", maps);
	char *probe = xasprintf("%s/%s.bpf.o", run->folder, name ? name : "");
	char *consumer = xasprintf("%s/consumer.so", run->folder);
	const char *argv[MAX_WORDS] = { gpumap,	    "run",  "--json",	  "--threads", "1M",
					"--output", output, "--consumer", consumer,    probe };
	json_object *records, *report, *record;
	size_t count = 0;

	while (name && argv[count])
		count++;
	if (name && run->kernels) {
		argv[count++] = "-k";
		argv[count++] = run->kernels;
	}
	if (name)
		argv[count++] = "--";
	do
		argv[count++] = *command++;
	while (*command);
	argv[count] = NULL;
	/* The program and the consumer both write there. */
	fcntl(out, F_SETFL, O_APPEND);
	status = spawn(run, argv, out);
	records = read_records(out);
	report = read_records(maps);
	for (size_t i = 0; !status && (record = item_at(records, i)); i++) {
		if (!strcmp(text_in(record, "type"), "sample"))
			json_object_array_add(run->samples, json_object_get(record));
		else if (name)
			status = check(record, report);
	}
	json_object_put(records);
	json_object_put(report);
	free(consumer);
	free(probe);
	free(output);
	free(gpumap);
	if (status > 0 && status != EXIT_SKIPPED)
		return gpumap_fail(EINVAL, "a program of the benchmark ended with status %d",
				   status);
	return status < 0 ? status : 0;
}

static void add_start_sample(struct run *run, const char *variant)
{
	json_object *sample = json_record("sample");

	json_add_text(sample, "row", "start");
	json_add_text(sample, "of", variant);
	json_object_object_add(sample, "value", json_object_new_double(run->ms));
	json_object_array_add(run->samples, sample);
}

/* Whole processes, with and without gpumap by turns. One run gives both rows of memory. */
static int compare_processes(struct run *run, const char *program, const char *row)
{
	static const char *const variants[] = { "bare", "control", "gpumap" };
	bool is_start = !strcmp(row, "start");

	if (!strcmp(row, "launch"))
		return run_checked(run, "launches",
				   (const char *[]){ program, row, "gpumap", NULL });
	if (!is_start && find(run->samples, "row", "growth"))
		return 0;
	for (int i = 0; i < 3 * (is_start ? START_TURNS : 1); i++) {
		const char *variant = variants[(i + i / 3) % 3];
		int err = run_checked(
			run, strcmp(variant, "gpumap") ? NULL : "launches",
			(const char *[]){ program, is_start ? row : "memory", variant, NULL });

		if (err)
			return err;
		if (is_start)
			add_start_sample(run, variant);
	}
	return 0;
}

static int time_mailboxes(struct run *run, const char *program)
{
	char *kernels = xasprintf("%s/kernels", run->folder);
	int err = run_checked(run, NULL, (const char *[]){ program, "--samples", NULL });

	if (!err)
		err = run_checked(run, NULL, (const char *[]){ kernels, "slot", NULL });
	free(kernels);
	return err;
}

static int run_spilling(struct run *run, const char *option, const char *first, const char *second,
			const char *third)
{
	char *gpumap = installed_file("bin/gpumap");
	int err = run_checked(
		run, NULL,
		(const char *[]){ gpumap, "run", option, "--", first, second, third, NULL });

	free(gpumap);
	return err;
}

static int time_gpt2(struct run *run, const char *script)
{
	int err = run_checked(run, NULL, (const char *[]){ "python3", script, "bare", NULL });

	if (err || !item_at(run->samples, 0))
		return err;
	err = run_spilling(run, "--spill=always", "python3", script, "gpumap");
	if (!err && strcmp(text_in(find(run->samples, "of", "bare"), "digest"),
			   text_in(find(run->samples, "of", "gpumap"), "digest")) != 0)
		return gpumap_fail(EINVAL, "a wrong result: GPT-2 gives other bits when spilled");
	return err;
}

/* A machine may have no Nsight Compute, or keep it from the GPU's counters. The rows stand without it. */
static void time_ncu(struct run *run, const char *metrics, const char *const *command)
{
	const char *argv[24] = { "ncu",		  "--clock-control=none", "--cache-control=none",
				 "--kernel-name", "regex:^probed_",	  "--metrics",
				 metrics };
	size_t count = 0;

	while (argv[count])
		count++;
	while (*command)
		argv[count++] = *command++;
	if (run_checked(run, NULL, argv))
		fprintf(stderr, "gpumap: the column ncu is left empty: %s\n", gpumap_last_error());
}

static int time_accesses(struct run *run, const char *program, const struct row *const *rows,
			 size_t count)
{
	static const struct {
		const char *prefix, *probe, *metrics;
	} tools[] = {
		{ "count-", "accesses", "smsp__sass_thread_inst_executed_op_memory_pred_on.sum" },
		{ "coalesce-", "../probes/coalesce",
		  "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum,l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum,"
		  "l1tex__t_requests_pipe_lsu_mem_global_op_st.sum,l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum" },
	};
	int err = 0;

	run->kernels = "probed_*";
	for (size_t tool = 0; tool < ARRAY_SIZE(tools) && !err; tool++) {
		const char *words[8] = { "python3", "-B", program, "gpumap" }, **end = words + 4;
		const char *const *command = rows[0]->job == JOB_ACCESSES ? words + 2 : words;

		for (size_t i = 0; i < count; i++)
			if (!strncmp(rows[i]->name, tools[tool].prefix, strlen(tools[tool].prefix)))
				*end++ = rows[i]->name;
		if (!words[4])
			continue;
		err = run_checked(run, tools[tool].probe, command);
		words[3] = "ncu";
		if (!err && find(run->samples, "row", words[4]))
			time_ncu(run, tools[tool].metrics, command);
	}
	return err;
}

static int time_steps(struct run *run, const char *script, const struct row *const *rows,
		      size_t count)
{
	char *gpumap = installed_file("bin/gpumap");
	const char *command[MAX_WORDS] = { "python3", "-B", script, gpumap };
	int err;

	for (size_t i = 0; i < count; i++)
		command[i + 4] = rows[i]->name;
	err = run_checked(run, NULL, command);
	free(gpumap);
	return err;
}

static int run_job(struct run *run, const char *program, const struct row *const *rows,
		   size_t count)
{
	const char *command[16] = { program };
	int err = 0;

	switch (rows[0]->job) {
	case JOB_KERNELS:
		for (size_t i = 0; i < count; i++)
			command[i + 1] = rows[i]->name;
		return run_checked(run, "rows", command);
	case JOB_MAILBOX:
		return time_mailboxes(run, program);
	case JOB_TRITON:
		return run_checked(run, "matmul", (const char *[]){ "python3", program, NULL });
	case JOB_SPILL:
		for (size_t i = 0; i < count && !err; i++)
			err = run_spilling(run,
					   strcmp(rows[i]->name, "nospill") ? "--spill=always" :
									      "--spill",
					   program, rows[i]->name, NULL);
		return err;
	case JOB_GPT2:
		return time_gpt2(run, program);
	case JOB_ACCESSES:
	case JOB_TRITON_ACCESSES:
		return time_accesses(run, program, rows, count);
	case JOB_STEPS:
	case JOB_VISITS:
		return time_steps(run, program, rows, count);
	default:
		/* Fills the caches. */
		err = run_checked(run, "launches",
				  (const char *[]){ program, "start", "gpumap", NULL });
		for (size_t i = 0; i < count && !err; i++)
			err = compare_processes(run, program, rows[i]->name);
		return err;
	}
}

int bench_run(const struct row *const *rows, size_t count, json_object *samples)
{
	static const char *const programs[] = { "kernels",  "mailbox",	"matmul.py", "launches",
						"spill",    "gpt2.py",	"accesses",  "accesses.py",
						"steps.py", "visits.py" };
	struct run run = { .folder = installed_file("lib/gpumap/bench"), .samples = samples };
	char *program = xasprintf("%s/%s", run.folder, programs[rows[0]->job]);
	int err =
		access(program, F_OK) ?
			gpumap_fail(
				errno,
				"%s: %m\nthe benchmark is built only where there is nvcc, and is not in the packages",
				program) :
			run_job(&run, program, rows, count);

	free(program);
	free(run.folder);
	return err;
}
