// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <string.h>

#include "attach.h"
#include "tools/bpf/emit.h"
#include "tools/image/context.h"
#include "tools/image/patch.h"

void attacher_init(struct attacher *attacher, const struct object *obj)
{
	*attacher = (struct attacher){
		.obj = obj,
		.prelude = emit_prelude(obj),
		.code = xcalloc(obj->programs.count, sizeof(char *)),
		.kernels.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	for (size_t i = 0; i < obj->programs.count; i++)
		if (obj->programs.at[i].attach != ATTACH_NONE)
			attacher->code[i] = emit_program(obj, &obj->programs.at[i]);
}

void attacher_free(struct attacher *attacher)
{
	for (size_t i = 0; attacher->code && i < attacher->obj->programs.count; i++)
		free(attacher->code[i]);
	vec_for_each(module, attacher->modules)
		free(module->kernels.at);
	free(attacher->modules.at);
	free(attacher->code);
	free(attacher->prelude);
	kernels_free(&attacher->kernels);
}

static bool goes_in(const struct program *prog, const struct kernel *kernel)
{
	return (prog->attach == ATTACH_ENTRY || prog->attach == ATTACH_EXIT) &&
	       kernel_matches(kernel, prog->targets);
}

static void append(char **code, const char *more)
{
	char *longer = xasprintf("%s%s", *code ? *code : "", more);

	free(*code);
	*code = longer;
}

/* @everything puts in all GPU programs, whatever kernels they name. */
static void choose_code(const struct attacher *attacher, const struct ptx_function *function,
			const struct kernel *kernel, bool everything, struct insert *insert)
{
	bool uses_context = false;
	char *context;

	for (size_t i = 0; i < attacher->obj->programs.count; i++) {
		const struct program *prog = &attacher->obj->programs.at[i];

		if (everything ? prog->attach == ATTACH_NONE : !goes_in(prog, kernel))
			continue;
		append(prog->attach == ATTACH_EXIT ? &insert->exit : &insert->entry,
		       attacher->code[i]);
		uses_context |= program_uses_context(prog);
		insert->exit_needs_kernel |=
			prog->attach == ATTACH_EXIT && program_uses_context(prog);
	}
	if (!uses_context)
		return;
	context = context_text(function, kernel->id);
	append(&context, insert->entry ? insert->entry : "");
	free(insert->entry);
	insert->entry = context;
}

static void note_unreachable(struct attacher *attacher, const char *name, const char *why)
{
	struct kernel *kernel = kernels_add(&attacher->kernels, name);

	vec_for_each(prog, attacher->obj->programs)
		if (goes_in(prog, kernel))
			kernel_set_why_not(kernel, why);
}

static void note_missed_exit(struct kernel *kernel, const char *function)
{
	char *why = xasprintf("threads that end inside the device function %s miss the exit probes",
			      function);

	kernel_set_why_not(kernel, why);
	free(why);
}

static char *patch(struct attacher *attacher, const struct ptx *ptx, bool everything)
{
	struct insert *inserts = xcalloc(ptx->functions.count, sizeof(*inserts));
	struct patched_module module = { 0 };
	char *text = NULL;

	for (size_t i = 0; i < ptx->functions.count; i++) {
		struct kernel *kernel;

		if (!ptx->functions.at[i].is_kernel)
			continue;
		kernel = kernels_add(&attacher->kernels, ptx->functions.at[i].name);
		choose_code(attacher, &ptx->functions.at[i], kernel, everything, &inserts[i]);
		if (inserts[i].entry || inserts[i].exit)
			*vec_push(module.kernels) = kernel;
	}
	if (module.kernels.count) {
		text = ptx_patch(ptx, attacher->prelude, inserts);
		*vec_push(attacher->modules) = module;
		vec_for_each(kernel, module.kernels)
			(*kernel)->probed++;
		if (!text)
			attach_rejected(attacher, attacher->modules.count - 1, failure());
	}

	for (size_t i = 0; i < ptx->functions.count; i++) {
		if (!ptx->functions.at[i].is_kernel)
			continue;
		if (inserts[i].missed_in)
			note_missed_exit(kernels_add(&attacher->kernels, ptx->functions.at[i].name),
					 inserts[i].missed_in);
		free(inserts[i].entry);
		free(inserts[i].exit);
	}
	free(inserts);
	return text;
}

static char *attach_ptx(struct attacher *attacher, const char *source, bool everything)
{
	char *text = NULL;
	struct ptx ptx;

	if (!ptx_scan(&ptx, source)) {
		text = patch(attacher, &ptx, everything);
	} else {
		vec_for_each(function, ptx.functions)
			if (function->is_kernel)
				note_unreachable(attacher, function->name, failure());
	}
	ptx_free(&ptx);
	return text;
}

char *attach_module(struct attacher *attacher, const struct module *module)
{
	attacher->modules_seen++;
	vec_for_each(name, module->kernels)
		note_unreachable(attacher, *name, module->why_no_ptx);
	return module->ptx ? attach_ptx(attacher, module->ptx, false) : NULL;
}

void attach_rejected(struct attacher *attacher, size_t number, const char *why)
{
	struct patched_module *module = &attacher->modules.at[number];

	if (module->rejected)
		return;
	module->rejected = true;
	vec_for_each(kernel, module->kernels) {
		(*kernel)->probed--;
		kernel_set_why_not(*kernel, why);
	}
}

struct kernel_probes attach_launch(struct attacher *attacher, const char *name)
{
	struct kernel *kernel = kernels_add(&attacher->kernels, name);
	struct kernel_probes probes = { .kernel = kernel->id };

	attacher->modules_seen++;
	vec_for_each(prog, attacher->obj->programs) {
		int bit = launch_bit(attacher->obj, prog);

		if (bit >= 0 && kernel_matches(kernel, prog->targets))
			*(prog->attach == ATTACH_LAUNCH ? &probes.before : &probes.after) |= 1ULL
											     << bit;
	}
	kernel->launched = true;
	kernel->launch_probed = has_probes(&probes);
	return probes;
}

unsigned int attach_wants(const struct attacher *attacher)
{
	unsigned int wants = 0;

	vec_for_each(prog, attacher->obj->programs) {
		if (launch_bit(attacher->obj, prog) >= 0)
			wants |= WANTS_KERNELS | WANTS_LAUNCH_PROBES;
		else if (prog->attach != ATTACH_NONE && !prog->why_not)
			wants |= WANTS_KERNELS | WANTS_IMAGES;
	}
	return wants;
}

int attach_verdict(const struct attacher *attacher, const struct program *prog)
{
	const struct kernel *unreachable = NULL;
	char *nearest;

	if (prog->why_not)
		return fail("%s", prog->why_not);
	vec_for_each(kernel, attacher->kernels.all) {
		if ((*kernel)->launched && launch_bit(attacher->obj, prog) >= 0 &&
		    kernel_matches(*kernel, prog->targets))
			return 0;
		if (!goes_in(prog, *kernel))
			continue;
		if ((*kernel)->probed)
			return 0;
		unreachable = *kernel;
	}
	if (unreachable)
		return fail("it cannot go into %s: %s", unreachable->signature,
			    unreachable->why_not);
	if (!attacher->kernels.all.count)
		return fail("there was no kernel to match `%s` with", prog->targets);
	nearest = kernels_nearest(&attacher->kernels, prog->targets);
	fail("no kernel matches `%s`; the nearest of %zu:\n%s", prog->targets,
	     attacher->kernels.all.count, nearest);
	free(nearest);
	return -1;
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
	char *text = attach_ptx(attacher, empty, true);

	free(empty);
	return text;
}
