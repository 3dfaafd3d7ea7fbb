// SPDX-License-Identifier: MIT
/* Ring buffers and perf event arrays. Each context has a ring of its own. */
#include <stdlib.h>

#include "store.h"

static bool ring_retire(struct store *store, struct share *share)
{
	ring_stop(share->ring);
	store->delivered += share->ring->delivered;
	store->dropped += ring_dropped(share->ring);
	ring_close(share->ring);
	free(share->ring);
	return true;
}

static int ring_attach(struct store *store, struct share *share, struct parts *parts)
{
	struct ring_reader *ring = xcalloc(1, sizeof(*ring));

	if (ring_open(ring, store->def->slots, &store->buf_opts, store->on_event, store)) {
		ring_close(ring);
		free(ring);
		return fail("map `%s`: %s", store->def->name, failure());
	}
	share->ring = ring;
	parts_add(parts, ring->buf,
		  (struct region){ REGION_PINNED,
				   offsetof(struct gpumap_table, maps[store->index].data), 0, 0 });
	parts_add(parts, ring->state,
		  (struct region){ REGION_MIRRORED,
				   offsetof(struct gpumap_table, maps[store->index].state), 0,
				   sizeof(struct gpumap_ring_state) });
	return 0;
}

const struct store_ops ring_store = {
	.attach = ring_attach,
	.retire = ring_retire,
};
