// SPDX-License-Identifier: MIT
/* From what a user types to bytes. */
#include <bpf/btf.h>
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "value.h"

#define SAFE_DIGITS 18 /* always fit in 64 bits */

static void write_bits(uint8_t *data, uint64_t offset, unsigned int bits, uint64_t word)
{
	for (unsigned int i = 0; i < bits; i++, offset++)
		data[offset / 8] = (data[offset / 8] & ~(1 << offset % 8)) | (word >> i & 1)
										     << offset % 8;
}

/* Decimal even with leading zeroes, as people mean it, or hexadecimal after 0x. */
static int scan_integer(const char *text, unsigned int bits, bool is_signed, uint64_t *word)
{
	bool negative = *text == '-';
	const char *digits = text + negative;
	bool is_hex = !strncasecmp(digits, "0x", 2);
	uint64_t most = (UINT64_MAX >> (64 - bits)) >> (is_signed && (negative || !is_hex));
	char *end;

	errno = 0;
	*word = strtoull(digits, &end, is_hex ? 16 : 10);
	if (!isdigit((unsigned char)*digits) || *end)
		return gpumap_fail(EINVAL, "`%s` is not a whole number", text);
	if (errno || (negative && !is_signed) || *word - (negative && *word) > most)
		return gpumap_fail(EINVAL, "%s does not fit in %u %s bits", text, bits,
				   is_signed ? "signed" : "unsigned");
	*word = negative ? -*word : *word;
	return 0;
}

static bool scan_name(const struct shape *shape, const struct field *field,
		      const struct btf_type *type, const char *text, uint64_t *word)
{
	for (uint32_t i = 0; btf_is_any_enum(type) && i < btf_vlen(type); i++)
		if (!strcmp(enum_at(shape, type, i, word), text))
			return true;
	if (shape->kernels && field_names_kernel(shape, field)) {
		vec_for_each(kernel, shape->kernels->all) {
			*word = (*kernel)->id;
			if (kernel_matches(*kernel, text))
				return true;
		}
	}
	if (shape->kernels && field_is_text_key(shape, field)) {
		const struct source_site *site = kernels_site_named(shape->kernels, text);

		*word = site ? site->id : 0;
		if (site || !strcmp(text, NO_RANGE_TEXT))
			return true;
	}
	*word = !strcmp(text, "true");
	return *word || !strcmp(text, "false");
}

static int write_float(const char *text, uint8_t *data, size_t size)
{
	bool is_wide = size == sizeof(double);
	double wide;
	float narrow;
	char *end;

	errno = 0;
	wide = is_wide ? strtod(text, &end) : strtof(text, &end);
	narrow = (float)wide;
	if (*end || end == text)
		return gpumap_fail(EINVAL, "`%s` is not a number", text);
	/* ERANGE also comes with a subnormal number, which is only rounded. */
	if (errno == ERANGE && (isinf(wide) || wide == 0))
		return gpumap_fail(EINVAL, "%s does not fit in a %s: it would become %g", text,
				   is_wide ? "double" : "float", wide);
	memcpy(data, is_wide ? (void *)&wide : (void *)&narrow, size);
	return 0;
}

static int write_untyped(const char *text, uint8_t *data, size_t size)
{
	uint64_t word;

	if (size == 1 || size == 2 || size == 4 || size == 8) {
		if (scan_integer(text, 8 * size, *text == '-', &word))
			return -EINVAL;
		memcpy(data, &word, size);
		return 0;
	}
	if (strlen(text) != 2 * size || text[strspn(text, "0123456789abcdefABCDEF")])
		return gpumap_fail(EINVAL, "expected %zu bytes in hexadecimal", size);
	for (size_t i = 0; i < size; i++)
		data[i] = strtoul((char[]){ text[2 * i], text[2 * i + 1], 0 }, NULL, 16);
	return 0;
}

static int write_text(const struct shape *shape, const struct field *field,
		      const struct btf_type *type, size_t size, const char *text, uint8_t *data)
{
	unsigned int bits = field->bits ? field->bits : 8 * size;
	uint64_t word;

	if (type_is_text(shape, type)) {
		if (strlen(text) > size)
			return gpumap_fail(EINVAL, "`%s` is longer than %zu bytes", text, size);
		strncpy((char *)data + field->offset / 8, text, size);
		return 0;
	}
	if (btf_is_float(type) && (size == sizeof(float) || size == sizeof(double)))
		return write_float(text, data + field->offset / 8, size);
	if (type_has_fields(type))
		return gpumap_fail(EINVAL, "expected a JSON %s, not `%s`",
				   btf_is_array(type) ? "array" : "object", text);
	if (!bits || bits > 64)
		return write_untyped(text, data + field->offset / 8, size);
	if (!scan_name(shape, field, type, text, &word) &&
	    scan_integer(text, bits, type_is_signed(type), &word))
		return -EINVAL;
	if (btf_is_int(type) && btf_int_encoding(type) & BTF_INT_BOOL && word > 1)
		return gpumap_fail(EINVAL, "`%s` is not true or false", text);
	write_bits(data, field->offset, bits, word);
	return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): at most MAX_TYPE_DEPTH deep */
