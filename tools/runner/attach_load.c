// SPDX-License-Identifier: MIT
/*
 * Patches what an agent is about to load, in rounds.
 *
 * Machine code is spliced in one round. For PTX, only the driver knows how many registers a kernel takes. So the agent loads the patched module and
 * the original, and sends the source again with the figures of both. If a kernel has lost room that
 * it may need, the module is patched anew with a limit on its registers, and measured once more.
 * What comes out goes to the cache with its figures, and a later run is done in one round.
 * If the driver refuses a module, attach_search.c has further rounds, to leave out no more than it must.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "attach_memory.h"
#include "tools/image/fatbin.h"

/* True of every GPU from sm_70 on. */
#define BLOCK_REGISTERS 65536
#define REGISTER_STEP 8
#define THREAD_STEP 128 /* a warp for each of an SM's four quarters */
#define MOST_THREADS 1024
#define MOST_REGISTERS 255
#define FREE_REGISTERS 32 /* with no more, registers never limit how many blocks an SM holds */

struct builder {
	struct attacher *attacher;
	struct patched_module *record;
	const struct load *load;
	struct part part; /* of the source */
	bool replaced;
	int fd;
};

static uint32_t round_up(uint32_t value, uint32_t step)
{
	return (value + step - 1) / step * step;
}

static uint32_t larger(uint32_t a, uint32_t b)
{
	return a > b ? a : b;
}

uint32_t threads_that_fit(uint32_t registers)
{
	return BLOCK_REGISTERS /
	       round_up(larger(registers, BLOCK_REGISTERS / MOST_THREADS), REGISTER_STEP) /
	       THREAD_STEP * THREAD_STEP;
}

/* 0 if the kernel needs none. A grid that synchronises must fit on the GPU all at once. */
static uint32_t register_limit(const struct kernel_cost *cost, bool syncs_grid)
{
	uint32_t limit = larger(round_up(cost->bare.registers, REGISTER_STEP), FREE_REGISTERS);

	if (!cost->bare.max_threads || cost->bare.max_threads > BLOCK_REGISTERS)
		return 0;
	if (!syncs_grid && cost->probed.max_threads >= cost->bare.max_threads)
		return 0;
	if (!syncs_grid)
		limit = larger(limit, BLOCK_REGISTERS /
					      round_up(cost->bare.max_threads, THREAD_STEP) /
					      REGISTER_STEP * REGISTER_STEP);
	return limit < cost->probed.registers && limit < MOST_REGISTERS ? limit : 0;
}

static struct cache_key origin_key(const struct part *cubin)
{
	struct cache_key key = { 0 };

	cache_mix(&key, cubin->data, cubin->size);
	return key;
}

int attach_origin(struct blob bundle)
{
	bundle_for_each(part, bundle)
		if (part.kind == PART_PRODUCT)
			return cache_put(
				origin_key(&part),
				(struct blob){ bundle.data, part.data - (char *)bundle.data });
	return 0;
}

/* What @part was compiled or linked from, to be freed. It has no data if that is not known. */
static struct blob origin_of(const struct part *part)
{
	struct blob origin = { 0 };

	if (!strncmp(part->data, "\177ELF", 4))
		cache_get(origin_key(part), &origin);
	return origin;
}

static void advise(const struct builder *b, const struct module *module)
{
	char *advice = framework_advice(b->load->pid), *why;

	if (!advice)
		return;
	why = xasprintf("%s; %s", module->why_no_ptx, advice);
	vec_for_each(name, module->kernels)
		kernel_set_why_no_ptx(kernels_add(&b->attacher->kernels, *name), why);
	free(why);
	free(advice);
}

/* The driver takes an image as one module, so its first is the only one. */
static int add_patched(void *arg, const struct module *module)
{
	struct builder *b = arg;
	char *text = attach_into(b->attacher, b->record, module, b->part.kind == PART_UNIT);
	struct blob image;
	int err;

	if (!module->ptx && b->part.kind == PART_IMAGE && !strncmp(b->part.data, "\177ELF", 4))
		advise(b, module);
	if (!text)
		return 1;
	image = image_wrap(module->ptx_entry, (struct blob){ text, strlen(text) });
	err = bundle_add(b->fd,
			 (struct part){ b->part.kind,
					module->ptx_entry ? CUDA_INPUT_FATBIN : CUDA_INPUT_PTX,
					image.size, image.data });
	b->replaced = true;
	free(image.data);
	free(text);
	return err ?: 1;
}

