/* SPDX-License-Identifier: MIT */
/* The checks of `gpumap doctor`. They run in order, and leave what later ones need in the doctor. */
#ifndef CLI_DOCTOR_H
#define CLI_DOCTOR_H

#include "tools/cli/cli.h"
#include "tools/cli/output/units.h"

enum verdict {
	VERDICT_OK,
	VERDICT_NOTE, /* gpumap works, but not all of it */
	VERDICT_FAIL,
	VERDICT_SKIP,
	VERDICTS
};

/*
 * Sets the finding of the check that is running. Its first line says what was found, and the others
 * what to do. The arguments may include finding() itself.
 */
void set_finding(const char *fmt, ...) __printf(1, 2);
const char *finding(void);

/* A check ends with this. */
#define found(verdict, ...) (set_finding(__VA_ARGS__), VERDICT_##verdict)
#define SIZE(bytes) amount_text((double)(bytes), UNIT_BYTES).text
#define REPORT_IT "report it, with the output of `gpumap doctor --full`"

struct doctor {
	const struct options *options;
	bool has_module, has_node, has_driver, has_gpu;
	uint64_t room; /* for one buffer in the pool */
	int sms; /* of the first GPU */
};

typedef enum verdict check_fn(struct doctor *doctor);

/* host.c */
check_fn check_machine, check_files, check_compiler, check_module, check_node, check_pool,
	check_allocation, check_dmabuf;

/* gpu.c */
check_fn check_driver, check_devices, check_managed, check_registration, check_splicing;

/* probes.c */
check_fn check_mailbox, check_kerneltop, check_launchlat, check_blockhist, check_smload,
	check_coalesce, check_banks, check_nans, check_timeline, check_flame, check_ranges,
	check_hostcalls;

#define DOCTOR_FILES "lib/gpumap/doctor"

#endif
