/*
 * Tells which open file of i915 a descriptor stands for, and which buffer each handle does.
 *
 * Drivers duplicate descriptors, and numbers are used again. To keep a duplicate for comparison
 * would keep the file open, and kcmp() is often forbidden. So each open file is tagged with an
 * advisory lock on one far byte, which follows it through dup() and fork() and ends with it.
 */
#include "tracking.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <time.h>

static struct device *devices;

/* F_GETLK sees the tags of all open files, and F_OFD_GETLK those of all but this one. */
static bool sees_tag(int fd, int command, off_t tag)
{
	struct flock lock = { .l_type = F_WRLCK, .l_start = tag, .l_len = 1 };

	return fcntl(fd, command, &lock) == 0 && lock.l_type != F_UNLCK;
}

static off_t attach_tag(int fd)
{
	struct flock lock = { .l_type = F_RDLCK, .l_len = 1 };
	struct timespec now;

	/* Other processes tag the same node, and so did this one before an exec. */
	clock_gettime(CLOCK_MONOTONIC, &now);
	lock.l_start = (off_t)1 << 62 | (off_t)getpid() << 40 | (now.tv_sec % 1024) << 30 | now.tv_nsec;
	if (fcntl(fd, F_OFD_SETLK, &lock) == 0)
		return lock.l_start;
	NOTE_ONCE("The device takes no locks, so all its open files are taken for one.");
	return 0;
}

static bool is_i915(int fd)
{
	char name[8] = "";
	struct version version = { .name = name, .name_len = sizeof(name) - 1 };

	return ask_kernel(fd, NR_VERSION, &version, sizeof(version)) && !strcmp(name, "i915");
}

static int parameter(int fd, int which, int otherwise)
{
	int value = otherwise;
	struct getparam request = { which, &value };

	return ask_kernel(fd, NR_GETPARAM, &request, sizeof(request)) ? value : otherwise;
}

static struct device *add_device(int fd, const struct stat *status)
{
	struct device *device = allocate_zeroed(sizeof(*device));

	if (!device)
		return NULL;
	device->fd = fd;
	device->file_device = status->st_dev;
	device->file_inode = status->st_ino;
	device->tag = attach_tag(fd);
	device->pci_id = parameter(fd, PARAM_CHIPSET_ID, 0);
	device->lacks_llc = !parameter(fd, PARAM_HAS_LLC, 1);
	device->next = devices;
	devices = device;
	return device;
}

struct buffer *find_buffer(struct device *device, uint32_t handle)
{
	return handle < device->handles ? device->buffers[handle] : NULL;
}

/* The kernel gives out the lowest free handle, so the table is dense. */
static bool make_room(struct device *device, uint32_t handle)
{
	size_t handles = 2 * (size_t)handle + 64;
	struct buffer **table;

	if (handle < device->handles)
		return true;
	table = resize(device->buffers, handles * sizeof(*table));
	if (!table)
		return false;
	memset(table + device->handles, 0, (handles - device->handles) * sizeof(*table));
	device->buffers = table;
	device->handles = handles;
	return true;
}

struct buffer *add_buffer(struct device *device, uint32_t handle, uint64_t size)
{
	struct buffer *buffer;

	forget_buffer(device, handle);
	if (!make_room(device, handle) || !(buffer = allocate_zeroed(sizeof(*buffer))))
		return NULL;
	buffer->device = device;
	buffer->handle = handle;
	buffer->size = size;
	device->buffers[handle] = buffer;
	buffer_number(buffer);
	return buffer;
}

void forget_buffer(struct device *device, uint32_t handle)
{
	struct buffer *buffer = find_buffer(device, handle);

	if (buffer) {
		scan_forget(buffer);
		free_buffer(buffer);
		device->buffers[handle] = NULL;
	}
}

static void forget_device(struct device *device)
{
	for (size_t handle = 0; handle < device->handles; handle++)
		forget_buffer(device, handle);
	forget_contexts(device);
	free(device->buffers);
	free(device);
}

struct device *find_device(int fd)
{
	struct device **link = &devices, *device;
	struct stat status;

	if (fstat(fd, &status) || !S_ISCHR(status.st_mode) || major(status.st_rdev) != DRM_CHAR_MAJOR)
		return NULL;
	while ((device = *link)) {
		if (device->file_device != status.st_dev || device->file_inode != status.st_ino ||
		    (device->tag && sees_tag(fd, F_OFD_GETLK, device->tag))) {
			link = &device->next;
		} else if (!device->tag || sees_tag(fd, F_GETLK, device->tag)) {
			device->fd = fd;
			return device;
		} else {
			*link = device->next;
			forget_device(device);
		}
	}
	return is_i915(fd) ? add_device(fd, &status) : NULL;
}
