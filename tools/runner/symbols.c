// SPDX-License-Identifier: MIT
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "demangle.h"
#include "symbols.h"

struct function_symbol {
	uint64_t start, end;
	const char *name;
};

struct symbol_file {
	char *path;
	struct stat identity; /* all zero if it cannot be found */
	Dwfl *dwfl;
	Dwfl_Module *module; /* NULL if it cannot be read */
	/* Sorted. libdw goes through all symbols for each address, and PyTorch has half a million. */
	vec(struct function_symbol) functions;
	void *places;
};

static int compare_symbols(const void *left, const void *right)
{
	const struct function_symbol *a = left, *b = right;

	return (a->start > b->start) - (a->start < b->start);
}

static int compare_with_symbol(const void *address, const void *item)
{
	const struct function_symbol *symbol = item;

	return (*(const uint64_t *)address >= symbol->end) -
	       (*(const uint64_t *)address < symbol->start);
}

static void read_file(struct symbol_file *file, const char *path)
{
	/* The standard search would also ask servers on the network, while the program waits. */
	static const Dwfl_Callbacks callbacks = { .find_debuginfo = dwfl_build_id_find_debuginfo };
	int fd = S_ISREG(file->identity.st_mode) ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) :
						   -1;

	file->dwfl = fd < 0 ? NULL : dwfl_begin(&callbacks);
	file->module =
		file->dwfl ? dwfl_report_elf(file->dwfl, file->path, path, fd, 0, true) : NULL;
	if (!file->module && fd >= 0)
		close(fd);
	if (!file->module)
		return;
	dwfl_report_end(file->dwfl, NULL, NULL);
	for (int i = 1, count = dwfl_module_getsymtab(file->module); i < count; i++) {
		GElf_Addr address;
		GElf_Sym symbol;
		const char *name = dwfl_module_getsym_info(file->module, i, &symbol, &address, NULL,
							   NULL, NULL);

		if (name && symbol.st_size && GELF_ST_TYPE(symbol.st_info) == STT_FUNC)
			*vec_push(file->functions) =
				(struct function_symbol){ address, address + symbol.st_size, name };
	}
	if (file->functions.count)
		qsort(file->functions.at, file->functions.count, sizeof(*file->functions.at),
		      compare_symbols);
}

/* A process in a container has other files under the same paths. */
static struct symbol_file *file_of(struct symbols *symbols, pid_t pid, const char *path)
{
	char *theirs = xasprintf("/proc/%d/%s/%s", pid, *path == '/' ? "root" : "cwd", path);
	struct symbol_file *file = NULL;
	struct stat st = { 0 };
	const char *ours = stat(theirs, &st) ? path : theirs;

	if (ours == path)
		stat(path, &st);
	vec_for_each(known, symbols->files)
		if ((*known)->identity.st_dev == st.st_dev &&
		    (*known)->identity.st_ino == st.st_ino &&
		    !memcmp(&(*known)->identity.st_mtim, &st.st_mtim, sizeof(st.st_mtim)))
			file = *known;
	if (!file) {
		file = *vec_push(symbols->files) = xcalloc(1, sizeof(*file));
		file->path = must(strdup(path));
		file->identity = st;
		read_file(file, ours);
	}
	free(theirs);
	return file;
}

/* Leaves out templates' arguments, which are most of a name in PyTorch, and what GCC adds to a clone's. */
static char *short_name(const char *mangled)
{
	char *bare = must(strndup(mangled, strcspn(mangled, ".@"))), *name = demangle(bare, false);
	char *to = name;
	size_t depth = 0;

	for (const char *from = name; *from; from++) {
		size_t length = strncmp(from, "operator", 8) ? 0 : 8 + strspn(from + 8, "<>-=");

		if (length) {
			to = depth ? to : (char *)memmove(to, from, length) + length;
			from += length - 1;
		} else if (*from == '<' || (*from == '>' && depth)) {
			depth += *from == '<' ? 1 : -1;
		} else if (!depth) {
			*to++ = *from;
		}
	}
	*to = 0;
	free(bare);
	return name;
}

