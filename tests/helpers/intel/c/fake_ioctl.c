/* Hands out the render node's ioctls, and answers those of contexts and fences. */
#include <errno.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "fake.h"

/* Like the kernel, go by the number alone: structs grow, and their size is part of the code. */
#define NUMBER(name) _IOC_NR(DRM_IOCTL_##name)

static int create_context(struct drm_file *file, struct drm_i915_gem_context_create *request)
{
	for (uint32_t id = 1; id < MAX_CONTEXTS; id++) {
		if (has_context(file, id))
			continue;
		file->contexts[id] = true;
		request->ctx_id = id;
		return 0;
	}
	return -ENOSPC;
}

static int destroy_context(struct drm_file *file, struct drm_i915_gem_context_destroy *request)
{
	if (!request->ctx_id || !has_context(file, request->ctx_id))
		return -ENOENT;
	file->contexts[request->ctx_id] = false;
	return 0;
}

static int get_context_parameter(struct drm_file *file, struct drm_i915_gem_context_param *request)
{
	if (!has_context(file, request->ctx_id))
		return -ENOENT;
	if (request->param == I915_CONTEXT_PARAM_GTT_SIZE)
		request->value = 1ULL << (file->generation >= 80 ? 48 : 31);
	else if (request->param == I915_CONTEXT_PARAM_VM)
		request->value = ++file->last_vm;
	else
		request->value = 0;
	return 0;
}

static int get_capability(struct drm_get_cap *request)
{
	request->value = request->capability == DRM_CAP_SYNCOBJ ||
			 request->capability == DRM_CAP_SYNCOBJ_TIMELINE;
	return 0;
}

static int get_aperture(struct drm_i915_gem_get_aperture *request)
{
	request->aper_size = 1ULL << 31;
	request->aper_available_size = request->aper_size;
	return 0;
}

static int get_busy(struct drm_file *file, struct drm_i915_gem_busy *request)
{
	request->busy = 0;
	return find_object(file, request->handle) ? 0 : -ENOENT;
}

static int advise(struct drm_file *file, struct drm_i915_gem_madvise *request)
{
	request->retained = 1;
	return find_object(file, request->handle) ? 0 : -ENOENT;
}

static int answer(struct drm_file *file, int fd, unsigned int number, void *argument)
{
	/* The extended form starts with the same fields. */
	struct drm_i915_gem_create *create = argument;

	switch (number) {
	case NUMBER(VERSION):
		return get_version(argument);
	case NUMBER(GET_CAP):
		return get_capability(argument);
	case NUMBER(I915_GETPARAM):
		return get_parameter(file, argument);
	case NUMBER(I915_QUERY):
		return run_queries(file, argument);
	case NUMBER(I915_GEM_GET_APERTURE):
		return get_aperture(argument);

	case NUMBER(I915_GEM_CREATE):
	case NUMBER(I915_GEM_CREATE_EXT):
		return create_object(file, &create->size, &create->handle);
	case NUMBER(I915_GEM_USERPTR):
		return create_userptr(file, argument);
	case NUMBER(GEM_CLOSE):
		return close_object(file, fd, ((struct drm_gem_close *)argument)->handle);
	case NUMBER(I915_GEM_MMAP_OFFSET):
		return get_mmap_offset(file, argument);
	case NUMBER(I915_GEM_SET_TILING):
		return set_tiling(file, argument);
	case NUMBER(I915_GEM_GET_TILING):
		return get_tiling(file, argument);
	case NUMBER(I915_GEM_BUSY):
		return get_busy(file, argument);
	case NUMBER(I915_GEM_MADVISE):
		return advise(file, argument);
	case NUMBER(I915_GEM_SET_CACHING):
	case NUMBER(I915_GEM_SET_DOMAIN):
		return is_discrete(file) ? -ENODEV : 0;

	case NUMBER(I915_GEM_CONTEXT_CREATE):
		return create_context(file, argument);
	case NUMBER(I915_GEM_CONTEXT_DESTROY):
		return destroy_context(file, argument);
	case NUMBER(I915_GEM_CONTEXT_GETPARAM):
		return get_context_parameter(file, argument);
	case NUMBER(I915_GEM_VM_CREATE):
		((struct drm_i915_gem_vm_control *)argument)->vm_id = ++file->last_vm;
		return 0;
	case NUMBER(I915_GEM_EXECBUFFER2):
		return execbuffer(file, fd, argument);
	case NUMBER(I915_REG_READ):
		((struct drm_i915_reg_read *)argument)->val = 0;
		return 0;
	case NUMBER(SYNCOBJ_CREATE):
		((struct drm_syncobj_create *)argument)->handle = ++file->last_syncobj;
		return 0;

	/* Every batch is done as soon as it is submitted, so these have nothing to do. */
	case NUMBER(I915_GEM_CONTEXT_SETPARAM):
	case NUMBER(I915_GEM_THROTTLE):
	case NUMBER(I915_GEM_VM_DESTROY):
	case NUMBER(I915_GEM_WAIT):
	case NUMBER(I915_GET_RESET_STATS):
	case NUMBER(SYNCOBJ_DESTROY):
	case NUMBER(SYNCOBJ_RESET):
	case NUMBER(SYNCOBJ_SIGNAL):
	case NUMBER(SYNCOBJ_TIMELINE_SIGNAL):
	case NUMBER(SYNCOBJ_TIMELINE_WAIT):
	case NUMBER(SYNCOBJ_WAIT):
		return 0;
	default:
		return -EINVAL;
	}
}

EXPORT int ioctl(int fd, unsigned long request, ...)
{
	struct drm_file *file = _IOC_TYPE(request) == DRM_IOCTL_BASE ? lock_drm_file(fd) : NULL;
	va_list arguments;
	void *argument;
	int error;

	va_start(arguments, request);
	argument = va_arg(arguments, void *);
	va_end(arguments);
	if (!file)
		return syscall(SYS_ioctl, fd, request, argument);

	error = argument ? answer(file, fd, _IOC_NR(request), argument) : -EFAULT;
	pthread_mutex_unlock(&file->lock);
	if (!error)
		return 0;
	errno = -error;
	return -1;
}
