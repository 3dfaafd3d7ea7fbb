// SPDX-License-Identifier: MIT
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "lines.h"

bool is_toolkit_file(const char *path)
{
	/* nvcc finds its headers from its own folder. */
	static const char *const patterns[] = {
		"*/bin/../*",		"/usr/include/*",      "/usr/local/cuda*/*",
		"*/nvidia/*/include/*", "*/triton/language/*", "*__nv_nvrtc_builtin_header.h",
	};

	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++)
		if (!fnmatch(patterns[i], path, 0))
			return true;
	return false;
}

/* From the directive or the keyword before the three numbers, to the last of them. */
static struct location read_location(struct token *token)
{
	unsigned long numbers[3];

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		*token = ptx_next(*token);
		numbers[i] = strtoul(token->at, NULL, 10);
	}
	return (struct location){ numbers[0], numbers[1], numbers[2] };
}

void lines_read(struct line_reader *reader, const struct ptx *ptx, struct token token)
{
	const char *end = strchrnul(token.at, '\n'), *path;
	struct location at = read_location(&token);

	reader->now = at;
	while (token.at < end && !token_is(token, "inlined_at"))
		token = ptx_next(token);
	path = token.at < end ? ptx_file(ptx, at.file) : NULL;
	if (!path || !is_toolkit_file(path))
		return;
	reader->now = read_location(&token);
	for (size_t i = reader->inlined.count; i--;) {
		if (!memcmp(&reader->inlined.at[i].at, &reader->now, sizeof(at))) {
			reader->now = reader->inlined.at[i].caller;
			break;
		}
	}
	*vec_push(reader->inlined) = (struct inlining){ at, reader->now };
}
