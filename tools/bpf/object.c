// SPDX-License-Identifier: MIT
/* Opens a probe with libbpf, which gives its maps, its programs and its BTF. */
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <gelf.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "cells.h"

#define BUILD_ADVICE "build it with `clang -O2 -g -target bpf -c`"

static const struct map_type {
	uint32_t declared;
	enum storage storage;
	bool per_thread, in_device;
} map_types[] = {
	{ BPF_MAP_TYPE_HASH, STORAGE_HASH, false, false },
	{ BPF_MAP_TYPE_ARRAY, STORAGE_ARRAY, false, false },
	{ BPF_MAP_TYPE_PERF_EVENT_ARRAY, STORAGE_RING, false, false },
	{ BPF_MAP_TYPE_RINGBUF, STORAGE_RING, false, false },
	{ 1501 /* GPU_HASH_MAP */, STORAGE_HASH, false, false },
	{ 1502 /* PERGPUTD_ARRAY_MAP */, STORAGE_ARRAY, true, true },
	{ 1503 /* GPU_ARRAY_MAP */, STORAGE_ARRAY, false, true },
	{ 1504 /* GPU_KERNEL_SHARED_ARRAY_MAP */, STORAGE_ARRAY, false, false },
	{ GPUMAP_MAP_PER_THREAD_ARRAY, STORAGE_ARRAY, true, false },
	{ GPUMAP_MAP_ARRAY, STORAGE_ARRAY, false, false },
	{ GPU_RINGBUF_MAP, STORAGE_RING, false, false },
};

/* The first match wins. A name that ends in a slash is a prefix. */
static const struct {
	const char *section;
	enum attach attach;
	enum once once;
	const char *why_not;
} sections[] = {
	{ "kprobe/__directly_run", ATTACH_DIRECT, ONCE_A_THREAD,
	  "it names no kernel: run it with `gpumap exec`" },
	{ "kprobe/__memcapture", ATTACH_MEMORY, ONCE_A_THREAD, NULL },
	{ "kprobe/", ATTACH_ENTRY, ONCE_A_THREAD, NULL },
	{ "kprobe.warp/", ATTACH_ENTRY, ONCE_A_WARP, NULL },
	{ "kprobe.block/", ATTACH_ENTRY, ONCE_A_BLOCK, NULL },
	{ "kretprobe/", ATTACH_EXIT, ONCE_A_THREAD, NULL },
	{ "kretprobe.warp/", ATTACH_EXIT, ONCE_A_WARP, NULL },
	{ "kretprobe.block/", ATTACH_EXIT, ONCE_A_BLOCK, NULL },
	{ "kprobe.memory/", ATTACH_MEMORY, ONCE_A_THREAD, NULL },
	{ "kernel/", ATTACH_KERNEL, ONCE_A_THREAD, NULL },
	{ "kretprobe.memory/", ATTACH_MEMORY, ONCE_A_THREAD, NULL },
	{ "launch/", ATTACH_LAUNCH, ONCE_A_GRID, NULL },
	{ "launchret/", ATTACH_LAUNCH_RETURN, ONCE_A_GRID, NULL },
};

#define UNKNOWN_SECTION                                                                      \
	"it is no GPU probe: its section must be one of these, with a kernel's name for K\n" \
	"kprobe/K, kprobe.warp/K, kprobe.block/K, kprobe.memory/K,\n"                        \
	"kretprobe/K, kretprobe.warp/K, kretprobe.block/K, kretprobe.memory/K,\n"            \
	"kernel/K, launch/K, launchret/K"

static char libbpf_warning[512];

static __printf(2, 0) int keep_warning(enum libbpf_print_level level, const char *fmt, va_list args)
{
	if (level == LIBBPF_WARN) {
		vsnprintf(libbpf_warning, sizeof(libbpf_warning), fmt, args);
		libbpf_warning[strcspn(libbpf_warning, "\n")] = 0;
	}
	return 0;
}

static int open_file(struct object *obj, const char *path)
{
	LIBBPF_OPTS(bpf_object_open_opts, opts, .object_name = "probe");
	GElf_Ehdr header;

	if (obj->file.size > MAX_OBJECT_SIZE)
		return gpumap_fail(EINVAL, "%s is over the limit of %d MiB for a probe", path,
				   MAX_OBJECT_SIZE >> 20);
	elf_version(EV_CURRENT);
	obj->elf = elf_memory(obj->file.data, obj->file.size);
	if (!obj->elf || !gelf_getehdr(obj->elf, &header))
		return gpumap_fail(EINVAL,
				   "%s is not a BPF object, for it is no ELF file: " BUILD_ADVICE,
				   path);
	if (header.e_machine != EM_BPF)
		return gpumap_fail(
			EINVAL,
			"%s is not a BPF object, for it is built for another machine: " BUILD_ADVICE,
			path);

	strcpy(libbpf_warning, "it is damaged");
	libbpf_set_print(keep_warning);
	if (object_vet(obj))
		return gpumap_fail(EINVAL, "%s: %s", path, gpumap_last_error());
	obj->bpf = bpf_object__open_mem(obj->file.data, obj->file.size, &opts);
	if (!obj->bpf)
		return gpumap_fail(EINVAL, "cannot open the BPF object %s: %s\n" BUILD_ADVICE, path,
				   libbpf_warning);
	obj->btf = bpf_object__btf(obj->bpf);
	return 0;
}

