/* SPDX-License-Identifier: MIT */
	.section .rodata
	.globl trampoline_ptx
	.hidden trampoline_ptx
trampoline_ptx:
	.incbin "trampoline.ptx"
	.byte 0

	.section .note.GNU-stack, "", %progbits
