// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"

#define PROBE_OPTIONS "set unsafe threads ring-size direct"
#define SESSION_OPTIONS "json output top trace metrics backing consumer " PROBE_OPTIONS

static const struct command commands[] = {
	{ "run", cmd_run, "PROBE... -- CMD... | PROBE... --pid PID",
	  "Run CMD with the probes in its kernels, then print the maps",
	  "kernel skip count interval duration pid folded pin spill reserve " SESSION_OPTIONS, 0,
	  16, true },
	{ "standby", cmd_standby, "-- CMD...",
	  "Become CMD, ready to be probed later by `run --pid`", "", 0, 0, true },
	{ "probes", cmd_probes, "[NAME]", "List the ready-made probes, or print one's source", "",
	  0, 1, false },
	{ "doctor", cmd_doctor, "", "Check this machine, and say how to fix what is wrong",
	  "full json backing", 0, 0, false },
	{ "exec", cmd_exec, "PROBE", "Run the probe around an empty kernel, on the GPU or the CPU",
	  "cpu grid block " SESSION_OPTIONS, 1, 1, false },
	{ "check", cmd_check, "PROBE", "Load and check the probe, and run nothing",
	  "json " PROBE_OPTIONS, 1, 1, false },
	{ "ptx", cmd_ptx, "PROBE [FILE]", "Print the probe as PTX, or FILE's first patched module",
	  "kernel arch " PROBE_OPTIONS, 1, 2, false },
	{ "cubin", cmd_cubin, "-o OUT PROBE FILE",
	  "Write FILE's first cubin that the probe can be spliced into",
	  "kernel arch output " PROBE_OPTIONS, 2, 2, false },
	{ "kernels", cmd_kernels, "FILE | -- CMD...", "List kernels, and how each can be probed",
	  "kernel arch json", 0, 1, true },
	{ "map", cmd_map,
	  "list | dump [MAP] | lookup MAP KEY | update MAP KEY VALUE | delete MAP KEY",
	  "Read or change the maps of a run that is going on", "json pid", 1, 5, false },
	{ "bench", cmd_bench, "[ROW]...", "Measure what probes cost on this GPU", "json", 0, 64,
	  false },
	{ "buf", cmd_buf, "list", "List the pool's buffers and who holds them", "json", 1, 1,
	  false },
};

static void print_help(FILE *out)
{
	fputs("Usage: gpumap COMMAND [OPTION]...\n"
	      "Runs eBPF probes inside CUDA kernels, over memory that the CPU and the GPU share.\n\n",
	      out);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(out, "  %-9s %s\n", commands[i].name, commands[i].summary);
	fputs("\nTo start: gpumap run kerneltop -- ./your_program\n"
	      "`gpumap COMMAND --help` lists a command's options; `gpumap --version` gives the version.\n",
	      out);
}

static int dispatch(int argc, char **argv)
{
	static struct options options;

	if (argc < 2) {
		print_help(stderr);
		return EXIT_OWN_FAILURE;
	}
	if (argc == 2 + ASSEMBLE_ARGUMENTS && !strcmp(argv[1], ASSEMBLE_COMMAND))
		return assemble_main(argv + 2);
	if (argc == 3 && !strcmp(argv[1], "help")) {
		argv[1] = argv[2];
		argv[2] = "--help";
	}
	if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
		print_help(stdout);
		return 0;
	}
	if (!strcmp(argv[1], "--version")) {
		puts("gpumap " GPUMAP_VERSION);
		return 0;
	}
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		int parsed;

		if (strcmp(argv[1], commands[i].name) != 0)
			continue;
		parsed = options_parse(&commands[i], argc - 1, argv + 1, &options);
		if (parsed < 0)
			return gpumap_fail(-parsed, "%s\nsee `gpumap %s --help`",
					   gpumap_last_error(), argv[1]);
		return parsed ? 0 : commands[i].run(&options);
	}
	return gpumap_fail(EINVAL, "there is no command `%s`: see `gpumap --help`", argv[1]);
}

static void exit_for_memory(void)
{
	fputs("gpumap: out of memory\n", stderr);
	exit(EXIT_OWN_FAILURE);
}

/*
 * After `2>&-` a buffer would get that descriptor, here or in the target, and what is printed would
 * land in a map. Opened the wrong way round, the stream fails just as a closed one does.
 */
static void fill_closed_streams(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
}

int main(int argc, char **argv)
{
	int status;

	fill_closed_streams();
	out_of_memory = exit_for_memory;
	/* Output is UTF-8 whatever the user's locale, as JSON must be. */
	setlocale(LC_CTYPE, "C.UTF-8");
	status = dispatch(argc, argv);
	if (status >= 0 && (fflush(stdout) || ferror(stdout)))
		status = gpumap_fail(EIO, "cannot write to standard output: %m");
	if (status >= 0)
		return status;
	warn("%s", gpumap_last_error());
	return EXIT_OWN_FAILURE;
}
