// SPDX-License-Identifier: MIT
/*
 * Hash maps. One that probes only look up is the host's, and all contexts read it in place. Any other
 * is a map for each context, and they are joined by key when they are read.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "store.h"
#include "tools/bpf/cells.h"
#include "trampoline/hash.h"
#include "userlib/cuda/copies.h"

/* A copy of one context's slot. */
struct found {
	uint64_t context;
	uint64_t words[]; /* the key, then the value */
};

struct findings {
	const struct store *store;
	size_t stride; /* the size of each */
	char *all;
	size_t count;
};

static struct found *found_at(const struct findings *findings, size_t index)
{
	return (struct found *)(findings->all + index * findings->stride);
}

static struct found *add_found(struct findings *findings, uint64_t context, const uint64_t *words)
{
	struct found *found;

	findings->all = xgrow(findings->all, findings->count, findings->stride);
	found = found_at(findings, findings->count++);
	found->context = context;
	memcpy(found->words, words, findings->stride - sizeof(*found));
	return found;
}

static char *value_at(const struct findings *findings, size_t index)
{
	return (char *)(found_at(findings, index)->words +
			hash_words(findings->store->def->key_size));
}

static struct hash hash_in(const struct store *store, const struct gpumap_buf *buf)
{
	const struct map_def *def = store->def;

	return (struct hash){ buf ? gpumap_buf_ptr(buf) : NULL,
			      def->key_size,
			      def->value_size,
			      def->max_entries,
			      def->slots,
			      true };
}

static struct hash_key key_at(const struct store *store, const void *bytes)
{
	return (struct hash_key){ word_of(bytes, store->def->key_size, 0), bytes };
}

static uint64_t hash_size(const struct store *store)
{
	struct hash hash = hash_in(store, NULL);

	if (store->def->cells)
		return store->def->cells->end;
	return sizeof(*hash.header) + hash.slots * hash_slot_size(&hash);
}

static int hash_alloc(struct store *store, struct gpumap_buf **buf)
{
	return gpumap_buf_alloc(hash_size(store), &store->buf_opts, buf);
}

static int hash_open(struct store *store)
{
	return store->def->in_device ? 0 : hash_alloc(store, &store->hash);
}

static void hash_close(struct store *store)
{
	gpumap_buf_free(store->hash);
}

static int hash_attach(struct store *store, struct copy *copy, struct regions *regions)
{
	int err = store->hash ? 0 : hash_alloc(store, &copy->hash);

	if (err)
		return err;
	regions_add(regions, store->hash ? store->hash : copy->hash,
		    store_region(store, 0, hash_size(store)));
	return 0;
}

/* A copy made while kernels ran may have caught a slot between two keys. The tag tells. */
static void take(struct findings *findings, const struct hash *hash,
		 const struct gpumap_hash_slot *slot, unsigned int context)
{
	uint64_t tag = load_acquire(&slot->tag) & ~GPUMAP_HASH_TAKEN;
	struct found *found;

	if (!(tag & GPUMAP_HASH_LIVE))
		return;
	found = add_found(findings, context, slot->words);
	findings->count -= hash_tag(hash, key_at(findings->store, found->words)) != tag;
}

/* Adds the sum of @count values, @stride apart, to @total. */
static void add_values(const struct map_def *def, char *total, const char *values, size_t count,
		       size_t stride)
{
	uint32_t size = def->access == GPUMAP_ACCESS_ADD64 ? 8 : 4;

	for (uint32_t at = 0; at < def->value_size; at += size) {
		uint64_t sum = gpumap_sum_copies(total + at, size, 1, 0) +
			       gpumap_sum_copies(values + at, size, count, stride);

		memcpy(total + at, &sum, size);
	}
}

