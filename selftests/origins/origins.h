/* SPDX-License-Identifier: MIT */
#ifndef ORIGINS_H
#define ORIGINS_H

#include "selftests/attach/probing.h"

/* Of the numbers at @value in a map's entries whose text at @key has @part in it. */
static inline int64_t sum_where(const struct outcome *o, const char *map, const char *key,
				const char *part, const char *value)
{
	json_object *entries = entries_of(o, map);
	int64_t sum = 0;

	for (size_t i = 0; i < length_of(entries); i++)
		if (strstr(text_at(entries, "/%zu%s", i, key), part))
			sum += number_at(entries, "/%zu%s", i, value);
	return sum;
}

#define EXPECT_CALLS(o, call, times, all_bytes)                                              \
	do {                                                                                 \
		EXPECT_EQ(times,                                                             \
			  sum_where(&(o), "calls", "/key", "\"" call "\"", "/value/calls")); \
		EXPECT_EQ(all_bytes,                                                         \
			  sum_where(&(o), "calls", "/key", "\"" call "\"", "/value/bytes")); \
	} while (0)

#endif
