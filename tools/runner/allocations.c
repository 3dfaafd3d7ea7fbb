// SPDX-License-Identifier: MIT
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "allocations.h"
#include "tools/util.h"

/* Another thread may be given an address again before its free is in the journal. So each has a queue. */
struct allocation {
	uint64_t address;
	bool is_pinned;
	vec(uint64_t) sizes;
};

static int compare(const void *left, const void *right)
{
	const struct allocation *a = left, *b = right;

	return (a->address > b->address) - (a->address < b->address) ?: a->is_pinned - b->is_pinned;
}

static void free_item(void *item)
{
	free(((struct allocation *)item)->sizes.at);
	free(item);
}

uint64_t allocations_follow(void **known, const struct host_call *call)
{
	bool allocates = call->call == GPU_ALLOC || call->call == GPU_ALLOC_PINNED;
	struct allocation wanted = { .address = call->address,
				     .is_pinned = call->call >= GPU_ALLOC_PINNED };
	struct allocation **found, *item;
	uint64_t bytes;

	if (!allocates && call->call != GPU_FREE && call->call != GPU_FREE_PINNED)
		return call->bytes;
	found = tfind(&wanted, known, compare);
	if (!found && !allocates)
		return 0;
	item = found ? *found : xcalloc(1, sizeof(*item));
	if (!found) {
		*item = wanted;
		must(tsearch(item, known, compare));
	}
	if (allocates)
		return *vec_push(item->sizes) = call->bytes;
	bytes = *item->sizes.at;
	memmove(item->sizes.at, item->sizes.at + 1, --item->sizes.count * sizeof(bytes));
	if (!item->sizes.count) {
		tdelete(item, known, compare);
		free_item(item);
	}
	return bytes;
}

void allocations_free(void *known)
{
	tdestroy(known, free_item);
}
