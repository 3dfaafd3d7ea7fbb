/* SPDX-License-Identifier: MIT */
/* Keys and values as their BTF types shape them. */
#ifndef CLI_VALUE_H
#define CLI_VALUE_H

#include "tools/runner/kernels.h"
#include "json.h"

/* The typedefs whose values are shown as text. */
#define KERNEL_TYPEDEF "gpu_kernel_t"
#define SITE_TYPEDEF "gpu_site_t"
#define STACK_TYPEDEF "gpu_stack_t"
#define RANGE_TYPEDEF "gpu_range_t"

struct btf;
struct btf_type;

struct shape {
	const struct btf *btf;
	uint32_t type; /* 0 for none: a word is then a number, and anything else hexadecimal text */
	size_t size;
	struct kernels *kernels;
};

json_object *value_to_json(const struct shape *shape, const void *data);

/*
 * The other way. @text is JSON, or a bare number, name or string. What it leaves out of a struct or
 * an array is left as it is in @data. Fails with -EINVAL.
 */
int value_parse(const struct shape *shape, const char *text, void *data);

/* For those two: a part of a value. */
struct field {
	const char *name; /* empty for an element, or an anonymous struct or union */
	uint32_t type;
	uint64_t offset; /* in bits */
	uint32_t bits; /* 0 unless it is a bit-field */
};

#define MAX_TYPE_DEPTH 32

/* The field's type without qualifiers and typedefs, and its size. NULL if it lies outside @shape. */
const struct btf_type *field_type(const struct shape *shape, const struct field *field,
				  size_t *size);
/* The members, variables or elements of @outer, whose type that gave. */
uint32_t field_count(const struct btf_type *type);
struct field field_at(const struct shape *shape, const struct field *outer,
		      const struct btf_type *type, uint32_t index);
bool field_has_typedef(const struct shape *shape, const struct field *field, const char *wanted);
bool field_names_kernel(const struct shape *shape, const struct field *field);
/* Is it a site, a stack or a range? */
bool field_is_text_key(const struct shape *shape, const struct field *field);
bool type_has_fields(const struct btf_type *type);
/* Is it an array of plain char? */
bool type_is_text(const struct shape *shape, const struct btf_type *type);
bool type_is_signed(const struct btf_type *type);
/* An enum's constant. Returns its name. */
const char *enum_at(const struct shape *shape, const struct btf_type *type, uint32_t index,
		    uint64_t *value);

/* parse.c. A member of @outer by its name, and value_parse() for one field of @data. */
bool field_find(const struct shape *shape, const struct field *outer, const char *name,
		struct field *member);
int field_parse(const struct shape *shape, const struct field *field, const char *text, void *data);

#endif
