/* SPDX-License-Identifier: MIT */
/*
 * A hash map that a GPU's threads share, with Linux's semantics.
 *
 *  1. A key lies at most `reach` slots after its home, and never moves. So a lookup takes no lock,
 *     and a write through its result lands.
 *  2. A key is added or removed only under its home's lock, so it is never there twice.
 *  3. A delete frees the slot outright and draws the reach in. Nothing is left to wear the map out.
 *  4. There are at least twice as many slots as entries, and an entry is counted before it takes one.
 *
 * As in Linux's preallocated maps, a pointer kept across its key's deletion stays inside the map,
 * but may come to be another key's. Unlike there, an update is in place, so a reader can see part of it.
 */
#ifndef GPUMAP_HASH_H
#define GPUMAP_HASH_H

#include <gpumap/array.h>
#include <gpumap/probe_layout.h>

#include "atomic.h"

#define HASH_ENOENT 2
#define HASH_EBUSY 16

#define HASH_WAIT_NS 2000000000ULL
#define HASH_WAIT_POLLS 4096
#define HASH_REPLACE_POLLS 32

struct hash {
	struct gpumap_hash_header *header;
	uint32_t key_size;
	uint32_t value_size;
	uint32_t max_entries;
	uint32_t slots;
	bool deletes; /* without any, a key's value can be replaced with no lock */
};

/* A key of one word need never be in memory, and takes no loop, which ptxas would not fold away. */
struct hash_key {
	uint64_t first;
	const void *bytes;
};

GPUMAP_FN uint32_t hash_words(uint32_t size)
{
	return (size + 7) / 8;
}

GPUMAP_FN uint64_t hash_slot_size(const struct hash *hash)
{
	return sizeof(struct gpumap_hash_slot) +
	       8ULL * (hash_words(hash->key_size) + hash_words(hash->value_size));
}

GPUMAP_FN struct gpumap_hash_slot *hash_slot(const struct hash *hash, uint32_t index)
{
	return (void *)((char *)(hash->header + 1) +
			(index & (hash->slots - 1)) * hash_slot_size(hash));
}

GPUMAP_FN void *hash_value(const struct hash *hash, struct gpumap_hash_slot *slot)
{
	return slot->words + hash_words(hash->key_size);
}

/*
 * A slot's tag while it has @key. A key of 4 bytes or fewer is in it whole. The last step multiplies
 * by the golden ratio, which gives consecutive keys homes of their own.
 */
GPUMAP_FN uint64_t hash_tag(const struct hash *hash, struct hash_key key)
{
	uint64_t mix = key.first * 0x9e3779b97f4a7c15;

	if (hash->key_size <= 4)
		return (uint64_t)((uint32_t)key.first * 0x9e3779b1) << 32 | GPUMAP_HASH_LIVE;
	for (uint32_t i = 1; i < hash_words(hash->key_size); i++) {
		mix = (mix ^ mix >> 32) * 0xd6e8feb86659fd93;
		mix = (mix ^ word_of(key.bytes, hash->key_size, i)) * 0x9e3779b97f4a7c15;
	}
	return (mix & ~GPUMAP_HASH_TAKEN) | GPUMAP_HASH_LIVE;
}

GPUMAP_FN uint32_t hash_home(const struct hash *hash, uint64_t tag)
{
	return (tag >> 32) * hash->slots >> 32;
}

GPUMAP_FN bool hash_holds(const struct hash *hash, const struct gpumap_hash_slot *slot,
			  uint64_t tag, struct hash_key key)
{
	if ((load_acquire(&slot->tag) & ~GPUMAP_HASH_TAKEN) != tag)
		return false;
	if (hash->key_size > 4 && gpumap_load(&slot->words[0]) != key.first)
		return false;
	for (uint32_t i = 1; i < hash_words(hash->key_size); i++)
		if (gpumap_load(&slot->words[i]) != word_of(key.bytes, hash->key_size, i))
			return false;
	return true;
}

/* How far from its home the key is, or -1. */
GPUMAP_FN int32_t hash_find(const struct hash *hash, uint64_t tag, struct hash_key key)
{
	const struct gpumap_hash_slot *home = hash_slot(hash, hash_home(hash, tag));
	uint32_t reach;

	if (hash_holds(hash, home, tag, key))
		return 0;
	reach = gpumap_load(&home->home) / GPUMAP_HASH_REACH;
	for (uint32_t distance = 1; distance <= reach; distance++)
		if (hash_holds(hash, hash_slot(hash, hash_home(hash, tag) + distance), tag, key))
			return distance;
	return -1;
}

GPUMAP_FN void *hash_lookup(const struct hash *hash, struct hash_key key)
{
	uint64_t tag = hash_tag(hash, key);
	int32_t distance = hash_find(hash, tag, key);

	return distance < 0 ? (void *)0 :
			      hash_value(hash, hash_slot(hash, hash_home(hash, tag) + distance));
}

/*
 * The same, for a map that never loses a key, and a caller that only adds to the value. A slot then
 * keeps its first key, so an old copy of it can only miss. And adds are made in the cache that all
 * SMs share, which had the value before it had the tag. A long key of 0 looks like one not yet written.
 */
GPUMAP_FN void *hash_lookup_to_add(const struct hash *hash, struct hash_key key)
{
	uint64_t tag = hash_tag(hash, key);
	struct gpumap_hash_slot *home = hash_slot(hash, hash_home(hash, tag));
	bool is_home = hash->key_size <= 8 && load_nearby(&home->tag) == tag;

	if (hash->key_size > 4 && hash->key_size <= 8)
		is_home &= (load_nearby(&home->words[0]) == key.first) & (key.first != 0);
	return is_home ? hash_value(hash, home) : hash_lookup(hash, key);
}

