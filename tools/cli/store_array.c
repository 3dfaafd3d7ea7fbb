// SPDX-License-Identifier: MIT
/* Arrays and sections of globals, which are the library's maps. */
#include <stdlib.h>
#include <string.h>

#include "store.h"
#include "userlib/internal.h"

static int array_open(struct store *store)
{
	const struct map_def *def = store->def;
	struct gpumap_map_opts opts = { .sz = sizeof(opts),
					.buf = &store->buf_opts,
					.threads = def->threads,
					.access = def->access,
					.shards = def->shards };
	uint32_t key = 0;

	if (gpumap_map_create(array_type(def), def->key_size, def->value_size, def->max_entries,
			      &opts, &store->array) ||
	    (def->initial && gpumap_map_update(store->array, &key, def->initial, GPUMAP_ANY)))
		return store_fail(store);
	return 0;
}

static void array_close(struct store *store)
{
	gpumap_map_free(store->array);
}

static int array_attach(struct store *store, struct share *share, struct parts *parts)
{
	uint64_t size = array_size(store->def);

	if (gpumap_map_attach(store->array, &share->array))
		return store_fail(store);
	size += (store->def->shards - 1) * GPUMAP_SHARD_STRIDE(size);
	parts_add(parts, gpumap_map_buf(share->array),
		  store_region(store, gpumap_map_info(share->array)->values_offset, size));
	return 0;
}

/* Values that cannot be added up are kept, to be shown for each context. */
static bool array_retire(struct store *store, struct share *share)
{
	return store->def->access != GPUMAP_ACCESS_EXCLUSIVE &&
	       !gpumap_map_detach(store->array, share->array);
}

static void array_each(struct store *store, const void *only, entry_fn fn, void *arg)
{
	void *value = xcalloc(store->def->threads, store->def->value_size);
	uint32_t key = 0;

	if (only)
		memcpy(&key, only, sizeof(key));
	for (; key < store->def->max_entries; key++) {
		if (!gpumap_map_lookup(store->array, &key, value)) {
			fn(arg, &(struct entry){ &key, value, -1 });
		} else {
			vec_for_each(share, store->shares)
				if (!gpumap_map_lookup(share->array, &key, value))
					fn(arg, &(struct entry){ &key, value, share->context });
		}
		if (only)
			break;
	}
	free(value);
}

static int array_write(struct store *store, const void *key, const void *value, const char *named,
		       uint64_t flags)
{
	int err = value ? gpumap_map_update_named(store->array, key, value, named, flags) :
			  gpumap_map_delete(store->array, key);

	if (err)
		fail("%s", gpumap_last_error());
	return err;
}

const struct store_ops array_store = {
	.open = array_open,
	.close = array_close,
	.attach = array_attach,
	.retire = array_retire,
	.each = array_each,
	.write = array_write,
};
