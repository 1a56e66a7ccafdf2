/*
 * Layer 5: the functions that the program calls. Nothing in C calls ioctl.c, markers.c or dlsym.c.
 * gl_table.S enters gl.c, and dlsym_entry.S enters dlsym.c.
 */
#pragma once

#include "tracking.h"

#include "gl.h"

/* execbuffer.c */

int submit(int fd, unsigned long request, void *argument);

/* gl.c */

/* The wrapped functions and their entry points, as gl_table.S lays them out. */
struct gl_table {
	const struct gl_function *functions;
	char (*entries)[ENTRY_SIZE];
	size_t count;
};

/* Returns NULL unless the function is one that the logger wraps. */
const struct gl_function *find_gl_function(const struct gl_table *table, const char *name);
void *wrap_gl_function(const struct gl_table *table, const struct gl_function *function, void *real);
/* Under the flush method, submits what the thread's GL context holds, where that is allowed. */
void flush_gl(void);
void end_frame(void);
