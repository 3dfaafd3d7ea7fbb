// SPDX-License-Identifier: MIT
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "bundle.h"
#include "userlib/cuda/base.h"

#define ALIGNMENT 16
#define HEADER_SIZE offsetof(struct part, data)

static size_t padding(size_t size)
{
	return ALIGNMENT - size % ALIGNMENT;
}

int write_all(int fd, const void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t written =
			TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, size - done));

		if (written < 0)
			return gpumap_fail(errno, "%m");
		done += written;
	}
	return 0;
}

int memfd_of(const void *data, size_t size)
{
	int fd = memfd_create("gpumap", MFD_CLOEXEC);
	int err = fd < 0 ? gpumap_fail(errno, "%m") : write_all(fd, data, size);

	if (err && fd >= 0)
		close(fd);
	return err ?: fd;
}

int bundle_create(void)
{
	return memfd_of(NULL, 0);
}

static int add_pieces(int fd, struct part part, const struct iovec *pieces, size_t count)
{
	static const char zeroes[ALIGNMENT];
	int err;

	part.size = 0;
	for (size_t i = 0; i < count; i++)
		part.size += pieces[i].iov_len;
	err = write_all(fd, &part, HEADER_SIZE);
	for (size_t i = 0; i < count && !err; i++)
		err = write_all(fd, pieces[i].iov_base, pieces[i].iov_len);
	return err ? err : write_all(fd, zeroes, padding(part.size));
}

int bundle_add(int fd, struct part part)
{
	return add_pieces(fd, part, &(struct iovec){ (void *)part.data, part.size }, 1);
}

int bundle_add_text(int fd, enum part_kind kind, const char *text)
{
	return bundle_add(fd, (struct part){ kind, 0, strlen(text), text });
}

int bundle_add_kernel(int fd, enum part_kind kind, const struct kernel_cost *cost, const char *name,
		      const char *missed)
{
	struct iovec pieces[] = { { (void *)cost, sizeof(*cost) },
				  { (void *)name, strlen(name) + 1 },
				  { (void *)missed, strlen(missed) } };

	return add_pieces(fd, (struct part){ .kind = kind }, pieces, 3);
}

bool bundle_next(const void *bundle, size_t size, struct part *part)
{
	const char *start = bundle;
	size_t at = part->data ? part->data - start + part->size + padding(part->size) : 0;

	if (at + HEADER_SIZE > size)
		return false;
	memcpy(part, start + at, HEADER_SIZE);
	at += HEADER_SIZE;
	part->data = start + at;
	return part->size < size - at && !part->data[part->size];
}

bool names_have(const char *names, size_t size, const char *name)
{
	for (const char *at = names; at < names + size; at += strlen(at) + 1)
		if (!strcmp(at, name))
			return true;
	return false;
}

bool bundle_wants(const void *bundle, size_t size, const char *name)
{
	for (struct part part = { 0 }; bundle_next(bundle, size, &part);)
		if (part.kind == PART_WANTED)
			return names_have(part.data, part.size, name);
	return true;
}

const char *part_kernel(const struct part *part, struct kernel_cost *cost, const char **missed)
{
	const char *name = part->data + sizeof(*cost), *end;

	if ((part->kind != PART_KERNEL && part->kind != PART_LEFT_OUT) ||
	    part->size <= sizeof(*cost))
		return NULL;
	end = memchr(name, 0, part->size - sizeof(*cost));
	if (!end)
		return NULL;
	memcpy(cost, part->data, sizeof(*cost));
	if (missed)
		*missed = end + 1;
	return name;
}
