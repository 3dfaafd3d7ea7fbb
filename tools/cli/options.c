// SPDX-License-Identifier: MIT
/* Every option, in one table. A subcommand names those that it takes. */
#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"

#define FIRST_LONG_ONLY 256

struct option_def {
	const char *name;
	char letter;
	const char *argument; /* NULL for a flag; in brackets if it may be left out */
	int (*parse)(const char *text, void *field);
	size_t field;
	const char *help;
};

static int parse_flag(const char *text, void *field)
{
	(void)text;
	*(bool *)field = true;
	return 0;
}

static int parse_text(const char *text, void *field)
{
	*(const char **)field = text;
	return 0;
}

static int parse_words(const char *text, void *field)
{
	*vec_push(*(struct words *)field) = text;
	return 0;
}

/* A number from 1 to @limit, with K, M, G or T for a power of 1024, as in 64M, 64MB or 64MiB. */
static int scan_number(const char **text, uint64_t limit, uint64_t *number)
{
	static const char units[] = "kmgt";
	unsigned int shift = 0;
	const char *unit;
	uint64_t value;
	char *end;

	value = strtoull(*text, &end, 10);
	if (!isdigit((unsigned char)**text) || !value)
		return gpumap_fail(EINVAL, "expected a number above 0");
	unit = *end ? strchr(units, tolower((unsigned char)*end)) : NULL;
	if (unit) {
		shift = 10 * (unit - units + 1);
		end += 1 + (end[1] == 'i');
		end += tolower((unsigned char)*end) == 'b';
	}
	if (value > limit >> shift)
		return gpumap_fail(EINVAL, "the limit is %llu", (unsigned long long)limit);
	*number = value << shift;
	*text = end;
	return 0;
}

static int scan_count(const char **text, uint32_t *count)
{
	uint64_t number = 0;
	int err = scan_number(text, UINT32_MAX, &number);

	*count = number;
	return err;
}

/* Into a uint64_t. */
static int parse_size(const char *text, void *field)
{
	if (scan_number(&text, INT64_MAX, field))
		return -EINVAL;
	return *text ? gpumap_fail(EINVAL,
				   "expected a whole number of bytes, such as 1536M or 6G") :
		       0;
}

static int parse_spill(const char *text, void *field)
{
	*(enum spill_mode *)field = text ? SPILL_ALWAYS : SPILL_WHEN_FULL;
	return text && strcmp(text, "always") != 0 ?
		       gpumap_fail(EINVAL, "expected --spill or --spill=always") :
		       0;
}

int parse_count(const char *text, void *field)
{
	if (scan_count(&text, field))
		return -EINVAL;
	return *text ? gpumap_fail(EINVAL, "expected a number, such as 4096 or 64M") : 0;
}

static int parse_count_or_zero(const char *text, void *field)
{
	*(uint32_t *)field = 0;
	return strcmp(text, "0") != 0 ? parse_count(text, field) : 0;
}

static int parse_shape(const char *text, void *field)
{
	uint32_t *shape = field;

	shape[1] = shape[2] = 1;
	for (int axis = 0; axis < 3; axis++) {
		if (scan_count(&text, &shape[axis]))
			return -EINVAL;
		if (!*text)
			return 0;
		if (*text != ',' && *text != 'x')
			break;
		text += 1 + strspn(text + 1, " ");
	}
	return gpumap_fail(EINVAL, "expected X, X,Y or X,Y,Z");
}

/* Into a uint64_t of nanoseconds. A bare number is seconds. */
static int parse_time(const char *text, void *field)
{
	static const struct {
		const char *suffix;
		double ns;
	} units[] = { { "", 1e9 },   { "s", 1e9 },    { "ms", 1e6 },
		      { "m", 6e10 }, { "min", 6e10 }, { "h", 36e11 } };
	char *end;
	double number = strtod(text, &end);

	end += strspn(end, " ");
	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		double ns = number * units[i].ns;

		if (!strcasecmp(end, units[i].suffix) && ns >= 1e6 && ns <= 1e18) {
			*(uint64_t *)field = (uint64_t)ns;
			return 0;
		}
	}
	return gpumap_fail(EINVAL,
			   "expected a time of 1 ms or more, such as 2, 0.5s, 200ms or 10m");
}

