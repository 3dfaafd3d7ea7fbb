// SPDX-License-Identifier: MIT
/* The summary's part on kernels. */
#include <stdlib.h>
#include <string.h>

#include "output.h"
#include "tools/runner/demangle.h"

#define SHOWN_KERNELS 5

static void add_figures(json_object *item, const char *name, uint32_t bare, uint32_t probed)
{
	json_object *pair = json_add_object(item, name);

	json_add_number(pair, "bare", bare);
	json_add_number(pair, "probed", probed);
}

static bool has_figures(const struct kernel *kernel)
{
	return kernel->probed && kernel->cost.bare.registers && kernel->cost.probed.registers;
}

static void add_kernel(json_object *list, const struct kernel *kernel)
{
	const struct kernel_figures *bare = &kernel->cost.bare, *probed = &kernel->cost.probed;
	json_object *item = json_append_object(list);

	json_add_text(item, "name", kernel->name);
	json_add_text(item, "demangled", kernel->signature);
	json_add_bool(item, "probed", kernel->probed || kernel->launch_probed);
	json_add_bool(item, "inside", kernel->probed);
	json_add_bool(item, "spliced", kernel->probed && kernel->spliced);
	json_add_bool(item, "launch", kernel->launch_probed);
	json_add_bool(item, "launched", kernel->launched);
	json_add_text(item, "reason", kernel->why_not);
	if (!has_figures(kernel))
		return;
	add_figures(item, "registers", bare->registers, probed->registers);
	add_figures(item, "local_bytes", bare->local_bytes, probed->local_bytes);
	/* Splicing does not change it, and so does not ask the driver. */
	if (bare->max_threads)
		add_figures(item, "max_threads", bare->max_threads, probed->max_threads);
}

static void tell_probed(const struct kernel *kernel)
{
	const struct kernel_figures *bare = &kernel->cost.bare, *probed = &kernel->cost.probed;
	char *figures =
		has_figures(kernel) ?
			xasprintf(": %u registers (%+d), %+d bytes of spills and stack",
				  probed->registers, (int)(probed->registers - bare->registers),
				  (int)(probed->local_bytes - bare->local_bytes)) :
			NULL;

	warn("%s %s%s%s%s", kernel->why_not ? "partly probed" : "probed", kernel->brief,
	     figures ? figures : "", kernel->why_not ? "\n" : "",
	     kernel->why_not ? kernel->why_not : "");
	free(figures);
}

struct tally {
	size_t inside, skipped, around, by_launch, mangled;
};

static void tell_around(const struct kernel *kernel)
{
	char *why = kernel_why_outside(kernel);

	warn("timed %s from outside, which adds a few microseconds: %s", kernel->brief,
	     kernel->why_no_splice   ?:
		     kernel->has_ptx ? "with probes it would be compiled differently" :
				       why);
	free(why);
}

static void tell(const struct kernel *kernel, struct tally *tally)
{
	tally->by_launch += kernel->launch_probed;
	if (kernel->timed_around && tally->around++ < SHOWN_KERNELS)
		tell_around(kernel);
	tally->mangled += strlen(kernel->name) > MAX_MANGLED;
	if (kernel->probed && tally->inside++ < SHOWN_KERNELS)
		tell_probed(kernel);
	else if (!kernel->probed && kernel->why_not && tally->skipped++ < SHOWN_KERNELS)
		warn("skipped %s: %s", kernel->brief, kernel->why_not);
}

void report_kernels(const struct attacher *attacher, json_object *summary)
{
	json_object *list = json_add_array(summary, "kernels");
	json_object *modules = json_add_object(summary, "modules");
	struct tally tally = { 0 };

	/* A library has many kernels that never run, and those that did come first. */
	for (int launched = 1; launched >= 0; launched--) {
		vec_for_each(at, attacher->kernels.all) {
			const struct kernel *kernel = *at;

			if (kernel->launched != launched ||
			    (!kernel->probed && !kernel->launch_probed && !kernel->why_not))
				continue;
			add_kernel(list, kernel);
			tell(kernel, &tally);
		}
	}
	json_add_number(modules, "patched", attacher->modules.count);
	json_add_number(modules, "cached", attacher->modules_cached);
	if (tally.inside > SHOWN_KERNELS || tally.skipped > SHOWN_KERNELS)
		warn("in all %zu kernels were probed inside and %zu skipped; --json lists them",
		     tally.inside, tally.skipped);
	if (tally.around > SHOWN_KERNELS)
		warn("in all %zu kernels were timed from outside", tally.around);
	if (tally.skipped)
		warn("launch probes reach any kernel: use SEC(\"launch/KERNEL\") or SEC(\"launchret/KERNEL\")");
	if (tally.mangled)
		warn("names of over %d characters stay mangled: give -k a glob, such as '*gemm*'",
		     MAX_MANGLED);
	if (tally.by_launch)
		warn("probed the launches of %zu kernel%s", tally.by_launch,
		     tally.by_launch == 1 ? "" : "s");
}
