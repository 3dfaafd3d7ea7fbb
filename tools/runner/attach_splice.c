// SPDX-License-Identifier: MIT
/*
 * Puts entry and exit probes into a module's machine code. That is tried before its PTX, because it
 * keeps the code that the program shipped, and compiles nothing but the probes, once.
 */
#include <stdlib.h>
#include <string.h>

#include "attach.h"
#include "tools/bpf/emit.h"
#include "tools/image/context.h"
#include "tools/image/splice.h"

#define NEEDS_PTX "memory probes need PTX, and %s"

/* The stubs for the kernels that one set of programs names. */
struct stub_set {
	char *programs; /* a '1' or a '0' for each */
	unsigned int sm;
	struct stubs stubs;
	char *failure; /* why there is no machine code, or NULL */
};

static void gather(const struct attacher *attacher, struct stub_set *set)
{
	struct stub_source *entry = &set->stubs.at[STUB_ENTRY].source,
			   *exit = &set->stubs.at[STUB_EXIT].source;

	for (size_t i = 0; i < attacher->obj->programs.count; i++) {
		const struct program *prog = &attacher->obj->programs.at[i];
		struct stub_source *source = prog->attach == ATTACH_ENTRY ? entry : exit;

		if (set->programs[i] != '1')
			continue;
		if (prog->attach == ATTACH_KERNEL) {
			set->stubs.timed_for |= 1ULL << launch_bit(attacher->obj, prog);
			continue;
		}
		code_add(&source->code, must(strdup(attacher->code[i])));
		source->words |= prog->context_words;
		source->common_words |= prog->once < ONCE_A_BLOCK ? prog->context_words : 0;
		source->every_lane |= prog->once == ONCE_A_THREAD;
	}
}

static int compile(struct attacher *attacher, struct stubs *stubs, const struct load *load)
{
	char *ptx = stubs_ptx(stubs, load->sm);
	struct cache_key key = attach_key(load);
	struct blob cubin = { 0 };
	int err = 0;

	cache_mix(&key, ptx, strlen(ptx));
	if (!load->driver || !cache_get(key, &cubin)) {
		err = attacher->compile(ptx, load->sm, &cubin);
		attacher->has_compiled = true;
		/* If it is not kept, the next run only takes longer. */
		if (!err && load->driver)
			cache_put(key, cubin);
	}
	if (!err)
		err = stubs_load(stubs, cubin, &attacher->literals);
	free(cubin.data);
	free(ptx);
	return err;
}

/* Takes @programs over. Returns NULL after gpumap_fail(). */
static const struct stubs *stubs_for(struct attacher *attacher, char *programs,
				     unsigned int registers, const struct load *load)
{
	struct stub_set *set = NULL;

	vec_for_each(known, attacher->stub_sets)
		if ((*known)->sm == load->sm && (*known)->stubs.max_registers == registers &&
		    !strcmp((*known)->programs, programs))
			set = *known;
	if (set) {
		free(programs);
	} else {
		set = *vec_push(attacher->stub_sets) = xcalloc(1, sizeof(*set));
		*set = (struct stub_set){ programs, load->sm, .stubs.max_registers = registers };
		gather(attacher, set);
		if (compile(attacher, &set->stubs, load))
			set->failure = must(strdup(gpumap_last_error()));
	}
	if (!set->failure)
		return &set->stubs;
	gpumap_fail(ENOTSUP, "%s", set->failure);
	return NULL;
}

void stub_sets_free(struct attacher *attacher)
{
	vec_for_each(set, attacher->stub_sets) {
		stubs_free(&(*set)->stubs);
		free((*set)->programs);
		free((*set)->failure);
		free(*set);
	}
	free(attacher->stub_sets.at);
}

/* What is to be done with one kernel of a cubin. */
struct splice {
	struct kernel *kernel;
	bool wants_stubs, wants_accesses;
	const struct stubs *stubs; /* NULL if it is left alone */
};

static char *programs_for(const struct attacher *attacher, struct splice *splice)
{
	char *programs = xcalloc(attacher->obj->programs.count + 1, 1);

	for (size_t i = 0; i < attacher->obj->programs.count; i++) {
		const struct program *prog = &attacher->obj->programs.at[i];
		bool goes = program_goes_in(attacher->obj, prog, splice->kernel);

		programs[i] = goes && prog->attach != ATTACH_MEMORY ? '1' : '0';
		splice->wants_stubs |= programs[i] == '1';
		splice->wants_accesses |= goes && prog->attach == ATTACH_MEMORY;
	}
	return programs;
}

/* Fails for a kernel that probes were to go into, or that is being listed. */
static int plan(struct attacher *attacher, const struct cubin *cubin, size_t index,
		struct splice *splice, const struct load *load)
{
	char *programs = programs_for(attacher, splice);
	int registers = 0;

