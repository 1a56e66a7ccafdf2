/* Answers the program's dlsym() with a wrapper for each GL function that is logged. */
#include "wrappers.h"

#include <dlfcn.h>
#include <link.h>

typedef void *dlsym_function(void *handle, const char *name);

extern const struct gl_table gl_table;

/* Finds the next dlsym(), which may be another preload's wrapper. */
static dlsym_function *next_dlsym(void)
{
	static dlsym_function *_Atomic next;

	if (!next)
		next = next_symbol("dlsym");
	return next;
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

/* dlsym_entry.S jumps here, so the return address is in the caller of dlsym(). */
static void *gl_dlsym(void *handle, const char *name)
{
	const void *caller = __builtin_return_address(0);
	void *found = handle == RTLD_NEXT ? next_symbol(name) : next_dlsym()(handle, name);

	/* The logger's own export counts only if there is a function behind it. */
	if (is_in_logger(found) && !symbol_for(handle == RTLD_DEFAULT ? caller : NULL, name))
		return next_symbol(name); /* Fails again, for dlerror(). */
	return wrap_gl_function(&gl_table, find_gl_function(&gl_table, name), found);
}

dlsym_function *choose_dlsym(void *handle, const char *name, const void *caller)
{
	if (find_gl_function(&gl_table, name) &&
	    (handle != RTLD_NEXT || next_reaches_logger(caller, name)))
		return gl_dlsym;
	return next_dlsym();
}
