/* The two things that C cannot say. i915 is found only in x86 machines. */
#if !defined(__x86_64__) || defined(__ILP32__)
#error "The batch logger is for x86-64 programs only"
#endif

	.text

/* Hands the arguments of any GL function to gl_dispatch(), as a struct gl_frame. */
	.globl	gl_trampoline
	.hidden	gl_trampoline
	.type	gl_trampoline, @function
gl_trampoline:
	.cfi_startproc
	subq	$120, %rsp
	.cfi_adjust_cfa_offset 120
	movq	%rdi, 0(%rsp)
	movq	%rsi, 8(%rsp)
	movq	%rdx, 16(%rsp)
	movq	%rcx, 24(%rsp)
	movq	%r8, 32(%rsp)
	movq	%r9, 40(%rsp)
	.irp	n, 0, 1, 2, 3, 4, 5, 6, 7
	movsd	%xmm\n, 48 + 8 * \n(%rsp)
	.endr
	movl	%r11d, %edi
	movq	%rsp, %rsi
	call	gl_dispatch
	addq	$120, %rsp
	.cfi_adjust_cfa_offset -120
	ret
	.cfi_endproc
	.size	gl_trampoline, . - gl_trampoline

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
