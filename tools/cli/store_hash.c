// SPDX-License-Identifier: MIT
/*
 * Hash maps. One that probes only look up is the host's, and all contexts read it in place. Any other
 * is a map for each context, and they are joined by key when they are read.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "store.h"
#include "trampoline/hash.h"

struct found {
	unsigned int context;
	uint64_t *words; /* a copy of the slot's */
};

struct findings {
	const struct store *store;
	vec(struct found) all;
};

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

	return sizeof(*hash.header) + hash.slots * hash_slot_size(&hash);
}

static int hash_alloc(struct store *store, struct gpumap_buf **buf)
{
	return gpumap_buf_alloc(hash_size(store), &store->buf_opts, buf) ? store_fail(store) : 0;
}

static int hash_open(struct store *store)
{
	return store->def->in_device ? 0 : hash_alloc(store, &store->hash);
}

static void hash_close(struct store *store)
{
	vec_for_each(share, store->shares)
		gpumap_buf_free(share->hash);
	gpumap_buf_free(store->hash);
}

static int hash_attach(struct store *store, struct share *share, struct parts *parts)
{
	if (!store->hash && hash_alloc(store, &share->hash))
		return -1;
	parts_add(parts, store->hash ? store->hash : share->hash,
		  store_region(store, 0, hash_size(store)));
	return 0;
}

static bool hash_retire(struct store *store, struct share *share)
{
	(void)store;
	return !share->hash;
}

/* A copy made while kernels ran may have caught a slot between two keys. The tag tells. */
static void take(struct findings *findings, const struct hash *hash,
		 const struct gpumap_hash_slot *slot, unsigned int context)
{
	size_t size = hash_slot_size(hash) - sizeof(*slot);
	uint64_t tag = load_acquire(&slot->tag) & ~GPUMAP_HASH_TAKEN, *words;

	if (!(tag & GPUMAP_HASH_LIVE))
		return;
	words = memcpy(xcalloc(size, 1), slot->words, size);
	if (hash_tag(hash, key_at(findings->store, words)) == tag)
		*vec_push(findings->all) = (struct found){ context, words };
	else
		free(words);
}

/* Takes the entry of @key, or all if that is NULL. */
static void search(struct findings *findings, const struct gpumap_buf *buf, unsigned int context,
		   const void *key)
{
	struct hash hash = hash_in(findings->store, buf);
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

/* Do the contexts agree on all that they do not add to? */
static bool can_sum(const struct map_def *def, const struct found *first, size_t count)
{
	const char *value = (const char *)(first->words + hash_words(def->key_size));

	for (size_t i = 1; i < count; i++) {
		const char *other = (const char *)(first[i].words + hash_words(def->key_size));

		for (uint32_t at = 0; at < def->value_size; at++)
			if (!is_added(def, at) && value[at] != other[at])
				return false;
	}
	return def->access != GPUMAP_ACCESS_EXCLUSIVE;
}

static void add_values(const struct map_def *def, char *to, const char *from)
{
	uint32_t size = def->access == GPUMAP_ACCESS_ADD64 ? 8 : 4;

	for (uint32_t at = 0; at < def->value_size; at += size) {
		uint64_t sum = word_of(to + at, size, 0) + word_of(from + at, size, 0);

		if (is_added(def, at))
			memcpy(to + at, &sum, size);
	}
}

/* @count contexts have the key, or a running one was seen to have it twice. */
static void join(const struct map_def *def, struct found *first, size_t count, entry_fn fn,
		 void *arg)
{
	bool summed = first->context == first[count - 1].context || can_sum(def, first, count);
	uint32_t skip = hash_words(def->key_size);

	for (size_t i = 0; i < count; i++) {
		if (i && first[i].context == first[i - 1].context)
			continue;
		if (!summed)
			fn(arg, &(struct entry){ first[i].words, first[i].words + skip,
						 first[i].context });
		else if (i)
			add_values(def, (char *)(first->words + skip),
				   (char *)(first[i].words + skip));
	}
	if (summed)
		fn(arg, &(struct entry){ first->words, first->words + skip, -1 });
}

static void hash_each(struct store *store, const void *key, entry_fn fn, void *arg)
{
	struct findings findings = { .store = store };
	struct found *all;

	search(&findings, store->hash, 0, key);
	vec_for_each(share, store->shares)
		search(&findings, share->hash, share->context, key);
	all = findings.all.at;
	if (!all)
		return;
	qsort_r(all, findings.all.count, sizeof(*all), compare_found, (void *)store->def);
	for (size_t i = 0, next; i < findings.all.count; i = next) {
		for (next = i + 1;
		     next < findings.all.count && !compare_keys(&all[i], &all[next], store->def);)
			next++;
		join(store->def, &all[i], next - i, fn, arg);
	}
	vec_for_each(found, findings.all)
		free(found->words);
	free(all);
}

static int hash_write(struct store *store, const void *key, const void *value, const char *named,
		      uint64_t flags)
{
	struct hash hash = hash_in(store, store->hash);
	int err = store->hash ? hash_change(&hash, key_at(store, key), value, flags) : -EBUSY;

	(void)named;
	if (err)
		fail("%s", err == -EBUSY ? "probes change this hash, so the host may only read it" :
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