	if (splice->wants_stubs || attacher->lists)
		registers = splice_check_kernel(cubin, &cubin->kernels.at[index]);
	if (registers > 0 && attacher->compile) {
		splice->stubs = stubs_for(attacher, programs,
					  attacher->lists ? STUB_REGISTERS : registers, load);
		return splice->stubs ? 0 : -ENOTSUP;
	}
	free(programs);
	return registers < 0 ? registers : 0;
}

static bool wants_accesses(struct attacher *attacher, const struct module *module)
{
	vec_for_each(prog, attacher->obj->programs)
		vec_for_each(name, module->kernels)
			if (prog->attach == ATTACH_MEMORY &&
			    kernel_matches(kernels_add(&attacher->kernels, *name), prog->targets))
				return true;
	return false;
}

/* Asking the driver would load every kernel. */
static struct kernel_figures figures_of(const struct cubin *cubin, const struct cubin_kernel *code)
{
	uint32_t threads = threads_that_fit(*code->registers);

	for_each_attribute(attribute, &cubin->sections.at[cubin->sections.at[code->text].info])
		if (attribute->type == ATTR_MAX_THREADS && attribute_words(attribute) == 3 &&
		    attribute->words[0] * attribute->words[1] * attribute->words[2] < threads)
			threads = attribute->words[0] * attribute->words[1] * attribute->words[2];
	return (struct kernel_figures){ *code->registers,
					*code->stack == UINT32_MAX ? 0 : *code->stack, threads };
}

static void splice_one(struct patched_module *record, const struct module *module,
		       struct cubin *cubin, const struct cubin_kernel *code,
		       const struct splice *splice, struct stub_data data)
{
	char *missed = splice->wants_accesses ? xasprintf(NEEDS_PTX, module->why_no_ptx) : NULL;
	struct kernel_cost *cost = &splice->kernel->cost;

	cost->bare = figures_of(cubin, code);
	splice_kernel(cubin, code, splice->stubs, data, splice->kernel->id);
	cost->probed = figures_of(cubin, code);
	record->is_spliced = true;
	module_add_kernel(record, splice->kernel, missed);
	splice->kernel->spliced = true;
	free(missed);
}

static struct blob splice_planned(struct attacher *attacher, struct patched_module *record,
				  const struct module *module, struct cubin *cubin,
				  const struct splice *splices)
{
	struct stub_data data;
	int err = stubs_add_data(cubin, table_size(attacher->obj), &attacher->literals, &data);

	for (size_t i = 0; i < cubin->kernels.count; i++)
		if (splices[i].stubs && err)
			kernel_set_why_no_splice(splices[i].kernel, gpumap_last_error());
		else if (splices[i].stubs)
			splice_one(record, module, cubin, &cubin->kernels.at[i], &splices[i], data);
	return err ? (struct blob){ 0 } : cubin_write(cubin);
}

static struct blob splice_all(struct attacher *attacher, struct patched_module *record,
			      const struct module *module, struct cubin *cubin,
			      const struct load *load, bool has_ptx)
{
	struct splice *splices = xcalloc(cubin->kernels.count + 1, sizeof(*splices));
	bool any = false, all = true;
	struct blob file = { 0 };

	for (size_t i = 0; i < cubin->kernels.count; i++) {
		const char *name = cubin->kernels.at[i].name;
		struct kernel *kernel;
		int err;

		if (!bundle_wants(load->source.data, load->source.size, name))
			continue;
		kernel = splices[i].kernel = kernels_add(&attacher->kernels, name);
		err = plan(attacher, cubin, i, &splices[i], load);
		if (err)
			kernel_set_why_no_splice(kernel, gpumap_last_error());
		kernel->can_splice |= !err && attacher->lists;
		all &= !err;
		any |= !err && splices[i].wants_stubs;
	}
	if (any && (all || !has_ptx))
		file = splice_planned(attacher, record, module, cubin, splices);
	free(splices);
	return file;
}

struct blob attach_splice(struct attacher *attacher, struct patched_module *record,
			  const struct module *module, const struct load *load, bool has_ptx)
{
	struct blob file = { 0 };
	struct cubin cubin;
	int err;

	if (!module->cubin.data || (has_ptx && wants_accesses(attacher, module)))
		return file;
	err = cubin_read(&cubin, module->cubin) ?: splice_check_cubin(&cubin);
	if (!err && load->newest_sm > load->sm)
		err = gpumap_fail(
			ENOTSUP,
			"the program sees GPUs of sm_%u and of sm_%u: choose one kind with CUDA_VISIBLE_DEVICES",
			load->sm, load->newest_sm);
	if (!err)
		file = splice_all(attacher, record, module, &cubin, load, has_ptx);
	if (err || (!file.data && record->kernels.count)) {
		module_withdraw(record);
		record->is_spliced = false;
		vec_for_each(name, module->kernels)
			kernel_set_why_no_splice(kernels_add(&attacher->kernels, *name),
						 gpumap_last_error());
	}
	cubin_free(&cubin);
	return file;
}
