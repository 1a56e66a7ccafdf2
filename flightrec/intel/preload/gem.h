/* Layer 3: i915's GEM contexts and buffers, and the buffers of one submission. */
#pragma once

#include "log.h"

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

uint32_t buffer_number(struct buffer *buffer);
void free_buffer(struct buffer *buffer);
void set_access(struct buffer *buffer, enum access access, uint64_t detail);
bool map_buffer(struct buffer *buffer);
/* Brings the log and the shadow up to date. Returns false if the contents cannot be read. */
bool record_contents(struct buffer *buffer);

/* selection.c */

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

void record_needed_objects(struct submission *submission);
