// SPDX-License-Identifier: MIT
/* The list of what contexts own. */
#include <stdlib.h>
#include <string.h>

#include "standin.h"

#define MAX_ALLOCATION (1ULL << 32)

static struct standin_object *objects;

struct standin_object *standin_add(enum standin_kind kind, void *start, size_t size,
				   void (*release)(struct standin_object *object))
{
	struct standin_object *object = malloc(sizeof(*object));

	if (!object)
		abort();
	*object = (struct standin_object){
		.kind = kind,
		.context = standin_current(),
		.start = start,
		.size = size,
		.release = release,
		.next = objects,
	};
	objects = object;
	standin_state.objects++;
	return object;
}

static void free_memory(struct standin_object *object)
{
	free(object->start);
}

struct standin_object *standin_allocate(enum standin_kind kind, size_t size)
{
	void *start;

	if (size > MAX_ALLOCATION || posix_memalign(&start, 512, size))
		return NULL;
	/* The driver does not zero it either. */
	memset(start, 0xa5, size);
	return standin_add(kind, start, size, free_memory);
}

struct standin_object *standin_find(unsigned int kinds, const void *start, size_t size)
{
	for (struct standin_object *object = objects; object; object = object->next)
		if (object->kind & kinds &&
		    (uintptr_t)start < (uintptr_t)object->start + object->size &&
		    (uintptr_t)object->start < (uintptr_t)start + size)
			return object;
	return NULL;
}

static void unlink_and_release(struct standin_object **link)
{
	struct standin_object *object = *link;

	*link = object->next;
	standin_state.objects--;
	object->release(object);
	free(object);
}

void standin_drop(struct standin_object *object)
{
	struct standin_object **link = &objects;

	while (*link != object)
		link = &(*link)->next;
	unlink_and_release(link);
}

void standin_drop_all(const struct standin_context *context)
{
	for (struct standin_object **link = &objects; *link;) {
		if ((*link)->context == context)
			unlink_and_release(link);
		else
			link = &(*link)->next;
	}
}
