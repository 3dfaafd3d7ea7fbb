// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <string.h>

#include "stacks.h"
#include "tools/wire/journal.h"

/* Frames, and the notes on each list's end. */
#define MOST_FRAMES (2 * MAX_STACK_DEPTH + 2)

struct frame {
	struct frame_header header;
	const char *file, *function;
};

struct writer {
	struct symbols *symbols;
	pid_t pid;
	FILE *out;
	const char *unnamed; /* the file of the last frame, if that had no name */
	bool any;
};

void put_frame_name(FILE *out, const char *name)
{
	char *clean = printable(name, strlen(name), true);

	for (const char *c = clean; *c; c++) {
		if (strchr(";\n\t", *c))
			fprintf(out, "\\x%02x", *c);
		else
			fputc(*c, out);
	}
	free(clean);
}

static void put_frame(struct writer *w, char *text)
{
	if (w->any)
		fputc(';', w->out);
	put_frame_name(w->out, text);
	w->any = true;
	w->unnamed = NULL;
	free(text);
}

static bool starts_with(const char *text, const char *start)
{
	return !strncmp(text, start, strlen(start));
}

/* An installed package's file goes by its path in the package. */
static void put_python(struct writer *w, const struct frame *frame)
{
	const char *file =
		strstr(frame->file, "/site-packages/") ?: strstr(frame->file, "/dist-packages/");

	put_frame(w, xasprintf("%s (%s:%d)", frame->function,
			       file ? file + strlen("/site-packages/") : frame->file,
			       (int)frame->header.place));
}

/* Frames with no name are one for each run in a file. CUDA's runtime has names that say nothing. */
static void put_native(struct writer *w, const struct frame *native)
{
	const struct code_place *place =
		symbols_find(w->symbols, w->pid, native->file, native->header.place);

	for (size_t i = place->frames.count; i--;) {
		const struct source_frame *frame = &place->frames.at[i];

		if (frame->function ? starts_with(frame->function, "libcudart_static_") ||
					      !strcmp(frame->function, "_start") :
				      starts_with(basename(native->file), "libcudart.so"))
			continue;
		if (frame->function && frame->file) {
			put_frame(w, xasprintf("%s (%s:%d)", frame->function, frame->file,
					       frame->line));
		} else if (frame->function) {
			put_frame(w, must(strdup(frame->function)));
		} else if (!w->unnamed || strcmp(w->unnamed, native->file) != 0) {
			put_frame(w, xasprintf("[%s]", *native->file ? basename(native->file) :
								       "generated code"));
			w->unnamed = native->file;
		}
	}
}

static bool is_python(const struct frame *frame)
{
	return frame->header.kind == FRAME_PYTHON || frame->header.kind == FRAME_PYTHON_ENTRY;
}

static bool is_in_interpreter(const struct frame *frame)
{
	return frame->header.kind == FRAME_INTERPRETER ||
	       starts_with(basename(frame->file), "python") ||
	       starts_with(basename(frame->file), "libpython");
}

/* Every thread starts there. */
static bool is_in_libc(const struct frame *frame)
{
	return starts_with(basename(frame->file), "libc.so");
}

static size_t read_frames(struct blob blob, struct frame *frames)
{
	const char *at = blob.data, *end = at + blob.size;
	size_t count = 0;

	while (count < MOST_FRAMES && (size_t)(end - at) > sizeof(struct frame_header)) {
		const char *file = at + sizeof(struct frame_header);
		const char *first = memchr(file, 0, end - file);
		const char *second = first ? memchr(first + 1, 0, end - first - 1) : NULL;

		if (!second)
			break;
		memcpy(&frames[count].header, at, sizeof(struct frame_header));
		frames[count].file = file;
		frames[count++].function = first + 1;
		at = second + 1;
	}
	return count;
}

static void put_notes(struct writer *w, const struct frame *frames, size_t count, bool *was_cut)
{
	for (const struct frame *frame = frames; frame < frames + count; frame++) {
		if (frame->header.kind == FRAME_UNREADABLE)
			put_frame(w, xasprintf("[unreadable]"));
		if (frame->header.kind == FRAME_OTHER_PYTHON)
			put_frame(w, xasprintf("[unreadable Python %.*s]",
					       (int)strcspn(frame->file, " "), frame->file));
		if (frame->header.kind == FRAME_TOO_DEEP && !*was_cut) {
			put_frame(w, xasprintf("[over %d frames]", MAX_STACK_DEPTH));
			*was_cut = true;
		}
	}
}

/* Of those from @python inwards, up to the next that native code has called. Returns that one's end. */
static size_t put_python_call(struct writer *w, const struct frame *frames, size_t python)
{
	do {
		put_python(w, &frames[--python]);
	} while (python && frames[python - 1].header.kind == FRAME_PYTHON);
	return python;
}

/*
 * Each of the interpreter's frames stands for one call of Python from native code. If there are more
 * such calls, since the native stack is cut short, the outer ones come first.
 */
char *stack_text(struct symbols *symbols, pid_t pid, struct blob blob, bool *was_cut)
{
	struct frame *frames = xcalloc(MOST_FRAMES, sizeof(*frames));
	size_t count = read_frames(blob, frames), natives = 0, python, interpreters = 0, calls = 0;
	struct text text;
	struct writer w = { symbols, pid, text_open(&text), NULL, false };
	bool has_python;

	*was_cut = false;
	put_notes(&w, frames, count, was_cut);
	while (natives < count && frames[natives].header.kind <= FRAME_INTERPRETER)
		interpreters += frames[natives++].header.kind == FRAME_INTERPRETER;
	for (python = count; python > natives && !is_python(&frames[python - 1]);)
		python--;
	for (size_t i = natives; i < python; i++)
		calls += frames[i].header.kind == FRAME_PYTHON_ENTRY ||
			 (i == python - 1 && is_python(&frames[i]));
	has_python = calls;
	for (; calls > interpreters; calls--)
		python = put_python_call(&w, frames, python);

	for (const struct frame *frame = frames + natives; frame-- > frames;) {
		if (frame->header.kind == FRAME_INTERPRETER && interpreters-- <= calls)
			python = put_python_call(&w, frames, python);
		else if (!(has_python && is_in_interpreter(frame)) &&
			 !(is_in_libc(frame) && !w.any))
			put_native(&w, frame);
	}
	if (!w.any)
		put_frame(&w, xasprintf("[unreadable]"));
	free(frames);
	return text_close(&text);
}
