/* SPDX-License-Identifier: MIT */
/*
 * What translated probes call. The CPU executor calls these functions; the GPU gets them as PTX,
 * through snippets.c. Arguments have been checked against their bounds before they get here.
 */
#ifndef GPUMAP_HELPERS_H
#define GPUMAP_HELPERS_H

#include <gpumap/array.h>
#include <gpumap/call.h>
#include <gpumap/probe_layout.h>

/* A register of the probe. @room is how many bytes it may read there, and 0 unless it is a pointer. */
struct probe_arg {
	uint64_t bits;
	uint64_t room;
};

/* Running out of threads is no mistake of the probe's, so the user hears of it. */
GPUMAP_FN void probe_note_miss(const struct gpumap_array *array, struct gpumap_counters *counters)
{
	uint32_t lanes;

	if (gpumap_array_column(array) < array->threads)
		return;
	lanes = gpumap_active();
	if (gpumap_leads(lanes)) {
		gpumap_add(&counters->thread_misses, gpumap_popcount(lanes));
		gpumap_max(&counters->threads_needed,
			   gpumap_extent(0) * gpumap_extent(1) * gpumap_extent(2));
	}
}

GPUMAP_FN uint64_t probe_lookup(const struct gpumap_array *array, struct gpumap_counters *counters,
				uint32_t key)
{
	probe_note_miss(array, counters);
	return (uintptr_t)gpumap_array_lookup(array, key);
}

GPUMAP_FN int64_t probe_update(const struct gpumap_array *array, struct gpumap_counters *counters,
			       uint32_t key, const void *value, uint64_t flags)
{
	probe_note_miss(array, counters);
	return gpumap_array_update(array, key, value, flags);
}

/* Appends the string at @arg, cut so that @spare bytes of the text stay free. */
GPUMAP_FN uint32_t probe_append(char *text, uint32_t used, struct probe_arg arg, uint32_t spare)
{
	const char *from = (const char *)(uintptr_t)arg.bits;

	for (uint64_t i = 0; i < arg.room && from[i] && used + 1 + spare < GPUMAP_PRINT_TEXT; i++)
		text[used++] = from[i];
	text[used++] = 0;
	return used;
}

/*
 * The host cannot follow a probe's pointers, so the format and whatever the arguments point to
 * travel with the call. Returns 0, or the mailbox's error.
 */
GPUMAP_FN int64_t probe_print(struct gpumap_caller *caller, uint32_t op, struct probe_arg format,
			      const struct probe_arg args[GPUMAP_PRINT_ARGS])
{
	union {
		struct gpumap_print print;
		uint64_t values[sizeof(struct gpumap_print) / 8];
	} request;
	uint32_t used = probe_append(request.print.text, 0, format, GPUMAP_PRINT_ARGS);

	request.print.strings = 0;
	for (uint32_t i = 0; i < GPUMAP_PRINT_ARGS; i++) {
		request.print.args[i] = args[i].bits;
		if (!args[i].room)
			continue;
		request.print.strings |= 1U << i;
		used = probe_append(request.print.text, used, args[i], GPUMAP_PRINT_ARGS - 1 - i);
	}
	/* No stale stack leaves the GPU. */
	while (used % 8)
		request.print.text[used++] = 0;
	return gpumap_call(caller, op, request.values,
			   (__builtin_offsetof(struct gpumap_print, text) + used) / 8, request.values, 0);
}

#endif
