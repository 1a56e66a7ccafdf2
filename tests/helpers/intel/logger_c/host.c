/* host PLUGIN: links no GL library, so it must not find one. */
#include <dlfcn.h>

#include "require.h"

int main(int argc, char **argv)
{
	void *handles[] = { RTLD_DEFAULT, RTLD_NEXT, dlopen(NULL, RTLD_NOW) };
	void *plugin = dlopen(argv[argc - 1], RTLD_NOW);
	void (*run)(void) = dlsym(plugin, "run");

	REQUIRE(run);
	for (int i = 0; i < 3; i++)
		REQUIRE(!dlsym(handles[i], "glEnd") && dlerror());
	REQUIRE(dlsym(plugin, "glEnd") && !dlerror());
	run();
	return 0;
}
