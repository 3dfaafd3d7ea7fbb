// SPDX-License-Identifier: MIT
#include "units.h"

static const char *const typedefs[UNITS] = {
	[UNIT_KERNEL] = KERNEL_TYPEDEF,	  [UNIT_NS] = "gpu_ns_t",
	[UNIT_BYTES] = "gpu_bytes_t",	  [UNIT_COUNT] = "gpu_count_t",
	[UNIT_PART] = "gpu_part_t",	  [UNIT_TIME] = "gpu_time_t",
	[UNIT_SM] = "gpu_sm_t",		  [UNIT_HIST] = "gpu_hist_t",
	[UNIT_NS_HIST] = "gpu_ns_hist_t", [UNIT_BYTES_HIST] = "gpu_bytes_hist_t",
	[UNIT_SITE] = SITE_TYPEDEF,	  [UNIT_USED] = "gpu_used_t",
	[UNIT_FIRST] = "gpu_first_t",	  [UNIT_RARE] = "gpu_rare_t",
	[UNIT_RANGE] = RANGE_TYPEDEF,	  [UNIT_STACK] = STACK_TYPEDEF,
	[UNIT_PID] = "gpu_pid_t",	  [UNIT_TID] = "gpu_tid_t",
	[UNIT_STREAM] = "gpu_stream_t",	  [UNIT_SCRATCH] = "gpu_scratch_t",
};

const char *unit_noun(enum unit unit)
{
	static const char *const nouns[UNITS] = {
		[UNIT_KERNEL] = "kernel", [UNIT_SITE] = "site",	    [UNIT_RANGE] = "range",
		[UNIT_STACK] = "stack",	  [UNIT_SM] = "sm",	    [UNIT_PID] = "pid",
		[UNIT_TID] = "tid",	  [UNIT_STREAM] = "stream",
	};

	return nouns[unit];
}

enum unit field_unit(const struct shape *shape, const struct field *field)
{
	for (enum unit unit = UNIT_NONE + 1; unit < UNITS; unit++)
		if (field_has_typedef(shape, field, typedefs[unit]))
			return unit;
	return UNIT_NONE;
}

enum unit unit_of(const struct shape *shape, const char *name)
{
	struct field whole = { .type = shape->type }, field = whole;

	if (!shape->type || (name && !field_find(shape, &whole, name, &field)))
		return UNIT_NONE;
	return field_unit(shape, &field);
}

struct amount amount_text(double amount, enum unit unit)
{
	static const struct scale {
		double step;
		const char *suffixes[8];
	} scales[UNITS] = {
		[UNIT_NONE] = { 1024, { "", "K", "M", "G", "T", "P", "E" } },
		[UNIT_NS] = { 1000, { " ns", " us", " ms", " s" } },
		[UNIT_BYTES] = { 1024, { " B", " KiB", " MiB", " GiB", " TiB", " PiB", " EiB" } },
	};
	const struct scale *scale = &scales[scales[unit].step ? unit : UNIT_NONE];
	const char *const *suffix = scale->suffixes;
	struct amount result;

	for (; amount >= scale->step - 0.5 && suffix[1]; suffix++)
		amount /= scale->step;
	snprintf(result.text, sizeof(result.text), amount < 999.5 ? "%.3g%s" : "%.0f%s", amount,
		 *suffix);
	return result;
}

/* Returns NULL if @value is best left as it is. */
static json_object *with_unit(json_object *value, enum unit unit)
{
	if ((unit != UNIT_NS && unit != UNIT_BYTES) || !json_object_is_type(value, json_type_int))
		return NULL;
	return json_text(amount_text(json_object_get_double(value), unit).text);
}

json_object *value_with_units(const struct shape *shape, const void *data)
{
	json_object *value = value_to_json(shape, data);
	json_object *text = with_unit(value, unit_of(shape, NULL));

	if (text) {
		json_object_put(value);
		return text;
	}
	if (json_object_is_type(value, json_type_object)) {
		json_object_object_foreach(value, name, member) {
			text = with_unit(member, unit_of(shape, name));
			if (text)
				json_object_object_add(value, name, text);
		}
	}
	return value;
}
