/* Wraps libc's ioctl(). Mesa's Intel drivers do not go through libdrm's. */
#include "wrappers.h"

#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

/* A request that has succeeded. As in the kernel, what an older struct lacks is zero. */
union reply {
	uint32_t handle;
	struct gem_create create;
	struct gem_userptr userptr;
	struct gem_open open;
	struct prime_handle prime;
	struct gem_mmap mmap;
	struct gem_mmap_offset mmap_offset;
	struct gem_madvise madvise;
	struct context_create context;
	struct context_param param;
};

static void created(struct device *device, const union reply *reply)
{
	struct buffer *buffer = add_buffer(device, reply->create.handle, reply->create.size);

	if (buffer)
		scan_created(buffer);
}

static void created_in_user_memory(struct device *device, const union reply *reply)
{
	struct buffer *buffer = add_buffer(device, reply->userptr.handle, reply->userptr.user_size);

	if (buffer)
		set_access(buffer, ACCESS_USERPTR, reply->userptr.user_ptr);
}

static void opened(struct device *device, const union reply *reply)
{
	add_buffer(device, reply->open.handle, reply->open.size);
}

static void imported(struct device *device, const union reply *reply)
{
	struct stat status;

	/* A buffer that the file has already keeps its handle. */
	if (!find_buffer(device, reply->prime.handle))
		add_buffer(device, reply->prime.handle,
			   fstat(reply->prime.fd, &status) ? 0 : status.st_size);
}

static void exported(struct device *device, const union reply *reply)
{
	struct buffer *buffer = find_buffer(device, reply->handle);

	if (buffer)
		scan_forget(buffer);
}

static void accessed(struct device *device, uint32_t handle, enum access access, uint64_t detail)
{
	struct buffer *buffer = find_buffer(device, handle);

	if (buffer) {
		set_access(buffer, access, detail);
		if (scan_mapped(buffer))
			open_spans_of_calls(buffer);
	}
}

static void written(struct device *device, const union reply *reply)
{
	struct buffer *buffer = find_buffer(device, reply->handle);

	if (buffer) {
		set_access(buffer, ACCESS_PWRITE, 0);
		scan_forget(buffer);
	}
}

static void mapped(struct device *device, const union reply *reply)
{
	accessed(device, reply->handle, ACCESS_MMAP, reply->mmap.flags);
}

static void got_offset(struct device *device, const union reply *reply)
{
	accessed(device, reply->handle, ACCESS_MMAP_OFFSET, reply->mmap_offset.offset);
}

static void advised(struct device *device, const union reply *reply)
{
	struct buffer *buffer = find_buffer(device, reply->handle);

	if (buffer && scan_advised(buffer, &reply->madvise))
		open_spans_of_calls(buffer);
}

static void made_context(struct device *device, const union reply *reply)
{
	context_created(device, &reply->context);
}

static void changed_context(struct device *device, const union reply *reply)
{
	context_changed(device, &reply->param);
}

static void (*const handlers[_IOC_NRMASK + 1])(struct device *, const union reply *) = {
	[NR_GEM_CREATE] = created,
	[NR_GEM_CREATE_EXT] = created,
	[NR_GEM_USERPTR] = created_in_user_memory,
	[NR_GEM_OPEN] = opened,
	[NR_PRIME_FD_TO_HANDLE] = imported,
	[NR_GEM_FLINK] = exported,
	[NR_PRIME_HANDLE_TO_FD] = exported,
	[NR_GEM_PWRITE] = written,
	[NR_GEM_MMAP] = mapped,
	[NR_GEM_MMAP_OFFSET] = got_offset,
	[NR_GEM_MADVISE] = advised,
	[NR_GEM_CONTEXT_CREATE] = made_context,
	[NR_GEM_CONTEXT_SETPARAM] = changed_context,
};

static void follow(int fd, unsigned long request, const void *argument)
{
	size_t size = _IOC_SIZE(request);
	struct device *device;
	union reply reply;

	if (!enter())
		return;
	device = find_device(fd);
	if (device) {
		memset(&reply, 0, sizeof(reply));
		memcpy(&reply, argument, size < sizeof(reply) ? size : sizeof(reply));
		handlers[_IOC_NR(request)](device, &reply);
	}
	leave();
}

/* Comes before the ioctl: right after it, another thread may be given the same id. */
static void forget(int fd, const void *argument, void (*forget_id)(struct device *, uint32_t))
{
	struct device *device;
	uint32_t id;

	if (!enter())
		return;
	device = find_device(fd);
	if (device && copy_from_program(&id, (uintptr_t)argument, sizeof(id)))
		forget_id(device, id);
	leave();
}

EXPORTED int ioctl(int fd, unsigned long request, ...)
{
	unsigned int number = _IOC_NR(request);
	va_list arguments;
	void *argument;
	int result;

	va_start(arguments, request);
	argument = va_arg(arguments, void *);
	va_end(arguments);
	if (_IOC_TYPE(request) != DRM_TYPE || !logging())
		return next_ioctl(fd, request, argument);
	if (number == NR_GEM_EXECBUFFER2)
		return submit(fd, request, argument);
	if (number == NR_GEM_CLOSE)
		forget(fd, argument, forget_buffer);
	else if (number == NR_GEM_CONTEXT_DESTROY)
		forget(fd, argument, forget_context);
	result = next_ioctl(fd, request, argument);
	if (result == 0 && handlers[number])
		follow(fd, request, argument);
	return result;
}
