// SPDX-License-Identifier: MIT
/* gpumap doctor: tries each thing that gpumap needs, and says how to mend what does not work. */
#include <stdlib.h>
#include <string.h>

#include "doctor.h"
#include "tools/cli/output/progress.h"

static const struct check {
	const char *name;
	check_fn *run;
	bool needs_gpu, only_in_full;
} checks[] = {
	{ "machine", check_machine, false, false },
	{ "files", check_files, false, false },
	{ "compiler", check_compiler, false, false },
	{ "module", check_module, false, false },
	{ "node", check_node, false, false },
	{ "pool", check_pool, false, false },
	{ "allocate", check_allocation, false, false },
	{ "dma-buf", check_dmabuf, false, true },
	{ "driver", check_driver, false, false },
	{ "devices", check_devices, false, false },
	{ "managed", check_managed, true, false },
	{ "register", check_registration, true, false },
	{ "splice", check_splicing, true, false },
	{ "mailbox", check_mailbox, false, false },
	{ "kerneltop", check_kerneltop, true, true },
	{ "flame", check_flame, true, true },
	{ "ranges", check_ranges, true, true },
	{ "hostcalls", check_hostcalls, true, true },
	{ "launchlat", check_launchlat, true, true },
	{ "blockhist", check_blockhist, true, true },
	{ "smload", check_smload, true, true },
	{ "coalesce", check_coalesce, true, true },
	{ "banks", check_banks, true, true },
	{ "nans", check_nans, true, true },
	{ "timeline", check_timeline, true, true },
};

static const struct {
	const char *label, *key;
} verdicts[VERDICTS] = {
	[VERDICT_OK] = { "ok", "ok" },
	[VERDICT_NOTE] = { "note", "note" },
	[VERDICT_FAIL] = { "FAIL", "fail" },
	[VERDICT_SKIP] = { "skip", "skip" },
};

static char *last_finding;

void set_finding(const char *fmt, ...)
{
	char *earlier = last_finding;
	va_list args;

	va_start(args, fmt);
	last_finding = xvasprintf(fmt, args);
	va_end(args);
	free(earlier);
}

const char *finding(void)
{
	return last_finding;
}

static void add_finding(json_object *list, const char *name, enum verdict verdict, char *text)
{
	json_object *item = json_append_object(list);

	json_add_text(item, "name", name);
	json_add_text(item, "verdict", verdicts[verdict].key);
	json_add_text(item, "found", strsep(&text, "\n"));
	json_add_text(item, "fix", text);
}

static void print_finding(const char *name, enum verdict verdict, char *text)
{
	printf("%-4s  %-9s  %s\n", verdicts[verdict].label, name, strsep(&text, "\n"));
	while (text)
		printf("%17sfix: %s\n", "", strsep(&text, "\n"));
	fflush(stdout);
}

int cmd_doctor(const struct options *options)
{
	json_object *summary = json_record("summary"), *list = json_add_array(summary, "checks");
	struct doctor doctor = { .options = options };
	unsigned int counts[VERDICTS] = { 0 };

	for (const struct check *check = checks; check < checks + ARRAY_SIZE(checks); check++) {
		enum verdict verdict;
		char *text;

		if (check->only_in_full && !options->full)
			continue;
		progress_set(check->name);
		verdict = check->needs_gpu && !doctor.has_gpu ? found(SKIP, "needs a GPU") :
								check->run(&doctor);
		progress_set(NULL);
		counts[verdict]++;
		text = printable(finding(), strlen(finding()), true);
		if (options->json)
			add_finding(list, check->name, verdict, text);
		else
			print_finding(check->name, verdict, text);
		free(text);
	}
	if (options->json) {
		json_print_line(stdout, summary);
	} else {
		printf("%u ok, %u noted, %u failed, %u skipped\n", counts[VERDICT_OK],
		       counts[VERDICT_NOTE], counts[VERDICT_FAIL], counts[VERDICT_SKIP]);
		json_object_put(summary);
	}
	return !!counts[VERDICT_FAIL];
}
