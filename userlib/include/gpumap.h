/* SPDX-License-Identifier: MIT */
/*
 * libgpumap: memory that the CPU and an NVIDIA GPU share, and maps and a mailbox in it.
 *
 * A call that can fail returns 0 or a negative errno, and leaves a sentence for
 * gpumap_last_error(). The library never prints or exits, and leaves the caller's current CUDA
 * context as it found it. All calls are thread-safe, but an object must not be in use while it is
 * freed. Calls that free accept NULL.
 *
 * An options struct starts with its own size, so that it can grow. NULL and zero mean the default:
 *
 *	struct gpumap_buf_opts opts = { .sz = sizeof(opts), .label = "frames" };
 */
#ifndef GPUMAP_H
#define GPUMAP_H

#include <stddef.h>
#include <stdint.h>

#include <gpumap/map_layout.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GPUMAP_API __attribute__((visibility("default")))

struct gpumap_buf;
struct gpumap_map;
struct gpumap_mailbox;
struct gpumap_client;
struct gpumap_caller;

/* Why this thread's last failed call failed, and what to do about it. */
GPUMAP_API const char *gpumap_last_error(void);

/* Buffers */

enum gpumap_backing {
	GPUMAP_BACKING_AUTO, /* the pool if /dev/gpumap opens, else memfd */
	GPUMAP_BACKING_POOL, /* gpumap.ko: physically contiguous, set aside early */
	GPUMAP_BACKING_MEMFD, /* ordinary shared memory */
	GPUMAP_BACKING_FOREIGN, /* the caller's own mapping */
};

struct gpumap_buf_opts {
	size_t sz;
	const char *label; /* shown in listings; cut at 31 bytes */
	uint64_t align; /* physical alignment, a power of two; above a page it needs the pool */
	uint32_t backing; /* enum gpumap_backing; GPUMAP_BACKING_POOL requires the module */
	uint32_t flags; /* must be 0 */
};

/*
 * Allocates and maps a zeroed buffer. A pool that is there but cannot serve the request is an
 * error, never a fallback: -ENOSPC if it is full, -ERANGE if no free run is that long, -EDQUOT if
 * the user is over quota.
 */
GPUMAP_API int gpumap_buf_alloc(size_t size, const struct gpumap_buf_opts *opts,
				struct gpumap_buf **buf);

/* Maps the buffer behind another's gpumap_buf_fd(). @fd stays the caller's. Needs no device node. */
GPUMAP_API int gpumap_buf_import(int fd, struct gpumap_buf **buf);

/* Makes a buffer of a page-aligned mapping, which stays the caller's and must outlive it. */
GPUMAP_API int gpumap_buf_wrap(void *ptr, size_t size, struct gpumap_buf **buf);

/* Unregisters and unmaps. If the GPU may still reach the buffer, it fails and leaves it whole. */
GPUMAP_API int gpumap_buf_free(struct gpumap_buf *buf);

GPUMAP_API void *gpumap_buf_ptr(const struct gpumap_buf *buf);
/* The size asked for, rounded up to whole pages. */
GPUMAP_API size_t gpumap_buf_size(const struct gpumap_buf *buf);
/* The handle to pass to another process. It is close-on-exec and stays the buffer's. -1 if none. */
GPUMAP_API int gpumap_buf_fd(const struct gpumap_buf *buf);
GPUMAP_API enum gpumap_backing gpumap_buf_backing(const struct gpumap_buf *buf);
/* Why GPUMAP_BACKING_AUTO fell back to memfd for this buffer, or NULL if it did not. */
GPUMAP_API const char *gpumap_buf_fallback(const struct gpumap_buf *buf);

/*
 * Pins the buffer for the GPU, in the current CUDA context or, if there is none, in device 0's
 * primary one. Does nothing if it is registered already. -ENODEV: there is no driver or no GPU.
 */
GPUMAP_API int gpumap_buf_register(struct gpumap_buf *buf);
/* Waits for the work of the context that registered the buffer, then unpins it. */
GPUMAP_API int gpumap_buf_unregister(struct gpumap_buf *buf);
/* The address for the current context's kernels. It need not be the host's. Registers first. */
GPUMAP_API int gpumap_buf_device_ptr(struct gpumap_buf *buf, void **ptr);

/* Which side a map or a mailbox is used from. */
enum gpumap_side {
	GPUMAP_SIDE_GPU, /* kernels of the current CUDA context */
	GPUMAP_SIDE_CPU, /* the same code, compiled for the host */
};

/* Maps */

struct gpumap_map_opts {
	size_t sz;
	const struct gpumap_buf_opts *buf;
	uint32_t threads; /* of a per-thread map; 1024 by default */
	uint32_t access; /* enum gpumap_map_access: what kernels will do to the values */
};

/* An array's keys are uint32_t, from 0 to @max_entries - 1. Its values start as zero. */
GPUMAP_API int gpumap_map_create(enum gpumap_map_type type, uint32_t key_size, uint32_t value_size,
				 uint32_t max_entries, const struct gpumap_map_opts *opts,
				 struct gpumap_map **map);

/*
 * Opens the map behind another's gpumap_buf_fd(gpumap_map_buf()). @fd stays the caller's. Copies
 * are known only to the handle that attached them.
 */
GPUMAP_API int gpumap_map_import(int fd, struct gpumap_map **map);

/* Frees the map and its copies. Fails as gpumap_buf_free() does. */
GPUMAP_API int gpumap_map_free(struct gpumap_map *map);

GPUMAP_API const struct gpumap_map_header *gpumap_map_info(const struct gpumap_map *map);
GPUMAP_API struct gpumap_buf *gpumap_map_buf(const struct gpumap_map *map);

