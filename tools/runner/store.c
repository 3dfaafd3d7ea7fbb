// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <string.h>

#include "store.h"

void regions_add(struct regions *regions, struct gpumap_buf *buf, struct region region)
{
	regions->bufs[regions->layout.count] = buf;
	regions->layout.regions[regions->layout.count++] = region;
}

static int name_in_error(const struct store *store, int err)
{
	return err ? gpumap_fail(-err, "map `%s`: %s", store->def->name, gpumap_last_error()) : 0;
}

static void discard_event(void *arg, const void *data, uint32_t size)
{
	(void)arg, (void)data, (void)size;
}

struct region store_region(const struct store *store, uint64_t offset, uint64_t size)
{
	/* Constants go there too, for a format is read a byte at a time. */
	bool in_device = store->def->in_device || store->def->read_only;

	return (struct region){ in_device ? REGION_MIRRORED : REGION_PINNED,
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
		.ends_are_late = object_has(obj, ATTACH_KERNEL),
		.on_event = discard_event,
		.buf_opts = { .sz = sizeof(store->buf_opts),
			      .label = def->name,
			      .backing = backing },
	};
	return store->ops && store->ops->open ? name_in_error(store, store->ops->open(store)) : 0;
}

void store_close(struct store *store)
{
	if (store->ops && store->ops->close)
		store->ops->close(store);
	free(store->copies.at);
	free(store->retired);
}

int store_attach(struct store *store, unsigned int context, struct regions *regions)
{
	struct copy copy = { .context = context };
	int err;

	if (!store->ops)
		return 0;
	err = store->ops->attach(store, &copy, regions);
	if (!err)
		*vec_push(store->copies) = copy;
	return name_in_error(store, err);
}

void store_retire(struct store *store, unsigned int context)
{
	for (size_t i = 0; i < store->copies.count; i++) {
		struct copy *copy = &store->copies.at[i];

		if (copy->context != context)
			continue;
		store->ops->retire(store, copy);
		memmove(copy, copy + 1, (--store->copies.count - i) * sizeof(*copy));
		return;
	}
}
