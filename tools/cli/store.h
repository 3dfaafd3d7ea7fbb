/* SPDX-License-Identifier: MIT */
/* Where a probe's map lives on the host, for all contexts. Calls return 0, or -1 after fail(). */
#ifndef CLI_STORE_H
#define CLI_STORE_H

#include <gpumap.h>

#include "ring.h"
#include "tools/agent/protocol.h"
#include "tools/bpf/object.h"

/* A context's regions, and the buffers that they lie in. */
struct parts {
	struct layout layout;
	struct gpumap_buf *bufs[MAX_REGIONS];
};

void parts_add(struct parts *parts, struct gpumap_buf *buf, struct region region);

/* What one context works on. */
struct share {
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
	vec(struct share) shares;

	struct gpumap_map *array;
	struct gpumap_buf *hash; /* if it is the host's */

	/* Of a ring. The owner sets the first two before any context comes; the function gets the store. */
	event_fn on_event;
	void *owner;
	uint64_t delivered, dropped; /* in contexts that have been retired */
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
	int (*attach)(struct store *store, struct share *share, struct parts *parts);
	/* The share's process has ended. Returns true if nothing is left in it. */
	bool (*retire)(struct store *store, struct share *share);
	/* A ring has neither of these. The first gives the entries of @key, or all if that is NULL. */
	void (*each)(struct store *store, const void *key, entry_fn fn, void *arg);
	/*
	 * An update, or a delete if @value is NULL. @named, if given, is true for each byte that is meant
	 * to change. Returns 0, or a negative errno after fail().
	 */
	int (*write)(struct store *store, const void *key, const void *value, const char *named,
		     uint64_t flags);
};

extern const struct store_ops array_store, hash_store, ring_store;

/* To be closed whatever the result. */
int store_open(struct store *store, const struct object *obj, unsigned int index,
	       enum gpumap_backing backing);
void store_close(struct store *store);
int store_attach(struct store *store, unsigned int context, struct parts *parts);
void store_retire(struct store *store, unsigned int context);

/* For the kinds of store: fail() with the library's last error. */
int store_fail(const struct store *store);
/* The region of @size bytes at @offset that holds the map's data. */
struct region store_region(const struct store *store, uint64_t offset, uint64_t size);

#endif
