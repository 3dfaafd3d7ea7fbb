// SPDX-License-Identifier: MIT
/* The agent has this file too, so it allocates nothing. */
#include <string.h>

#include "fatbin.h"

/* Does a GPU of @sm run this entry? 0 is a GPU that runs anything. */
static bool suits(const struct fatbin_entry *entry, unsigned int sm)
{
	if (!sm)
		return true;
	if (entry->flags & FATBIN_ONE_GPU)
		return entry->sm == sm;
	if (entry->flags & FATBIN_ONE_FAMILY || entry->kind == FATBIN_CUBIN)
		return entry->sm <= sm && entry->sm / 10 == sm / 10;
	return entry->sm <= sm;
}

static uint64_t rank(const struct fatbin_entry *entry)
{
	return 4ULL * entry->sm + 2ULL * !!(entry->flags & FATBIN_ONE_GPU) +
	       !!(entry->flags & FATBIN_ONE_FAMILY);
}

static void consider(struct fatbin_item *best, const struct fatbin_item *next)
{
	if (!best->start || rank(&next->entry) >= rank(&best->entry))
		*best = *next;
}

const char *fatbin_choose(const char *body, size_t size, unsigned int sm,
			  struct fatbin_choice *choice)
{
	*choice = (struct fatbin_choice){ 0 };
	while (size) {
		struct fatbin_item next = { .start = body };
		const struct fatbin_entry *entry = &next.entry;

		if (size < sizeof(*entry))
			return "a fatbin is cut short";
		memcpy(&next.entry, body, sizeof(*entry));
		if (entry->header_size < sizeof(*entry) || entry->header_size > size ||
		    entry->payload_size > size - entry->header_size)
			return "a fatbin's entry does not fit in it";
		body += entry->header_size + entry->payload_size;
		size -= entry->header_size + entry->payload_size;

		choice->has_ptx |= entry->kind == FATBIN_PTX;
		if (entry->kind == FATBIN_CUBIN)
			consider(&choice->any_cubin, &next);
		if (entry->kind == FATBIN_CUBIN && suits(entry, sm))
			consider(&choice->cubin, &next);
		if (entry->kind == FATBIN_CUBIN &&
		    (sm ? suits(entry, sm) : entry->sm <= LAST_SASS_SM))
			consider(&choice->to_splice, &next);
		if (entry->kind == FATBIN_PTX && suits(entry, sm))
			consider(&choice->ptx, &next);
	}
	return NULL;
}
