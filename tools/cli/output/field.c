// SPDX-License-Identifier: MIT
/* Walks BTF types. They come from the user's file, so nothing in them is trusted to fit. */
#include <bpf/btf.h>
#include <string.h>

#include "value.h"

static const char *name_at(const struct shape *shape, uint32_t offset)
{
	const char *name = btf__name_by_offset(shape->btf, offset);

	return name ? name : "";
}

static const struct btf_type *resolve(const struct shape *shape, uint32_t id)
{
	int resolved = id && shape->btf ? btf__resolve_type(shape->btf, id) : -1;

	return resolved > 0 ? btf__type_by_id(shape->btf, resolved) : NULL;
}

const struct btf_type *field_type(const struct shape *shape, const struct field *field,
				  size_t *size)
{
	const struct btf_type *type = resolve(shape, field->type);
	int64_t bytes = !type		     ? -1 :
			btf_is_datasec(type) ? (int64_t)shape->size :
					       btf__resolve_size(shape->btf, field->type);
	uint64_t bits = field->bits ? field->bits : 8 * (uint64_t)bytes;

	if (bytes < 0 || field->offset > 8 * shape->size || bits > 8 * shape->size - field->offset)
		return NULL;
	if (field->bits ? field->bits > 64 || !(btf_is_int(type) || btf_is_any_enum(type)) :
			  field->offset % 8)
		return NULL;
	*size = bytes;
	return type;
}

uint32_t field_count(const struct btf_type *type)
{
	return btf_is_array(type) ? btf_array(type)->nelems : btf_vlen(type);
}

struct field field_at(const struct shape *shape, const struct field *outer,
		      const struct btf_type *type, uint32_t index)
{
	struct field field = { .name = "", .offset = outer->offset };

	if (btf_is_array(type)) {
		field.type = btf_array(type)->type;
		field.offset += 8 * (uint64_t)index * btf__resolve_size(shape->btf, field.type);
	} else if (btf_is_datasec(type)) {
		const struct btf_var_secinfo *info = btf_var_secinfos(type) + index;
		const struct btf_type *variable = btf__type_by_id(shape->btf, info->type);

		field.name = variable ? name_at(shape, variable->name_off) : "";
		field.type = variable && btf_is_var(variable) ? variable->type : 0;
		field.offset += 8 * (uint64_t)info->offset;
	} else {
		field.name = name_at(shape, btf_members(type)[index].name_off);
		field.type = btf_members(type)[index].type;
		field.offset += btf_member_bit_offset(type, index);
		field.bits = btf_member_bitfield_size(type, index);
	}
	return field;
}

bool field_has_typedef(const struct shape *shape, const struct field *field, const char *wanted)
{
	uint32_t id = field->type;

	for (int depth = 0; depth < MAX_TYPE_DEPTH; depth++) {
		const struct btf_type *type = btf__type_by_id(shape->btf, id);
		const char *name = type ? btf__name_by_offset(shape->btf, type->name_off) : NULL;

		if (!name || !(btf_is_typedef(type) || btf_is_mod(type)))
			break;
		if (!strcmp(name, wanted))
			return true;
		id = type->type;
	}
	return false;
}

bool field_is_text_key(const struct shape *shape, const struct field *field)
{
	return field_has_typedef(shape, field, SITE_TYPEDEF) ||
	       field_has_typedef(shape, field, STACK_TYPEDEF) ||
	       field_has_typedef(shape, field, RANGE_TYPEDEF);
}

bool field_names_kernel(const struct shape *shape, const struct field *field)
{
	return field_has_typedef(shape, field, KERNEL_TYPEDEF);
}

bool type_has_fields(const struct btf_type *type)
{
	return btf_is_array(type) || btf_is_composite(type) || btf_is_datasec(type);
}

bool type_is_text(const struct shape *shape, const struct btf_type *type)
{
	const struct btf_type *element =
		btf_is_array(type) ? resolve(shape, btf_array(type)->type) : NULL;

	return element && btf_is_int(element) && !strcmp(name_at(shape, element->name_off), "char");
}

bool type_is_signed(const struct btf_type *type)
{
	if (btf_is_int(type))
		return btf_int_encoding(type) & BTF_INT_SIGNED;
	/* Before clang 15 no enum says that it is signed. */
	for (int i = 0; btf_is_enum(type) && i < btf_vlen(type); i++)
		if (btf_enum(type)[i].val < 0)
			return true;
	return btf_is_any_enum(type) && btf_kflag(type);
}

const char *enum_at(const struct shape *shape, const struct btf_type *type, uint32_t index,
		    uint64_t *value)
{
	if (btf_is_enum64(type)) {
		*value = btf_enum64_value(btf_enum64(type) + index);
		return name_at(shape, btf_enum64(type)[index].name_off);
	}
	*value = btf_enum(type)[index].val;
	return name_at(shape, btf_enum(type)[index].name_off);
}
