/* SPDX-License-Identifier: MIT */
/* Where a probe's map lives on the host, for all contexts. */
#ifndef RUNNER_STORE_H
#define RUNNER_STORE_H

#include <gpumap.h>

#include "ring.h"
#include "tools/wire/layout.h"
#include "tools/bpf/object.h"

/* A context's regions, and the buffers that they lie in. */
struct regions {
	struct layout layout;
	struct gpumap_buf *bufs[MAX_REGIONS];
};

void regions_add(struct regions *regions, struct gpumap_buf *buf, struct region region);

/* What one context works on. For a map that needs no copies, it is the map itself. */
struct copy {
	unsigned int context;
	union {
		struct gpumap_map *array;
		struct gpumap_buf *hash;
		struct ring_reader *ring;
	};
};

struct store {
	const struct store_ops *ops; /* NULL if the map is not supported */
	const struct map_def *def;
	unsigned int index;
	struct gpumap_buf_opts buf_opts;
	vec(struct copy) copies;

	struct gpumap_map *array;
	struct gpumap_buf *hash; /* if it is the host's */

	/* What contexts have left that cannot be added to the map's own values. Each kind has its form. */
	void *retired;
	size_t retired_count;
	/* Of a ring. The runner's caller sets the first two before any context comes. */
	event_fn on_event;
	void *event_arg;
	struct ring_counts counts; /* in contexts that have been retired */
	bool ends_are_late; /* as in struct launch_hold */
};

struct entry {
	const void *key;
	const void *value; /* one for each of the map's threads */
	int context; /* whose own value this is, or -1 if there is just one */
};

typedef void (*entry_fn)(void *arg, const struct entry *entry);

struct store_ops {
	int (*open)(struct store *store);
	void (*close)(struct store *store);
	int (*attach)(struct store *store, struct copy *copy, struct regions *regions);
	/* The copy's context has ended: keeps its results, and frees it. */
	void (*retire)(struct store *store, struct copy *copy);
	/* A ring has neither of these. The first gives the entries of @key, or all if that is NULL. */
	void (*each)(struct store *store, const void *key, entry_fn fn, void *arg);
	/* An update, or a delete if @value is NULL. @mask is NULL, or as for gpumap_map_update_masked(). */
	int (*write)(struct store *store, const void *key, const void *value, const char *mask,
		     uint64_t flags);
};

extern const struct store_ops array_store, hash_store, ring_store;

/* To be closed whatever the result. */
int store_open(struct store *store, const struct object *obj, unsigned int index,
	       enum gpumap_backing backing);
void store_close(struct store *store);
int store_attach(struct store *store, unsigned int context, struct regions *regions);
void store_retire(struct store *store, unsigned int context);

/* The region of @size bytes at @offset that holds the map's data. */
struct region store_region(const struct store *store, uint64_t offset, uint64_t size);

#endif
