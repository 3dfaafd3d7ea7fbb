// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <string.h>

#include "attach_memory.h"
#include "tools/bpf/emit.h"

void attacher_init(struct attacher *attacher, const struct object *obj)
{
	*attacher = (struct attacher){
		.obj = obj,
		.prelude = emit_prelude(obj),
		.code = xcalloc(obj->programs.count, sizeof(char *)),
		.kernels.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	for (size_t i = 0; i < obj->programs.count; i++)
		if (obj->programs.at[i].attach != ATTACH_NONE && !obj->programs.at[i].on_host)
			attacher->code[i] = emit_program(obj, &obj->programs.at[i]);
}

void attacher_free(struct attacher *attacher)
{
	for (size_t i = 0; attacher->code && i < attacher->obj->programs.count; i++)
		free(attacher->code[i]);
	vec_for_each(module, attacher->modules) {
		module_withdraw(module);
		vec_for_each(choice, module->choices)
			free(choice->refusal);
		free(module->choices.at);
	}
	stub_sets_free(attacher);
	free(attacher->modules.at);
	free(attacher->code);
	free(attacher->prelude);
	kernels_free(&attacher->kernels);
}

static bool goes_inside(const struct program *prog)
{
	return prog->attach == ATTACH_ENTRY || prog->attach == ATTACH_EXIT ||
	       prog->attach == ATTACH_MEMORY;
}

bool program_goes_in(const struct object *obj, const struct program *prog,
		     const struct kernel *kernel)
{
	return (goes_inside(prog) ||
		(prog->attach == ATTACH_KERNEL && launch_bit(obj, prog) >= 0)) &&
	       kernel_matches(kernel, prog->targets);
}

void code_add(char **code, char *more)
{
	char *longer = xasprintf("%s%s", *code ? *code : "", more);

	free(*code);
	free(more);
	*code = longer;
}

/*
 * @everything puts in all GPU programs, whatever kernels they name, and none at an access. If the PTX
 * @is_other than what the program would run, its time is no reason to patch a kernel.
 */
static void choose_code(const struct attacher *attacher, const struct kernel *kernel,
			struct memory_probes *probes, bool everything, bool is_other,
			struct insert *insert)
{
	uint64_t timed = 0;

	insert->id = kernel->id;
	insert->max_registers = kernel->choice ? kernel->choice->max_registers : 0;
	insert->entry = attacher->tries ? must(strdup("")) : NULL;
	for (size_t i = 0; i < attacher->obj->programs.count; i++) {
		const struct program *prog = &attacher->obj->programs.at[i];

		if (everything ? prog->attach == ATTACH_NONE || prog->on_host :
				 !program_goes_in(attacher->obj, prog, kernel))
			continue;
		if (prog->attach == ATTACH_KERNEL && !everything)
			timed |= 1ULL << launch_bit(attacher->obj, prog);
		else if (prog->attach == ATTACH_MEMORY && !everything)
			memory_probes_choose(probes, i, insert);
		else if (prog->attach == ATTACH_MEMORY)
			code_add(&insert->entry, access_inline(attacher->code[i]));
		else
			code_add(program_runs_last(prog) ? &insert->exit : &insert->entry,
				 must(strdup(attacher->code[i])));
		insert->uses_context |= timed || program_uses_context(prog);
	}
	if (timed && (!is_other || !insert_is_empty(insert)))
		notes_add(&insert->entry, &insert->exit, timed);
}

/* Units that are linked copy one table, which each of them defines. */
static char *prelude_for(const struct attacher *attacher, bool is_unit)
{
	static const char visible[] = ".visible ";
	bool weaken = is_unit && !strncmp(attacher->prelude, visible, strlen(visible));

	return xasprintf("%s%s", weaken ? ".weak " : "",
			 attacher->prelude + (weaken ? strlen(visible) : 0));
}

static void note_unreachable(struct attacher *attacher, struct kernel *kernel, const char *why)
{
	vec_for_each(prog, attacher->obj->programs)
		if (goes_inside(prog) && kernel_matches(kernel, prog->targets))
			kernel_set_why_not(kernel, why);
}

void module_add_kernel(struct patched_module *record, struct kernel *kernel, const char *missed)
{
	*vec_push(record->kernels) =
		(struct probed_kernel){ kernel, missed ? must(strdup(missed)) : NULL, false };
	kernel->has_ptx |= !record->is_spliced;
	kernel->probed++;
	if (missed)
		kernel_set_why_not(kernel, missed);
}

void module_withdraw(struct patched_module *record)
{
	vec_for_each(item, record->kernels) {
		item->kernel->probed--;
		free(item->missed);
	}
	free(record->kernels.at);
	record->kernels.at = NULL;
	record->kernels.count = 0;
}

void module_keep_choices(struct patched_module *record)
{
	if (record->choices.count)
		return;
	vec_for_each(item, record->kernels)
		*vec_push(record->choices) = (struct choice){ .kernel = item->kernel };
}

enum purpose {
	FOR_LOADING,
	FOR_LINKING,
	FOR_EXEC,
};

static bool is_on_trial(const struct patched_module *record, const struct choice *choice)
{
	return choice && choice - record->choices.at - record->search.first < record->search.count;
}

static char *patch(struct attacher *attacher, struct patched_module *record, const struct ptx *ptx,
		   enum purpose purpose)
{
	struct insert *inserts = xcalloc(ptx->functions.count, sizeof(*inserts));
	struct memory_probes *probes = memory_probes_open(attacher, purpose == FOR_LINKING);
	bool wanted = false;
	char *text = NULL;

	for (size_t i = 0; i < ptx->functions.count; i++) {
		struct kernel *kernel;

		if (!ptx->functions.at[i].is_kernel)
			continue;
		kernel = kernels_add(&attacher->kernels, ptx->functions.at[i].name);
		kernel->has_ptx = true;
		inserts[i].hollow = record->search.count && !is_on_trial(record, kernel->choice);
		if (!inserts[i].hollow && !(kernel->choice && kernel->choice->refusal))
			choose_code(attacher, kernel, probes, purpose == FOR_EXEC,
				    record->has_cubin || ptx_is_raised(ptx), &inserts[i]);
		wanted |= !insert_is_empty(&inserts[i]);
	}
	if (wanted) {
		char *prelude = prelude_for(attacher, purpose == FOR_LINKING);

		text = ptx_patch(ptx, prelude, record->foreign, inserts);
		record->is_raised |= text && ptx_is_raised(ptx);
		free(prelude);
	}

	for (size_t i = 0; i < ptx->functions.count; i++) {
		struct kernel *kernel;

		if (insert_is_empty(&inserts[i]))
			continue;
		kernel = kernels_add(&attacher->kernels, ptx->functions.at[i].name);
		if (text) {
			module_add_kernel(record, kernel, inserts[i].missed);
			record->kernels.at[record->kernels.count - 1].syncs_grid =
				inserts[i].syncs_grid;
		} else {
			kernel_set_why_not(kernel, gpumap_last_error());
		}
		free(inserts[i].entry);
		free(inserts[i].exit);
		free(inserts[i].access);
	}
	memory_probes_close(probes);
	free(inserts);
	return text;
}

static char *attach_ptx(struct attacher *attacher, struct patched_module *record,
			const char *source, enum purpose purpose)
{
	char *text = NULL;
	struct ptx ptx;

	if (!ptx_scan(&ptx, source) && !(attacher->lists && ptx_check(&ptx))) {
		text = patch(attacher, record, &ptx, purpose);
	} else {
		vec_for_each(function, ptx.functions) {
			struct kernel *kernel;

			if (!function->is_kernel)
				continue;
			kernel = kernels_add(&attacher->kernels, function->name);
			kernel_set_why_no_ptx(kernel, gpumap_last_error());
			note_unreachable(attacher, kernel, gpumap_last_error());
		}
	}
	ptx_free(&ptx);
	return text;
}

/* A kernel that takes no probe counts as skipped only once it is launched: a library has thousands. */
void attach_note_kernels(struct attacher *attacher, const struct module *module)
{
	vec_for_each(name, module->kernels)
		if (!module->ptx)
			kernel_set_why_no_ptx(kernels_add(&attacher->kernels, *name),
					      module->why_no_ptx);
}

char *attach_into(struct attacher *attacher, struct patched_module *record,
		  const struct module *module, bool is_unit)
{
	attach_note_kernels(attacher, module);
	record->has_cubin |= !!module->cubin.data;
	return module->ptx ? attach_ptx(attacher, record, module->ptx,
					is_unit ? FOR_LINKING : FOR_LOADING) :
			     NULL;
}

char *attach_module(struct attacher *attacher, const struct module *module)
{
	struct patched_module record = { 0 };
	char *text = attach_into(attacher, &record, module, false);

	attacher->modules_seen++;
	if (text)
		*vec_push(attacher->modules) = record;
	return text;
}

void kernel_refused(const struct attacher *attacher, struct kernel *kernel, const char *why)
{
	char *text = xasprintf("the original runs, for it failed with probes: %s", why);

	kernel_set_why_not(kernel, text);
	free(text);
	if (!attacher->lists || kernel->probed)
		return;
	kernel->has_ptx = false;
	kernel_set_why_no_ptx(kernel, why);
}

void attach_rejected(struct attacher *attacher, size_t number, const char *why)
{
	struct patched_module *record = &attacher->modules.at[number];

	module_keep_choices(record);
	module_withdraw(record);
	vec_for_each(choice, record->choices)
		kernel_refused(attacher, choice->kernel, choice->refusal ?: why);
}

struct kernel_probes attach_launch(struct attacher *attacher, const char *name,
				   struct kernel_request about)
{
	struct kernel *kernel = kernels_add(&attacher->kernels, name);
	struct kernel_probes probes = { .kernel = kernel->id };
	bool inside = !about.unpatched && kernel->probed;

	vec_for_each(prog, attacher->obj->programs) {
		int bit = launch_bit(attacher->obj, prog);

		if (bit < 0 || !kernel_matches(kernel, prog->targets))
			continue;
		probes.is_journaled |= prog->on_host && inside;
		if (prog->attach == ATTACH_KERNEL && inside)
			continue;
		kernel->timed_around |= prog->attach == ATTACH_KERNEL && !about.is_ahead;
		*(prog->attach == ATTACH_LAUNCH ? &probes.before : &probes.after) |= 1ULL << bit;
	}
	if (about.is_ahead)
		return probes;
	attacher->modules_seen++;
	if (!inside && !kernel->why_not && (about.unpatched || !kernel->has_ptx)) {
		char *why = kernel_why_outside(kernel);

		note_unreachable(attacher, kernel, why);
		free(why);
	}
	kernel->launched = true;
	kernel->launch_probed = has_probes(&probes);
	return probes;
}

unsigned int attach_wants(const struct attacher *attacher)
{
	unsigned int wants = attacher->lists ? WANTS_KERNELS | WANTS_IMAGES | WANTS_CUBINS : 0;

	vec_for_each(prog, attacher->obj->programs) {
		if (launch_bit(attacher->obj, prog) >= 0)
			wants |= WANTS_KERNELS | WANTS_CONTEXTS | WANTS_LAUNCH_PROBES;
		if (goes_inside(prog) || prog->attach == ATTACH_KERNEL)
			wants |= WANTS_KERNELS | WANTS_CONTEXTS | WANTS_IMAGES;
		if (prog->attach == ATTACH_ENTRY || prog->attach == ATTACH_EXIT ||
		    prog->attach == ATTACH_KERNEL)
			wants |= WANTS_CUBINS;
	}
	if (wants_origins(attacher->obj))
		wants |= WANTS_ORIGINS;
	if (object_asks_for(attacher->obj, CONTEXT_BIT(stack)))
		wants |= WANTS_STACKS;
	if (object_asks_for(attacher->obj, CONTEXT_BIT(range)))
		wants |= WANTS_RANGES;
	return wants;
}

int attach_verdict(const struct attacher *attacher, const struct program *prog)
{
	const struct kernel *unreachable = NULL;
	char *nearest;

	if (prog->why_not)
		return gpumap_fail(ENOENT, "%s", prog->why_not);
	if (prog->attach == ATTACH_HOST)
		return attacher->has_journal || attacher->modules_seen ?
			       0 :
			       gpumap_fail(ENOENT, "the program made no such call");
	if (!goes_inside(prog) && launch_bit(attacher->obj, prog) < 0)
		return gpumap_fail(ENOENT,
				   "an object can have at most %d launch probes of each kind",
				   MAX_LAUNCH_PROGRAMS);
	vec_for_each(kernel, attacher->kernels.all) {
		if (!kernel_matches(*kernel, prog->targets))
			continue;
		if (prog->attach == ATTACH_MEMORY ? (*kernel)->probed && (*kernel)->has_ptx :
		    goes_inside(prog)		  ? (*kernel)->probed :
						    (*kernel)->launched)
			return 0;
		if (!unreachable || (*kernel)->launched)
			unreachable = *kernel;
	}
	if (unreachable && !goes_inside(prog))
		return gpumap_fail(ENOENT, "%s was never launched", unreachable->brief);
	if (unreachable) {
		char *why = kernel_why_outside(unreachable);

		gpumap_fail(ENOENT, "it cannot go into %s: %s", unreachable->brief,
			    unreachable->why_not ?: why);
		free(why);
		return -ENOENT;
	}
	if (!attacher->kernels.all.count)
		return gpumap_fail(ENOENT, "there was no kernel to match `%s` with", prog->targets);
	nearest = kernels_nearest(&attacher->kernels, prog->targets);
	gpumap_fail(ENOENT, "no kernel matches `%s`; the nearest of %zu:\n%s", prog->targets,
		    attacher->kernels.all.count, nearest);
	free(nearest);
	return -ENOENT;
}

/* The oldest PTX that knows @sm, since a driver refuses any that is newer than itself. */
static const char *version_for(uint32_t sm)
{
	static const struct {
		uint32_t sm;
		const char *version;
	} firsts[] = {
		{ 75, "6.4" },	{ 80, "7.0" },	{ 86, "7.1" },	{ 87, "7.4" },
		{ 88, "9.0" },	{ 90, "7.8" },	{ 101, "8.6" }, { 103, "8.8" },
		{ 110, "9.0" }, { 120, "8.7" }, { 121, "8.8" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(firsts); i++)
		if (sm <= firsts[i].sm)
			return firsts[i].version;
	return "9.0";
}

char *attach_to_empty_kernel(struct attacher *attacher, uint32_t sm)
{
	char *empty = xasprintf(".version %s\n.target sm_%u\n.address_size 64\n\n"
				".visible .entry " EMPTY_KERNEL "()\n{\n\tret;\n}\n",
				version_for(sm), sm);
	char *text = attach_ptx(attacher, vec_push(attacher->modules), empty, FOR_EXEC);

	free(empty);
	return text;
}
