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

#define PROBE_EFAULT 14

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

GPUMAP_FN uint64_t probe_block_number(void)
{
	return ((uint64_t)gpumap_block_idx(2) * gpumap_grid_dim(1) + gpumap_block_idx(1)) *
		       gpumap_grid_dim(0) +
	       gpumap_block_idx(0);
}

GPUMAP_FN uint64_t probe_log2(uint64_t value)
{
	return value ? 64 - __builtin_clzll(value) : 0;
}

/* @salt tells apart one thread's calls within a tick of the clock. */
GPUMAP_FN uint32_t probe_random(uint64_t salt)
{
	uint64_t mix = gpumap_now() + gpumap_thread_number() * 0x9e3779b97f4a7c15 +
		       salt * 0xd1342543de82ef95;

	mix = (mix ^ mix >> 32) * 0xd6e8feb86659fd93;
	mix = (mix ^ mix >> 32) * 0xd6e8feb86659fd93;
	return mix >> 32;
}

/* A GPU cannot recover from a bad address, so only NULL gives -EFAULT. */
GPUMAP_FN int64_t probe_read(uint8_t *to, uint32_t size, const uint8_t *from)
{
	for (uint32_t i = 0; i < size; i++)
		to[i] = from ? from[i] : 0;
	return from ? 0 : -PROBE_EFAULT;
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
 * @args is the format, then @count arguments. The host cannot follow a probe's pointers, so what
 * they point to travels with the call. Returns the line's length, or the mailbox's error.
 */
GPUMAP_FN int64_t probe_print(struct gpumap_caller *caller, uint32_t op,
			      const struct probe_arg *args, uint32_t count)
{
	union {
		struct gpumap_print print;
		uint64_t values[sizeof(struct gpumap_print) / 8];
	} request;
	char *text = (char *)&request.print.words[count];
	uint32_t used = probe_append(text, 0, *args++, count);
	uint64_t length = 0;
	int err;

	request.print.count = count;
	request.print.strings = 0;
	for (uint32_t i = 0; i < count; i++) {
		request.print.words[i] = args[i].bits;
		if (!args[i].room)
			continue;
		request.print.strings |= 1U << i;
		used = probe_append(text, used, args[i], count - 1 - i);
	}
	/* No stale stack leaves the GPU. */
	while (used % 8)
		text[used++] = 0;
	err = gpumap_call(caller, op, request.values, 1 + count + used / 8, &length, 1);
	return err ? err : (int64_t)length;
}

#endif
