/*
 * The GL functions that the logger wraps. Each line has the parameters, then the names.
 *
 * A parameter is a signed int, or with a suffix: u unsigned, x an enum or mask, l pointer-sized,
 * p a pointer, f a float, d a double. The macros make gl_functions[] and the entry points, which
 * only put their own index in %r11d.
 */
#include "gl.h"

	.set	entries, 0

.macro wrap_one kind, parameters, name
	.section .rodata
1:	.asciz	"\name"
2:	.asciz	"\parameters"
	.section .data.rel.ro, "aw"
	.quad	1b, 2b, \kind
	.text
	.globl	\name
	.type	\name, @function
	.size	\name, ENTRY_SIZE
\name:
	.rept	ENTRIES_PER_FUNCTION
	endbr64
	movl	$entries, %r11d
	jmp	gl_trampoline
	.balign	ENTRY_SIZE
	.set	entries, entries + 1
	.endr
.endm

.macro wrap kind, parameters, names:vararg
	.irp	name, \names
	wrap_one \kind, "\parameters", \name
	.endr
.endm

/* The suffixes are those of the function's aliases. */
.macro gl name, parameters, suffixes:vararg
	wrap_one KIND_CALL, "\parameters", gl\name
	.ifnb	\suffixes
	only	\name, "\parameters", \suffixes
	.endif
.endm

/* For a function that has no name without a suffix. */
.macro only name, parameters, suffixes:vararg
	.irp	suffix, \suffixes
	wrap_one KIND_CALL, "\parameters", gl\name\suffix
	.endr
.endm

	.section .data.rel.ro, "aw"
	.balign	8
gl_functions:
	.text
/* Hands the arguments of any GL function to gl_dispatch(), as a struct gl_frame, with the table. */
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
	leaq	gl_table(%rip), %rdx
	call	gl_dispatch
	addq	$120, %rsp
	.cfi_adjust_cfa_offset -120
	ret
	.cfi_endproc
	.size	gl_trampoline, . - gl_trampoline

	.balign	ENTRY_SIZE
gl_entries:

gl DrawArrays, "mode:x first count", EXT
gl DrawArraysInstanced, "mode:x first count instancecount", ARB, EXT, NV, ANGLE
gl DrawArraysInstancedBaseInstance, "mode:x first count instancecount baseinstance:u", EXT
gl DrawArraysIndirect, "mode:x indirect:p"
gl DrawElements, "mode:x count type:x indices:p"
gl DrawElementsBaseVertex, "mode:x count type:x indices:p basevertex", EXT, OES
gl DrawElementsInstanced, "mode:x count type:x indices:p instancecount", ARB, EXT, NV, ANGLE
gl DrawElementsInstancedBaseVertex, "mode:x count type:x indices:p instancecount basevertex", EXT, OES
gl DrawElementsInstancedBaseInstance, "mode:x count type:x indices:p instancecount baseinstance:u", EXT
gl DrawElementsInstancedBaseVertexBaseInstance, "mode:x count type:x indices:p instancecount basevertex baseinstance:u", EXT
gl DrawElementsIndirect, "mode:x type:x indirect:p"
gl DrawRangeElements, "mode:x start:u end:u count type:x indices:p", EXT
gl DrawRangeElementsBaseVertex, "mode:x start:u end:u count type:x indices:p basevertex", EXT, OES
gl DrawTransformFeedback, "mode:x id:u", EXT, NV
gl DrawTransformFeedbackInstanced, "mode:x id:u instancecount", EXT
gl DrawTransformFeedbackStream, "mode:x id:u stream:u"
gl DrawTransformFeedbackStreamInstanced, "mode:x id:u stream:u instancecount"
gl MultiDrawArrays, "mode:x first:p count:p drawcount", EXT
gl MultiDrawArraysIndirect, "mode:x indirect:p drawcount stride", EXT, AMD
gl MultiDrawArraysIndirectCount, "mode:x indirect:p drawcount:l maxdrawcount stride", ARB
gl MultiDrawElements, "mode:x count:p type:x indices:p drawcount", EXT
gl MultiDrawElementsBaseVertex, "mode:x count:p type:x indices:p drawcount basevertex:p", EXT
gl MultiDrawElementsIndirect, "mode:x type:x indirect:p drawcount stride", EXT, AMD
gl MultiDrawElementsIndirectCount, "mode:x type:x indirect:p drawcount:l maxdrawcount stride", ARB
only MultiModeDrawArrays, "mode:p first:p count:p primcount modestride", IBM
only MultiModeDrawElements, "mode:p count:p type:x indices:p primcount modestride", IBM

