/* Exports dlsym(), which C cannot wrap. i915 is found only in x86 machines. */
#if !defined(__x86_64__) || defined(__ILP32__)
#error "The batch logger is for x86-64 programs only"
#endif

	.text

/*
 * RTLD_NEXT and RTLD_DEFAULT are relative to the return address. So this jumps to the function that
 * choose_dlsym() names, and leaves no frame behind.
 */
	.globl	dlsym
	.type	dlsym, @function
dlsym:
	.cfi_startproc
	endbr64
	subq	$24, %rsp
	.cfi_adjust_cfa_offset 24
	movq	%rdi, 0(%rsp)
	movq	%rsi, 8(%rsp)
	movq	24(%rsp), %rdx
	call	choose_dlsym
	movq	0(%rsp), %rdi
	movq	8(%rsp), %rsi
	addq	$24, %rsp
	.cfi_adjust_cfa_offset -24
	jmp	*%rax
	.cfi_endproc
	.size	dlsym, . - dlsym

	.section .note.GNU-stack, "", @progbits
