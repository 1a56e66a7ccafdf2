/* Times the cheapest DRM ioctl, which emits one CORE message with five arguments, two of them
 * strings. Prints the nanoseconds per call of the fastest batch.
 * Usage: storm CALLS BATCHES [MICROSECONDS from one batch's start to the next] */
#include <drm.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(int argc, char **argv)
{
	struct drm_get_cap request = { .capability = DRM_CAP_PRIME };
	int device = open("/dev/dri/renderD128", O_RDWR), calls = atoi(argv[1]);
	double fastest = 1e18, due = now();

	for (int batches = atoi(argv[2]); batches; batches--) {
		double start = now(), each;

		for (int i = 0; i < calls; i++) {
			if (ioctl(device, DRM_IOCTL_GET_CAP, &request)) {
				perror("storm");
				return 1;
			}
		}
		each = (now() - start) / calls;
		if (each < fastest)
			fastest = each;
		if (argc > 3 && (each = (due += 1e3 * atoi(argv[3])) - now()) > 0)
			usleep(each / 1e3);
	}
	printf("%.0f\n", fastest);
	return 0;
}
