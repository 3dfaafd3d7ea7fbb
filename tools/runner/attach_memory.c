// SPDX-License-Identifier: MIT
#define XXH_INLINE_ALL
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "attach_memory.h"
#include "tools/bpf/cells.h"
#include "tools/bpf/emit.h"
#include "tools/image/context.h"

/*
 * Of a module's code in line, which the driver compiles at a few seconds a megabyte. Past the first
 * limit, further kernels call a function at each access. Past the second, so does the rest of a kernel.
 */
#define INLINE_BYTES (12 << 20)
#define MOST_INLINE_BYTES (24 << 20)

struct memory_probes {
	struct attacher *attacher;
	struct access_probe *all; /* one for each program */
	size_t inlined; /* bytes */
	const struct ptx_function *kernel; /* of the last site */
	uint64_t version; /* a hash of its text */
	size_t limit; /* for it, on @inlined */
};

/* The data of a PART_SITE, before its text. */
struct site_note {
	uint64_t id, kernel, version;
};

/* And of a PART_CELL, before its key. */
struct cell_note {
	uint32_t map, cell;
};

static void add_note(struct attacher *attacher, enum part_kind kind, struct blob head,
		     struct blob rest)
{
	char *data = xcalloc(head.size + rest.size, 1);

	memcpy(mempcpy(data, head.data, head.size), rest.data, rest.size);
	*vec_push(attacher->kernels.notes) = (struct part){ kind, 0, head.size + rest.size, data };
}

static int place(void *attacher, unsigned int map, const void *key)
{
	struct cells *cells = ((struct attacher *)attacher)->obj->maps.at[map].cells;
	int cell = cells_place(cells, key);
	struct cell_note note = { map, cell };

	if (cell >= 0)
		add_note(attacher, PART_CELL, (struct blob){ &note, sizeof(note) },
			 (struct blob){ (void *)key, cells->key_size });
	return cell;
}

/* It depends on nothing but the kernel's own text, so patched text is the same from run to run. */
static gpu_site_t name_site(struct memory_probes *probes, const struct access_site *site)
{
	struct attacher *attacher = probes->attacher;
	const struct kernel *kernel = kernels_add(&attacher->kernels, site->kernel->name);
	char *text = site->file ?
			     xasprintf("%s:%lu", site->file, site->line) :
			     xasprintf("%.*s, access %u: %s", (int)strcspn(kernel->function, "<"),
				       kernel->function, site->number, site->opcode);
	struct site_note note = { .kernel = kernel->id, .version = probes->version };

	note.id = XXH3_64bits_withSeed(text, strlen(text), note.version);
	kernels_add_site(&attacher->kernels, note.kernel, note.version, note.id, text);
	add_note(attacher, PART_SITE, (struct blob){ &note, sizeof(note) },
		 (struct blob){ text, strlen(text) });
	free(text);
	return note.id;
}

/* All is given but the address, the value, what the thread keeps, and what varies at this site. */
static void choose_givens(struct givens *givens)
{
	memset(&givens->mask.queued_ns, 0xff,
	       sizeof(givens->mask) - offsetof(struct gpu_ctx, queued_ns));
	givens->mask.kernel = UINT64_MAX;
	givens->mask.address = 0;
	givens->mask.width = givens->ctx.width ? UINT32_MAX : 0;
	givens->mask.space = givens->ctx.space ? UINT16_MAX : 0;
	memset(givens->mask.value, 0, givens->ctx.value_size);
}

static void enter_kernel(struct memory_probes *probes, const struct ptx_function *kernel)
{
	probes->kernel = kernel;
	probes->version = XXH3_64bits(kernel->start, kernel->end - kernel->start);
	probes->limit = probes->inlined < INLINE_BYTES ? MOST_INLINE_BYTES : 0;
}

static char *code_at(const struct access_probe *probe, struct access_site *site, bool *defers)
{
	struct memory_probes *probes = probe->arg;
	const struct object *obj = probes->attacher->obj;
	struct givens givens = { .arg = probes->attacher };
	char *code;

	if (site->kernel != probes->kernel)
		enter_kernel(probes, site->kernel);
	givens.place = probes->inlined < probes->limit ? place : NULL;
	if (probe->words >> WORD_OF(site) & 1)
		site->ctx.site = name_site(probes, site);
	givens.ctx = site->ctx;
	/* A probe that ends its thread would leave them unsettled. */
	givens.tallies = obj->unsafe ? NULL : site->tallies;
	choose_givens(&givens);
	code = emit_site(obj, &obj->programs.at[probe->number], &givens, defers);
	probes->inlined += code ? strlen(code) : 0;
	return code;
}

struct memory_probes *memory_probes_open(struct attacher *attacher, bool is_linked)
{
	struct memory_probes *probes = xcalloc(1, sizeof(*probes));

	probes->attacher = attacher;
	probes->all = xcalloc(attacher->obj->programs.count, sizeof(*probes->all));
	for (size_t i = 0; i < attacher->obj->programs.count; i++) {
		const struct program *prog = &attacher->obj->programs.at[i];

		probes->all[i] = (struct access_probe){
			.number = i,
			.is_after = prog->is_after,
			.words = prog->context_words,
			.changed_words = prog->changed_words,
			.code = attacher->code[i],
			.code_at = code_at,
			.arg = probes,
			.is_linked = is_linked,
		};
	}
	return probes;
}

void memory_probes_close(struct memory_probes *probes)
{
	free(probes->all);
	free(probes);
}

void memory_probes_choose(struct memory_probes *probes, size_t index, struct insert *insert)
{
	struct access_probe **last;

	if (!insert->access)
		insert->access = xcalloc(probes->attacher->obj->programs.count + 1, sizeof(void *));
	for (last = insert->access; *last;)
		last++;
	*last = &probes->all[index];
}

void memory_probes_mix(const struct object *obj, struct cache_key *key)
{
	cache_mix(key, &obj->unsafe, sizeof(obj->unsafe));
	vec_for_each(map, obj->maps)
		if (map->read_only && map->initial)
			cache_mix(key, map->initial, map->value_size);
}

int memory_notes_save(struct attacher *attacher, int fd)
{
	int err = 0;

	vec_for_each(note, attacher->kernels.notes)
		err = err ?: bundle_add(fd, *note);
	kernels_drop_notes(&attacher->kernels);
	return err;
}

static bool load_cell(const struct object *obj, const struct part *part)
{
	const struct cell_note *note = (const void *)part->data;
	struct cells *cells = part->size >= sizeof(*note) && note->map < obj->maps.count ?
				      obj->maps.at[note->map].cells :
				      NULL;

	return cells && part->size == sizeof(*note) + cells->key_size &&
	       cells_place(cells, note + 1) == (int)note->cell;
}

bool memory_notes_load(struct attacher *attacher, struct blob bundle)
{
	bundle_for_each(part, bundle)
		if (part.kind == PART_CELL && !load_cell(attacher->obj, &part))
			return false;
	bundle_for_each(part, bundle) {
		const struct site_note *note = (const void *)part.data;
		struct kernel_cost cost;
		const char *name = part_kernel(&part, &cost, NULL);

		if (name)
			kernels_add(&attacher->kernels, name);
		else if (part.kind == PART_SITE && part.size >= sizeof(*note))
			kernels_add_site(&attacher->kernels, note->kernel, note->version, note->id,
					 (const char *)(note + 1));
	}
	return true;
}