static int read_maps(struct object *obj)
{
	struct bpf_map *map;

	bpf_object__for_each_map(map, obj->bpf) {
		struct map_def *def;

		/* code.c adds the sections of globals that are referred to. */
		if (bpf_map__is_internal(map))
			continue;
		if (obj->maps.count == GPUMAP_MAX_MAPS)
			return gpumap_fail(EINVAL, "the object has more than %d maps",
					   GPUMAP_MAX_MAPS);
		def = vec_push(obj->maps);
		def->name = must(strdup(bpf_map__name(map)));
		def->declared_type = bpf_map__type(map);
		def->key_size = bpf_map__key_size(map);
		def->value_size = bpf_map__value_size(map);
		def->max_entries = bpf_map__max_entries(map);
		def->whole_launches = bpf_map__map_extra(map) == GPU_WHOLE_LAUNCHES;
		def->key_btf = bpf_map__btf_key_type_id(map);
		def->value_btf = bpf_map__btf_value_type_id(map);
		def->asks_pinning = bpf_map__pin_path(map);
		def->threads = 1;
		for (const struct map_type *type = map_types;
		     type < map_types + ARRAY_SIZE(map_types); type++) {
			if (type->declared != def->declared_type)
				continue;
			def->storage = type->storage;
			def->per_thread = type->per_thread;
			def->in_device = type->in_device;
		}
	}
	return 0;
}

static void classify(struct program *prog)
{
	prog->why_not = UNKNOWN_SECTION;
	for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
		size_t length = strlen(sections[i].section);
		bool is_prefix = sections[i].section[length - 1] == '/';

		if (strncmp(prog->section, sections[i].section, length + !is_prefix) != 0)
			continue;
		prog->attach = sections[i].attach;
		prog->once = sections[i].once;
		prog->is_after = !strncmp(prog->section, "kretprobe", strlen("kretprobe"));
		prog->why_not = sections[i].why_not;
		prog->targets = is_prefix ? prog->section + length : "*";
		return;
	}
}

static int link_programs(struct object *obj, const struct code *code, const char *path)
{
	struct bpf_program *from;
	size_t entry, total = 0;

	bpf_object__for_each_program(from, obj->bpf) {
		struct program *prog = vec_push(obj->programs);

		prog->name = bpf_program__name(from);
		prog->section = bpf_program__section_name(from);
		classify(prog);
		if (prog->attach == ATTACH_NONE)
			continue;
		if (code_find(obj, code, prog->name, &entry) || program_link(prog, code, entry))
			return -EINVAL;
		total += prog->insns.count;
		if (total > MAX_OBJECT_INSNS)
			return gpumap_fail(
				EINVAL, "%s has more than %d instructions once calls are inlined",
				path, MAX_OBJECT_INSNS);
	}
	if (total)
		return 0;
	if (obj->programs.count)
		return gpumap_fail(EINVAL, "%s has no GPU program\n%s is not attached: %s", path,
				   obj->programs.at[0].name, obj->programs.at[0].why_not);
	return gpumap_fail(EINVAL,
			   "%s has no GPU program: put a function in SEC(\"kprobe/KERNEL\")", path);
}

/* BPF_KPROBE reads the registers of a CPU, and would find other words in their places. */
static int check_context_types(const struct object *obj)
{
	vec_for_each(prog, obj->programs) {
		int id = obj->btf ? btf__find_by_name_kind(obj->btf, prog->name, BTF_KIND_FUNC) : 0;
		const struct btf_type *type =
			id > 0 ? btf__type_by_id(obj->btf, btf__type_by_id(obj->btf, id)->type) :
				 NULL;

		if (prog->attach == ATTACH_NONE || !program_uses_context(prog) || !type ||
		    !btf_is_func_proto(type) || !btf_vlen(type))
			continue;
		type = btf__type_by_id(obj->btf, btf_params(type)->type);
		if (btf_is_ptr(type) &&
		    strstr(btf__name_by_offset(obj->btf,
					       btf__type_by_id(obj->btf, type->type)->name_off),
			   "pt_regs"))
			return gpumap_fail(
				EINVAL,
				"%s reads a struct pt_regs, which a GPU has none of\n"
				"use GPU_PROBE from <gpumap/probe.h> in place of BPF_KPROBE",
				prog->name);
	}
	return 0;
}

int object_load(struct object *obj, const char *path)
{
	struct code code = { 0 };
	bool failed;

	failed = open_file(obj, path) || read_maps(obj) || code_read(obj, &code) ||
		 link_programs(obj, &code, path) || object_check(obj) || check_context_types(obj);
	code_free(&code);
	return -failed;
}

int object_open(struct object *obj, const char *path, bool unsafe)
{
	*obj = (struct object){ .unsafe = unsafe };
	return blob_open(path, &obj->file) ?: object_load(obj, path);
}

void object_close(struct object *obj)
{
	vec_for_each(prog, obj->programs) {
		free(prog->insns.at);
		free(prog->sites);
	}
	vec_for_each(map, obj->maps) {
		free(map->name);
		free(map->initial);
		cells_free(map->cells);
	}
	free(obj->programs.at);
	free(obj->maps.at);
	bpf_object__close(obj->bpf);
	elf_end(obj->elf);
	blob_close(&obj->file);
}
