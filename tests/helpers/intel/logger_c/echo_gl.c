/* A GL library that prints the calls that reach it. */
#include <stdio.h>

void glFlush(void) { puts("flush"); }
void glBegin(unsigned int mode) { printf("begin %u\n", mode); }
void glEnd(void) { puts("end"); }
void glCallList(unsigned int list) { printf("list %u\n", list); }
void glXSwapBuffers(void *display, long drawable) { printf("swap %p %ld\n", display, drawable); }

void glBitmap(int width, int height, float x, float y, float right, float up, void *bits)
{
	printf("bitmap %d %d %g %g %g %g %p\n", width, height, x, y, right, up, bits);
}

void glCopyImageSubData(int a, int b, int c, int d, int e, int f, int g, int h, int i, int j,
			int k, int l, int m, int n, int o)
{
	printf("copy %d %d %d %d %d %d %d %d %d %d %d %d %d %d %d\n",
	       a, b, c, d, e, f, g, h, i, j, k, l, m, n, o);
}
