/*
 * A fake i915 for LD_PRELOAD, on which real Mesa builds real batches. It executes nothing.
 *
 *   FAKE_I915_ROOT             the tree that stands in for /dev/dri and the card's sysfs
 *   FAKE_I915_PCI_ID           the card
 *   FAKE_I915_GENERATION       its generation times ten. 125 is a discrete card
 *   FAKE_I915_INTERRUPT_EVERY  N: every Nth execbuffer fails once with EINTR
 *
 * Each open of the render node makes a sparse memfd that starts with a struct drm_file, and a
 * buffer is a slice of the rest. So, as in the kernel, state belongs to the open file and
 * follows it through dup, fork and exec. mmap and close need no wrapper.
 *
 * Functions that answer an ioctl return 0 or a negative errno.
 */
#pragma once

#include <i915_drm.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#define EXPORT __attribute__((visibility("default")))
#define PAGE 4096ULL
#define ROUND_UP(value, to) (((value) + (to) - 1) / (to) * (to))
#define USER_POINTER(value) ((void *)(uintptr_t)(value))

#define MAX_HANDLES 65536
#define MAX_CONTEXTS 1024

struct object {
	uint64_t size; /* 0 if the handle is free */
	uint64_t file_offset;
	uint64_t user_memory;
	uint64_t gpu_address; /* 0 until an execbuffer places it */
	uint32_t tiling;
};

struct drm_file {
	pthread_mutex_t lock;
	int pci_id;
	int generation;
	uint64_t next_file_offset;
	uint64_t execbuffers;
	uint32_t last_syncobj;
	uint32_t last_vm;
	uint32_t highest_handle;
	bool contexts[MAX_CONTEXTS];
	struct object objects[MAX_HANDLES];
};

static inline bool is_discrete(const struct drm_file *file)
{
	return file->generation == 125;
}

static inline bool has_context(const struct drm_file *file, uint32_t id)
{
	return id < MAX_CONTEXTS && file->contexts[id];
}

/* fake_file.c */
long setting(const char *name);
int open_drm_file(int flags);
bool is_drm_file(const struct stat *status);
struct drm_file *lock_drm_file(int fd);

/* fake_queries.c */
int get_version(struct drm_version *version);
int get_parameter(const struct drm_file *file, struct drm_i915_getparam *request);
int run_queries(const struct drm_file *file, struct drm_i915_query *request);

/* fake_objects.c */
struct object *find_object(struct drm_file *file, uint32_t handle);
int create_object(struct drm_file *file, __u64 *size, __u32 *handle);
int create_userptr(struct drm_file *file, struct drm_i915_gem_userptr *request);
int close_object(struct drm_file *file, int fd, uint32_t handle);
int get_mmap_offset(struct drm_file *file, struct drm_i915_gem_mmap_offset *request);
int set_tiling(struct drm_file *file, struct drm_i915_gem_set_tiling *request);
int get_tiling(struct drm_file *file, struct drm_i915_gem_get_tiling *request);

/* fake_execbuffer.c */
int execbuffer(struct drm_file *file, int fd, struct drm_i915_gem_execbuffer2 *request);
