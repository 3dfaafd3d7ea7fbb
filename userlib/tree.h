/* SPDX-License-Identifier: MIT */
/* Address ranges that do not overlap, in an AVL tree. The caller owns the nodes and the locking. */
#ifndef GPUMAP_TREE_H
#define GPUMAP_TREE_H

#include <stddef.h>
#include <stdint.h>

struct gpumap_range {
	uintptr_t start;
	size_t size;
	struct gpumap_range *child[2];
	int height;
};

void gpumap_tree_insert(struct gpumap_range **root, struct gpumap_range *range);
/* @range must be in the tree. */
void gpumap_tree_remove(struct gpumap_range **root, struct gpumap_range *range);

/* A range that overlaps the given one, or NULL. */
static inline struct gpumap_range *gpumap_tree_find(struct gpumap_range *node, uintptr_t start,
						    size_t size)
{
	while (node && start - node->start >= node->size && node->start - start >= size)
		node = node->child[start > node->start];
	return node;
}

#endif
