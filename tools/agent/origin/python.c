// SPDX-License-Identifier: MIT
/*
 * Reads CPython's frames. Its own calls for that need the interpreter's lock, which PyTorch has let go
 * of by the time that it launches. But a thread's frames do not change while it is in native code, so
 * they are read in place, and only calls that neither allocate nor lock are made.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "origin.h"

#define OLDEST_MINOR 8
#define TYPE 8 /* of any object */
#define CACHED_HASH 24 /* of a str and of a bytes; -1 until it is asked for */
#define OWNED_BY_C_STACK 3

/* Offsets, as each version's headers have them on a 64-bit machine. */
static const struct layout_of_python {
	uint8_t state_frame; /* in a thread's state */
	int8_t cframe_frame; /* in what that points to, or -1 if it is the frame itself */
	uint8_t previous, code, instruction; /* in a frame */
	uint8_t scale; /* of an instruction's index; 0 if the frame has its address */
	uint8_t is_entry, owner; /* 0 where a version lacks it */
	uint8_t first_line, file, name, lines, instructions; /* in a code object */
} layouts[] = {
	{ 24, -1, 24, 32, 104, 1, 0, 0, 40, 104, 112, 120, 0 },
	{ 24, -1, 24, 32, 104, 1, 0, 0, 40, 104, 112, 120, 0 },
	{ 24, -1, 24, 32, 96, 2, 0, 0, 40, 104, 112, 120, 0 },
	{ 56, 8, 48, 32, 56, 0, 68, 0, 72, 112, 128, 136, 184 },
	{ 56, 0, 8, 0, 56, 0, 0, 70, 68, 112, 128, 136, 192 },
	{ 72, -1, 8, 0, 56, 0, 0, 70, 68, 112, 128, 136, 200 },
};

static struct {
	const char *version;
	const struct layout_of_python *layout; /* NULL for a version that is not known */
	int (*is_initialized)(void);
	char *(*thread_state)(void);
	int (*line_of)(const void *code, int offset);
	long (*hash)(const void *object);
	long (*length)(const void *text);
	uint32_t (*character)(const void *text, long index);
	void *evaluate, *str_type, *bytes_type;
} python;
static bool is_found;

#define AT(type, base, offset) (*(type const *)((const char *)(base) + (offset)))
#define FIND(member, name) (python.member = real_dlsym(RTLD_DEFAULT, name))

/* Threads that race here write the same. */
void python_find(void)
{
	const char *(*version)(void);
	size_t minor;

	if (__atomic_load_n(&is_found, __ATOMIC_ACQUIRE))
		return;
	version = real_dlsym(RTLD_DEFAULT, "Py_GetVersion");
	if (!version || !FIND(is_initialized, "Py_IsInitialized") ||
	    !FIND(thread_state, "PyGILState_GetThisThreadState"))
		return (void)dlerror();
	python.version = version();
	minor = strncmp(python.version, "3.", 2) ? 0 : strtoul(python.version + 2, NULL, 10);
	/* Objects are laid out otherwise without the lock, and where they are all in a list. */
	if (minor - OLDEST_MINOR < sizeof(layouts) / sizeof(*layouts) &&
	    !strstr(python.version, "free-threading") &&
	    !real_dlsym(RTLD_DEFAULT, "_Py_ForgetReference") && FIND(line_of, "PyCode_Addr2Line") &&
	    FIND(hash, "PyObject_Hash") && FIND(length, "PyUnicode_GetLength") &&
	    FIND(character, "PyUnicode_ReadChar") && FIND(evaluate, "_PyEval_EvalFrameDefault") &&
	    FIND(str_type, "PyUnicode_Type") && FIND(bytes_type, "PyBytes_Type"))
		python.layout = &layouts[minor - OLDEST_MINOR];
	dlerror();
	__atomic_store_n(&is_found, true, __ATOMIC_RELEASE);
}

static const char *thread_state(void)
{
	return __atomic_load_n(&is_found, __ATOMIC_ACQUIRE) && python.is_initialized() ?
		       python.thread_state() :
		       NULL;
}

