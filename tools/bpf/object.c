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
	{ "host/", ATTACH_HOST, ONCE_A_GRID, NULL },
};

static const struct {
	const char *name;
	unsigned int calls;
} host_calls[] = {
	{ "copy", 1 << GPU_COPY },
	{ "memset", 1 << GPU_MEMSET },
	{ "alloc", 1 << GPU_ALLOC | 1 << GPU_ALLOC_PINNED },
	{ "free", 1 << GPU_FREE | 1 << GPU_FREE_PINNED },
	{ "sync", 1 << GPU_SYNC_STREAM | 1 << GPU_SYNC_EVENT | 1 << GPU_SYNC_CONTEXT },
	{ "range", 1 << GPU_RANGE },
	{ "*", (1 << GPU_RANGE) - (1 << GPU_COPY) },
};

#define UNKNOWN_CALL \
	"after host/ come copy, memset, alloc, free, sync, range or *, with commas between"

#define UNKNOWN_SECTION                                                                      \
	"it is no GPU probe: its section must be one of these, with a kernel's name for K\n" \
	"kprobe/K, kprobe.warp/K, kprobe.block/K, kprobe.memory/K,\n"                        \
	"kretprobe/K, kretprobe.warp/K, kretprobe.block/K, kretprobe.memory/K,\n"            \
	"kernel/K, launch/K, launchret/K, or host/CALL"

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

/* 0 if one of the @names is none of them. */
static unsigned int calls_named(const char *names)
{
	unsigned int calls = 0;

	for (size_t length, i;; names += length + 1) {
		length = strcspn(names, ",");
		for (i = 0; strlen(host_calls[i].name) != length ||
			    strncmp(names, host_calls[i].name, length) != 0;)
			if (++i == ARRAY_SIZE(host_calls))
				return 0;
		calls |= host_calls[i].calls;
		if (!names[length])
			return calls;
	}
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
		break;
	}
	if (prog->attach != ATTACH_HOST)
		return;
	prog->calls = calls_named(prog->targets);
	prog->targets = NULL;
	prog->attach = prog->calls ? ATTACH_HOST : ATTACH_NONE;
	prog->why_not = prog->calls ? NULL : UNKNOWN_CALL;
}

static int link_programs(struct object *obj, const struct code *code, const char *path)
{
	struct bpf_program *from;
	size_t entry, total = 0, first = obj->programs.count;

	bpf_object__for_each_program(from, obj->bpf) {
		struct program *prog = vec_push(obj->programs);

		prog->name = bpf_program__name(from);
		prog->section = bpf_program__section_name(from);
		prog->source = obj->earlier.count;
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
	if (obj->programs.count > first)
		return gpumap_fail(EINVAL, "%s has no GPU program\n%s is not attached: %s", path,
				   obj->programs.at[first].name, obj->programs.at[first].why_not);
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

/* A later probe's map gets its file's name too, if its own is taken. */
static int rename_if_taken(const struct object *obj, struct map_def *map, const char *path)
{
	const char *stem = basename(path);
	char *name = xasprintf("%s_%.*s", map->name, (int)strcspn(stem, "."), stem);
	bool is_taken = false, both_are = false;

	for (size_t i = 0; i < obj->first_map; i++) {
		is_taken |= !strcmp(obj->maps.at[i].name, map->name);
		both_are |= !strcmp(obj->maps.at[i].name, name);
	}
	free(is_taken ? map->name : name);
	if (is_taken)
		map->name = name;
	return is_taken && both_are ?
		       gpumap_fail(EINVAL, "%s: another probe has a map `%s` too", path, name) :
		       0;
}

/* Gives the last file's maps the numbers that their types have among those of all files. */
static int merge_types(struct object *obj)
{
	int first = 1;

	obj->all_types = obj->all_types ?: must(btf__new_empty());
	if (obj->btf && btf__type_cnt(obj->btf) > 1)
		first = btf__add_btf(obj->all_types, obj->btf);
	if (first < 0)
		return object_damaged("its types cannot be joined with another probe's");
	for (struct map_def *map = obj->maps.at + obj->first_map;
	     obj->maps.count && map < obj->maps.at + obj->maps.count; map++) {
		map->key_btf += map->key_btf ? first - 1 : 0;
		map->value_btf += map->value_btf ? first - 1 : 0;
	}
	obj->first_map = obj->maps.count;
	return 0;
}

int object_add(struct object *obj, struct blob file, const char *path)
{
	struct code code = { 0 };
	bool failed = obj->bpf && merge_types(obj);

	if (obj->bpf)
		*vec_push(obj->earlier) = (struct object_source){ obj->file, obj->elf, obj->bpf };
	obj->file = file;
	obj->elf = NULL;
	obj->bpf = NULL;
	failed = failed || open_file(obj, path) || read_maps(obj) || code_read(obj, &code) ||
		 link_programs(obj, &code, path);
	code_free(&code);
	for (size_t i = obj->first_map; i < obj->maps.count && !failed; i++)
		failed = rename_if_taken(obj, &obj->maps.at[i], path);
	return -failed;
}

/* Probes of one group find what the others have left in `keep`. */
static int keeping_group(const struct program *prog)
{
	if (prog->attach == ATTACH_EXIT || prog->attach == ATTACH_MEMORY)
		return ATTACH_ENTRY;
	return prog->attach == ATTACH_LAUNCH_RETURN ? ATTACH_LAUNCH : (int)prog->attach;
}

static int check_keeping(const struct object *obj)
{
	uint64_t keep = ((1ULL << GPU_KEEP_WORDS) - 1) * CONTEXT_BIT(keep);

	vec_for_each(a, obj->programs)
		vec_for_each(b, obj->programs)
			if (a->source != b->source && keeping_group(a) == keeping_group(b) &&
			    a->changed_words & b->context_words & keep)
				return gpumap_fail(
					EINVAL,
					"%s and %s are from two probes, and use the same word of ctx->keep\n"
					"run them one at a time, or give each its own word",
					a->name, b->name);
	return 0;
}

int object_finish(struct object *obj)
{
	if (obj->earlier.count && merge_types(obj))
		return -EINVAL;
	obj->btf = obj->all_types ?: obj->btf;
	return -(object_check(obj) || check_context_types(obj) ||
		 (obj->earlier.count && check_keeping(obj)));
}

int object_open(struct object *obj, const char *path, bool unsafe)
{
	struct blob file;

	*obj = (struct object){ .unsafe = unsafe };
	return blob_open(path, &file) ?: object_add(obj, file, path) ?: object_finish(obj);
}

static void close_source(struct object_source source)
{
	bpf_object__close(source.bpf);
	elf_end(source.elf);
	blob_close(&source.file);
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
	close_source((struct object_source){ obj->file, obj->elf, obj->bpf });
	vec_for_each(source, obj->earlier)
		close_source(*source);
	free(obj->earlier.at);
	btf__free(obj->all_types);
}
