/* Buffers and their handles. */
#include <errno.h>
#include <fcntl.h>

#include "fake.h"

struct object *find_object(struct drm_file *file, uint32_t handle)
{
	return handle < MAX_HANDLES && file->objects[handle].size ? &file->objects[handle] : NULL;
}

static int add_object(struct drm_file *file, struct object object, __u32 *handle)
{
	if (!object.size)
		return -EINVAL;
	for (uint32_t candidate = 1; candidate < MAX_HANDLES; candidate++) {
		if (find_object(file, candidate))
			continue;
		if (candidate > file->highest_handle)
			file->highest_handle = candidate;
		file->objects[candidate] = object;
		*handle = candidate;
		return 0;
	}
	return -ENOSPC;
}

int create_object(struct drm_file *file, __u64 *size, __u32 *handle)
{
	/* Offsets are never reused, so a mapping that outlives its handle shows no later buffer. */
	struct object object = {
		.size = ROUND_UP(*size, PAGE),
		.file_offset = file->next_file_offset,
	};

	file->next_file_offset += object.size;
	*size = object.size;
	return add_object(file, object, handle);
}

int create_userptr(struct drm_file *file, struct drm_i915_gem_userptr *request)
{
	struct object object = { .size = request->user_size, .user_memory = request->user_ptr };

	if (object.size % PAGE || object.user_memory % PAGE)
		return -EINVAL;
	if (!object.user_memory)
		return -EFAULT;
	return add_object(file, object, &request->handle);
}

int close_object(struct drm_file *file, int fd, uint32_t handle)
{
	struct object *object = find_object(file, handle);

	if (!object)
		return -EINVAL;
	if (!object->user_memory)
		fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, object->file_offset,
			  object->size);
	*object = (struct object){ 0 };
	return 0;
}

int get_mmap_offset(struct drm_file *file, struct drm_i915_gem_mmap_offset *request)
{
	struct object *object = find_object(file, request->handle);

	if (request->flags > I915_MMAP_OFFSET_FIXED)
		return -EINVAL;
	if (!object)
		return -ENOENT;
	if (object->user_memory || (request->flags == I915_MMAP_OFFSET_FIXED) != is_discrete(file))
		return -ENODEV;
	request->offset = object->file_offset;
	return 0;
}

int set_tiling(struct drm_file *file, struct drm_i915_gem_set_tiling *request)
{
	struct object *object = find_object(file, request->handle);

	if (is_discrete(file))
		return -EOPNOTSUPP;
	if (!object)
		return -ENOENT;
	object->tiling = request->tiling_mode;
	request->swizzle_mode = I915_BIT_6_SWIZZLE_NONE;
	return 0;
}

int get_tiling(struct drm_file *file, struct drm_i915_gem_get_tiling *request)
{
	struct object *object = find_object(file, request->handle);

	if (is_discrete(file))
		return -EOPNOTSUPP;
	if (!object)
		return -ENOENT;
	request->tiling_mode = object->tiling;
	request->swizzle_mode = I915_BIT_6_SWIZZLE_NONE;
	request->phys_swizzle_mode = I915_BIT_6_SWIZZLE_NONE;
	return 0;
}
