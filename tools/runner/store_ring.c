// SPDX-License-Identifier: MIT
/* Ring buffers and perf event arrays. Each context has a ring of its own. */
#include <stdlib.h>

#include "ring_launches.h"
#include "store.h"

static void ring_retire(struct store *store, struct copy *copy)
{
	ring_finish(copy->ring, &store->counts);
	ring_close(copy->ring);
	free(copy->ring);
}

static int ring_attach(struct store *store, struct copy *copy, struct regions *regions)
{
	struct ring_reader *ring = xcalloc(1, sizeof(*ring));
	int err = ring_open(ring, store->def->slots, store->def->whole_launches, &store->buf_opts,
			    store->on_event, store->event_arg);

	if (err) {
		ring_close(ring);
		free(ring);
		return err;
	}
	if (ring->hold)
		ring->hold->ends_are_late = store->ends_are_late;
	copy->ring = ring;
	regions_add(regions, ring->buf,
		    (struct region){ REGION_PINNED,
				     offsetof(struct gpumap_table, maps[store->index].data), 0,
				     0 });
	regions_add(regions, ring->state,
		    (struct region){ REGION_MIRRORED,
				     offsetof(struct gpumap_table, maps[store->index].state), 0,
				     sizeof(struct gpumap_ring_state) });
	return 0;
}

const struct store_ops ring_store = {
	.attach = ring_attach,
	.retire = ring_retire,
};
