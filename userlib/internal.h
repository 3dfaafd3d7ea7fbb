/* SPDX-License-Identifier: MIT */
/* What the library's files share. */
#ifndef GPUMAP_INTERNAL_H
#define GPUMAP_INTERNAL_H

#include <pthread.h>
#include <stdbool.h>

#include <gpumap.h>

#include "driver.h"

struct gpumap_buf {
	void *ptr;
	size_t size;
	int fd;
	enum gpumap_backing backing;
	bool read_only;
	const char *fallback;

	pthread_mutex_t lock; /* guards the rest */
	bool registered;
	struct gpumap_context context; /* that holds the registration */
};

/* Sets the text of gpumap_last_error() and returns -@err. */
int gpumap_fail(int err, const char *fmt, ...) __attribute__((format(printf, 2, 3)));

/* Copies a caller's options, which may be shorter or longer than ours, or NULL. */
int gpumap_copy_opts(void *ours, size_t size, const void *theirs);

/* For messages: "64 MiB". The text lasts until the end of the enclosing block. */
const char *gpumap_size_text(char text[24], uint64_t bytes);
#define SIZE_TEXT(bytes) gpumap_size_text((char[24]){ 0 }, bytes)

/* The buffer's address as @side sees it. */
int gpumap_buf_address(struct gpumap_buf *buf, enum gpumap_side side, uint64_t *address);

#endif
