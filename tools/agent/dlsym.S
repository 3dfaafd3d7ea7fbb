/* SPDX-License-Identifier: MIT */
/*
 * The loader's dlsym goes by its return address to tell who calls it, for RTLD_NEXT and for the
 * caller's own scope. So it must be jumped to, which C cannot promise.
 */
	.text
	.globl dlsym
	.type dlsym, %function
	.hidden loader_dlsym
dlsym:
	.cfi_startproc
#if defined(__x86_64__)
	endbr64
	sub	$24, %rsp
	.cfi_adjust_cfa_offset 24
	mov	%rdi, (%rsp)
	mov	%rsi, 8(%rsp)
	call	dlsym_hook
	mov	(%rsp), %rdi
	mov	8(%rsp), %rsi
	add	$24, %rsp
	.cfi_adjust_cfa_offset -24
	test	%rax, %rax
	jnz	1f
	jmp	*loader_dlsym(%rip)
1:	ret
#elif defined(__aarch64__)
	hint	#34 /* bti c */
	stp	x29, x30, [sp, #-32]!
	.cfi_adjust_cfa_offset 32
	.cfi_rel_offset x30, 8
	stp	x0, x1, [sp, #16]
	bl	dlsym_hook
	mov	x2, x0
	ldp	x0, x1, [sp, #16]
	ldp	x29, x30, [sp], #32
	.cfi_adjust_cfa_offset -32
	.cfi_restore x30
	cbnz	x2, 1f
	adrp	x16, loader_dlsym
	ldr	x16, [x16, :lo12:loader_dlsym]
	br	x16
1:	mov	x0, x2
	ret
#else
#error "the agent is for x86-64 and arm64"
#endif
	.cfi_endproc
	.size dlsym, . - dlsym

	.section .note.GNU-stack, "", %progbits
