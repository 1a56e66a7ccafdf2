/*
 * Tells which open file of i915 a descriptor stands for.
 *
 * Drivers duplicate descriptors, and numbers are used again. To keep a duplicate for comparison
 * would keep the file open, and kcmp() is often forbidden. So each open file is tagged with an
 * advisory lock on one far byte, which follows it through dup() and fork() and ends with it.
 */
#include "preload.h"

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

uint32_t device_number(struct device *device)
{
	if (!is_announced(&device->identity)) {
		assign_number(&device->identity, &last.device);
		begin_block("DEVI");
		put32(device->identity.number);
		put32(device->pci_id);
		end_block();
	}
	return device->identity.number;
}