/* With the home locked. Returns the slot's distance, or a negative errno. */
GPUMAP_FN int32_t hash_take_slot(const struct hash *hash, uint32_t home)
{
	uint64_t *count = &hash->header->count;
	int32_t err = -GPUMAP_E2BIG;

	if (gpumap_load(count) >= hash->max_entries)
		return err;
	if (own_fetch_add(count, 1) < hash->max_entries) {
		for (uint32_t distance = 0; distance < hash->slots; distance++) {
			uint64_t *tag = &hash_slot(hash, home + distance)->tag;

			if (!gpumap_load(tag) && own_swap_acquire(tag, 0, GPUMAP_HASH_TAKEN))
				return distance;
		}
		err = -HASH_EBUSY;
	}
	own_fetch_add(count, -1);
	return err;
}

/* These two have the home locked, and keep its @reach up to date. */
GPUMAP_FN int hash_insert(const struct hash *hash, uint64_t tag, struct hash_key key,
			  const void *value, uint32_t *reach)
{
	int32_t distance = hash_take_slot(hash, hash_home(hash, tag));
	struct gpumap_hash_slot *slot = hash_slot(hash, hash_home(hash, tag) + distance);

	if (distance < 0)
		return distance;
	if ((uint32_t)distance > *reach) {
		*reach = distance;
		gpumap_store(&hash_slot(hash, hash_home(hash, tag))->home,
			     (uint64_t)*reach * GPUMAP_HASH_REACH | GPUMAP_HASH_LOCKED);
	}
	gpumap_store(&slot->words[0], key.first);
	for (uint32_t i = 1; i < hash_words(hash->key_size); i++)
		gpumap_store(&slot->words[i], word_of(key.bytes, hash->key_size, i));
	gpumap_array_copy(hash_value(hash, slot), value, hash->value_size);
	own_store_release(&slot->tag, tag);
	return 0;
}

GPUMAP_FN void hash_remove(const struct hash *hash, uint32_t home, uint32_t distance,
			   uint32_t *reach)
{
	own_store_release(&hash_slot(hash, home + distance)->tag, 0);
	own_fetch_add(&hash->header->count, -1);
	for (; *reach; --*reach) {
		uint64_t tag = gpumap_load(&hash_slot(hash, home + *reach)->tag);

		if (tag & GPUMAP_HASH_LIVE && hash_home(hash, tag) == home)
			break;
	}
}

/*
 * Of two updates at once, one must win whole. The one that finds the other under way counts as the
 * earlier, so it writes nothing, and only gives the other a moment to finish.
 */
GPUMAP_FN void hash_replace(const struct hash *hash, struct gpumap_hash_slot *slot, uint64_t tag,
			    const void *value)
{
	if (hash->value_size == 4 || hash->value_size == 8) {
		gpumap_array_copy(hash_value(hash, slot), value, hash->value_size);
	} else if (gpumap_load(&slot->tag) == tag &&
		   own_swap_acquire(&slot->tag, tag, tag | GPUMAP_HASH_TAKEN)) {
		gpumap_array_copy(hash_value(hash, slot), value, hash->value_size);
		own_store_release(&slot->tag, tag);
	} else {
		for (uint32_t polls = 0;
		     polls < HASH_REPLACE_POLLS && load_acquire(&slot->tag) != tag; polls++)
			gpumap_sleep(256);
	}
}

/* Does what needs no lock, or all if there is a @reach. Returns 1 if the lock is needed. */
GPUMAP_FN int hash_try(const struct hash *hash, uint64_t tag, struct hash_key key,
		       const void *value, uint64_t flags, uint32_t *reach)
{
	int32_t distance = hash_find(hash, tag, key);

	if (distance < 0 && (!value || flags == GPUMAP_EXIST))
		return -HASH_ENOENT;
	if (distance >= 0 && value && flags == GPUMAP_NOEXIST)
		return -GPUMAP_EEXIST;
	if (!reach && (distance < 0 || !value || hash->deletes))
		return 1;
	if (distance < 0)
		return hash_insert(hash, tag, key, value, reach);
	if (value)
		hash_replace(hash, hash_slot(hash, hash_home(hash, tag) + distance), tag, value);
	else
		hash_remove(hash, hash_home(hash, tag), distance, reach);
	return 0;
}

/* An update, or a delete if @value is NULL. Beside Linux's errors, -EBUSY for a lock never had. */
GPUMAP_FN int hash_change(const struct hash *hash, struct hash_key key, const void *value,
			  uint64_t flags)
{
	uint64_t tag = hash_tag(hash, key), start = 0;
	uint64_t *home = &hash_slot(hash, hash_home(hash, tag))->home;

	if (flags > GPUMAP_EXIST)
		return -GPUMAP_EINVAL;
	for (uint32_t polls = 0;; polls++) {
		int result = hash_try(hash, tag, key, value, flags, (void *)0);
		uint64_t word;

		if (result <= 0)
			return result;
		word = gpumap_load(home);
		if (!(word & GPUMAP_HASH_LOCKED) &&
		    own_swap_acquire(home, word, word | GPUMAP_HASH_LOCKED)) {
			uint32_t reach = word / GPUMAP_HASH_REACH;

			result = hash_try(hash, tag, key, value, flags, &reach);
			own_store_release(home, (uint64_t)reach * GPUMAP_HASH_REACH);
			return result;
		}
		if (!polls)
			start = gpumap_now();
		else if (polls > HASH_WAIT_POLLS && gpumap_now() - start > HASH_WAIT_NS)
			return -HASH_EBUSY;
		gpumap_sleep(polls < 10 ? 64 << polls : 65536);
	}
}

#endif
