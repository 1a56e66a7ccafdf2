/* Is loaded with RTLD_LOCAL, and so is the GL library that it needs. */
#include <dlfcn.h>
#include <flightrec_intel.h>

#include "require.h"

void glBegin(unsigned int), glEnd(void), glCallList(unsigned int), glXSwapBuffers(void *, long);
void glBitmap(int, int, float, float, float, float, void *);
void glCopyImageSubData(int, int, int, int, int, int, int, int, int, int, int, int, int, int, int);

void run(void)
{
	const struct flightrec_intel *marks = flightrec_intel_find();

	REQUIRE(dlsym(RTLD_DEFAULT, "run") && dlsym(RTLD_DEFAULT, "glEnd"));
	REQUIRE(!dlsym(RTLD_DEFAULT, "glClear") && dlerror());
	glBegin(4);
	marks->begin_call("marker", "");
	glCallList(7);
	marks->end_call();
	glEnd();
	glBitmap(1, -2, 0.5, 1.5, 2.5, 3.5, (void *)0x10);
	glCopyImageSubData(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
	glXSwapBuffers((void *)0x20, 9);
}
