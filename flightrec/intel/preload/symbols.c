/* Finds the real functions, and answers the program's dlsym() for those that are wrapped. */
#include "preload.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>

typedef void *dlsym_function(void *handle, const char *name);

/* libc's, which is the only one that is sure to take this library for the caller. */
static void *libc_dlsym(void *handle, const char *name)
{
	static dlsym_function *_Atomic real;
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

/* Another preload may wrap it too. */
static dlsym_function *next_dlsym(void)
{
	static dlsym_function *_Atomic next;

	if (!next)
		next = next_symbol("dlsym");
	return next;
}

static struct link_map *library_at(const void *address)
{
	struct link_map *library;
	Dl_info info;

	return address && dladdr1(address, &info, (void **)&library, RTLD_DL_LINKMAP) ? library : NULL;
}

/* For an address that the logger keeps, and that dlclose() would leave dangling. */
void keep_loaded(const void *address)
{
	struct link_map *library = library_at(address);

	if (library && library->l_name[0])
		dlopen(library->l_name, RTLD_LAZY | RTLD_NOLOAD);
}

/* Searches a library and those that it needs, which RTLD_NEXT misses if they are local. */
static void *symbol_in(const char *path, const char *name)
{
	void *handle = path[0] ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL, *found;

	if (!handle)
		return NULL;
	found = libc_dlsym(handle, name);
	dlclose(handle);
	return is_gl_wrapper(found) ? NULL : found;
}

static void *symbol_for(const void *caller, const char *name)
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

static bool comes_before_logger(const void *caller)
{
	const struct link_map *library = library_at(caller);

	for (struct link_map *other = library_at(&settings); other && (other = other->l_prev);)
		if (other == library)
			return true;
	return false;
}

/* Whether RTLD_NEXT, from a caller that comes before the logger, gets as far as the logger. */
static bool next_reaches_logger(const void *caller, const char *name)
{
	const struct link_map *logger = library_at(&settings);

	if (!comes_before_logger(caller))
		return false;
	for (struct link_map *other = library_at(caller)->l_next; other != logger; other = other->l_next)
		if (library_at(symbol_in(other->l_name, name)) == other)
			return false;
	return true;
}

/* It is jumped to, so its return address is in the caller of dlsym(). */
static void *gl_dlsym(void *handle, const char *name)
{
	const void *caller = __builtin_return_address(0);
	void *found = handle == RTLD_NEXT ? next_symbol(name) : next_dlsym()(handle, name);

	/* The logger's own export counts only if there is a function behind it. */
	if (is_gl_wrapper(found) && !symbol_for(handle == RTLD_DEFAULT ? caller : NULL, name))
		return next_symbol(name); /* Fails again, for dlerror(). */
	return wrap_gl_function(find_gl_function(name), found);
}

dlsym_function *choose_dlsym(void *handle, const char *name, const void *caller)
{
	if (find_gl_function(name) && (handle != RTLD_NEXT || next_reaches_logger(caller, name)))
		return gl_dlsym;
	return next_dlsym();
}