/* The cells of @key, or of all keys, each with what the slots from the finding @first on have of it. */
static void search_cells(struct findings *findings, size_t first, const char *base,
			 unsigned int context, const void *key)
{
	const struct map_def *def = findings->store->def;
	const struct cells *cells = def->cells;
	uint64_t *words = xcalloc(findings->stride, 1); /* a key, and a value of zeroes */
	bool *joined = xcalloc(cells->count, sizeof(*joined));

	for (size_t i = first; i < findings->count; i++) {
		int cell = cells_find(cells, found_at(findings, i)->words);

		if (cell < 0)
			continue;
		add_values(def, value_at(findings, i), base + cell_value(cells, cell, 0),
			   cells->shards, cells->stride);
		joined[cell] = true;
	}
	for (uint32_t cell = 0; cell < cells->count; cell++) {
		if (!cells->keys[cell] || joined[cell] ||
		    (key && memcmp(key, cells->keys[cell], def->key_size) != 0))
			continue;
		add_found(findings, context, memcpy(words, cells->keys[cell], def->key_size));
		add_values(def, value_at(findings, findings->count - 1),
			   base + cell_value(cells, cell, 0), cells->shards, cells->stride);
		findings->count -= !base[cell_mark(cells, cell)] &&
				   !memcmp(value_at(findings, findings->count - 1),
					   words + hash_words(def->key_size), def->value_size);
	}
	free(joined);
	free(words);
}

/* Takes the entry of @key, or all if that is NULL. */
static void search(struct findings *findings, const struct gpumap_buf *buf, unsigned int context,
		   const void *key)
{
	struct hash hash = hash_in(findings->store, buf);
	size_t first = findings->count;
	const uint64_t *value;

	if (!buf)
		return;
	for (uint32_t i = 0; !key && i < hash.slots; i++)
		take(findings, &hash, hash_slot(&hash, i), context);
	value = key ? hash_lookup(&hash, key_at(findings->store, key)) : NULL;
	if (value)
		take(findings, &hash,
		     (const struct gpumap_hash_slot *)(value - hash_words(hash.key_size)) - 1,
		     context);
	if (findings->store->def->cells)
		search_cells(findings, first, (const char *)hash.header, context, key);
}

static int compare_keys(const struct found *a, const struct found *b, const struct map_def *def)
{
	for (uint32_t i = 0; i < hash_words(def->key_size); i++)
		if (a->words[i] != b->words[i])
			return a->words[i] < b->words[i] ? -1 : 1;
	return 0;
}

static int compare_found(const void *a, const void *b, void *def)
{
	int order = compare_keys(a, b, def);

	return order ? order :
		       (int)((const struct found *)a)->context -
			       (int)((const struct found *)b)->context;
}

static bool is_added(const struct map_def *def, uint32_t offset)
{
	return def->adds_anywhere || (offset / 4 < 64 && def->added >> offset / 4 & 1);
}

/* Sorts by key and context. A running context may have been seen to have a key twice: one goes. */
static void sort_findings(struct findings *findings)
{
	void *def = (void *)findings->store->def;
	size_t kept = 1;

	qsort_r(findings->all, findings->count, findings->stride, compare_found, def);
	for (size_t i = 1; i < findings->count; i++)
		if (compare_found(found_at(findings, i), found_at(findings, kept - 1), def))
			memmove(found_at(findings, kept++), found_at(findings, i),
				findings->stride);
	findings->count = kept;
}

/* Do the contexts agree on all that they do not add to? */
static bool can_sum(const struct findings *findings, size_t first, size_t count)
{
	const struct map_def *def = findings->store->def;

	for (size_t i = first + 1; i < first + count; i++)
		for (uint32_t at = 0; at < def->value_size; at++)
			if (!is_added(def, at) &&
			    value_at(findings, first)[at] != value_at(findings, i)[at])
				return false;
	return def->access != GPUMAP_ACCESS_EXCLUSIVE;
}

