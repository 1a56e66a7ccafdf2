// SPDX-License-Identifier: GPL-2.0
/* A peer for the benchmark: storm.c's message, recorded as ChromeOS would. */
#include <drm/drm_ioctl.h>
#include <linux/ktime.h>
#include <linux/sched.h>

#include "fr_test.h"
#include "trace_instance.h"

/* Logs the nanoseconds per message of the fastest of five batches. */
int fr_time_trace_printk(char *count)
{
	struct trace_array *instance = open_instance("fr_peer");
	unsigned int calls = simple_strtoul(count, NULL, 0);
	u64 fastest = U64_MAX;

	if (!instance || !calls)
		return -EINVAL;
	for (int batch = 0; batch < 5; batch++) {
		u64 start = ktime_get_ns();

		for (unsigned int i = 0; i < calls; i++)
			drm_trace_printf(instance, drm_ioctl, "comm=\"%s\" pid=%d, dev=0x%lx, auth=%d, %s\n",
					 "storm", current->pid, 0xe280L, 1, "DRM_IOCTL_GET_CAP");
		fastest = min(fastest, (ktime_get_ns() - start) / calls);
		cond_resched();
	}
	pr_info("trace_array_printk takes %llu ns\n", fastest);
	close_instance(instance);
	return 0;
}
