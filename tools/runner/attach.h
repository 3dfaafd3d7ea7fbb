/* SPDX-License-Identifier: MIT */
/* Puts an object's programs into the kernels that they name, and remembers how that went. */
#ifndef RUNNER_ATTACH_H
#define RUNNER_ATTACH_H

#include "cache.h"
#include "kernels.h"
#include "tools/wire/message.h"
#include "tools/bpf/object.h"
#include "tools/image/image.h"
#include "tools/image/stub.h"

struct probed_kernel {
	struct kernel *kernel;
	char *missed; /* what its probes do not see, or NULL */
	bool syncs_grid;
};

/* What the driver has shown of a kernel that probes are to go into. */
struct choice {
	struct kernel *kernel;
	uint32_t max_registers; /* 0 for no limit */
	char *refusal; /* why it is left out, or NULL */
};

/* For the kernels that the driver refuses, among a module's choices. */
struct search {
	size_t first, count; /* the choices on trial; none unless it is under way */
	size_t bad_end; /* some choice from @first up to here is refused */
	unsigned int trials;
	bool has_found;
};

struct patched_module {
	vec(struct probed_kernel) kernels; /* none once the driver has refused it */
	struct cache_key key;
	unsigned int foreign; /* the traits of its units' device functions */
	bool is_raised;
	bool has_cubin, is_spliced;

	vec(struct choice) choices; /* from the second round on */
	struct search search;
	size_t heard; /* bytes of the source */
	bool is_limited; /* the choices have their limits on registers */
};

struct attacher {
	const struct object *obj;
	char *prelude;
	char **code; /* of each program */
	struct kernels kernels;
	vec(struct patched_module) modules; /* in the order patched */
	size_t modules_seen; /* and kernels that were launched */
	size_t modules_cached;
	bool has_journal; /* some process has recorded a call or a launch */
	bool lists; /* the kernels are wanted even with no program */
	bool tries; /* and the driver is to show that it takes their PTX */

	/* Makes a cubin, to be freed, from PTX. With none, nothing is spliced. */
	int (*compile)(const char *ptx, unsigned int sm, struct blob *cubin);
	vec(struct stub_set *) stub_sets;
	struct literals literals;
	bool has_compiled; /* so not all stubs came from the cache */
};

void attacher_init(struct attacher *attacher, const struct object *obj);
void attacher_free(struct attacher *attacher);

bool program_goes_in(const struct object *obj, const struct program *prog,
		     const struct kernel *kernel);
/* Appends @more to PTX that may be NULL, and frees it. */
void code_add(char **code, char *more);

/* Makes the kernels of its machine code known. */
void attach_note_kernels(struct attacher *attacher, const struct module *module);
/* The patched PTX, to be freed, or NULL if no probe went in. Its kernels then say why not. */
char *attach_module(struct attacher *attacher, const struct module *module);
/* The same, with the kernels added to @record. A unit is one of several that are to be linked. */
char *attach_into(struct attacher *attacher, struct patched_module *record,
		  const struct module *module, bool is_unit);
void module_add_kernel(struct patched_module *record, struct kernel *kernel, const char *missed);
/* Makes the choices from its kernels, unless it has them. */
void module_keep_choices(struct patched_module *record);
/* Its kernels no longer count as probed. */
void module_withdraw(struct patched_module *record);
void kernel_refused(const struct attacher *attacher, struct kernel *kernel, const char *why);
/* The patched module @number has failed, through no fault of one kernel's. */
void attach_rejected(struct attacher *attacher, size_t number, const char *why);

/* The target launches the kernel @name. */
struct kernel_probes attach_launch(struct attacher *attacher, const char *name,
				   struct kernel_request about);
/* What the agents are to send: an enum wants. */
unsigned int attach_wants(const struct attacher *attacher);
/* Is @prog in some kernel? If not, fails with the reason. */
int attach_verdict(const struct attacher *attacher, const struct program *prog);

#define EMPTY_KERNEL "gpumap_exec"
/* A module for @sm whose one kernel does nothing, with all of the GPU programs in it. */
char *attach_to_empty_kernel(struct attacher *attacher, uint32_t sm);

/* attach_launch.c. Of each kind: before a launch, and after it, as kernel/ probes also run. */
#define MAX_LAUNCH_PROGRAMS 64
/* @prog's bit in a struct kernel_probes, or -1 if it has none. */
int launch_bit(const struct object *obj, const struct program *prog);

static inline bool object_has_launch_probes(const struct object *obj)
{
	return object_has(obj, ATTACH_LAUNCH) || object_has(obj, ATTACH_LAUNCH_RETURN);
}

/* The PTX of the kernels that launch and kernel/ probes run in, to be freed. */
char *attach_launcher(const struct attacher *attacher);
/* Runs the programs of one kind whose bits are set in the register @mask. */
void put_launch_programs(FILE *out, const struct attacher *attacher, enum attach attach,
			 const char *mask);

/*
 * attach_notes.c. Adds the PTX by which a kernel is timed for the kernel/ @programs. It needs the
 * context at the entry.
 */
void notes_add(char **entry, char **exit, uint64_t programs);
void put_collector(FILE *out, const struct attacher *attacher);

/* attach_origin.c. For the launcher. Its code has the registers %word and %yes. */
bool wants_origins(const struct object *obj);
void put_origin_variables(FILE *out);
void put_mark_kernel(FILE *out);
/* In a graph, gives the context the origin of this replay. */
void put_replay_origin(FILE *out);
/* Sends the context to the runner, if a program in the register @mask runs there. */
void put_forwarding(FILE *out, const struct attacher *attacher, const char *mask, const char *id,
		    const char *param, size_t ring_offset);

/* attach_search.c. Each takes the driver's answer to the last round. */
void search_passed(struct patched_module *record);
/* Returns false if the whole module is to be given up. */
bool search_refused(struct patched_module *record, const char *why);

/* attach_survey.c */
/* The traits of the device functions in all of @source's units. */
unsigned int survey_units(struct blob source, uint32_t sm);
/* Marks the kernels of @source that may launch others from the GPU. */
void survey_launches(struct attacher *attacher, struct blob source, uint32_t sm);
/* The settings by which the frameworks in process @pid keep their PTX, to be freed; or NULL. */
char *framework_advice(pid_t pid);

/* attach_load.c. One round of a REQUEST_LOAD. */
struct load {
	struct blob source;
	pid_t pid;
	uint32_t sm, newest_sm, driver; /* with no @driver, nothing is cached */
	bool measured;
	uint32_t module; /* given if @measured, and otherwise set */

	int fd; /* of the bundle to load, or -1; to be closed whatever the result */
	bool settled; /* what is loaded then stays; with no @fd, that is the last round's module */
};

/* The largest block of a kernel that has so many registers. */
uint32_t threads_that_fit(uint32_t registers);
/* Stands for the GPU, the driver and this build. */
struct cache_key attach_key(const struct load *load);
int attach_load(struct attacher *attacher, struct load *load);
/* Keeps the bundle of a REQUEST_ORIGIN for when its cubin is loaded, in this run or a later one. */
int attach_origin(struct blob bundle);

/*
 * attach_splice.c. The cubin with probes in it, for blob_close(); with no data if none went in. If
 * the module @has_ptx, from anywhere, and that would take more of the probes, none goes in.
 */
struct blob attach_splice(struct attacher *attacher, struct patched_module *record,
			  const struct module *module, const struct load *load, bool has_ptx);
void stub_sets_free(struct attacher *attacher);

#endif
