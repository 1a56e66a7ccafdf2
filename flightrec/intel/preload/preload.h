/* What the parts of the preload share. docs/intel-log-format.md describes what they write. */
#ifndef PRELOAD_H
#define PRELOAD_H

#define _GNU_SOURCE
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>
#include <unistd.h>

#include "uapi.h"

#define EXPORTED __attribute__((visibility("default")))
#define PER_THREAD __thread __attribute__((tls_model("initial-exec")))
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define POINTER(integer) ((void *)(uintptr_t)(integer))
#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

/* process.c: the settings, the lock, and the life of the process */

enum method { METHOD_FLUSH, METHOD_SCAN };

struct settings {
	char path[4096];
	unsigned long long file_device, file_inode;
	enum method method;
};
extern struct settings settings;

/* A thing's number in the log. It is void in a child, which has to announce the thing again. */
struct identity {
	uint32_t number, generation;
};

bool logging(void);
/* All state is under one lock. False means that there is nothing to do, and nothing to leave. */
bool enter(void);
/* Writes the blocks that were made since enter(), and restores errno. */
void leave(void);
bool begin_submission(void);
void end_submission(void);
bool is_announced(const struct identity *identity);
void assign_number(struct identity *identity, uint32_t *last_number);
uint32_t generation(void);
pid_t thread_id(void);
/* False where the kernel would say EFAULT. */
bool copy_from_program(void *to, uint64_t from, size_t size);

struct numbering {
	uint32_t device, buffer, context;
	uint64_t call;
};
extern struct numbering last;

/* writer.c */

#define MAX_BODY (16 * MIB)

void begin_block(const char *tag);
void put(const void *bytes, size_t size);
void put32(uint32_t value);
void put64(uint64_t value);
size_t body_size(void);
size_t begin_inner_block(const char *tag);
void end_inner_block(size_t start);
void end_block(void);
void write_blocks(void);
void note(const char *format, ...) __attribute__((format(printf, 1, 2)));
bool log_is_lost(void);
/* As realloc(). Without memory the log is given up, since it would be wrong from there on. */
void *resize(void *old, size_t size);
void *allocate_zeroed(size_t size);

#define NOTE_ONCE(...)					\
	do {						\
		static uint32_t noted_in;		\
		if (noted_in != generation())		\
			note(__VA_ARGS__);		\
		noted_in = generation();		\
	} while (0)

/* devices.c: a device is one open file, since handles and context ids belong to that */

struct device {
	struct device *next;
	struct identity identity;
	int fd; /* The descriptor of the ioctl at hand. */
	dev_t file_device;
	ino_t file_inode;
	off_t tag;
	uint32_t pci_id;
	bool lacks_llc;
	struct buffer **buffers; /* By handle. */
	size_t handles;
	struct context *contexts;
};

/* NULL unless the descriptor is i915's. */
struct device *find_device(int fd);
uint32_t device_number(struct device *device);

/* contexts.c */

void context_created(struct device *device, const struct context_create *create);
void context_changed(struct device *device, const struct context_param *param);
void forget_context(struct device *device, uint32_t id);
void forget_contexts(struct device *device);
uint32_t context_number(struct device *device, uint32_t id);

/* buffers.c */

/* How the driver reaches a buffer's contents. */
enum access { ACCESS_NONE, ACCESS_PWRITE, ACCESS_MMAP, ACCESS_MMAP_OFFSET, ACCESS_USERPTR };

struct buffer {
	struct identity identity;
	struct device *device;
	uint32_t handle;
	uint64_t size;
	enum access access;
	uint64_t access_detail; /* The flags of GEM_MMAP, the offset for mmap(), or the address. */
	void *map;
	uint8_t *shadow; /* The contents according to the log. */
	size_t shadow_used; /* It is zero from here on. */
	uint32_t index; /* Among the objects of the submission at hand. */

	/* For scan.c. */
	enum { USE_UNKNOWN, USE_CACHED, USE_STALE, USE_BLANK, USE_WATCHED } use;
	struct buffer *next_watched;
	uint32_t fill;
	struct span *spans;
	size_t span_count, span_room;
};

struct buffer *find_buffer(struct device *device, uint32_t handle);
struct buffer *add_buffer(struct device *device, uint32_t handle, uint64_t size);
void forget_buffer(struct device *device, uint32_t handle);
uint32_t buffer_number(struct buffer *buffer);
void set_access(struct buffer *buffer, enum access access, uint64_t detail);
bool map_buffer(struct buffer *buffer);
/* Brings the log and the shadow up to date. False if the contents cannot be had. */
bool record_contents(struct buffer *buffer);

/* execbuffer.c, and selection.c for the choice of what to record */

struct object {
	struct buffer *buffer; /* NULL if it is unknown. */
	struct relocation *relocations; /* Their targets are indices, or NO_OBJECT. */
	bool recorded, has_commands;
};

#define NO_OBJECT UINT32_MAX

struct submission {
	struct execbuffer request;
	struct exec_object *entries;
	struct object *objects;
	uint32_t count, batch;
};

int submit(int fd, unsigned long request, void *argument);
void record_needed_objects(struct submission *submission);

/* ioctl.c */

int next_ioctl(int fd, unsigned long request, void *argument);
/* For the logger's own requests. */
bool ask_kernel(int fd, enum ioctl_number number, void *argument, size_t size);

/* calls.c */

void begin_gl_call(const char *name, const char *details);
void end_gl_call(void);
void end_frame(void);
void announce_inherited_calls(void);
/* The thread's open calls, from the outermost. 0 after the last. */
uint64_t open_call(unsigned int level);

/* scan.c */

void scan_created(struct buffer *buffer);
void scan_mapped(struct buffer *buffer);
void scan_advised(struct buffer *buffer, const struct gem_madvise *advice);
void scan_forget(struct buffer *buffer);
void scan_forget_spans(void);
void scan_begin_call(uint64_t call);
void scan_end_call(uint64_t call);
void scan_put_spans(const struct submission *submission);
void scan_submitted(const struct submission *submission);

/* gl.c */

/* Under the flush method, submits what the thread's GL context holds, where that is allowed. */
void flush_gl(void);
/* NULL unless the function is one that the logger wraps. */
const struct gl_function *find_gl_function(const char *name);
void *wrap_gl_function(const struct gl_function *function, void *real);
bool is_gl_wrapper(const void *address);

/* symbols.c */

void *next_symbol(const char *name);
/* What a library would have been bound to without the logger. The caller may be NULL. */
void *real_gl_symbol(const char *name, const void *caller);
void keep_loaded(const void *address);

#endif
