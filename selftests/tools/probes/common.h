/* SPDX-License-Identifier: MIT */
#include <gpumap/probe.h>

#define MAP(name, map_type, entries, key_type, value_type) \
	struct {                                           \
		__uint(type, map_type);                    \
		__uint(max_entries, entries);              \
		__type(key, key_type);                     \
		__type(value, value_type);                 \
	} name SEC(".maps")

#define ARRAY(name, entries, value_type) \
	MAP(name, BPF_MAP_TYPE_GPU_ARRAY_HOST_MAP, entries, __u32, value_type)

#define RING(name, bytes)                           \
	struct {                                    \
		__uint(type, BPF_MAP_TYPE_RINGBUF); \
		__uint(max_entries, bytes);         \
	} name SEC(".maps")

/* Hides from clang what it would otherwise know of a variable. */
#define OPAQUE(variable) asm volatile("" : "+r"(variable))

static __always_inline void add(void *map, __u32 key, __u64 amount)
{
	__u64 *value = bpf_map_lookup_elem(map, &key);

	if (value)
		__sync_fetch_and_add(value, amount);
}

static __always_inline void set(void *map, __u32 key, __s64 value)
{
	bpf_map_update_elem(map, &key, &value, BPF_ANY);
}