/*
 * @value holds one value for each thread of the map, in order.
 *
 * Lookup gives -ENOENT for a key out of range. It adds up the copies of an add-only map. It reads
 * an exclusive map's copy, and gives -ENOTUNIQ if there are several: look up in each.
 *
 * Update gives -E2BIG for a key out of range, and -EEXIST for GPUMAP_NOEXIST. It loses no add of a
 * running kernel to an add-only map, and gives -EBUSY while an exclusive map is attached.
 */
GPUMAP_API int gpumap_map_lookup(struct gpumap_map *map, const void *key, void *value);
GPUMAP_API int gpumap_map_update(struct gpumap_map *map, const void *key, const void *value,
				 uint64_t flags);

/* The same for one thread's value. A thread out of range fails as a key does. */
GPUMAP_API int gpumap_map_lookup_thread(struct gpumap_map *map, const void *key, uint32_t thread,
					void *value);
GPUMAP_API int gpumap_map_update_thread(struct gpumap_map *map, const void *key, uint32_t thread,
					const void *value, uint64_t flags);

/* As in Linux, an array's keys always exist, and deleting one gives -EINVAL. */
GPUMAP_API int gpumap_map_delete(struct gpumap_map *map, const void *key);

/* The key after @key, or the first if @key is NULL or not in the map. -ENOENT after the last. */
GPUMAP_API int gpumap_map_next_key(struct gpumap_map *map, const void *key, void *next_key);

/*
 * Gives one more context the map to work on. For plain access that is @map itself; otherwise it is
 * a copy, which belongs to @map and which the host may read but not update.
 */
GPUMAP_API int gpumap_map_attach(struct gpumap_map *map, struct gpumap_map **copy);
/* Once that context's kernels have ended: moves what they wrote into @map, and frees the copy. */
GPUMAP_API int gpumap_map_detach(struct gpumap_map *map, struct gpumap_map *copy);

/* Describes what gpumap_map_attach() gave, for the functions of <gpumap/array.h>. */
GPUMAP_API int gpumap_map_array(struct gpumap_map *copy, enum gpumap_side side,
				struct gpumap_array *array);

/* The mailbox */

/* Calls that lanes of one warp made together. Those of lane i start at [i * their count]. */
struct gpumap_calls {
	uint32_t op;
	uint32_t count; /* of calls, 1 to 32 */
	uint32_t request_count; /* values in each request */
	uint32_t reply_count; /* values in each reply */
	const uint64_t *requests;
	uint64_t *replies; /* zeroed */
};

/*
 * Its result is what gpumap_call() returns to each of the callers. It must not call CUDA, whose
 * locks may be held by a thread that waits for the calling kernel, nor the mailbox's own functions.
 */
typedef int (*gpumap_handler_fn)(void *arg, const struct gpumap_calls *calls);

struct gpumap_mailbox_opts {
	size_t sz;
	const struct gpumap_buf_opts *buf;
	uint32_t ports; /* warps that can call at once; about 8 KiB each, 64 by default */
	uint32_t flags; /* must be 0 */
};

/* Counts are of single threads' calls. */
struct gpumap_mailbox_stats {
	size_t sz;
	uint64_t served;
	uint64_t timeouts;
	uint64_t refused; /* no handler, or a broken packet */
};

#define GPUMAP_MAX_OPS 256

/* A mailbox serves one client. Make one for each context. */
GPUMAP_API int gpumap_mailbox_create(const struct gpumap_mailbox_opts *opts,
				     struct gpumap_mailbox **mailbox);
/* Stops the server and frees the mailbox. Fails as gpumap_buf_free() does. */
GPUMAP_API int gpumap_mailbox_free(struct gpumap_mailbox *mailbox);
GPUMAP_API struct gpumap_buf *gpumap_mailbox_buf(const struct gpumap_mailbox *mailbox);

/* Sets the handler of @op, which is below GPUMAP_MAX_OPS. NULL removes it. */
GPUMAP_API int gpumap_mailbox_handle(struct gpumap_mailbox *mailbox, uint32_t op,
				     gpumap_handler_fn fn, void *arg);

/* Serves in a thread of its own, which spins while calls come and sleeps when they stop. */
GPUMAP_API int gpumap_mailbox_start(struct gpumap_mailbox *mailbox);
GPUMAP_API void gpumap_mailbox_stop(struct gpumap_mailbox *mailbox);
/* Or serve from your own loop: one pass over the ports. Returns the number of packets answered. */
GPUMAP_API int gpumap_mailbox_poll(struct gpumap_mailbox *mailbox);

GPUMAP_API int gpumap_mailbox_get_stats(struct gpumap_mailbox *mailbox,
					struct gpumap_mailbox_stats *stats);

struct gpumap_client_opts {
	size_t sz;
	uint32_t side; /* enum gpumap_side */
	uint32_t timeout_ms; /* for a reply; 2000 by default */
};

/*
 * Connects to the mailbox in @buf: the server's own buffer, or an import of it in another process.
 * @buf must outlive the client. -EBUSY: the mailbox has a client.
 */
GPUMAP_API int gpumap_client_open(struct gpumap_buf *buf, const struct gpumap_client_opts *opts,
				  struct gpumap_client **client);
/* Waits for the context's work, then disconnects. */
GPUMAP_API int gpumap_client_close(struct gpumap_client *client);
/* The first argument of gpumap_call() in <gpumap/call.h>. An address on the client's side. */
GPUMAP_API struct gpumap_caller *gpumap_client_caller(const struct gpumap_client *client);

#ifdef __cplusplus
}
#endif

#endif
