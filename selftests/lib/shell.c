// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <libgen.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shell.h"

static void *check(void *result)
{
	if (!result) {
		perror("selftests");
		abort();
	}
	return result;
}

static __attribute__((format(printf, 1, 0))) char *format(const char *fmt, va_list args)
{
	char *text;

	return check(vasprintf(&text, fmt, args) < 0 ? NULL : text);
}

static __attribute__((constructor)) void enter_folder(void)
{
	char *self = check(realpath("/proc/self/exe", NULL)), *path;
	const char *folder = dirname(self), *old = getenv("PATH");

	if (chdir(folder) || asprintf(&path, "%s/bin:%s:/usr/local/cuda/bin", folder,
				      old ? old : "/usr/bin:/bin") < 0)
		check(NULL);
	setenv("PATH", path, 1);
	/* kselftest's runner starts each test under stdbuf. */
	unsetenv("LD_PRELOAD");
	free(path);
	free(self);
}

static char *read_back(int fd)
{
	off_t size = lseek(fd, 0, SEEK_END);
	char *text = check(calloc(size + 1, 1));

	check(pread(fd, text, size, 0) == size ? text : NULL);
	close(fd);
	return text;
}

static void parse_lines(struct outcome *outcome)
{
	json_tokener *parser = check(json_tokener_new());

	json_tokener_set_flags(parser, JSON_TOKENER_STRICT | JSON_TOKENER_VALIDATE_UTF8);
	outcome->records = json_object_new_array();
	for (const char *line = outcome->out, *end; *line; line = end + !!*end) {
		json_object *value;

		end = strchrnul(line, '\n');
		json_tokener_reset(parser);
		value = *line == '{' ? json_tokener_parse_ex(parser, line, end - line) : NULL;
		if (value)
			json_object_array_add(outcome->records, value);
		else
			outcome->other_lines++;
	}
	json_tokener_free(parser);
}

struct outcome shell(const char *fmt, ...)
{
	int out = memfd_create("stdout", MFD_CLOEXEC), err = memfd_create("stderr", MFD_CLOEXEC),
	    status;
	struct outcome outcome = { 0 };
	va_list args;
	char *line;
	pid_t pid;

	va_start(args, fmt);
	line = format(fmt, args);
	va_end(args);
	pid = fork();
	if (!pid) {
		/* Several processes write to these at once. */
		fcntl(out, F_SETFL, O_APPEND);
		fcntl(err, F_SETFL, O_APPEND);
		if (dup2(out, STDOUT_FILENO) >= 0 && dup2(err, STDERR_FILENO) >= 0)
			execl("/bin/sh", "sh", "-c", line, NULL);
		_exit(127);
	}
	check(pid < 0 || waitpid(pid, &status, 0) < 0 ? NULL : line);
	free(line);
	outcome.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
	outcome.out = read_back(out);
	outcome.err = read_back(err);
	parse_lines(&outcome);
	return outcome;
}

static bool is_of(json_object *item, const char *type, const char *name)
{
	return !strcmp(text_at(item, "/type"), type) &&
	       (!name || !strcmp(text_at(item, "/name"), name));
}

json_object *record(const struct outcome *outcome, const char *type, const char *name)
{
	for (size_t i = 0; i < length_of(outcome->records); i++)
		if (is_of(json_object_array_get_idx(outcome->records, i), type, name))
			return json_object_array_get_idx(outcome->records, i);
	return NULL;
}

size_t record_count(const struct outcome *outcome, const char *type)
{
	size_t count = 0;

	for (size_t i = 0; i < length_of(outcome->records); i++)
		count += is_of(json_object_array_get_idx(outcome->records, i), type, NULL);
	return count;
}

json_object *member(json_object *object, const char *fmt, ...)
{
	json_object *found = NULL;
	va_list args;
	char *path;

	va_start(args, fmt);
	path = format(fmt, args);
	va_end(args);
	if (json_pointer_get(object, path, &found))
		found = NULL;
	free(path);
	return found;
}

int64_t number_of(json_object *value)
{
	if (!json_object_is_type(value, json_type_int) &&
	    !json_object_is_type(value, json_type_boolean))
		return MISSING;
	return json_object_get_int64(value) == INT64_MAX ? (int64_t)json_object_get_uint64(value) :
							   json_object_get_int64(value);
}

const char *text_of(json_object *value)
{
	if (json_object_is_type(value, json_type_string))
		return json_object_get_string(value);
	return value ? json_object_to_json_string_ext(value, JSON_C_TO_STRING_PLAIN) : "";
}

size_t length_of(json_object *array)
{
	return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

int64_t map_value(const struct outcome *outcome, const char *map, int index)
{
	return number_at(record(outcome, "map", map), "/entries/%d/value", index);
}
