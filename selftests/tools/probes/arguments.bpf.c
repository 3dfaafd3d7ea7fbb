// SPDX-License-Identifier: MIT
/* Needs --unsafe. */
#include "common.h"

ARRAY(seen, 9, __s64);

SEC("kprobe/shapes")
int GPU_PROBE(arguments, signed char small, short medium, __u32 real, __u64 ab, int c, long large,
	      const unsigned int *out)
{
	__u32 word = 0;

	set(&seen, 0, small);
	set(&seen, 1, medium);
	set(&seen, 2, real);
	set(&seen, 3, ab);
	set(&seen, 4, c);
	set(&seen, 5, large);
	set(&seen, 6, bpf_probe_read_user(&word, sizeof(word), out ? out + 1 : out));
	set(&seen, 7, word);
	return 0;
}

SEC("kprobe/step")
int end_odd_threads(void)
{
	if (gpu_thread_number() % 2)
		bpf_cuda_exit();
	return 0;
}

ARRAY(survivors, 1, __u64);

SEC("kretprobe/step")
int count_survivors(void)
{
	add(&survivors, 0, 1);
	return 0;
}
