/* SPDX-License-Identifier: MIT */
/* What a number stands for, by its typedef in <gpumap/probe.h>, and how people like to read it. */
#ifndef CLI_UNITS_H
#define CLI_UNITS_H

#include "value.h"

enum unit {
	UNIT_NONE,
	UNIT_KERNEL,
	UNIT_SITE,
	UNIT_RANGE,
	UNIT_STACK,
	UNIT_NS,
	UNIT_BYTES,
	UNIT_COUNT,
	UNIT_RARE,
	UNIT_PART,
	UNIT_USED,
	UNIT_FIRST,
	UNIT_TIME,
	UNIT_SM,
	UNIT_PID,
	UNIT_TID,
	UNIT_STREAM,
	UNIT_SCRATCH,
	UNIT_HIST,
	UNIT_NS_HIST,
	UNIT_BYTES_HIST,
	UNITS
};

enum unit field_unit(const struct shape *shape, const struct field *field);
/* That of the struct's member @name or, if that is NULL, of the whole value. */
enum unit unit_of(const struct shape *shape, const char *name);

/* What a key of this unit is called if it is no member of a struct, or NULL. */
const char *unit_noun(enum unit unit);

static inline bool unit_is_name(enum unit unit)
{
	return unit >= UNIT_KERNEL && unit <= UNIT_STACK;
}

static inline bool unit_is_hist(enum unit unit)
{
	return unit >= UNIT_HIST;
}

struct amount {
	char text[32];
};

/* To three figures, as in "1.05 ms" or "64 KiB". */
struct amount amount_text(double amount, enum unit unit);

/* value_to_json(), with durations and sizes as such text. */
json_object *value_with_units(const struct shape *shape, const void *data);

#endif
