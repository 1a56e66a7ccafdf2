/* The GLES functions that `draws` uses, behind pointers so that it can get them in three ways. */
#pragma once

#include <GLES3/gl31.h>

#define GLES_FUNCTIONS(X) \
	X(AttachShader) X(BeginQuery) X(BindBuffer) X(BindBufferBase) X(BindFramebuffer) \
	X(BindRenderbuffer) X(BindTexture) X(BlendFunc) X(BlitFramebuffer) X(BufferData) \
	X(Clear) X(ClearColor) X(CompileShader) X(CreateProgram) X(CreateShader) X(Disable) \
	X(DispatchCompute) X(DrawArrays) X(DrawArraysInstanced) X(DrawElements) X(Enable) \
	X(EnableVertexAttribArray) X(EndQuery) X(Finish) X(Flush) X(FramebufferRenderbuffer) \
	X(GenBuffers) X(GenFramebuffers) X(GenQueries) X(GenRenderbuffers) X(GenTextures) \
	X(GetError) X(GetIntegerv) X(GetProgramiv) X(GetString) X(LinkProgram) \
	X(RenderbufferStorage) X(ShaderSource) X(TexImage2D) X(TexParameteri) X(UseProgram) \
	X(VertexAttribPointer) X(Viewport)

#define GLES_POINTER(name) __typeof__(&gl##name) name;

struct gles {
	GLES_FUNCTIONS(GLES_POINTER)
};
