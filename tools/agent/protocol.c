// SPDX-License-Identifier: MIT
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "protocol.h"
#include "userlib/internal.h"

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(MAX_REGIONS * sizeof(int))];
};

int message_send(int sock, const void *data, size_t size, const struct fds *fds)
{
	struct iovec part = { (void *)data, size };
	struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };
	union control control = { 0 };

	if (fds && fds->count) {
		message.msg_control = &control;
		message.msg_controllen = CMSG_SPACE(fds->count * sizeof(int));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		control.header.cmsg_len = CMSG_LEN(fds->count * sizeof(int));
		memcpy(CMSG_DATA(&control.header), fds->at, fds->count * sizeof(int));
	}
	return TEMP_FAILURE_RETRY(sendmsg(sock, &message, MSG_NOSIGNAL)) < 0 ? -errno : 0;
}

int message_receive(int sock, void *data, size_t size, struct fds *fds)
{
	union control control;
	struct iovec part = { data, size };
	struct msghdr message = { .msg_iov = &part,
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };
	ssize_t got = TEMP_FAILURE_RETRY(gpumap_recvmsg(sock, &message, MSG_CMSG_CLOEXEC));

	fds->count = 0;
	if (got < 0)
		return -errno;
	if (CMSG_FIRSTHDR(&message) && control.header.cmsg_type == SCM_RIGHTS) {
		fds->count = (control.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
		memcpy(fds->at, CMSG_DATA(&control.header), fds->count * sizeof(int));
	}
	if ((size_t)got == size && !(message.msg_flags & (MSG_TRUNC | MSG_CTRUNC)))
		return 0;
	fds_close(fds);
	return message.msg_flags & MSG_CTRUNC ? -EMFILE : -EPROTO;
}

void fds_close(struct fds *fds)
{
	while (fds->count)
		close(fds->at[--fds->count]);
}

int write_all(int fd, const void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t written =
			TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, size - done));

		if (written < 0)
			return -1;
		done += written;
	}
	return 0;
}

int memfd_of(const void *data, size_t size)
{
	int fd = memfd_create("gpumap", MFD_CLOEXEC);

	if (fd < 0 || !write_all(fd, data, size))
		return fd;
	close(fd);
	return -1;
}
