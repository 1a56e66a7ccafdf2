// SPDX-License-Identifier: GPL-2.0
/* A fence that is signalled only on request, like one whose GPU has stopped. */
#include <linux/dma-fence.h>
#include <linux/file.h>
#include <linux/sched.h>
#include <linux/slab.h>
#include <linux/sync_file.h>

#include "fr_test.h"

static DEFINE_SPINLOCK(lock);
static struct dma_fence *outstanding;

static const char *stuck_fence_name(struct dma_fence *fence)
{
	return "stuck";
}

static const struct dma_fence_ops operations = {
	.get_driver_name = stuck_fence_name,
	.get_timeline_name = stuck_fence_name,
};

int fr_signal_fence(char *unused)
{
	struct dma_fence *fence = xchg(&outstanding, NULL);

	if (fence) {
		dma_fence_signal(fence);
		dma_fence_put(fence);
	}
	return 0;
}

/* A task that waits for an MST hub sleeps in a function of this name. */
noinline int drm_dp_mst_wait_tx_reply(unsigned long seconds)
{
	schedule_timeout_uninterruptible(seconds * HZ);
	return fr_signal_fence(NULL);
}

int fr_mst_wait(char *seconds)
{
	return drm_dp_mst_wait_tx_reply(simple_strtoul(seconds, NULL, 0));
}

#define NEW_FENCE 0x4600

/* Returns a sync file with a new one, whose sequence number is the argument. */
long fr_new_fence(struct file *file, unsigned int command, unsigned long number)
{
	struct dma_fence *fence;
	struct sync_file *sync;
	int descriptor;

	/* A shell asks whatever it writes to whether it is a terminal. */
	if (command != NEW_FENCE)
		return -ENOTTY;
	fence = kzalloc(sizeof(*fence), GFP_KERNEL);
	if (!fence)
		return -ENOMEM;
	fr_signal_fence(NULL);
	dma_fence_init(fence, &operations, &lock, dma_fence_context_alloc(1), number);
	outstanding = fence;
	sync = sync_file_create(fence);
	if (!sync)
		return -ENOMEM;
	descriptor = get_unused_fd_flags(O_CLOEXEC);
	if (descriptor < 0)
		fput(sync->file);
	else
		fd_install(descriptor, sync->file);
	return descriptor;
}
