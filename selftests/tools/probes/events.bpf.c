// SPDX-License-Identifier: MIT
/* Each thread sends one event in each of the four ways, and discards another. */
#include "common.h"

struct event {
	__u64 thread;
	__u32 words[5]; /* each is the one before times 31, plus 1 */
};

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 24);
	__type(value, struct event);
} output SEC(".maps"), reserved SEC(".maps");

MAP(threads, BPF_MAP_TYPE_GPU_RINGBUF_MAP, 4, __u32, struct event);
MAP(perf, BPF_MAP_TYPE_PERF_EVENT_ARRAY, 0, int, int);
/* The failures that the probe itself saw, in the order above. */
ARRAY(failed, 4, __u64);
ARRAY(failed_to_discard, 1, __u64);

static __always_inline void fill(struct event *event)
{
	__u32 word = event->thread = gpu_thread_number();

	for (int i = 0; i < 5; i++)
		event->words[i] = word = word * 31 + 1;
}

SEC("kprobe/step")
int send(struct gpu_ctx *ctx)
{
	struct event event = { 0 }, *record;

	fill(&event);
	add(&failed, 0, bpf_ringbuf_output(&output, &event, sizeof(event), 0) == -11);
	add(&failed, 2,
	    bpf_perf_event_output(ctx, &threads, BPF_F_CURRENT_CPU, &event, sizeof(event)) == -28);
	/* Of two sizes, which are each printed as a number. */
	add(&failed, 3,
	    bpf_perf_event_output(ctx, &perf, 0, &event, event.thread % 3 ? 4 : 8) == -28);

	record = bpf_ringbuf_reserve(&reserved, sizeof(*record), 0);
	if (record) {
		fill(record);
		bpf_ringbuf_submit(record, 0);
	} else {
		add(&failed, 1, 1);
	}
	record = bpf_ringbuf_reserve(&reserved, sizeof(*record), 0);
	if (record)
		bpf_ringbuf_discard(record, 0);
	else
		add(&failed_to_discard, 0, 1);
	return 0;
}
