// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <string.h>

#include "store.h"

void parts_add(struct parts *parts, struct gpumap_buf *buf, struct region region)
{
	parts->bufs[parts->layout.count] = buf;
	parts->layout.regions[parts->layout.count++] = region;
}

int store_fail(const struct store *store)
{
	return fail("map `%s`: %s", store->def->name, gpumap_last_error());
}

struct region store_region(const struct store *store, uint64_t offset, uint64_t size)
{
	return (struct region){ store->def->in_device ? REGION_MIRRORED : REGION_PINNED,
				offsetof(struct gpumap_table, maps[store->index].data), offset,
				size };
}

int store_open(struct store *store, const struct object *obj, unsigned int index,
	       enum gpumap_backing backing)
{
	static const struct store_ops *const ops[] = { [STORAGE_ARRAY] = &array_store,
						       [STORAGE_HASH] = &hash_store,
						       [STORAGE_RING] = &ring_store };
	const struct map_def *def = &obj->maps.at[index];

	*store = (struct store){
		.ops = ops[def->storage],
		.def = def,
		.index = index,
		.buf_opts = { .sz = sizeof(store->buf_opts),
			      .label = def->name,
			      .backing = backing },
	};
	return store->ops && store->ops->open ? store->ops->open(store) : 0;
}

void store_close(struct store *store)
{
	if (store->ops && store->ops->close)
		store->ops->close(store);
	free(store->shares.at);
}

int store_attach(struct store *store, unsigned int context, struct parts *parts)
{
	struct share share = { .context = context };

	if (!store->ops)
		return 0;
	if (store->ops->attach(store, &share, parts))
		return -1;
	*vec_push(store->shares) = share;
	return 0;
}

void store_retire(struct store *store, unsigned int context)
{
	for (size_t i = 0; i < store->shares.count; i++) {
		struct share *share = &store->shares.at[i];

		if (share->context == context && store->ops->retire(store, share))
			memmove(share, share + 1, (--store->shares.count - i) * sizeof(*share));
	}
}
