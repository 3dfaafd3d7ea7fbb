// SPDX-License-Identifier: MIT
/* Each launch of step(phase) does one phase. hash.c has the model. */
#include "common.h"
#include "hash_phases.h"

struct wide_key {
	__u32 part[3];
};

MAP(phased, BPF_MAP_TYPE_HASH, PHASED_KEYS, __u32, __u64);
MAP(churned, BPF_MAP_TYPE_GPU_HASH_MAP, CHURN_KEYS, struct wide_key, __u64);
MAP(worn, BPF_MAP_TYPE_HASH, WORN_ENTRIES, __u64, __u64);
/* At phase * ERRORS + errno. */
ARRAY(results, PHASES *ERRORS, __u64);

static __always_inline void count(int phase, long result)
{
	add(&results, phase * ERRORS - result, 1);
}

SEC("kprobe/step")
int GPU_PROBE(phases, int phase)
{
	__u64 thread = gpu_thread_number(), zero = 0, fresh = thread << 32 | bpf_get_prandom_u32();
	__u32 key = PHASED_KEY(thread), drawn = (__u32)fresh / 2 % CHURN_KEYS;
	struct wide_key wide = { { 7, drawn % 3, drawn / 3 } };

	if (phase == INSERT) {
		count(INSERT, bpf_map_update_elem(&phased, &key, &zero, BPF_NOEXIST));
	} else if (phase == ADD) {
		add(&phased, key, thread);
	} else if (phase == DELETE && DOOMED(key)) {
		count(DELETE, bpf_map_delete_elem(&phased, &key));
	} else if (phase == CHURN && fresh % 2) {
		count(CHURN, bpf_map_update_elem(&churned, &wide, &zero, BPF_NOEXIST));
	} else if (phase == CHURN) {
		count(CHURN_DELETE, bpf_map_delete_elem(&churned, &wide));
	} else if (phase == WEAR && !bpf_map_update_elem(&worn, &fresh, &zero, BPF_NOEXIST)) {
		count(WEAR, bpf_map_delete_elem(&worn, &fresh));
	} else if (phase == FILL) {
		count(FILL, bpf_map_update_elem(&worn, &thread, &zero, BPF_ANY));
	}
	return 0;
}
