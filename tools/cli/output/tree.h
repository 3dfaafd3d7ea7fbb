/* SPDX-License-Identifier: MIT */
/* Maps whose keys have a stack: as a tree for people, and as folded stacks for flame graphs. */
#ifndef CLI_TREE_H
#define CLI_TREE_H

#include "tools/cli/session.h"

/* Has its key a stack, and its value a duration, a size or a plain number to weigh it by? */
bool is_tree(struct session *session, const struct store *store);
/* Returns the number of entries. */
size_t tree_print(struct session *session, struct store *store, FILE *out);

/* --folded. The first fails if no map is such. */
int folded_open(struct session *session, const char *path);
/* Once the run has finished. */
int folded_close(struct session *session);

#endif