static int add_code(struct builder *b, struct part part)
{
	struct blob origin = origin_of(&part);
	struct part source = { 0 };
	int err = 0;

	if (!bundle_next(origin.data, origin.size, &source) || source.kind != PART_IMAGE)
		source = part;
	b->part = part;
	b->replaced = false;
	if (part.kind == PART_IMAGE || part.detail <= CUDA_INPUT_FATBIN)
		err = image_walk((struct blob){ (void *)source.data, source.size }, b->load->sm,
				 add_patched, b);
	free(origin.data);
	if (err < 0)
		return err;
	return b->replaced || part.kind == PART_IMAGE ? 0 : bundle_add(b->fd, part);
}

static int add_parts(struct builder *b, struct blob source)
{
	int err = 0;

	b->record->foreign = survey_units(source, b->load->sm);
	bundle_for_each(part, source) {
		if (part.kind == PART_OPTION)
			err = bundle_add(b->fd, part);
		else if (part.kind == PART_IMAGE || part.kind == PART_UNIT)
			err = add_code(b, part);
		if (err)
			return err;
	}
	vec_for_each(item, b->record->kernels)
		if (!err)
			err = bundle_add_kernel(b->fd, PART_KERNEL, &item->kernel->cost,
						item->kernel->name,
						item->missed ? item->missed : "");
	vec_for_each(choice, b->record->choices)
		if (!err && choice->refusal)
			err = bundle_add_kernel(b->fd, PART_LEFT_OUT, &choice->kernel->cost,
						choice->kernel->name, choice->refusal);
	err = err ?: memory_notes_save(b->attacher, b->fd);
	return err || !b->record->is_raised ? err : bundle_add_text(b->fd, PART_RAISED, "");
}

/* Leaves @load->fd at -1 if no probe went in. */
static int build(struct attacher *attacher, struct patched_module *record, struct load *load)
{
	struct builder b = { attacher, record, load, .fd = bundle_create() };
	struct part first = { 0 };
	struct blob origin = { 0 };
	int err;

	if (b.fd < 0)
		return b.fd;
	/* A cubin from the driver's linker is linked again, from its inputs. */
	if (bundle_next(load->source.data, load->source.size, &first) && first.kind == PART_IMAGE)
		origin = origin_of(&first);
	first = (struct part){ 0 };
	err = add_parts(&b,
			bundle_next(origin.data, origin.size, &first) && first.kind != PART_IMAGE ?
				origin :
				load->source);
	free(origin.data);
	if (err || !record->kernels.count)
		close(b.fd);
	else
		load->fd = b.fd;
	return err;
}

static void mix_text(struct cache_key *key, const char *text)
{
	cache_mix(key, text ? text : "", text ? strlen(text) + 1 : 0);
}

/* The command's own file stands for the patcher. */
struct cache_key attach_key(const struct load *load)
{
	struct cache_key key = { load->sm, load->driver };
	struct stat self = { 0 };

	stat("/proc/self/exe", &self);
	cache_mix(&key, &self.st_size, sizeof(self.st_size));
	cache_mix(&key, &self.st_mtim, sizeof(self.st_mtim));
	mix_text(&key, GPUMAP_VERSION);
	return key;
}

/* Everything that the result depends on. */
static struct cache_key key_for(const struct attacher *attacher, const struct load *load)
{
	struct cache_key key = attach_key(load);

	mix_text(&key, attacher->prelude);
	for (size_t i = 0; i < attacher->obj->programs.count; i++) {
		mix_text(&key, attacher->obj->programs.at[i].section);
		mix_text(&key, attacher->obj->programs.at[i].targets);
		mix_text(&key, attacher->code[i]);
	}
	memory_probes_mix(attacher->obj, &key);
	bundle_for_each(part, load->source) {
		if (part.kind == PART_WANTED)
			continue;
		cache_mix(&key, &part, offsetof(struct part, data));
		cache_mix(&key, part.data, part.size);
	}
	return key;
}

