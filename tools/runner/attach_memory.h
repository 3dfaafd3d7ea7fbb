/* SPDX-License-Identifier: MIT */
/* Gives the patcher an object's memory probes, and names the sites that they go to. */
#ifndef RUNNER_ATTACH_MEMORY_H
#define RUNNER_ATTACH_MEMORY_H

#include "attach.h"
#include "tools/image/patch.h"

/* For the patching of one module, which @is_linked with others or not. */
struct memory_probes *memory_probes_open(struct attacher *attacher, bool is_linked);
void memory_probes_close(struct memory_probes *probes);
/* Adds the object's program @index to @insert->access, which is then to be freed. */
void memory_probes_choose(struct memory_probes *probes, size_t index, struct insert *insert);

/* Adds to @key what the code at an access depends on, and the code for any access does not show. */
void memory_probes_mix(const struct object *obj, struct cache_key *key);

/* Adds to a bundle the sites and the cells that code has been given since the last call. */
int memory_notes_save(struct attacher *attacher, int fd);
/* Takes them in from a cached @bundle. False if a key has another cell in this run than in its code. */
bool memory_notes_load(struct attacher *attacher, struct blob bundle);

#endif