static int parse_arch(const char *text, void *field)
{
	uint32_t *sm = field;

	text += strncmp(text, "sm_", 3) ? 0 : 3;
	if (scan_count(&text, sm) || (*text && !(strchr("af", *text) && !text[1])) || *sm < 70 ||
	    *sm > 999)
		return gpumap_fail(EINVAL, "expected sm_70 or later, such as sm_87");
	return 0;
}

static int parse_backing(const char *text, void *field)
{
	for (int i = GPUMAP_BACKING_AUTO; i <= GPUMAP_BACKING_MEMFD; i++) {
		if (!strcmp(text, backing_name(i))) {
			*(enum gpumap_backing *)field = i;
			return 0;
		}
	}
	return gpumap_fail(EINVAL, "expected auto, pool or memfd");
}

const char *backing_name(enum gpumap_backing backing)
{
	static const char *const names[] = { "auto", "pool", "memfd", "foreign" };

	return names[backing];
}

#define FIELD(name) offsetof(struct options, name)

static const struct option_def defs[] = {
	{ "full", 0, NULL, parse_flag, FIELD(full),
	  "also check each ready-made probe on a known program" },
	{ "cpu", 0, NULL, parse_flag, FIELD(cpu), "interpret the probe on the CPU; needs no GPU" },
	{ "grid", 0, "X[,Y,Z]", parse_shape, FIELD(grid), "blocks in the launch (1)" },
	{ "block", 0, "X[,Y,Z]", parse_shape, FIELD(block), "threads in a block (1)" },
	{ "arch", 0, "sm_NN", parse_arch, FIELD(sm), "the GPU to choose and write PTX for" },
	{ "kernel", 'k', "NAMES", parse_text, FIELD(kernel),
	  "take these kernels, by name or glob, and no others" },
	{ "skip", 0, "N", parse_count_or_zero, FIELD(skip), "leave the first N launches unprobed" },
	{ "count", 0, "N", parse_count, FIELD(count), "then probe only N launches" },
	{ "json", 0, NULL, parse_flag, FIELD(json),
	  "print one JSON object a line, and nothing else" },
	{ "output", 'o', "FILE", parse_text, FIELD(output),
	  "print to FILE, not to standard output" },
	{ "top", 0, "N", parse_count, FIELD(top), "show only each table's first N rows" },
	{ "trace", 0, "FILE", parse_text, FIELD(trace),
	  "write timed events to FILE, for Perfetto" },
	{ "folded", 0, "FILE", parse_text, FIELD(folded),
	  "write stacks to FILE, for a flame graph" },
	{ "metrics", 0, "FILE", parse_text, FIELD(metrics),
	  "keep the maps in FILE, in Prometheus's text format" },
	{ "interval", 'i', "TIME", parse_time, FIELD(interval_ns),
	  "also print the maps this often, such as 1s" },
	{ "duration", 'd', "TIME", parse_time, FIELD(duration_ns),
	  "after this long, end CMD or let go of --pid" },
	{ "backing", 0, "KIND", parse_backing, FIELD(backing),
	  "pool (require gpumap.ko), memfd or auto" },
	{ "pin", 0, NULL, parse_flag, FIELD(memory.pin),
	  "serve cudaHostAlloc from the pool; PROBE is then optional" },
	{ "spill", 0, "[=always]", parse_spill, FIELD(memory.spill),
	  "serve cudaMalloc from RAM when it fails; PROBE is optional" },
	{ "reserve", 0, "SIZE", parse_size, FIELD(memory.reserve),
	  "register this much at start-up, for --pin and --spill" },
	{ "pid", 'p', "PID", parse_count, FIELD(pid),
	  "a program on standby; for `map`, one of your runs" },
	{ "set", 0, "NAME=VALUE", parse_words, FIELD(sets),
	  "give a global variable or constant its value" },
	{ "consumer", 0, "FILE.so", parse_text, FIELD(consumer),
	  "pass events to its gpumap_consume(), and print none" },
	{ "ring-size", 0, "SIZE", parse_count, FIELD(plan.ring_size),
	  "bytes in each ring of events, such as 64M" },
	{ "threads", 0, "N", parse_count, FIELD(plan.threads),
	  "threads that a per-thread map has room for" },
	{ "direct", 0, NULL, parse_flag, FIELD(plan.direct),
	  "do atomics in host memory: slow, but a crash loses none" },
	{ "unsafe", 0, NULL, parse_flag, FIELD(unsafe),
	  "allow helpers that can change or fault the program" },
};