static bool take_cached(struct attacher *attacher, struct patched_module *record, struct load *load)
{
	struct blob entry;

	if (!cache_get(record->key, &entry))
		return false;
	if (!memory_notes_load(attacher, entry)) {
		free(entry.data);
		return false;
	}
	load->fd = memfd_of(entry.data, entry.size);
	bundle_for_each(part, entry) {
		struct kernel_cost cost;
		const char *missed, *name = part_kernel(&part, &cost, &missed);
		struct kernel *kernel;

		record->is_raised |= part.kind == PART_RAISED;
		if (!name || load->fd < 0)
			continue;
		kernel = kernels_add(&attacher->kernels, name);
		if (part.kind == PART_LEFT_OUT) {
			kernel->has_ptx = true;
			kernel_refused(attacher, kernel, missed);
			continue;
		}
		kernel->cost = cost;
		module_add_kernel(record, kernel, *missed ? missed : NULL);
	}
	free(entry.data);
	return load->fd >= 0;
}

struct splicing {
	struct attacher *attacher;
	struct patched_module *record;
	struct load *load;
	bool has_ptx; /* apart from the image */
};

static int splice_module(void *arg, const struct module *module)
{
	struct splicing *s = arg;
	struct module wanted = *module;
	struct blob image, cubin;
	int err;

	memset(&wanted.kernels, 0, sizeof(wanted.kernels));
	vec_for_each(name, module->kernels)
		if (bundle_wants(s->load->source.data, s->load->source.size, *name))
			*vec_push(wanted.kernels) = *name;
	attach_note_kernels(s->attacher, &wanted);
	cubin = attach_splice(s->attacher, s->record, &wanted, s->load, s->has_ptx || module->ptx);
	free(wanted.kernels.at);
	if (!cubin.data)
		return 1;
	image = image_wrap(module->cubin_entry, cubin);
	err = s->load->fd = bundle_create();
	if (err >= 0)
		err = bundle_add(s->load->fd,
				 (struct part){ PART_IMAGE, 0, image.size, image.data });
	/* The agent asks for a kernel, to learn whether the driver takes the cubin. */
	if (!err)
		err = bundle_add_kernel(s->load->fd, PART_KERNEL,
					&s->record->kernels.at->kernel->cost,
					s->record->kernels.at->kernel->name, "");
	free(image.data);
	blob_close(&cubin);
	return err ?: 1;
}

/* It is quicker than reading the result from the cache would be. */
static int splice(struct attacher *attacher, struct patched_module *record, struct load *load)
{
	bundle_for_each(part, load->source) {
		struct splicing s = { attacher, record, load, part.kind == PART_LINKED };
		struct blob origin;
		int result;

		if (part.kind != PART_IMAGE && part.kind != PART_LINKED)
			continue;
		origin = origin_of(&part);
		s.has_ptx |= !!origin.data;
		free(origin.data);
		result = image_walk((struct blob){ (void *)part.data, part.size }, load->sm,
				    splice_module, &s);
		return result < 0 ? result : 0;
	}
	return 0;
}

static int recompile(struct attacher *attacher, struct patched_module *record, struct load *load)
{
	record->key = key_for(attacher, load);
	load->settled = !attacher->tries && take_cached(attacher, record, load);
	attacher->modules_cached += load->settled;
	return load->settled ? 0 : build(attacher, record, load);
}

static int first_round(struct attacher *attacher, struct load *load)
{
	struct patched_module record = { .heard = load->source.size };
	unsigned int wants = attach_wants(attacher);
	int err = wants & WANTS_CUBINS ? splice(attacher, &record, load) : 0;

	load->settled = record.is_spliced;
	attacher->modules_cached += record.is_spliced && !attacher->has_compiled;
	if (!err && !record.is_spliced && wants & WANTS_IMAGES)
		err = recompile(attacher, &record, load);
	if (wants & WANTS_LAUNCH_PROBES &&
	    (!record.kernels.count || object_has_launch_probes(attacher->obj)))
		survey_launches(attacher, load->source, load->sm);
	attacher->modules_seen += !!(wants & WANTS_IMAGES);
	load->module = attacher->modules.count;
	if (record.kernels.count)
		*vec_push(attacher->modules) = record;
	if (err && record.kernels.count)
		attach_rejected(attacher, load->module, gpumap_last_error());
	return err;
}

