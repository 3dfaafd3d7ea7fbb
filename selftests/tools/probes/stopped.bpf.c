// SPDX-License-Identifier: MIT
/* Every call of each program must be stopped at its marked line, for the reason that the mark gives. */
#include "common.h"

/* NOLINTBEGIN */
/* clang-format off */
struct pair {
	__u64 word[2];
};

ARRAY(array, 4, struct pair);
MAP(own, BPF_MAP_TYPE_PERGPUTD_ARRAY_HOST_MAP, 1, __u32, struct pair);
MAP(hash, BPF_MAP_TYPE_HASH, 4, __u32, struct pair);
RING(ring, 1 << 20);
volatile __u64 globals[2];

#define PROBE(name) SEC("kprobe/step") int name(struct gpu_ctx *ctx)
#define LOOKUP(map, key) ((volatile __u64 *)bpf_map_lookup_elem(map, &(__u32){ key }))

static __always_inline __s64 unknown(__s64 number)
{
	return number + bpf_get_sm_id() / 100000;
}

PROBE(null_from_array) {
	*LOOKUP(&array, 4) = 1; /* stopped: NULL */
	return 0;
}
PROBE(null_from_hash) {
	return *LOOKUP(&hash, 1); /* stopped: NULL */
}
PROBE(null_moved_to_the_target) {
	*(volatile char *)((char *)LOOKUP(&hash, 1) + ctx->args[1]) = 1; /* stopped: NULL */
	return 0;
}
PROBE(past_the_value) {
	LOOKUP(&array, 0)[unknown(2)] = 1; /* stopped: outside */
	return 0;
}
PROBE(before_the_value) {
	LOOKUP(&array, 1)[unknown(-1)] = 1; /* stopped: outside */
	return 0;
}
PROBE(into_the_next_threads_value) {
	LOOKUP(&own, 0)[unknown(2)] = 1; /* stopped: outside */
	return 0;
}
PROBE(across_the_end) {
	*(volatile __u64 *)((char *)LOOKUP(&array, 0) + unknown(12)) = 1; /* stopped: outside */
	return 0;
}
PROBE(moved_to_the_target) {
	volatile char *value = (char *)LOOKUP(&array, 0);
	__u64 distance = ctx->args[1] - (__u64)value;

	OPAQUE(distance);
	value[distance] = 1; /* stopped: outside */
	return 0;
}
PROBE(past_the_stack) {
	volatile __u64 words[2] = { 0 };

	words[unknown(64)] = 1; /* stopped: outside */
	return 0;
}
PROBE(past_the_globals) {
	globals[unknown(1 << 20)] = 1; /* stopped: outside */
	return 0;
}
PROBE(past_the_context) {
	return ((volatile __u64 *)ctx)[unknown(100)]; /* stopped: outside */
}
PROBE(spilled_pointer_overwritten) {
	volatile __u64 *volatile slots[2] = { LOOKUP(&array, 0) };

	((volatile __u64 *)slots)[unknown(0)] = ctx->args[1];
	*slots[0] = 1; /* stopped: outside */
	return 0;
}
PROBE(misaligned_atomic) {
	__sync_fetch_and_add((__u64 *)((char *)LOOKUP(&array, 0) + unknown(4)), 1); /* stopped: misaligned */
	return 0;
}
PROBE(endless_loop) {
	for (;;) asm volatile(""); /* stopped: loop */
}
PROBE(event_longer_than_its_data) {
	return bpf_ringbuf_output(&ring, (void *)LOOKUP(&array, 0), unknown(17), 0); /* stopped: outside */
}
PROBE(record_never_submitted) {
	return !bpf_ringbuf_reserve(&ring, 8, 0); /* stopped: submit or discard */
}
PROBE(record_discarded_twice) {
	void *record = bpf_ringbuf_reserve(&ring, 8, 0);

	if (record) {
		bpf_ringbuf_discard(record, 0);
		bpf_ringbuf_discard(record, 0); /* stopped: once */
	}
	return 0;
}
/* clang-format on */
/* NOLINTEND */
