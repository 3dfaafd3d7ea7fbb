/* SPDX-License-Identifier: MIT */
/* What sharing by name needs from sharing over a socket. */
#ifndef GPUMAP_SHARE_H
#define GPUMAP_SHARE_H

#include "internal.h"

/* Copies and checks the options, and fills in the default timeout. */
int gpumap_share_read_opts(struct gpumap_share_opts *opts, const struct gpumap_share_opts *theirs,
			   uint32_t allowed_flags);
/* A new fd for the buffer with the access that @flags give, or a negative errno. */
int gpumap_share_fd(const struct gpumap_buf *buf, uint32_t flags);
int gpumap_share_send(int sock, int fd, uint32_t timeout_ms);

#endif
