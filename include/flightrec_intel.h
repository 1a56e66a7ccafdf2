/*
 * Marks API calls in the log of `flightrec intel log`, which then shows the GPU commands of each
 * under its name. C89 or C++. Nothing of flightrec is linked; before glibc 2.34, add -ldl.
 *
 *     const struct flightrec_intel *marks = flightrec_intel_find();     once: it is a dlsym()
 *
 *     if (marks)
 *             marks->begin_call("shadow pass", "light=3");
 *     draw_shadows();
 *     if (marks)
 *             marks->end_call();
 *
 * Calls nest, and each thread has its own. The GL calls that the logger knows appear inside them.
 * An end with no beginning is ignored, and a call that never ends lasts as long as its thread.
 * All three functions are thread-safe and keep errno. They are not for signal handlers.
 *
 * With the flush method, both ends of a call run glFlush() if the thread has a current GL context.
 * Under Vulkan, a call holds the batches that are submitted inside it.
 */
#ifndef FLIGHTREC_INTEL_H
#define FLIGHTREC_INTEL_H

#include <dlfcn.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The logger exports one constant struct flightrec_intel by this name. */
#define FLIGHTREC_INTEL_SYMBOL "flightrec_intel_interface"

/* Later versions only add members at the end. */
#define FLIGHTREC_INTEL_VERSION 1

struct flightrec_intel {
	unsigned int version;

	/* Both texts are copied, and cut at 64 KiB. Any bytes will do, and NULL is an empty text. */
	void (*begin_call)(const char *name, const char *details);

	/* Ends the innermost call that this thread began with begin_call(). */
	void (*end_call)(void);

	/* eglSwapBuffers() and glXSwapBuffers() do this by themselves. */
	void (*end_frame)(void);
};

/* Returns NULL if the program runs without the logger, or under one older than this header. */
static __inline__ const struct flightrec_intel *flightrec_intel_find(void)
{
	/* NULL is RTLD_DEFAULT, which libc names only under some feature macros. */
#ifdef __cplusplus
	const flightrec_intel *found =
		static_cast<const flightrec_intel *>(dlsym(NULL, FLIGHTREC_INTEL_SYMBOL));
#else
	const struct flightrec_intel *found =
		(const struct flightrec_intel *)dlsym(NULL, FLIGHTREC_INTEL_SYMBOL);
#endif

	if (!found)
		(void)dlerror(); /* Or the program would take it for an error of its own. */
	return found && found->version >= FLIGHTREC_INTEL_VERSION ? found : NULL;
}

/*
 * Says what part of a buffer is, for `flightrec inspect` to show if a crash dump captures it. It
 * needs no logger. Put one anywhere in the buffer, just before what it describes:
 *
 *     struct flightrec_label label = { FLIGHTREC_LABEL_MAGIC, 1, sizeof(lights), "light list" };
 *
 * Integers are little-endian. Later versions keep these 128 bytes as they are.
 */
#define FLIGHTREC_LABEL_MAGIC "flightrec label"

struct flightrec_label {
	char magic[16];
	unsigned int version; /* 1 */
	unsigned int size;    /* of what follows the label, or 0 if unknown */
	char text[104];       /* ends at a NUL, or with the array */
};

#ifdef __cplusplus
}
#endif

#endif
