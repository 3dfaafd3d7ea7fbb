// SPDX-License-Identifier: MIT
/* Each case must be refused at its marked line, with the words that the mark gives. */
#include "common.h"

#ifndef CASE
#define CASE 1
#endif

/* NOLINTBEGIN */
/* clang-format off */
ARRAY(array, 4, __u64);
MAP(hash, BPF_MAP_TYPE_HASH, 4, __u64, __u64);
MAP(trie, BPF_MAP_TYPE_LPM_TRIE, 4, __u64, __u64);
RING(ring, 4096);
const volatile __u64 constant = 1;
volatile __u64 variable;
extern int LINUX_KERNEL_VERSION __kconfig;

#if CASE == 15
static __attribute__((noinline)) int fibonacci(int n)
{
	return n < 2 ? n : fibonacci(n - 1) * fibonacci(n - 2); /* refused: recursive */
}
#endif

SEC("kprobe/step")
int refused(struct gpu_ctx *ctx)
{
	__u32 key = 0;
	__u64 word = 0;
	volatile __u64 *value = bpf_map_lookup_elem(&array, &key), *p = &word;

	if (!value)
		return 0;
	OPAQUE(p);
#if CASE == 1
	*(volatile int *)ctx->args[1] = 0; /* refused: a number cannot be made a pointer */
#elif CASE == 2
	*value = *(volatile int *)ctx->args[1]; /* refused: bpf_probe_read_user */
#elif CASE == 3
	*(volatile __u64 *)0x7f0000001000 = 1; /* refused: a number cannot be made a pointer */
#elif CASE == 4
	value[1] = 1; /* refused: outside the 8-byte value of `array` */
#elif CASE == 5
	value[-1] = 1; /* refused: outside the 8-byte value of `array` */
#elif CASE == 6
	p[64] = 1; /* refused: outside the stack */
#elif CASE == 7
	*value = p[-70]; /* refused: outside the stack */
#elif CASE == 8
	*value = ((volatile __u64 *)ctx)[100]; /* refused: of the context */
#elif CASE == 9
	*value = ((volatile __u64 *)ctx)[-1]; /* refused: of the context */
#elif CASE == 10
	*(volatile __u64 *)&constant = 2; /* refused: read-only */
#elif CASE == 11
	bpf_cuda_exit(); /* refused: --unsafe */
#elif CASE == 12
	bpf_probe_read_user(&word, 8, (void *)ctx->args[1]); /* refused: --unsafe */
#elif CASE == 13
	bpf_send_signal(9); /* refused: bpf_send_signal) is not supported */
#elif CASE == 14
	*(volatile __u64 *)&array = 1; /* refused: is in a map itself */
#elif CASE == 15
	*value = fibonacci(*value);
#elif CASE == 16
	bpf_map_lookup_elem((void *)*value, &key); /* refused: is not a map */
#elif CASE == 17
	bpf_map_lookup_elem(&hash, (void *)*value); /* refused: the key is not in */
#elif CASE == 18
	bpf_map_update_elem(&array, &key, (char *)value + 4, 0); /* refused: the value, 8 bytes at offset 4 */
#elif CASE == 19
	bpf_ringbuf_output(&ring, (void *)value, 64, 0); /* refused: the event, 64 bytes */
#elif CASE == 20
	bpf_ringbuf_output(&array, &word, 8, 0); /* refused: needs a ring buffer */
#elif CASE == 21
	bpf_ringbuf_reserve(&ring, *value, 0); /* refused: a constant size */
#elif CASE == 22
	bpf_ringbuf_submit((void *)value, 0); /* refused: what bpf_ringbuf_reserve returned */
#elif CASE == 23
	p = bpf_ringbuf_reserve(&ring, 16, 0);
	if (p)
		p[2] = 1; /* refused: outside the 16 bytes of the record */
#elif CASE == 24
	*value = (__u64)value;
	**(volatile __u64 *volatile *)value = 1; /* refused: a number cannot be made a pointer */
#elif CASE == 25
	*(volatile __u64 *)((__u64)value ^ 8) = 1; /* refused: a number cannot be made a pointer */
#elif CASE == 26
	bpf_map_lookup_elem(&trie, &word); /* refused: (lpm_trie), which is not supported */
#elif CASE == 27
	*value = LINUX_KERNEL_VERSION; /* refused: extern */
#elif CASE == 28
	((void (*)(void))*value)(); /* refused: a call through a pointer */
#elif CASE == 29
	bpf_trace_printk((void *)ctx->args[1], 8); /* refused: the text is not in */
#elif CASE == 30
	bpf_get_thread_idx(&word, &word, (void *)ctx->args[1]); /* refused: the result is not in */
#elif CASE == 31
	bpf_loop(2, (void *)*value, &word, 0); /* refused: a function by its name */
#elif CASE == 32
	(&variable)[1] = 1; /* refused: outside the 8-byte value of `.bss` */
#elif CASE == 33
	*value = __builtin_preserve_access_index(ctx->kernel); /* refused: CO-RE */
#elif CASE == 34
	static const char *const names[] = { "a", "bb", "ccc" };
	ebpf_puts(names[*value % 3]); /* refused: a pointer in an initialiser */
#endif
	return 0;
}
/* clang-format on */
/* NOLINTEND */
