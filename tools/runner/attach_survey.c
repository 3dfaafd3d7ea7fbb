// SPDX-License-Identifier: MIT
/* What no one module shows: what its units do together, and what program it comes from. */
#include <stdlib.h>
#include <string.h>

#include "attach.h"
#include "tools/image/survey.h"

struct walk {
	struct attacher *attacher; /* NULL while the units' traits are gathered */
	unsigned int foreign;
};

static void mark_launchers(const struct walk *walk, const struct ptx *ptx,
			   const struct survey *surveys)
{
	for (size_t i = 0; i < ptx->functions.count; i++) {
		unsigned int traits = surveys[i].all;

		if (traits & TRAIT_INDIRECT_CALL)
			traits |= survey_device_traits(ptx, surveys);
		if (traits & (TRAIT_FOREIGN_CALL | TRAIT_INDIRECT_CALL))
			traits |= walk->foreign;
		if (ptx->functions.at[i].is_kernel && traits & TRAIT_LAUNCHES)
			kernels_add(&walk->attacher->kernels, ptx->functions.at[i].name)->launches =
				true;
	}
}

static void visit_ptx(struct walk *walk, const char *text)
{
	struct survey *surveys;
	struct ptx ptx;

	if (!ptx_scan(&ptx, text)) {
		surveys = survey_make(&ptx);
		if (walk->attacher)
			mark_launchers(walk, &ptx, surveys);
		else
			walk->foreign |= survey_device_traits(&ptx, surveys);
		survey_free(&ptx, surveys);
	}
	ptx_free(&ptx);
}

/* Machine code may exit for all that is known, but that of CUDA's device runtime does not. */
static int visit(void *arg, const struct module *module)
{
	struct walk *walk = arg;

	if (module->ptx)
		visit_ptx(walk, module->ptx);
	else if (!module->launches)
		walk->foreign |= TRAIT_EXITS;
	vec_for_each(name, module->kernels)
		if (walk->attacher && !module->ptx && module->launches)
			kernels_add(&walk->attacher->kernels, *name)->launches = true;
	return 1;
}

static void visit_parts(struct walk *walk, struct blob source, uint32_t sm, enum part_kind kind)
{
	bundle_for_each(part, source)
		if (part.kind == kind)
			image_walk((struct blob){ (void *)part.data, part.size }, sm, visit, walk);
}

unsigned int survey_units(struct blob source, uint32_t sm)
{
	struct walk walk = { 0 };

	visit_parts(&walk, source, sm, PART_UNIT);
	return walk.foreign;
}

void survey_launches(struct attacher *attacher, struct blob source, uint32_t sm)
{
	struct walk walk = { attacher, survey_units(source, sm) };

	visit_parts(&walk, source, sm, PART_UNIT);
	visit_parts(&walk, source, sm, PART_IMAGE);
}

char *framework_advice(pid_t pid)
{
	static const struct {
		const char *path, *advice;
	} frameworks[] = {
		{ "/numba/", "numba keeps it with @cuda.jit(lineinfo=True)" },
		{ "/cupy/", "CuPy keeps it with CUPY_CACHE_IN_MEMORY=1" },
		{ "/jaxlib/", "JAX keeps it with XLA_FLAGS=--xla_gpu_generate_line_info=true" },
	};
	char *path = xasprintf("/proc/%d/maps", pid), *line = NULL, *advice = NULL;
	FILE *maps = fopen(path, "re");
	uint64_t found = 0;
	size_t size;

	while (maps && getline(&line, &size, maps) > 0)
		for (size_t i = 0; i < ARRAY_SIZE(frameworks); i++)
			found |= strstr(line, frameworks[i].path) ? 1U << i : 0;
	for_each_bit(i, found) {
		char *longer =
			xasprintf("%s%s%s", advice ?: "", advice ? "; " : "", frameworks[i].advice);

		free(advice);
		advice = longer;
	}
	if (maps)
		fclose(maps);
	free(line);
	free(path);
	return advice;
}