static void add_frame(struct code_place *place, const char *function, const char *file, int line)
{
	*vec_push(place->frames) = (struct source_frame){ function ? short_name(function) : NULL,
							  file ? must(strdup(file)) : NULL, line };
}

static const char *text_in(Dwarf_Die *die, unsigned int name)
{
	return dwarf_formstring(dwarf_attr_integrate(die, name, &(Dwarf_Attribute){ 0 }));
}

static Dwarf_Word number_in(Dwarf_Die *die, unsigned int name)
{
	Dwarf_Word number = 0;

	dwarf_formudata(dwarf_attr(die, name, &(Dwarf_Attribute){ 0 }), &number);
	return number;
}

/* clang writes no index of its units' addresses. */
static Dwarf_Die *unit_at(Dwfl_Module *module, uint64_t address, Dwarf_Addr *bias)
{
	Dwarf_Die *unit = dwfl_module_addrdie(module, address, bias);

	if (unit && dwarf_haspc(unit, address - *bias) > 0)
		return unit;
	for (unit = NULL; (unit = dwfl_module_nextcu(module, unit, bias));)
		if (dwarf_haspc(unit, address - *bias) > 0)
			break;
	return unit;
}

static void look_up(const struct symbol_file *file, struct code_place *place)
{
	const struct function_symbol *symbol =
		file->functions.count ?
			bsearch(&place->address, file->functions.at, file->functions.count,
				sizeof(*symbol), compare_with_symbol) :
			NULL;
	Dwarf_Addr bias = 0;
	Dwarf_Die *unit = file->module ? unit_at(file->module, place->address, &bias) : NULL;
	Dwarf_Line *row = unit ? dwarf_getsrc_die(unit, place->address - bias) : NULL;
	const char *source = row ? dwarf_linesrc(row, NULL, NULL) : NULL;
	Dwarf_Die *innermost = NULL, *scopes = NULL;
	Dwarf_Files *sources = NULL;
	int line = 0, count = 0;

	if (row && !dwarf_lineno(row, &line) && !dwarf_getsrcfiles(unit, &sources, NULL) &&
	    dwarf_getscopes(unit, place->address - bias, &innermost) > 0)
		count = dwarf_getscopes_die(innermost, &scopes);
	for (int i = 0; i < count && dwarf_tag(&scopes[i]) != DW_TAG_subprogram; i++) {
		if (dwarf_tag(&scopes[i]) != DW_TAG_inlined_subroutine)
			continue;
		add_frame(place,
			  text_in(&scopes[i], DW_AT_linkage_name) ?:
								    text_in(&scopes[i], DW_AT_name),
			  source, line);
		source = dwarf_filesrc(sources, number_in(&scopes[i], DW_AT_call_file), NULL, NULL);
		line = (int)number_in(&scopes[i], DW_AT_call_line);
	}
	add_frame(place, symbol ? symbol->name : NULL, source, line);
	free(innermost);
	free(scopes);
}

static int compare_places(const void *left, const void *right)
{
	const struct code_place *a = left, *b = right;

	return (a->address > b->address) - (a->address < b->address);
}

const struct code_place *symbols_find(struct symbols *symbols, pid_t pid, const char *path,
				      uint64_t address)
{
	struct symbol_file *file = file_of(symbols, pid, path);
	struct code_place **known =
		tfind(&(struct code_place){ .address = address }, &file->places, compare_places);
	struct code_place *place = known ? *known : xcalloc(1, sizeof(*place));

	if (known)
		return place;
	place->address = address;
	look_up(file, place);
	must(tsearch(place, &file->places, compare_places));
	return place;
}

static void free_place(void *item)
{
	struct code_place *place = item;

	vec_for_each(frame, place->frames) {
		free(frame->function);
		free(frame->file);
	}
	free(place->frames.at);
	free(place);
}

void symbols_free(struct symbols *symbols)
{
	vec_for_each(item, symbols->files) {
		struct symbol_file *file = *item;

		tdestroy(file->places, free_place);
		dwfl_end(file->dwfl);
		free(file->functions.at);
		free(file->path);
		free(file);
	}
	free(symbols->files.at);
}