/* Gives the key that @count contexts have: once if their values can be summed, or else for each. */
static void join(const struct findings *findings, size_t first, size_t count, entry_fn fn,
		 void *arg)
{
	const struct map_def *def = findings->store->def;
	uint32_t size = def->access == GPUMAP_ACCESS_ADD64 ? 8 : 4;
	const void *key = found_at(findings, first)->words;
	char *value = value_at(findings, first);

	if (count > 1 && !can_sum(findings, first, count)) {
		for (size_t i = first; i < first + count; i++)
			fn(arg, &(struct entry){ key, value_at(findings, i),
						 (int)found_at(findings, i)->context });
		return;
	}
	for (uint32_t at = 0; count > 1 && at < def->value_size; at += size) {
		uint64_t sum = gpumap_sum_copies(value + at, size, count, findings->stride);

		if (is_added(def, at))
			memcpy(value + at, &sum, size);
	}
	fn(arg, &(struct entry){ key, value, -1 });
}

static struct findings no_findings(const struct store *store)
{
	size_t words =
		(size_t)hash_words(store->def->key_size) + hash_words(store->def->value_size);

	return (struct findings){ store, offsetof(struct found, words[words]), NULL, 0 };
}

static void join_all(struct findings *findings, entry_fn fn, void *arg)
{
	const struct map_def *def = findings->store->def;

	if (findings->count)
		sort_findings(findings);
	for (size_t i = 0, next; i < findings->count; i = next) {
		for (next = i + 1;
		     next < findings->count &&
		     !compare_keys(found_at(findings, i), found_at(findings, next), def);)
			next++;
		join(findings, i, next - i, fn, arg);
	}
}

/* As search(), for the contexts that have been retired. */
static void search_retired(struct findings *findings, const void *key)
{
	const struct store *store = findings->store;

	for (size_t i = 0; i < store->retired_count; i++) {
		const struct found *found =
			(struct found *)((char *)store->retired + i * findings->stride);

		if (!key || !memcmp(found->words, key, store->def->key_size))
			add_found(findings, found->context, found->words);
	}
}

static void hash_each(struct store *store, const void *key, entry_fn fn, void *arg)
{
	struct findings findings = no_findings(store);

	search_retired(&findings, key);
	search(&findings, store->hash, 0, key);
	vec_for_each(copy, store->copies)
		search(&findings, copy->hash, copy->context, key);
	join_all(&findings, fn, arg);
	free(findings.all);
}

/* Moves a sum, which is in the first of its key's findings, down to follow those kept so far. */
static void keep_sum(void *arg, const struct entry *entry)
{
	struct findings *kept = arg;

	memmove(found_at(kept, kept->count++), (const char *)entry->key - sizeof(struct found),
		kept->stride);
}

static void hash_retire(struct store *store, struct copy *copy)
{
	const struct map_def *def = store->def;
	struct findings findings = no_findings(store), kept;

	findings.all = store->retired;
	findings.count = store->retired_count;
	search(&findings, copy->hash, copy->context, NULL);
	gpumap_buf_free(copy->hash);
	kept = findings;
	/* If probes only add, no later context can disagree, so one sum for each key is enough. */
	if (def->access != GPUMAP_ACCESS_EXCLUSIVE && !(def->uses & USE_WRITE) &&
	    !def->inserts_data && !def->sources) {
		kept.count = 0;
		join_all(&findings, keep_sum, &kept);
	}
	store->retired = kept.all;
	store->retired_count = kept.count;
}

static int hash_write(struct store *store, const void *key, const void *value, const char *mask,
		      uint64_t flags)
{
	struct hash hash = hash_in(store, store->hash);
	int err = store->hash ? hash_change(&hash, key_at(store, key), value, flags) : -EBUSY;

	(void)mask;
	if (err)
		gpumap_fail(-err, "%s",
			    err == -EBUSY ?
				    "probes change this hash, so the host may only read it" :
			    err == -ENOENT ? "there is no such key" :
			    err == -EEXIST ? "the key is there already" :
			    err == -E2BIG  ? "the map is full" :
					     "unknown update flags");
	return err;
}

const struct store_ops hash_store = {
	.open = hash_open,
	.close = hash_close,
	.attach = hash_attach,
	.retire = hash_retire,
	.each = hash_each,
	.write = hash_write,
};
