// SPDX-License-Identifier: MIT
/* Passes a buffer over a Unix socket. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <gpumap/ioctl.h>

#include "share.h"

#define MESSAGE_MAGIC 0x46554247 /* "GBUF" */
#define MESSAGE_VERSION 1
#define DEFAULT_TIMEOUT_MS 5000

/* What travels with the fd. */
struct message {
	uint32_t magic;
	uint32_t version;
};

union control {
	struct cmsghdr align;
	char bytes[CMSG_SPACE(sizeof(int)) + CMSG_SPACE(sizeof(struct ucred))];
};

int gpumap_share_read_opts(struct gpumap_share_opts *opts, const struct gpumap_share_opts *theirs,
			   uint32_t allowed_flags)
{
	int err = gpumap_copy_opts(opts, sizeof(*opts), theirs);

	if (err)
		return err;
	if (opts->flags & ~allowed_flags)
		return gpumap_fail(EINVAL, "flags %#x do not apply to this call", opts->flags);
	if (opts->mode & ~0777ULL)
		return gpumap_fail(EINVAL, "%#llo is no file mode", (unsigned long long)opts->mode);
	if (!opts->timeout_ms)
		opts->timeout_ms = DEFAULT_TIMEOUT_MS;
	return 0;
}

int gpumap_share_fd(const struct gpumap_buf *buf, uint32_t flags)
{
	struct gpumap_ioc_share request = { .flags = GPUMAP_SHARE_READ_ONLY };
	char path[32];
	int fd;

	if (buf->fd < 0)
		return gpumap_fail(EINVAL, "a wrapped mapping has no fd to share");
	snprintf(path, sizeof(path), "/proc/self/fd/%d", buf->fd);
	if (!(flags & GPUMAP_SEND_READ_ONLY))
		fd = fcntl(buf->fd, F_DUPFD_CLOEXEC, 0);
	else if (buf->backing == GPUMAP_BACKING_POOL)
		fd = ioctl(buf->fd, GPUMAP_IOC_SHARE, &request);
	else
		fd = open(path, O_RDONLY | O_CLOEXEC);
	return fd < 0 ? gpumap_fail(errno, "cannot make an fd to share: %m") : fd;
}

/* Returns false with errno set, to ETIMEDOUT once @deadline has passed. */
static bool wait_to_retry(int sock, short events, uint64_t deadline)
{
	struct pollfd poller = { .fd = sock, .events = events };
	uint64_t now, left_ms;

	if (errno != EAGAIN && errno != EINTR)
		return false;
	now = gpumap_clock_ns();
	if (now >= deadline) {
		errno = ETIMEDOUT;
		return false;
	}
	left_ms = (deadline - now) / 1000000 + 1;
	return poll(&poller, 1, left_ms < INT32_MAX ? (int)left_ms : INT32_MAX) >= 0 ||
	       errno == EINTR;
}

int gpumap_share_send(int sock, int fd, uint32_t timeout_ms)
{
	uint64_t deadline = gpumap_clock_ns() + timeout_ms * 1000000ULL;
	struct message message = { MESSAGE_MAGIC, MESSAGE_VERSION };
	union control control = { .bytes = { 0 } };
	struct msghdr header = {
		.msg_iov = &(struct iovec){ &message, sizeof(message) },
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = CMSG_SPACE(sizeof(fd)),
	};

	control.align.cmsg_level = SOL_SOCKET;
	control.align.cmsg_type = SCM_RIGHTS;
	control.align.cmsg_len = CMSG_LEN(sizeof(fd));
	memcpy(CMSG_DATA(&control.align), &fd, sizeof(fd));
	while (sendmsg(sock, &header, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
		if (!wait_to_retry(sock, POLLOUT, deadline))
			return gpumap_fail(errno, "cannot send a buffer: %m");
	return 0;
}

int gpumap_buf_send(int sock, const struct gpumap_buf *buf,
		    const struct gpumap_share_opts *user_opts)
{
	struct gpumap_share_opts opts;
	int fd, err;

	err = gpumap_share_read_opts(&opts, user_opts, GPUMAP_SEND_READ_ONLY);
	if (err)
		return err;
	fd = gpumap_share_fd(buf, opts.flags);
	if (fd < 0)
		return fd;
	err = gpumap_share_send(sock, fd, opts.timeout_ms);
	close(fd);
	return err;
}

/* Returns the first fd of a message, or -1, and closes any others. */
static int take_fd(struct msghdr *header)
{
	int first = -1;

	for (struct cmsghdr *c = CMSG_FIRSTHDR(header); c; c = CMSG_NXTHDR(header, c)) {
		if (c->cmsg_level != SOL_SOCKET || c->cmsg_type != SCM_RIGHTS)
			continue;
		for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= c->cmsg_len; at += sizeof(int)) {
			int fd;

			memcpy(&fd, CMSG_DATA(c) + at, sizeof(fd));
			if (first < 0)
				first = fd;
			else
				close(fd);
		}
	}
	return first;
}

int gpumap_buf_recv(int sock, const struct gpumap_share_opts *user_opts, struct gpumap_buf **buf)
{
	struct gpumap_share_opts opts;
	struct message message = { 0 };
	union control control;
	struct msghdr header = {
		.msg_iov = &(struct iovec){ &message, sizeof(message) },
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	uint64_t deadline;
	ssize_t got;
	int fd, err;

	err = gpumap_share_read_opts(&opts, user_opts, 0);
	if (err)
		return err;
	deadline = gpumap_clock_ns() + opts.timeout_ms * 1000000ULL;
	while ((got = gpumap_recvmsg(sock, &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC)) < 0)
		if (!wait_to_retry(sock, POLLIN, deadline))
			return gpumap_fail(errno, "cannot receive a buffer: %m");

	fd = take_fd(&header);
	if (!got)
		err = gpumap_fail(ECONNRESET, "the peer closed the socket and sent no buffer");
	else if (got != sizeof(message) || message.magic != MESSAGE_MAGIC)
		err = gpumap_fail(EPROTO, "what came over the socket is no gpumap buffer");
	else if (message.version != MESSAGE_VERSION)
		err = gpumap_fail(EPROTO, "the peer sends version %u, and this library reads %u",
				  message.version, MESSAGE_VERSION);
	else if (fd < 0)
		err = gpumap_fail(header.msg_flags & MSG_CTRUNC ? EMFILE : EPROTO,
				  "the buffer's fd did not arrive: are too many files open?");
	else
		err = gpumap_buf_import(fd, buf);
	if (fd >= 0)
		close(fd);
	return err;
}
