/* A preload that forwards one call by RTLD_NEXT, and one by the library's handle. */
#include <dlfcn.h>
#include <stdio.h>

void glClear(unsigned int mask)
{
	puts("traced glClear");
	((__typeof__(&glClear))dlsym(RTLD_NEXT, "glClear"))(mask);
}

void glDrawArrays(unsigned int mode, int first, int count)
{
	void *library = dlopen("libGLESv2.so.2", RTLD_NOW);

	puts("traced glDrawArrays");
	((__typeof__(&glDrawArrays))dlsym(library, "glDrawArrays"))(mode, first, count);
}