static int argument_of(const struct option_def *def)
{
	if (!def->argument)
		return no_argument;
	return def->argument[0] == '[' ? optional_argument : required_argument;
}

static bool takes(const struct command *command, const struct option_def *def)
{
	char *list = xasprintf(" %s ", command->options), *word = xasprintf(" %s ", def->name);
	bool found = strstr(list, word);

	free(list);
	free(word);
	return found;
}

static void print_help(const struct command *command)
{
	printf("Usage: gpumap %s [OPTION]... %s\n%s.\n\n", command->name, command->usage,
	       command->summary);
	for (const struct option_def *def = defs; def < defs + ARRAY_SIZE(defs); def++) {
		int width;

		if (!takes(command, def))
			continue;
		width = def->letter ? printf("  -%c, ", def->letter) : printf("      ");
		width += printf("--%s%s%s", def->name,
				argument_of(def) == required_argument ? " " : "",
				def->argument ? def->argument : "");
		printf("%*s%s\n", width < 28 ? 28 - width : 1, "", def->help);
	}
	puts("  -h, --help                print this");
	if (strstr(command->usage, "PROBE"))
		puts("\nPROBE is a name from `gpumap probes`, a .bpf.c file to compile, or a .bpf.o file.");
}

static int code_of(const struct option_def *def)
{
	return def->letter ? def->letter : FIRST_LONG_ONLY + (int)(def - defs);
}

static int apply(int code, const char *word, struct options *options)
{
	if (code == 1) {
		*vec_push(options->operands) = optarg;
		return 0;
	}
	for (const struct option_def *def = defs; def < defs + ARRAY_SIZE(defs); def++)
		if (code == code_of(def))
			return def->parse(optarg, (char *)options + def->field) ?
				       gpumap_fail(EINVAL, "--%s %s: %s", def->name, optarg,
						   gpumap_last_error()) :
				       0;
	return code == ':' ? gpumap_fail(EINVAL, "%s needs a value", word) :
			     gpumap_fail(EINVAL, "unknown option %s", word);
}

int options_parse(const struct command *command, int argc, char **argv, struct options *options)
{
	struct option longs[ARRAY_SIZE(defs) + 2] = { { "help", no_argument, NULL, 'h' } },
					       *next = longs;
	char shorts[2 * ARRAY_SIZE(defs) + 4] = "-:h";
	int code;

	for (const struct option_def *def = defs; def < defs + ARRAY_SIZE(defs); def++) {
		if (!takes(command, def))
			continue;
		*++next = (struct option){ def->name, argument_of(def), NULL, code_of(def) };
		if (def->letter)
			sprintf(strchr(shorts, 0), "%c%s", def->letter, def->argument ? ":" : "");
	}
	*options = (struct options){ .grid = { 1, 1, 1 }, .block = { 1, 1, 1 } };
	for (int at = optind; (code = getopt_long(argc, argv, shorts, longs, NULL)) != -1;
	     at = optind) {
		if (code == 'h') {
			print_help(command);
			return 1;
		}
		if (apply(code, argv[at], options))
			return -EINVAL;
	}

	if (command->takes_command && optind < argc)
		options->command = argv + optind;
	while (!command->takes_command && optind < argc)
		*vec_push(options->operands) = argv[optind++];
	if (options->operands.count < command->least || options->operands.count > command->most)
		return gpumap_fail(EINVAL, "usage: gpumap %s [OPTION]... %s", command->name,
				   command->usage);
	return 0;
}
