/* SPDX-License-Identifier: MIT */
/* Circular lists whose links lie in their members. The head is a link too. */
#ifndef GPUMAP_LIST_H
#define GPUMAP_LIST_H

#include <stdbool.h>
#include <stddef.h>

#define GPUMAP_OWNER(ptr, type, member) ((type *)((char *)(ptr)-offsetof(type, member)))

struct gpumap_link {
	struct gpumap_link *next;
	struct gpumap_link *prev;
};

static inline void gpumap_list_init(struct gpumap_link *link)
{
	link->next = link;
	link->prev = link;
}

static inline bool gpumap_list_empty(const struct gpumap_link *head)
{
	return head->next == head;
}

/* At the front, if @after is the head. */
static inline void gpumap_list_add(struct gpumap_link *after, struct gpumap_link *link)
{
	link->next = after->next;
	link->prev = after;
	after->next->prev = link;
	after->next = link;
}

/* Harmless the second time. */
static inline void gpumap_list_remove(struct gpumap_link *link)
{
	link->prev->next = link->next;
	link->next->prev = link->prev;
	gpumap_list_init(link);
}

#endif