/* The agent has added to the source the figures of the record's kernels, in order, or a refusal. */
static const char *take_answer(struct patched_module *record, const struct load *load)
{
	struct blob news = { (char *)load->source.data + record->heard,
			     load->source.size > record->heard ? load->source.size - record->heard :
								 0 };
	size_t count = 0;

	record->heard += news.size;
	bundle_for_each(part, news) {
		if (part.kind == PART_REFUSAL)
			return part.data;
		if (count < record->kernels.count)
			part_kernel(&part, &record->kernels.at[count++].kernel->cost, NULL);
	}
	return NULL;
}

/* Returns whether any kernel has needed one. */
static bool set_limits(struct patched_module *record)
{
	vec_for_each(item, record->kernels) {
		uint32_t limit = register_limit(&item->kernel->cost, item->syncs_grid);

		if (!item->kernel->choice)
			continue;
		item->kernel->choice->max_registers = limit;
		record->is_limited |= limit;
	}
	return record->is_limited;
}

static int store(const struct patched_module *record, int fd)
{
	struct blob entry = { 0 };
	int err = blob_map(fd, &entry) ?: cache_put(record->key, entry);

	blob_close(&entry);
	return err ? gpumap_fail(-err, "patched modules are not cached: %s", gpumap_last_error()) :
		     0;
}

static int next_round(struct attacher *attacher, struct patched_module *record, struct load *load)
{
	const char *refusal = take_answer(record, load);
	int err;

	if (refusal && !search_refused(record, refusal)) {
		attach_rejected(attacher, load->module, refusal);
		return 0;
	}
	if (!refusal && record->search.count)
		search_passed(record);
	else if (!refusal)
		load->settled = record->is_limited || !set_limits(record);
	module_withdraw(record);
	err = build(attacher, record, load);
	vec_for_each(choice, record->choices)
		if (choice->refusal)
			kernel_refused(attacher, choice->kernel, choice->refusal);
	if (err || load->fd < 0 || !load->settled) {
		load->settled = false;
		return err;
	}
	err = attacher->tries ? 0 : store(record, load->fd);
	close(load->fd);
	load->fd = -1;
	return err;
}

/* A spliced module comes back only if the driver has refused it. Its PTX is tried next. */
static int after_splice(struct attacher *attacher, struct patched_module *record, struct load *load)
{
	char *why = xasprintf("the driver refused its machine code with probes: %s",
			      take_answer(record, load) ?: "");

	vec_for_each(item, record->kernels) {
		item->kernel->spliced = false;
		item->kernel->cost = (struct kernel_cost){ 0 };
		kernel_set_why_no_splice(item->kernel, why);
	}
	free(why);
	module_withdraw(record);
	record->is_spliced = false;
	return recompile(attacher, record, load);
}

static int later_round(struct attacher *attacher, struct patched_module *record, struct load *load)
{
	int err;

	if (record->is_spliced)
		return after_splice(attacher, record, load);
	module_keep_choices(record);
	vec_for_each(choice, record->choices)
		choice->kernel->choice = choice;
	err = next_round(attacher, record, load);
	vec_for_each(choice, record->choices)
		choice->kernel->choice = NULL;
	return err;
}

int attach_load(struct attacher *attacher, struct load *load)
{
	int err = 0;

	load->fd = -1;
	attacher->tries = attacher->lists;
	if (!load->measured) {
		err = first_round(attacher, load);
		if (err)
			gpumap_fail(-err, "a module runs unprobed: %s", gpumap_last_error());
	} else if (load->module < attacher->modules.count &&
		   attacher->modules.at[load->module].kernels.count) {
		err = later_round(attacher, &attacher->modules.at[load->module], load);
	}
	/* A module that is only tried never stays. */
	load->settled &= !attacher->tries;
	return err;
}
