/* SPDX-License-Identifier: MIT */
/* The gpumap command: its subcommands and their options. */
#ifndef CLI_CLI_H
#define CLI_CLI_H

#include <gpumap.h>

#include "tools/bpf/object.h"
#include "tools/wire/pin.h"

/* The statuses of the command's own failures, as timeout(1) has them. */
#define EXIT_OWN_FAILURE 125
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

struct words {
	const char **at;
	size_t count;
};

struct options {
	bool json;
	bool unsafe;
	bool cpu;
	bool full;
	bool list_kernels; /* set by `gpumap kernels` */
	const char *output;
	const char *kernel; /* targets, in place of those that the programs name */
	const char *consumer;
	const char *trace;
	const char *folded;
	const char *metrics;
	uint32_t top;
	uint32_t skip, count;
	uint64_t interval_ns, duration_ns;
	enum gpumap_backing backing;
	struct memory_opts memory;
	struct plan plan;
	struct words sets; /* each NAME=VALUE */
	uint32_t pid;
	uint32_t sm;
	uint32_t grid[3];
	uint32_t block[3];

	vec(char *) operands;
	char **command; /* what follows "--", up to a NULL; NULL if nothing does */
};

/* Does the probe go into a program, and not around the empty kernel of `gpumap exec`? */
static inline bool has_target(const struct options *options)
{
	return options->command || options->pid;
}

/* A subcommand returns the exit status, or a negative errno. */
struct command {
	const char *name;
	int (*run)(const struct options *options);
	const char *usage;
	const char *summary;
	const char *options; /* the long names of those that it takes, between spaces */
	unsigned int least, most; /* operands */
	bool takes_command;
};

/* output/warn.c. Prints a diagnostic to stderr. */
void warn(const char *fmt, ...) __printf(1, 2);

/* options.c. Returns 1 if it has printed the help that was asked for. */
int options_parse(const struct command *command, int argc, char **argv, struct options *options);
/* Into a uint32_t. */
int parse_count(const char *text, void *field);
const char *backing_name(enum gpumap_backing backing);

/* probe.c. Opens the first operand and applies the options. To be closed whatever the result. */
int probe_open(struct object *obj, const struct options *options);
/* The file at @path from the top of the installation that this command belongs to. To be freed. */
char *installed_file(const char *path);

/* source.c. Reads the object that a PROBE operand stands for, compiling it if it is C. */
int probe_read(const char *probe, struct blob *object);
/* The compiler writes to @diagnostics, or to stderr if that is -1. */
int compile_probe(const char *path, int diagnostics, struct blob *object);

/* assemble.c. Two compilers for struct attacher. The first runs this command again, as follows. */
int assemble_by_driver(const char *ptx, unsigned int sm, struct blob *cubin);
int assemble_by_ptxas(const char *ptx, unsigned int sm, struct blob *cubin);
#define ASSEMBLE_COMMAND "--assemble"
#define ASSEMBLE_ARGUMENTS 4
int assemble_main(char *const *argv);

int cmd_doctor(const struct options *options);
int cmd_probes(const struct options *options);
int cmd_run(const struct options *options);
int cmd_standby(const struct options *options);
int cmd_exec(const struct options *options);
int cmd_check(const struct options *options);
int cmd_kernels(const struct options *options);
int cmd_ptx(const struct options *options);
int cmd_cubin(const struct options *options);
int cmd_map(const struct options *options);
int cmd_bench(const struct options *options);
int cmd_buf(const struct options *options);

#endif
