// SPDX-License-Identifier: MIT
/* From bytes to JSON. */
#include <bpf/btf.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "value.h"

struct reader {
	const struct shape *shape;
	const uint8_t *data;
	size_t budget; /* of fields: unions within unions could go on for ever */
};

static json_object *take_text(char *text)
{
	json_object *value = json_text(text);

	free(text);
	return value;
}

static json_object *read_untyped(const uint8_t *data, size_t size)
{
	uint64_t word = 0;
	struct text text;
	FILE *out;

	if (size == 1 || size == 2 || size == 4 || size == 8)
		return json_object_new_uint64(*(uint64_t *)memcpy(&word, data, size));
	out = text_open(&text);
	for (size_t i = 0; i < size; i++)
		fprintf(out, "%02x", data[i]);
	return take_text(text_close(&text));
}

static uint64_t read_bits(const uint8_t *data, uint64_t offset, unsigned int bits, bool is_signed)
{
	unsigned __int128 window = 0;
	uint64_t top;

	memcpy(&window, data + offset / 8, (offset % 8 + bits + 7) / 8);
	top = (uint64_t)(window >> offset % 8) << (64 - bits);
	return is_signed ? (uint64_t)((int64_t)top >> (64 - bits)) : top >> (64 - bits);
}

static json_object *read_integer(const struct reader *r, const struct field *field,
				 const struct btf_type *type, size_t size)
{
	uint64_t word = read_bits(r->data, field->offset, field->bits ? field->bits : 8 * size,
				  type_is_signed(type));
	const struct kernel *kernel = r->shape->kernels && field_names_kernel(r->shape, field) ?
					      kernels_find(r->shape->kernels, word) :
					      NULL;
	const struct source_site *site = r->shape->kernels && field_is_text_key(r->shape, field) ?
						 kernels_find_site(r->shape->kernels, word) :
						 NULL;

	if (kernel)
		return json_text(kernel->function);
	if (site)
		return json_text(site->text);
	if (!word && field_has_typedef(r->shape, field, STACK_TYPEDEF))
		return json_text(UNKNOWN_TEXT);
	if (!word && field_has_typedef(r->shape, field, RANGE_TYPEDEF))
		return json_text(NO_RANGE_TEXT);
	if (btf_is_ptr(type))
		return take_text(xasprintf("0x%" PRIx64, word));
	if (btf_is_int(type) && btf_int_encoding(type) & BTF_INT_BOOL)
		return json_object_new_boolean(word != 0);
	for (uint32_t i = 0; btf_is_any_enum(type) && i < btf_vlen(type); i++) {
		uint64_t constant;
		const char *name = enum_at(r->shape, type, i, &constant);

		if (!((constant ^ word) << (64 - (field->bits ? field->bits : 8 * size))))
			return json_text(name);
	}
	return type_is_signed(type) ? json_object_new_int64(word) : json_object_new_uint64(word);
}

/* JSON has no number for what is not finite. */
static json_object *read_float(const uint8_t *data, size_t size)
{
	double wide;
	float narrow;
	json_object *value;
	char *text;

	if (size == sizeof(narrow))
		wide = *(float *)memcpy(&narrow, data, size);
	else
		memcpy(&wide, data, size);
	text = xasprintf("%.*g", size == sizeof(narrow) ? 9 : 17, wide);
	value = isfinite(wide) ? json_object_new_double_s(wide, text) : json_text(text);
	free(text);
	return value;
}

static json_object *read_field(struct reader *r, struct field field, int depth);

/* NOLINTNEXTLINE(misc-no-recursion) */
static json_object *read_parts(struct reader *r, const struct field *outer,
			       const struct btf_type *type, int depth)
{
	json_object *whole =
		must(btf_is_array(type) ? json_object_new_array() : json_object_new_object());

	for (uint32_t i = 0; i < field_count(type) && r->budget; i++) {
		struct field field = field_at(r->shape, outer, type, i);
		json_object *part = read_field(r, field, depth + 1);

		if (btf_is_array(type)) {
			json_object_array_add(whole, part);
		} else if (*field.name) {
			char *name = printable(field.name, strlen(field.name), false);

			json_object_object_add(whole, name, part);
			free(name);
		} else {
			/* As in C, an anonymous member's members are the outer one's. */
			if (json_object_is_type(part, json_type_object)) {
				json_object_object_foreach(part, name, member)
					json_object_object_add(whole, name,
							       json_object_get(member));
			}
			json_object_put(part);
		}
	}
	return whole;
}

/* NOLINTNEXTLINE(misc-no-recursion): at most MAX_TYPE_DEPTH deep */
static json_object *read_field(struct reader *r, struct field field, int depth)
{
	const uint8_t *data = r->data + field.offset / 8;
	const struct btf_type *type;
	size_t size;

	r->budget--;
	type = field_type(r->shape, &field, &size);
	if (!type)
		return NULL;
	if (type_is_text(r->shape, type))
		return take_text(must(strndup((const char *)data, size)));
	if (type_has_fields(type) && depth < MAX_TYPE_DEPTH)
		return read_parts(r, &field, type, depth);
	if (btf_is_float(type) && (size == sizeof(float) || size == sizeof(double)))
		return read_float(data, size);
	if ((btf_is_int(type) || btf_is_any_enum(type) || btf_is_ptr(type)) &&
	    (field.bits || (size && size <= 8)))
		return read_integer(r, &field, type, size);
	return read_untyped(data, size);
}

json_object *value_to_json(const struct shape *shape, const void *data)
{
	struct reader reader = { shape, data, 1024 + 64 * shape->size };
	json_object *value =
		shape->type ? read_field(&reader, (struct field){ .type = shape->type }, 0) : NULL;

	return value ? value : read_untyped(data, shape->size);
}