gl Clear, "mask:x"
.irp type, iv, uiv, fv
gl ClearBuffer\type, "buffer:x drawbuffer value:p"
gl ClearNamedFramebuffer\type, "framebuffer:u buffer:x drawbuffer value:p"
.endr
gl ClearBufferfi, "buffer:x drawbuffer depth:f stencil"
gl ClearNamedFramebufferfi, "framebuffer:u buffer:x drawbuffer depth:f stencil"
gl ClearBufferData, "target:x internalformat:x format:x type:x data:p"
gl ClearBufferSubData, "target:x internalformat:x offset:l size:l format:x type:x data:p"
gl ClearNamedBufferData, "buffer:u internalformat:x format:x type:x data:p", EXT
gl ClearNamedBufferSubData, "buffer:u internalformat:x offset:l size:l format:x type:x data:p", EXT
gl ClearTexImage, "texture:u level format:x type:x data:p", EXT
gl ClearTexSubImage, "texture:u level xoffset yoffset zoffset width height depth format:x type:x data:p", EXT

gl BlitFramebuffer, "srcX0 srcY0 srcX1 srcY1 dstX0 dstY0 dstX1 dstY1 mask:x filter:x", EXT, NV, ANGLE
gl BlitNamedFramebuffer, "readFramebuffer:u drawFramebuffer:u srcX0 srcY0 srcX1 srcY1 dstX0 dstY0 dstX1 dstY1 mask:x filter:x"
gl CopyImageSubData, "srcName:u srcTarget:x srcLevel srcX srcY srcZ dstName:u dstTarget:x dstLevel dstX dstY dstZ srcWidth srcHeight srcDepth", EXT, OES, NV
gl CopyBufferSubData, "readTarget:x writeTarget:x readOffset:l writeOffset:l size:l", NV
gl CopyNamedBufferSubData, "readBuffer:u writeBuffer:u readOffset:l writeOffset:l size:l"
gl CopyTexImage1D, "target:x level internalformat:x x y width border", EXT
gl CopyTexImage2D, "target:x level internalformat:x x y width height border", EXT
gl CopyTexSubImage1D, "target:x level xoffset x y width", EXT
gl CopyTexSubImage2D, "target:x level xoffset yoffset x y width height", EXT
gl CopyTexSubImage3D, "target:x level xoffset yoffset zoffset x y width height", EXT, OES
gl CopyTextureSubImage1D, "texture:u level xoffset x y width"
gl CopyTextureSubImage2D, "texture:u level xoffset yoffset x y width height"
gl CopyTextureSubImage3D, "texture:u level xoffset yoffset zoffset x y width height"
gl GenerateMipmap, "target:x", EXT, OES
gl GenerateTextureMipmap, "texture:u"

gl DispatchCompute, "num_groups_x:u num_groups_y:u num_groups_z:u"
gl DispatchComputeIndirect, "indirect:l"
only DispatchComputeGroupSize, "num_groups_x:u num_groups_y:u num_groups_z:u group_size_x:u group_size_y:u group_size_z:u", ARB

wrap KIND_BEGIN, "mode:x", glBegin
wrap KIND_END, "", glEnd
gl CallList, "list:u"
gl CallLists, "n type:x lists:p"
gl DrawPixels, "width height format:x type:x pixels:p"
gl CopyPixels, "x y width height type:x"
gl Bitmap, "width height xorig:f yorig:f xmove:f ymove:f bitmap:p"
gl Accum, "op:x value:f"
gl EvalMesh1, "mode:x i1 i2"
gl EvalMesh2, "mode:x i1 i2 j1 j2"
gl Rectd, "x1:d y1:d x2:d y2:d"
gl Rectf, "x1:f y1:f x2:f y2:f"
gl Recti, "x1 y1 x2 y2"
gl Rects, "x1 y1 x2 y2"
only Rect, "v1:p v2:p", dv, fv, iv, sv
only DrawTex, "x y z width height", iOES, sOES, xOES
only DrawTex, "x:f y:f z:f width:f height:f", fOES
only DrawTex, "coords:p", ivOES, svOES, xvOES, fvOES

wrap KIND_SWAP, "", eglSwapBuffers, eglSwapBuffersWithDamageEXT, eglSwapBuffersWithDamageKHR, glXSwapBuffers
wrap KIND_LOOKUP, "", eglGetProcAddress, glXGetProcAddress, glXGetProcAddressARB

.if entries > MAX_FUNCTIONS * ENTRIES_PER_FUNCTION
	.error	"MAX_FUNCTIONS is too small"
.endif
	.section .data.rel.ro, "aw"
	.globl	gl_table
	.hidden	gl_table
gl_table:
	.quad	gl_functions, gl_entries, entries / ENTRIES_PER_FUNCTION

	.section .note.GNU-stack, "", @progbits
