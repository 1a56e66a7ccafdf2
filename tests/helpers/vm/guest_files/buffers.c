/* Does with GEM buffers what its arguments say, in order. Each acts on the latest buffer.
 *
 *   as NAME      takes a name, and prints it with the pid     open PATH    a DRM device
 *   create KIB   a dumb buffer                                resource     a fenced virtio one
 *   export       as a dma-buf                                 import       that dma-buf
 *   map          through the device                           map-shared   through the dma-buf
 *   job          submits one that writes the dma-buf          cursor       shows it as one
 *   hand-over    exits, and a child with only the dma-buf goes on
 *   churn COUNT  creates and frees that many                  hoard COUNT  creates that many
 *   stay         closes its output, and waits to be killed
 */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>
#include <virtgpu_drm.h>
#include <xf86drm.h>
#include <xf86drmMode.h>

static int device, shared;
static unsigned handle;

static int create(unsigned kibibytes)
{
	struct drm_mode_create_dumb dumb = { .width = 64, .height = kibibytes * 4, .bpp = 32 };
	int result = drmIoctl(device, DRM_IOCTL_MODE_CREATE_DUMB, &dumb);

	handle = dumb.handle;
	return result;
}

static int map(int file, off_t offset)
{
	return mmap(NULL, 4096, PROT_READ, MAP_SHARED, file, offset) == MAP_FAILED;
}

static int hand_over(void)
{
	pid_t parent = getpid();

	if (fork())
		exit(0);
	while (getppid() == parent)
		usleep(10000);
	return close(device);
}

static int do_with(const char *what, const char *value)
{
	int result = 0;

	if (!strcmp(what, "as"))
		return prctl(PR_SET_NAME, value) || printf("%s %d\n", value, getpid()) < 0;
	if (!strcmp(what, "open"))
		return (device = open(value, O_RDWR)) < 0;
	if (!strcmp(what, "create"))
		return create(atoi(value));
	for (int left = atoi(value); left && !result; left--)
		result = create(4) || (!strcmp(what, "churn") && drmCloseBufferHandle(device, handle));
	return result;
}

static int do_alone(const char *what)
{
	struct drm_virtgpu_resource_create resource = {
		.target = 2, .format = 2, .width = 32, .height = 32, .depth = 1, .size = 4096,
	};
	struct drm_mode_map_dumb dumb = { .handle = handle };

	if (!strcmp(what, "resource"))
		return drmIoctl(device, DRM_IOCTL_VIRTGPU_RESOURCE_CREATE, &resource);
	if (!strcmp(what, "export"))
		return drmPrimeHandleToFD(device, handle, DRM_RDWR, &shared);
	if (!strcmp(what, "import"))
		return drmPrimeFDToHandle(device, shared, &handle);
	if (!strcmp(what, "map"))
		return drmIoctl(device, DRM_IOCTL_MODE_MAP_DUMB, &dumb) || map(device, dumb.offset);
	if (!strcmp(what, "map-shared"))
		return map(shared, 0);
	if (!strcmp(what, "job"))
		return dprintf(open("/dev/fr_test", O_WRONLY), "job 0 %d", shared) < 0;
	if (!strcmp(what, "cursor"))
		return drmModeSetCursor(device, drmModeGetResources(device)->crtcs[0], handle, 64, 64);
	if (!strcmp(what, "hand-over"))
		return hand_over();
	return strcmp(what, "stay") || close(STDOUT_FILENO) || close(STDERR_FILENO) || pause();
}

int main(int argc, char **argv)
{
	setlinebuf(stdout);
	for (int i = 1; i < argc; i++) {
		const char *what = argv[i];
		int takes_value = !strcmp(what, "as") || !strcmp(what, "open") || !strcmp(what, "create") ||
				  !strcmp(what, "churn") || !strcmp(what, "hoard");

		if (takes_value ? do_with(what, argv[++i]) : do_alone(what))
			err(1, "%s", what);
	}
	return 0;
}