/* From 3.12 on, a frame with no code of its own lies under each that native code has called. */
static bool is_shim(const char *frame)
{
	return frame && python.layout->owner && frame[python.layout->owner] == OWNED_BY_C_STACK;
}

static const char *past_shims(const char *frame)
{
	while (is_shim(frame))
		frame = AT(char *, frame, python.layout->previous);
	return frame;
}

static const char *innermost(void)
{
	const char *state = thread_state(), *frame;

	if (!state || !python.layout)
		return NULL;
	frame = AT(char *, state, python.layout->state_frame);
	if (frame && python.layout->cframe_frame >= 0)
		frame = AT(char *, frame, python.layout->cframe_frame);
	return past_shims(frame);
}

#define for_each_frame(frame, depth)                                               \
	for (const char *frame = innermost(); frame && depth++ <= MAX_STACK_DEPTH; \
	     frame = past_shims(AT(char *, frame, python.layout->previous)))

/* In bytes. */
static int offset_in(const char *frame, const char *code)
{
	const struct layout_of_python *layout = python.layout;

	return layout->scale ?
		       AT(int, frame, layout->instruction) * layout->scale :
		       (int)(AT(char *, frame, layout->instruction) - code - layout->instructions);
}

/* A subclass could hash by running Python. */
static uint64_t hash_of_text(const void *text)
{
	const void *type = AT(void *, text, TYPE);

	if (AT(long, text, CACHED_HASH) != -1)
		return AT(long, text, CACHED_HASH);
	return type == python.str_type || type == python.bytes_type ? (uint64_t)python.hash(text) :
								      (uintptr_t)text;
}

/* It goes by what the code objects hold, for a new one often gets the address of one that was freed. */
uint64_t python_hash(void)
{
	uint64_t hash = 0;
	size_t depth = 0;

	for_each_frame(frame, depth)
	{
		const struct layout_of_python *layout = python.layout;
		const char *code = AT(char *, frame, layout->code);

		hash = mix(hash, hash_of_text(AT(void *, code, layout->file)) +
					 3 * hash_of_text(AT(void *, code, layout->name)) +
					 5 * hash_of_text(AT(void *, code, layout->lines)) +
					 ((uint64_t)AT(uint32_t, code, layout->first_line) << 32) +
					 offset_in(frame, code));
	}
	return hash;
}

bool python_runs_in(uintptr_t function)
{
	return __atomic_load_n(&is_found, __ATOMIC_ACQUIRE) && python.layout &&
	       function == (uintptr_t)python.evaluate;
}

static const char *text_of(const void *text, char buffer[MAX_NAME])
{
	char *at = buffer;

	for (long i = 0, length = python.length(text); i < length && i < MAX_NAME; i++)
		at = put_utf8(at, buffer + MAX_NAME, python.character(text, i));
	*at = 0;
	return buffer;
}

static bool is_entry(const char *frame)
{
	if (python.layout->owner)
		return is_shim(AT(char *, frame, python.layout->previous));
	return !python.layout->is_entry || frame[python.layout->is_entry];
}

void python_describe(FILE *out)
{
	char file[MAX_NAME], name[MAX_NAME];
	size_t depth = 0;

	if (thread_state() && !python.layout)
		frame_put(out, FRAME_OTHER_PYTHON, 0, python.version, "");
	for_each_frame(frame, depth)
	{
		const struct layout_of_python *layout = python.layout;
		const char *code = AT(char *, frame, layout->code);
		int line = python.line_of(code, offset_in(frame, code));

		/* 3.13 has a frame of its own under a class's __init__, whose file has that name too. */
		if (AT(void *, code, layout->file) == AT(void *, code, layout->name))
			continue;
		frame_put(out,
			  depth > MAX_STACK_DEPTH ? FRAME_TOO_DEEP :
			  is_entry(frame)	  ? FRAME_PYTHON_ENTRY :
						    FRAME_PYTHON,
			  line < 0 ? 0 : line, text_of(AT(void *, code, layout->file), file),
			  text_of(AT(void *, code, layout->name), name));
	}
}
