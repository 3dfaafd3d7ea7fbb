// SPDX-License-Identifier: MIT
/* The AVL tree's balancing. */
#include "tree.h"

/* A tree this high has more nodes than there are addresses. */
#define MAX_HEIGHT 96

static int height(const struct gpumap_range *node)
{
	return node ? node->height : 0;
}

static void measure(struct gpumap_range *node)
{
	int left = height(node->child[0]), right = height(node->child[1]);

	node->height = 1 + (left > right ? left : right);
}

/* Lifts the child on @side into its parent's place. */
static void rotate(struct gpumap_range **link, int side)
{
	struct gpumap_range *parent = *link, *child = parent->child[side];

	parent->child[side] = child->child[!side];
	child->child[!side] = parent;
	measure(parent);
	measure(child);
	*link = child;
}

static void rebalance(struct gpumap_range **path[], int depth)
{
	while (depth--) {
		struct gpumap_range *node = *path[depth];
		int side = height(node->child[1]) > height(node->child[0]);
		struct gpumap_range *tall = node->child[side];

		if (!tall || tall->height - height(node->child[!side]) < 2) {
			measure(node);
			continue;
		}
		if (tall->child[!side] && tall->child[!side]->height > height(tall->child[side]))
			rotate(&node->child[side], !side);
		rotate(path[depth], side);
	}
}

void gpumap_tree_insert(struct gpumap_range **root, struct gpumap_range *range)
{
	struct gpumap_range **path[MAX_HEIGHT], **link = root;
	int depth = 0;

	for (; *link; link = &(*link)->child[range->start > (*link)->start])
		path[depth++] = link;
	range->child[0] = NULL;
	range->child[1] = NULL;
	range->height = 1;
	*link = range;
	rebalance(path, depth);
}

void gpumap_tree_remove(struct gpumap_range **root, struct gpumap_range *range)
{
	struct gpumap_range **path[MAX_HEIGHT], **place = root, **link, *next;
	int depth = 0, below;

	for (; *place != range; place = &(*place)->child[range->start > (*place)->start])
		path[depth++] = place;
	if (!range->child[1]) {
		*place = range->child[0];
		rebalance(path, depth);
		return;
	}

	/* The next range in order takes its place. */
	path[depth++] = place;
	below = depth;
	for (link = &range->child[1]; (*link)->child[0]; link = &(*link)->child[0])
		path[depth++] = link;
	next = *link;
	*link = next->child[1];
	next->child[0] = range->child[0];
	next->child[1] = range->child[1];
	*place = next;
	path[below] = &next->child[1];
	rebalance(path, depth);
}
