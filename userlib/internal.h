/* SPDX-License-Identifier: MIT */
/* What the library's files share. */
#ifndef GPUMAP_INTERNAL_H
#define GPUMAP_INTERNAL_H

#include <pthread.h>
#include <stdbool.h>
#include <sys/socket.h>

#include <gpumap.h>

#include "books.h"
#include "driver.h"
#include "list.h"
#include "registry.h"
#include "tree.h"

/* A link in the destructor chain. */
struct gpumap_resource {
	struct gpumap_link link;
	/* Frees the object, which takes it off the chain, or fails and leaves it whole. */
	int (*close)(struct gpumap_resource *resource);
	/* What is to be done at exit, or NULL. Other threads run on, so it must free nothing. */
	void (*at_exit)(struct gpumap_resource *resource);
	unsigned int generation;
};

/* How many forks lie between this process and the one that loaded the library. */
extern __attribute__((visibility("hidden"))) unsigned int gpumap_generation;

void gpumap_resource_add(struct gpumap_resource *resource,
			 int (*close)(struct gpumap_resource *resource),
			 void (*at_exit)(struct gpumap_resource *resource));
/* Also for an object that another takes over, as a map does its buffer. Harmless the second time. */
void gpumap_resource_remove(struct gpumap_resource *resource);
/* Fails with -EPERM if the resource, a @what, came through fork(). */
int gpumap_resource_check(const struct gpumap_resource *resource, const char *what);

static inline bool gpumap_inherited(const struct gpumap_resource *resource)
{
	return resource->generation != gpumap_generation;
}

/* A buffer or a piece of device memory, as gpumap_query() finds it. */
struct gpumap_region {
	struct gpumap_range range;
	struct gpumap_buf *buf; /* NULL for device memory */
	int device; /* of device memory */
};

int gpumap_region_add(struct gpumap_region *region);
void gpumap_region_remove(struct gpumap_region *region);
/* The caller holds the books' lock. */
struct gpumap_region *gpumap_region_find(const void *ptr);

struct gpumap_buf {
	void *ptr;
	size_t size;
	int fd;
	enum gpumap_backing backing;
	bool read_only;
	bool in_arena; /* under the books' lock */
	const char *fallback;
	struct gpumap_resource resource;
	struct gpumap_region region;

	/* Under the registry's lock. A registered buffer whose context died has no home for now. */
	bool registered;
	struct gpumap_holding pin;
};

/* Sets the text of gpumap_last_error() and returns -@err. */
int gpumap_fail(int err, const char *fmt, ...) __attribute__((format(printf, 2, 3)));

/* Copies a caller's options, which may be shorter or longer than ours, or NULL. */
int gpumap_copy_opts(void *ours, size_t size, const void *theirs);
/* The reverse, for a result. What only a longer struct has is zeroed. */
int gpumap_copy_out(void *theirs, const void *ours, size_t size);

/* For messages: "64 MiB". The text lasts until the end of the enclosing block. */
const char *gpumap_size_text(char text[24], uint64_t bytes);
#define SIZE_TEXT(bytes) gpumap_size_text((char[24]){ 0 }, bytes)

/* Linux can report a packet socket's end just before its last message, so this looks twice. */
ssize_t gpumap_recvmsg(int sock, struct msghdr *header, int flags);

uint64_t gpumap_clock_ns(void);
/* Starts a thread that takes none of the program's signals. Returns 0 or a negative errno. */
int gpumap_thread_start(pthread_t *thread, const char *name, void *(*fn)(void *), void *arg);

/* Copies and checks a buffer's options. */
int gpumap_buf_read_opts(struct gpumap_buf_opts *ours, const struct gpumap_buf_opts *theirs);
/* The buffer's address as @side sees it. */
int gpumap_buf_address(struct gpumap_buf *buf, enum gpumap_side side, uint64_t *address);
/* The same for the GPU, but it registers no new buffer: for one, @device is -1 and @address 0. */
int gpumap_buf_locate(struct gpumap_buf *buf, uint64_t *address, int *device);

/* gpumap_buf_unregister() without the wait, for a buffer that no kernel can be using. */
int gpumap_buf_unregister_idle(struct gpumap_buf *buf);
/* For a new arena whose user waits for the GPU before each free: trimming then need not. */
void gpumap_arena_skip_waits(struct gpumap_arena *arena);

/* gpumap_map_update(), but only of the words that have a true byte in @named, unless that is NULL. */
int gpumap_map_update_named(struct gpumap_map *map, const void *key, const void *value,
			    const char *named, uint64_t flags);

int gpumap_device_alloc(size_t size, void **ptr);
/* Returns -ENOENT, and sets no text, if @ptr does not start a piece of device memory. */
int gpumap_device_free(void *ptr);

#endif