static bool find_member(const struct shape *shape, const struct field *outer, const char *name,
			struct field *member, int *budget)
{
	size_t size;
	const struct btf_type *type = field_type(shape, outer, &size);

	for (uint32_t i = 0;
	     type && type_has_fields(type) && !btf_is_array(type) && i < field_count(type); i++) {
		struct field field = *member = field_at(shape, outer, type, i);

		if (*field.name ? !strcmp(field.name, name) :
				  --*budget > 0 && find_member(shape, &field, name, member, budget))
			return true;
	}
	return false;
}

bool field_find(const struct shape *shape, const struct field *outer, const char *name,
		struct field *member)
{
	int anonymous = MAX_TYPE_DEPTH;

	return find_member(shape, outer, name, member, &anonymous);
}

/* NOLINTNEXTLINE(misc-no-recursion): json-c bounds the depth */
static int write_json(const struct shape *shape, const struct field *field, json_object *value,
		      uint8_t *data)
{
	size_t size;
	const struct btf_type *type = field_type(shape, field, &size);
	struct field part;

	if (!type || !value)
		return gpumap_fail(EINVAL,
				   type ? "null is no value" : "its type cannot be written");
	if (json_object_is_type(value, json_type_object)) {
		json_object_object_foreach(value, name, member) {
			if (!field_find(shape, field, name, &part))
				return gpumap_fail(EINVAL, "there is no member `%s`", name);
			if (write_json(shape, &part, member, data))
				return gpumap_fail(EINVAL, "%s: %s", name, gpumap_last_error());
		}
		return 0;
	}
	if (!json_object_is_type(value, json_type_array) || !btf_is_array(type))
		return write_text(shape, field, type, size, json_object_get_string(value), data);
	if (json_object_array_length(value) > field_count(type))
		return gpumap_fail(EINVAL, "the array has only %u elements", field_count(type));
	for (size_t i = 0; i < json_object_array_length(value); i++) {
		part = field_at(shape, field, type, i);
		if (write_json(shape, &part, json_object_array_get_idx(value, i), data))
			return -EINVAL;
	}
	return 0;
}

/*
 * json-c turns an integer that is past 64 bits into the nearest that is not. As a string it reaches
 * write_text() unchanged, to be refused or taken as a float. The result is to be freed.
 */
static char *quote_long_integers(const char *json)
{
	bool in_string = false;
	struct text text;
	FILE *out = text_open(&text);

	for (size_t length; *json; json += length) {
		bool is_long;

		length = in_string			 ? 1U + (json[0] == '\\' && json[1]) :
			 strspn(json, "-+.0123456789eE") ?:
							   1;
		is_long = length > SAFE_DIGITS && strspn(json, "-0123456789") == length;
		in_string ^= *json == '"';
		fprintf(out, is_long ? "\"%.*s\"" : "%.*s", (int)length, json);
	}
	return text_close(&text);
}

int field_parse(const struct shape *shape, const struct field *field, const char *text, void *data)
{
	size_t size;
	const struct btf_type *type = field_type(shape, field, &size);
	enum json_tokener_error error;
	json_tokener *parser;
	json_object *value;
	char *quoted;
	int err;

	if (!type)
		return field->offset || *field->name ?
			       gpumap_fail(EINVAL, "its type cannot be written") :
			       write_untyped(text, data, shape->size);
	if (*text != '"' && (type_is_text(shape, type) || !type_has_fields(type)))
		return write_text(shape, field, type, size, text, data);
	parser = must(json_tokener_new());
	json_tokener_set_flags(parser, JSON_TOKENER_STRICT);
	quoted = quote_long_integers(text);
	value = json_tokener_parse_ex(parser, quoted, strlen(quoted) + 1);
	free(quoted);
	error = json_tokener_get_error(parser);
	json_tokener_free(parser);
	if (error)
		return gpumap_fail(EINVAL, "`%s` is not JSON: %s", text,
				   json_tokener_error_desc(error));
	err = write_json(shape, field, value, data);
	json_object_put(value);
	return err;
}

int value_parse(const struct shape *shape, const char *text, void *data)
{
	return field_parse(shape, &(struct field){ .name = "", .type = shape->type }, text, data);
}
