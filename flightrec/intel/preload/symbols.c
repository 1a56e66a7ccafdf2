/* Finds the real functions behind the logger's wrappers. */
#include "system.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>

/* Calls libc's dlsym(), the only one that is sure to take this library for the caller. */
static void *libc_dlsym(void *handle, const char *name)
{
	static void *(*_Atomic real)(void *, const char *);
	void *volatile found; /* A tail call would make the program the caller. */

	if (!real)
		real = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
	found = real(handle, name);
	return found;
}

void *next_symbol(const char *name)
{
	return libc_dlsym(RTLD_NEXT, name);
}

struct link_map *library_at(const void *address)
{
	struct link_map *library;
	Dl_info info;

	return address && dladdr1(address, &info, (void **)&library, RTLD_DL_LINKMAP) ? library : NULL;
}

bool is_in_logger(const void *address)
{
	/* The linker puts a library's code between its ELF header and its variables. */
	extern const char __ehdr_start[] __attribute__((visibility("hidden")));
	static char variable;

	return (uintptr_t)address >= (uintptr_t)__ehdr_start &&
	       (uintptr_t)address < (uintptr_t)&variable;
}

void keep_loaded(const void *address)
{
	struct link_map *library = library_at(address);

	if (library && library->l_name[0])
		dlopen(library->l_name, RTLD_LAZY | RTLD_NOLOAD);
}

/* Searches a library and those that it needs, which RTLD_NEXT misses if they are local. */
void *symbol_in(const char *path, const char *name)
{
	void *handle = path[0] ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL, *found;

	if (!handle)
		return NULL;
	found = libc_dlsym(handle, name);
	dlclose(handle);
	return is_in_logger(found) ? NULL : found;
}

void *symbol_for(const void *caller, const char *name)
{
	void *found = next_symbol(name);
	struct link_map *library = found ? NULL : library_at(caller);

	return library ? symbol_in(library->l_name, name) : found;
}

struct search {
	unsigned int to_skip;
	char path[PATH_MAX];
};

static int match_gl_library(struct dl_phdr_info *library, size_t size, void *data)
{
	const char *name = basename(library->dlpi_name);
	struct search *search = data;

	(void)size;
	if ((strncmp(name, "libGL", 5) && strncmp(name, "libEGL", 6) && strncmp(name, "libOpenGL", 9)) ||
	    search->to_skip--)
		return 0;
	snprintf(search->path, sizeof(search->path), "%s", library->dlpi_name);
	return 1;
}

void *real_gl_symbol(const char *name, const void *caller)
{
	int error = errno;
	void *found = symbol_for(caller, name);

	/* One at a time, since dlopen() inside dl_iterate_phdr() can deadlock. */
	for (unsigned int i = 0; !found; i++) {
		struct search search = { .to_skip = i };

		if (!dl_iterate_phdr(match_gl_library, &search))
			break;
		found = symbol_in(search.path, name);
	}
	keep_loaded(found);
	dlerror();
	errno = error;
	return found;
}
