// SPDX-License-Identifier: MIT
/* Prints what probes say and send as it comes, in the threads of mailboxes and rings. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "format.h"
#include "output.h"
#include "session.h"
#include "units.h"

static char *render(uint32_t op, const struct gpumap_print *print)
{
	const char *format = (const char *)&print->words[print->count], *string = format;
	struct format_arg args[GPUMAP_PRINT_ARGS];

	if (op == GPUMAP_OP_PUTS)
		return must(strdup(format));
	for (size_t i = 0; i < print->count; i++) {
		args[i] = (struct format_arg){ .bits = print->words[i] };
		if (print->strings >> i & 1)
			args[i].string = string = strchr(string, 0) + 1;
	}
	return format_apply(format, args, print->count);
}

/* A call makes one line, whether or not its text ends in a newline. */
static void print_line(const struct session *session, char *text)
{
	size_t length = strlen(text);

	if (length && text[length - 1] == '\n')
		text[--length] = 0;
	if (session->options->json) {
		json_object *record = json_record("print");

		json_add_text(record, "text", text);
		json_print_line(session->out, record);
	} else {
		char *clean = printable(text, length, true);

		fprintf(session->out, "%s\n", clean);
		free(clean);
	}
}

int serve_print(void *arg, const struct gpumap_calls *calls)
{
	const struct session *session = arg;
	size_t size = calls->request_count * sizeof(uint64_t);

	if (size > sizeof(struct gpumap_print))
		return -EINVAL;
	for (size_t i = 0; i < calls->count; i++) {
		/* With room for all of its strings to end in, whatever has come. */
		union {
			struct gpumap_print print;
			char bytes[sizeof(struct gpumap_print) + 1 + GPUMAP_PRINT_ARGS];
		} request = { .bytes = "" };
		char *text;

		memcpy(&request, calls->requests + i * calls->request_count, size);
		if (request.print.count > GPUMAP_PRINT_ARGS)
			return -EINVAL;
		text = render(calls->op, &request.print);
		print_line(session, text);
		free(text);
	}
	fflush(session->out);
	return 0;
}

void print_event(void *arg, const void *data, uint32_t size)
{
	const struct store *store = arg;
	struct session *session = store->owner;
	struct shape shape = value_shape(session, store->def);
	FILE *out = session->out;

	if (!data) {
		fflush(out);
		return;
	}
	/* A perf event array's own values are descriptors. */
	if (shape.size != size || store->def->declared_type == BPF_MAP_TYPE_PERF_EVENT_ARRAY)
		shape.type = 0;
	shape.size = size;
	if (session->options->json) {
		json_object *record = json_record("event");

		json_add_text(record, "map", store->def->name);
		json_object_object_add(record, "value", value_to_json(&shape, data));
		return json_print_line(out, record);
	}
	flockfile(out);
	json_print_plain(out, json_text(store->def->name));
	fputs(": ", out);
	json_print_plain(out, value_with_units(&shape, data));
	fputc('\n', out);
	funlockfile(out);
}
