// SPDX-License-Identifier: MIT
/* Thin wrappers of the device's calls. The suite tests the ABI itself, so it has no library. */
#include "guest.h"

#include <err.h>
#include <sys/socket.h>

int call(int fd, unsigned long request, void *args)
{
	int ret = ioctl(fd, request, args);

	return ret < 0 ? -errno : ret;
}

int buffer_open(void)
{
	int fd = open(GPUMAP_DEVICE, O_RDWR | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

int buffer_new_with(size_t size, uint64_t align, const char *label)
{
	struct gpumap_ioc_alloc alloc = { .size = size, .align = align };
	int fd = buffer_open(), ret;

	if (fd < 0)
		return fd;
	snprintf(alloc.label, sizeof(alloc.label), "%s", label);
	ret = call(fd, GPUMAP_IOC_ALLOC, &alloc);
	if (ret)
		close(fd);
	return ret ?: fd;
}

int buffer_new(size_t size)
{
	return buffer_new_with(size, 0, "");
}

int buffer_share(int fd, uint64_t flags)
{
	return call(fd, GPUMAP_IOC_SHARE, &(struct gpumap_ioc_share){ .flags = flags });
}

int buffer_export(int fd)
{
	return call(fd, GPUMAP_IOC_EXPORT, &(struct gpumap_ioc_export){ 0 });
}

/* Returns NULL on failure. */
void *buffer_map(int fd, size_t size)
{
	void *addr = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	return addr == MAP_FAILED ? NULL : addr;
}

/* Tries a mapping and keeps only the verdict. */
int map_error(int fd, size_t size, int prot, int flags, off_t offset)
{
	void *addr = mmap(NULL, size, prot, flags, fd, offset);

	return addr == MAP_FAILED ? -errno : munmap(addr, size);
}

/* The three queries end the test if they fail, since zeroes could pass for an answer. */
struct gpumap_ioc_query buffer_query(int fd)
{
	struct gpumap_ioc_query query;

	if (call(fd, GPUMAP_IOC_QUERY, &query))
		err(1, "GPUMAP_IOC_QUERY");
	return query;
}

/* The id in the answer is 0 if there is no such buffer. */
struct gpumap_ioc_next buffer_describe(uint64_t id)
{
	struct gpumap_ioc_next next = { .id = id - 1 };
	int fd = buffer_open();
	int ret = call(fd, GPUMAP_IOC_NEXT, &next);

	if (ret && ret != -ENOENT)
		err(1, "GPUMAP_IOC_NEXT");
	close(fd);
	return !ret && next.id == id ? next : (struct gpumap_ioc_next){ 0 };
}

struct gpumap_ioc_info pool_info(void)
{
	struct gpumap_ioc_info info;
	int fd = buffer_open();

	if (call(fd, GPUMAP_IOC_INFO, &info))
		err(1, "GPUMAP_IOC_INFO");
	close(fd);
	return info;
}

/* The module finds released pins by polling. The limit only keeps a failure from being a hang. */
bool pool_drains_to(uint64_t used)
{
	for (int i = 0; i < 2000; i++) {
		if (pool_info().pool_used == used)
			return true;
		usleep(10000);
	}
	return false;
}

union fd_message {
	struct cmsghdr header;
	char room[CMSG_SPACE(sizeof(int))];
};

int send_fd(int socket, int fd)
{
	union fd_message control = { .header = { .cmsg_len = CMSG_LEN(sizeof(fd)),
						 .cmsg_level = SOL_SOCKET,
						 .cmsg_type = SCM_RIGHTS } };
	struct msghdr message = { .msg_control = &control, .msg_controllen = sizeof(control) };

	memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
	return sendmsg(socket, &message, 0) < 0 ? -errno : 0;
}

int receive_fd(int socket)
{
	union fd_message control;
	struct msghdr message = { .msg_control = &control, .msg_controllen = sizeof(control) };
	int fd;

	if (recvmsg(socket, &message, MSG_CMSG_CLOEXEC) < 0)
		return -errno;
	if (!message.msg_controllen)
		return -ENOMSG;
	memcpy(&fd, CMSG_DATA(&control.header), sizeof(fd));
	return fd;
}
