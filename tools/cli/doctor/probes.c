// SPDX-License-Identifier: MIT
/*
 * The doctor's checks that run probes. Each runs the command as a user would, in another process,
 * and compares its JSON with what must come out.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/cli/capture.h"
#include "doctor.h"
#include "tools/probes/doctor/workload.h"

#define LIMIT_S 120
#define WARP 32
#define SECTOR 32
#define WORD 4
/* A time may be this far out, as may the two clocks that a timeline is on. */
#define SLACK_NS (SHORT_NS / 4.0)
#define TIME(ns) amount_text(ns, UNIT_NS).text

static json_object *get(json_object *object, const char *key)
{
	return json_object_is_type(object, json_type_object) ? json_object_object_get(object, key) :
							       NULL;
}

static double number(json_object *object, const char *key)
{
	return json_object_get_double(get(object, key));
}

static bool is(json_object *text, const char *wanted)
{
	return text && !strcmp(json_object_get_string(text), wanted);
}

static size_t length(json_object *array)
{
	return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

#define json_for_each_item(item, array)                                                            \
	for (size_t i_ = 0; i_ < length(array) && ((item) = json_object_array_get_idx(array, i_)); \
	     i_++)

/* Runs gpumap with @verb and @words, up to a NULL. Returns its records, or NULL with a finding. */
static json_object *run_self(const struct doctor *doctor, char *verb, char *const *words)
{
	char *argv[16] = { must(realpath("/proc/self/exe", NULL)), verb, "--json", "--backing",
			   (char *)backing_name(doctor->options->backing) };
	int out = capture_file(), err = capture_file(), status;
	json_object *records = NULL;
	char *printed, *said;

	for (size_t i = 5; *words; i++)
		argv[i] = *words++;
	status = run_program(argv, out, err, LIMIT_S);
	printed = capture_text(out);
	said = capture_text(err);
	for (char *at = said; (at = strchr(at, '\n'));)
		*at = ' ';
	if (status > 0)
		gpumap_fail(EIO, "ended with status %d: %.600s", status, said);
	if (status)
		set_finding("%s\nmend any failure above; otherwise " REPORT_IT,
			    gpumap_last_error());
	else
		records = must(json_object_new_array());
	for (char *rest = printed, *line; records && *(line = strsep(&rest, "\n")) && rest;)
		json_object_array_add(records, json_tokener_parse(line));
	free(printed);
	free(said);
	free(argv[0]);
	return records;
}

static json_object *entries_of(json_object *records, const char *map)
{
	json_object *record;

	json_for_each_item(record, records)
		if (is(get(record, "type"), "map") && is(get(record, "name"), map))
			return get(record, "entries");
	return NULL;
}

/* The value of @kernel, or of its loads if the key tells kinds of access apart. */
static json_object *value_of(json_object *records, const char *map, const char *kernel)
{
	json_object *entries = entries_of(records, map), *entry;

	json_for_each_item(entry, entries) {
		json_object *key = get(entry, "key");

		if (is(key, kernel) ||
		    (is(get(key, "kernel"), kernel) && is(get(key, "access"), "GPU_LOAD")))
			return get(entry, "value");
	}
	return NULL;
}

/* For a check whose text is set: says what was due, if that is not what it found. */
#define judge(right, fmt, ...)                                                           \
	((right) ? VERDICT_OK :                                                          \
		   found(FAIL,                                                           \
			 "%s; expected " fmt                                             \
			 "\nstop other users of the GPU and try again; then " REPORT_IT, \
			 finding(), __VA_ARGS__))

static size_t count_callers(json_object *records, size_t threads)
{
	bool *seen = xcalloc(threads, sizeof(*seen));
	json_object *record;
	size_t count = 0;

	json_for_each_item(record, records) {
		uint64_t thread = json_object_get_uint64(get(record, "text"));

		if (is(get(record, "type"), "print") && thread < threads && !seen[thread]) {
			seen[thread] = true;
			count++;
		}
	}
	free(seen);
	return count;
}

enum verdict check_mailbox(struct doctor *doctor)
{
	size_t blocks = doctor->options->full ? 1000 : 10, threads = blocks * 33, callers;
	char *probe = installed_file(DOCTOR_FILES "/mailbox.bpf.o"),
	     *grid = xasprintf("%zu", blocks);
	json_object *records = run_self(doctor, "exec",
					(char *[]){ "--grid", grid, "--block", "33", probe,
						    doctor->has_gpu ? NULL : "--cpu", NULL });
	json_object *entry, *entries = entries_of(records, "answered");
	double answers = 0;

	free(grid);
	free(probe);
	if (!records)
		return VERDICT_FAIL;
	callers = count_callers(records, threads);
	json_for_each_item(entry, entries)
		answers += number(entry, "value");
	json_object_put(records);
	set_finding("%zu threads called the host and %.0f were answered, on the %s", callers,
		    answers, doctor->has_gpu ? "GPU" : "CPU executor, not on a GPU");
	return judge(callers == threads && answers == (double)threads, "%zu", threads);
}

typedef enum verdict judge_fn(const struct doctor *doctor, json_object *records);

static json_object *run_workload(const struct doctor *doctor, char *probe, char *option)
{
	char *workload = installed_file(DOCTOR_FILES "/workload");
	char *words[] = { option, probe, "--", workload, NULL };
	json_object *records = run_self(doctor, "run", words + !option);

	free(workload);
	return records;
}

/* Heads a check that has the records of the ready-made probe @name on the workload. */
#define PROBE_CHECK(name)                                                                     \
	static judge_fn judge_##name;                                                         \
	enum verdict check_##name(struct doctor *doctor)                                      \
	{                                                                                     \
		return check_probe(doctor, #name, judge_##name);                              \
	}                                                                                     \
	static enum verdict judge_##name(__attribute__((unused)) const struct doctor *doctor, \
					 json_object *records)

static enum verdict check_probe(const struct doctor *doctor, char *probe, judge_fn *judge_records)
{
	json_object *records = run_workload(doctor, probe, NULL);
	enum verdict verdict = records ? judge_records(doctor, records) : VERDICT_FAIL;

	json_object_put(records);
	return verdict;
}

static bool near(double ns, double wanted)
{
	return ns > wanted - SLACK_NS && ns < wanted + SLACK_NS;
}

PROBE_CHECK(kerneltop)
{
	json_object *uneven = value_of(records, "kernels", "uneven"),
		    *even = value_of(records, "kernels", "even");
	double longer = number(uneven, "time") / ROUNDS, shorter = number(even, "time") / ROUNDS;

	set_finding("%.0f launches of %s and %.0f of %s", number(uneven, "launches"), TIME(longer),
		    number(even, "launches"), TIME(shorter));
	return judge(number(uneven, "launches") == ROUNDS && number(even, "launches") == ROUNDS &&
			     near(longer, LONG_NS) && near(shorter, SHORT_NS),
		     "%d each of %s and %s", ROUNDS, TIME(LONG_NS), TIME(SHORT_NS));
}

#define LAUNCHES (2 * (ROUNDS + 1))
#define ROUND_NS (LONG_NS + SHORT_NS)

/* The workload may have lost its symbols, so its stacks are told apart only from unknown ones. */
PROBE_CHECK(flame)
{
	json_object *entries = entries_of(records, "stacks"), *entry;
	double launches = 0, time = 0;

	json_for_each_item(entry, entries) {
		const char *stack = json_object_get_string(get(get(entry, "key"), "stack"));

		if (!stack || strstr(stack, "[un"))
			continue;
		launches += number(get(entry, "value"), "launches");
		time += number(get(entry, "value"), "time") / ROUNDS;
	}
	set_finding("%.0f launches have their stack, and take %s a round", launches, TIME(time));
	return judge(launches == LAUNCHES && near(time, ROUND_NS), "%d and %s", LAUNCHES,
		     TIME(ROUND_NS));
}

PROBE_CHECK(ranges)
{
	double launches = number(value_of(records, "ranges", NO_RANGE_TEXT), "launches");

	set_finding("%.0f launches are in no range", launches);
	return judge(launches == LAUNCHES, "%d", LAUNCHES);
}

PROBE_CHECK(hostcalls)
{
	json_object *entries = entries_of(records, "calls"), *entry;
	double waited = 0;

	json_for_each_item(entry, entries)
		if (is(get(get(entry, "key"), "call"), "wait_for_context"))
			waited = number(get(entry, "value"), "time") / ROUNDS;
	set_finding("the program waits %s a round", TIME(waited));
	return judge(near(waited, ROUND_NS), "%s", TIME(ROUND_NS));
}

PROBE_CHECK(launchlat)
{
	json_object *idle = value_of(records, "kernels", "uneven"),
		    *queued = value_of(records, "kernels", "even");
	double first = number(idle, "wait") / ROUNDS, second = number(queued, "wait") / ROUNDS;

	set_finding("a launch waits %s on an idle GPU, and %s behind another", TIME(first),
		    TIME(second));
	return judge(number(idle, "launches") == ROUNDS && near(first, 0) && near(second, LONG_NS),
		     "next to nothing and %s", TIME(LONG_NS));
}

/* In the slots from that of @least to that of @most. */
static double blocks_of(json_object *records, const char *kernel, uint64_t least, uint64_t most)
{
	json_object *slots = get(value_of(records, "block_time", kernel), "slots");
	double blocks = 0;

	for (size_t slot = 0; slot < length(slots) && slot < 64; slot++)
		if (least >> slot == 0 && (!slot || most >> (slot - 1)))
			blocks += json_object_get_double(json_object_array_get_idx(slots, slot));
	return blocks;
}

PROBE_CHECK(blockhist)
{
	double longer = blocks_of(records, "uneven", LONG_NS, LONG_NS);
	double shorter = blocks_of(records, "uneven", SHORT_NS, SHORT_NS) +
			 blocks_of(records, "even", SHORT_NS, SHORT_NS);
	double brief = blocks_of(records, "dense", 0, SHORT_NS / 2) +
		       blocks_of(records, "strided", 0, SHORT_NS / 2);
	int wanted = ROUNDS * (2 * doctor->sms - 1);

	set_finding("%.0f blocks in the slot of %s, %.0f in that of %s, and %.0f below", longer,
		    TIME(LONG_NS), shorter, TIME(SHORT_NS), brief);
	return judge(longer == ROUNDS && shorter == wanted && brief == 2 * COPY_BLOCKS,
		     "%d, %d and %d", ROUNDS, wanted, 2 * COPY_BLOCKS);
}

static int all_blocks(const struct doctor *doctor)
{
	return 2 * (ROUNDS * doctor->sms + COPY_BLOCKS);
}

PROBE_CHECK(smload)
{
	double tail = number(value_of(records, "kernels", "uneven"), "tail") / ROUNDS, blocks = 0;
	double none = number(value_of(records, "kernels", "even"), "tail") / ROUNDS;
	json_object *entries = entries_of(records, "sms"), *entry;
	int sms = 0;

	json_for_each_item(entry, entries) {
		blocks += number(get(entry, "value"), "blocks");
		sms += number(get(entry, "value"), "blocks") > 0;
	}
	set_finding("%.0f blocks on %d SMs, with tails of %s and %s", blocks, sms, TIME(tail),
		    TIME(none));
	return judge(blocks == all_blocks(doctor) && sms == doctor->sms &&
			     near(tail, LONG_NS - SHORT_NS) && near(none, 0),
		     "%d on %d, %s and next to nothing", all_blocks(doctor), doctor->sms,
		     TIME(LONG_NS - SHORT_NS));
}

PROBE_CHECK(coalesce)
{
	json_object *dense = value_of(records, "accesses", "dense"),
		    *strided = value_of(records, "accesses", "strided");
	double words = COPY_BLOCKS * COPY_THREADS;

	set_finding("dense loads use %s of %s, and strided ones %s of %s",
		    SIZE(number(dense, "used")), SIZE(number(dense, "moved")),
		    SIZE(number(strided, "used")), SIZE(number(strided, "moved")));
	return judge(number(dense, "requests") == words / WARP &&
			     number(dense, "used") == words * WORD &&
			     number(dense, "moved") == words * WORD &&
			     number(strided, "used") == words * WORD &&
			     number(strided, "moved") == words * SECTOR,
		     "all of %s, and that of %s", SIZE(words * WORD), SIZE(words * SECTOR));
}

PROBE_CHECK(banks)
{
	double dense = number(value_of(records, "accesses", "dense"), "wavefronts");
	double strided = number(value_of(records, "accesses", "strided"), "wavefronts");
	int warps = COPY_BLOCKS * COPY_THREADS / WARP;

	set_finding("dense loads take %.0f wavefronts, and strided ones %.0f", dense, strided);
	return judge(dense == warps && strided == warps * COPY_STRIDE, "%d and %d", warps,
		     warps * COPY_STRIDE);
}

PROBE_CHECK(nans)
{
	json_object *entries = entries_of(records, "stores"), *entry;
	double planted = 0, others = 0;

	json_for_each_item(entry, entries)
		*(is(get(get(entry, "key"), "kernel"), "strided") ? &planted : &others) +=
			number(get(entry, "value"), "nans");
	set_finding("%.0f found in the kernel that stores a NaN, and %.0f elsewhere", planted,
		    others);
	return judge(planted == 1 && others == 0, "%d and %d", 1, 0);
}

static bool is_in_a_launch(json_object *events, json_object *block)
{
	double start = number(block, "ts"), end = start + number(block, "dur"),
	       slack = SLACK_NS / 1000;
	json_object *launch;

	json_for_each_item(launch, events)
		if (is(get(launch, "cat"), "launches") &&
		    json_object_equal(get(launch, "name"), get(block, "name")) &&
		    start > number(launch, "ts") - slack &&
		    end < number(launch, "ts") + number(launch, "dur") + slack)
			return true;
	return false;
}

static enum verdict judge_trace(const struct doctor *doctor, json_object *events)
{
	int launches = 0, blocks = 0, inside = 0;
	json_object *event;

	json_for_each_item(event, events) {
		bool is_block = is(get(event, "cat"), "blocks");

		launches += is(get(event, "cat"), "launches");
		blocks += is_block;
		inside += is_block && is_in_a_launch(events, event);
	}
	set_finding("the trace has %d launches and %d blocks, %d of them inside their launch",
		    launches, blocks, inside);
	return judge(launches == LAUNCHES && blocks == all_blocks(doctor) && inside == blocks,
		     "%d and %d, all inside", LAUNCHES, all_blocks(doctor));
}

enum verdict check_timeline(struct doctor *doctor)
{
	int file = capture_file();
	char *option = xasprintf("--trace=/proc/%d/fd/%d", getpid(), file);
	json_object *records = run_workload(doctor, "timeline", option);
	char *text = capture_text(file);
	json_object *trace = json_tokener_parse(text);
	enum verdict verdict =
		records ? judge_trace(doctor, get(trace, "traceEvents")) : VERDICT_FAIL;

	json_object_put(trace);
	json_object_put(records);
	free(text);
	free(option);
	return verdict;
}
