/*
 * desktop
 *
 * OpenGL 4.0 core through surfaceless EGL, with every function from libGL's glXGetProcAddress.
 * It prints the renderer, and fails unless that is Intel's. To a 64x64 pbuffer:
 *   glClear
 *   glDrawArrays 60   triangles, with a vertex and a fragment shader
 *   glDrawArrays 63   patches of 3, with both tessellation shaders and a geometry shader too
 *   glFinish
 */
#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <GL/glcorearb.h>
#include <string.h>

#include "require.h"

/* Declared here, because <GL/glx.h> cannot be included together with <GL/glcorearb.h>. */
void (*glXGetProcAddress(const GLubyte *name))(void);

#define GL(type, name) ((PFNGL##type##PROC)glXGetProcAddress((const GLubyte *)"gl" #name))

static const struct {
	GLenum stage;
	const char *source;
} shaders[] = {
	{ GL_VERTEX_SHADER,
	  "void main() { gl_Position = vec4(gl_VertexID & 1, gl_VertexID & 2, 0, 2); }" },
	{ GL_FRAGMENT_SHADER,
	  "out vec4 colour;\n"
	  "void main() { colour = gl_FragCoord / 64.0; }" },
	{ GL_TESS_CONTROL_SHADER,
	  "layout(vertices = 3) out;\n"
	  "void main() {\n"
	  "  gl_out[gl_InvocationID].gl_Position = gl_in[gl_InvocationID].gl_Position;\n"
	  "  gl_TessLevelOuter = float[](2, 3, 4, 1);\n"
	  "  gl_TessLevelInner = float[](5, 1);\n"
	  "}" },
	{ GL_TESS_EVALUATION_SHADER,
	  "layout(triangles) in;\n"
	  "void main() { gl_Position = gl_in[0].gl_Position + vec4(gl_TessCoord, 0); }" },
	{ GL_GEOMETRY_SHADER,
	  "layout(triangles) in;\n"
	  "layout(line_strip, max_vertices = 2) out;\n"
	  "void main() {\n"
	  "  for (int i = 0; i < 2; i++) { gl_Position = gl_in[i].gl_Position; EmitVertex(); }\n"
	  "}" },
};

static void use_first_shaders(int count)
{
	GLuint program = GL(CREATEPROGRAM, CreateProgram)();
	GLint linked;

	for (int i = 0; i < count; i++) {
		const char *source[] = { "#version 400 core\n", shaders[i].source };
		GLuint shader = GL(CREATESHADER, CreateShader)(shaders[i].stage);

		GL(SHADERSOURCE, ShaderSource)(shader, 2, source, NULL);
		GL(COMPILESHADER, CompileShader)(shader);
		GL(ATTACHSHADER, AttachShader)(program, shader);
	}
	GL(LINKPROGRAM, LinkProgram)(program);
	GL(GETPROGRAMIV, GetProgramiv)(program, GL_LINK_STATUS, &linked);
	REQUIRE(linked);
	GL(USEPROGRAM, UseProgram)(program);
}

static void create_context(EGLDisplay display)
{
	static const EGLint format[] = {
		EGL_SURFACE_TYPE, EGL_PBUFFER_BIT, EGL_RENDERABLE_TYPE, EGL_OPENGL_BIT, EGL_NONE
	};
	static const EGLint size[] = { EGL_WIDTH, 64, EGL_HEIGHT, 64, EGL_NONE };
	static const EGLint version[] = { EGL_CONTEXT_MAJOR_VERSION, 4, EGL_NONE };
	EGLSurface surface;
	EGLContext context;
	EGLConfig config;
	EGLint found;

	REQUIRE(eglInitialize(display, NULL, NULL) && eglBindAPI(EGL_OPENGL_API));
	REQUIRE(eglChooseConfig(display, format, &config, 1, &found) && found);
	REQUIRE(surface = eglCreatePbufferSurface(display, config, size));
	REQUIRE(context = eglCreateContext(display, config, EGL_NO_CONTEXT, version));
	REQUIRE(eglMakeCurrent(display, surface, surface, context));
}

int main(void)
{
	EGLDisplay display =
		eglGetPlatformDisplay(EGL_PLATFORM_SURFACELESS_MESA, EGL_DEFAULT_DISPLAY, NULL);
	const char *renderer;
	GLuint vertex_array;

	create_context(display);
	renderer = (const char *)GL(GETSTRING, GetString)(GL_RENDERER);
	puts(renderer);
	REQUIRE(strstr(renderer, "Intel"));

	GL(GENVERTEXARRAYS, GenVertexArrays)(1, &vertex_array);
	GL(BINDVERTEXARRAY, BindVertexArray)(vertex_array);
	GL(CLEAR, Clear)(GL_COLOR_BUFFER_BIT);
	use_first_shaders(2);
	GL(DRAWARRAYS, DrawArrays)(GL_TRIANGLES, 0, 60);
	use_first_shaders(5);
	GL(DRAWARRAYS, DrawArrays)(GL_PATCHES, 0, 63);
	GL(FINISH, Finish)();
	REQUIRE(GL(GETERROR, GetError)() == GL_NO_ERROR);

	eglMakeCurrent(display, EGL_NO_SURFACE, EGL_NO_SURFACE, EGL_NO_CONTEXT);
	eglTerminate(display);
	return 0;
}
