/* Compiles only if the preload's own declarations agree with the kernel's. */
#include <i915_drm.h>

#include "uapi.h"

#define SAME(ours, theirs) _Static_assert((long)(ours) == (long)(theirs), #ours);
#define NUMBER(name) SAME(NR_##name, _IOC_NR(DRM_IOCTL_##name))
#define I915(name) SAME(NR_##name, _IOC_NR(DRM_IOCTL_I915_##name))
#define FIELD(ours, theirs, name) \
	SAME(offsetof(struct ours, name), offsetof(struct theirs, name))
#define STRUCT(ours, theirs, first, second) \
	SAME(sizeof(struct ours), sizeof(struct theirs)) \
	FIELD(ours, theirs, first) FIELD(ours, theirs, second)

SAME(DRM_TYPE, DRM_IOCTL_BASE)
NUMBER(VERSION) NUMBER(GEM_CLOSE) NUMBER(GEM_FLINK) NUMBER(GEM_OPEN)
NUMBER(PRIME_HANDLE_TO_FD) NUMBER(PRIME_FD_TO_HANDLE)
I915(GETPARAM) I915(GEM_BUSY) I915(GEM_CREATE) I915(GEM_CREATE_EXT) I915(GEM_PWRITE) I915(GEM_MMAP)
I915(GEM_MMAP_OFFSET) I915(GEM_MADVISE) I915(GEM_EXECBUFFER2) I915(GEM_USERPTR)
I915(GEM_CONTEXT_CREATE) I915(GEM_CONTEXT_DESTROY) I915(GEM_CONTEXT_SETPARAM)

SAME(PARAM_CHIPSET_ID, I915_PARAM_CHIPSET_ID)
SAME(PARAM_HAS_LLC, I915_PARAM_HAS_LLC)
SAME(MMAP_OFFSET_WB, I915_MMAP_OFFSET_WB)
SAME(MADVISE_WILLNEED, I915_MADV_WILLNEED)
SAME(CONTEXT_USE_EXTENSIONS, I915_CONTEXT_CREATE_FLAGS_USE_EXTENSIONS)
SAME(CONTEXT_EXT_SETPARAM, I915_CONTEXT_CREATE_EXT_SETPARAM)
SAME(CONTEXT_ENGINES, I915_CONTEXT_PARAM_ENGINES)
SAME(ENGINES_EXT_LOAD_BALANCE, I915_CONTEXT_ENGINES_EXT_LOAD_BALANCE)
SAME(ENGINES_EXT_PARALLEL_SUBMIT, I915_CONTEXT_ENGINES_EXT_PARALLEL_SUBMIT)
SAME(EXEC_HANDLE_LUT, I915_EXEC_HANDLE_LUT)
SAME(EXEC_BATCH_FIRST, I915_EXEC_BATCH_FIRST)
SAME(OBJECT_WRITE, EXEC_OBJECT_WRITE)
SAME(OBJECT_PINNED, EXEC_OBJECT_PINNED)
SAME(OBJECT_CAPTURE, EXEC_OBJECT_CAPTURE)

STRUCT(version, drm_version, name_len, name)
STRUCT(getparam, drm_i915_getparam, param, value)
STRUCT(gem_open, drm_gem_open, handle, size)
STRUCT(prime_handle, drm_prime_handle, handle, fd)
STRUCT(gem_busy, drm_i915_gem_busy, handle, busy)
STRUCT(gem_create, drm_i915_gem_create, handle, size)
FIELD(gem_create, drm_i915_gem_create_ext, handle)
STRUCT(gem_userptr, drm_i915_gem_userptr, user_size, handle)
STRUCT(gem_mmap, drm_i915_gem_mmap, addr_ptr, flags)
STRUCT(gem_mmap_offset, drm_i915_gem_mmap_offset, offset, flags)
STRUCT(gem_madvise, drm_i915_gem_madvise, madv, retained)
STRUCT(user_extension, i915_user_extension, next_extension, name)
STRUCT(context_create, drm_i915_gem_context_create_ext, flags, extensions)
STRUCT(context_param, drm_i915_gem_context_param, size, value)
STRUCT(context_setparam_extension, drm_i915_gem_context_create_ext_setparam, base, param)
STRUCT(engine, i915_engine_class_instance, engine_class, engine_instance)
STRUCT(context_engines, i915_context_param_engines, extensions, engines)
STRUCT(load_balance, i915_context_engines_load_balance, engine_index, engines)
STRUCT(parallel_submit, i915_context_engines_parallel_submit, engine_index, engines)
STRUCT(relocation, drm_i915_gem_relocation_entry, delta, offset)
STRUCT(exec_object, drm_i915_gem_exec_object2, offset, flags)
STRUCT(execbuffer, drm_i915_gem_execbuffer2, flags, rsvd1)
