// SPDX-License-Identifier: GPL-2.0
/*
 * A GPU that has nothing but meters. As on xe, its fdinfo resumes it and starts its autosuspend
 * timer again. Its PMU is shaped like i915's, and never touches it.
 */
#include <linux/delay.h>
#include <linux/module.h>
#include <linux/perf_event.h>
#include <linux/platform_device.h>
#include <linux/pm_runtime.h>
#include <linux/sizes.h>
#include <linux/version.h>

#include <drm/drm_drv.h>
#include <drm/drm_file.h>
#include <drm/drm_gem.h>
#include <drm/drm_ioctl.h>
#include <drm/drm_print.h>

#define NAME "fr_meter"
#define COPY_ENGINE 0x1000

static unsigned int resumes;
module_param(resumes, uint, 0444);
/* Whether clients' engine time advances. */
static bool busy;
module_param(busy, bool, 0644);
/* While this is set, not even SIGKILL ends a read of a client that was opened with O_APPEND. */
static bool hung;
module_param(hung, bool, 0644);
/* Whether closing a file queues a job, as amdgpu does to wipe its buffers. */
static bool wipes;
module_param(wipes, bool, 0644);

int fr_job(char *arguments);

static struct platform_device *platform;
static struct drm_device *drm;

static void show_fdinfo(struct seq_file *m, struct file *f)
{
	u64 now = ktime_get_ns(), worked = READ_ONCE(busy) ? now : 0;

	while (READ_ONCE(hung) && (f->f_flags & O_APPEND))
		msleep(20);

	pm_runtime_get_sync(&platform->dev);
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 5, 0)
	{
		struct drm_printer p = drm_seq_file_printer(m);
		struct drm_memory_stats stats = {
			.private = 3 * SZ_1M,
			.shared = SZ_1M,
			.resident = 12 * SZ_1K,
			.purgeable = 100,
		};

		drm_show_fdinfo(m, f);
		drm_print_memory_stats(&p, &stats,
				       DRM_GEM_OBJECT_RESIDENT | DRM_GEM_OBJECT_PURGEABLE, "vram0");
	}
#endif
	seq_puts(m, "drm-engine-copy:\t123456789 ns\n");
	seq_printf(m, "drm-cycles-ccs:\t%llu\n", worked / 2);
	seq_printf(m, "drm-total-cycles-ccs:\t%llu\n", now);
	seq_puts(m, "drm-engine-capacity-ccs:\t4\n");
	pm_runtime_mark_last_busy(&platform->dev);
	pm_runtime_put_autosuspend(&platform->dev);
}

static const struct file_operations fops = {
	.owner = THIS_MODULE,
	.open = drm_open,
	.release = drm_release,
	.unlocked_ioctl = drm_ioctl,
	.show_fdinfo = show_fdinfo,
#ifdef FOP_UNSIGNED_OFFSET
	.fop_flags = FOP_UNSIGNED_OFFSET,
#endif
};

static void wipe(struct drm_device *device, struct drm_file *file)
{
	if (READ_ONCE(wipes))
		fr_job("0");
}

static const struct drm_driver driver = {
	.postclose = wipe,
	.driver_features = DRIVER_RENDER,
	.fops = &fops,
	.name = NAME,
	.desc = "flightrec's test of meters",
};

/* The render engine is busy for a quarter of the time, and the copy engine never. */
static u64 busy_time(struct perf_event *event)
{
	return event->attr.config == COPY_ENGINE ? 0 : ktime_get_ns() / 4;
}

static int event_init(struct perf_event *event)
{
	if (event->attr.type != event->pmu->type)
		return -ENOENT;
	if (event->attr.sample_period || event->cpu < 0)
		return -EINVAL;
	return event->attr.config & ~(u64)COPY_ENGINE ? -ENOENT : 0;
}

static void event_read(struct perf_event *event)
{
	u64 now = busy_time(event);

	local64_add(now - local64_xchg(&event->hw.prev_count, now), &event->count);
}

static void event_start(struct perf_event *event, int flags)
{
	local64_set(&event->hw.prev_count, busy_time(event));
}

static void event_stop(struct perf_event *event, int flags)
{
	event_read(event);
}

static int event_add(struct perf_event *event, int flags)
{
	event_start(event, flags);
	return 0;
}

PMU_EVENT_ATTR_STRING(rcs0-busy, render_busy, "config=0x0");
PMU_EVENT_ATTR_STRING(rcs0-busy.unit, render_unit, "ns");
PMU_EVENT_ATTR_STRING(bcs0-busy, copy_busy, "config=0x1000");

static struct attribute *events[] = {
	&render_busy.attr.attr, &render_unit.attr.attr, &copy_busy.attr.attr, NULL
};
static const struct attribute_group event_group = { .name = "events", .attrs = events };
static const struct attribute_group *pmu_groups[] = { &event_group, NULL };

static struct pmu pmu = {
	.module = THIS_MODULE,
	.attr_groups = pmu_groups,
	.task_ctx_nr = perf_invalid_context,
	.event_init = event_init,
	.add = event_add,
	.del = event_stop,
	.start = event_start,
	.stop = event_stop,
	.read = event_read,
};

static int fall_asleep(struct device *dev)
{
	return 0;
}

static int wake_up_and_count(struct device *dev)
{
	resumes++;
	return 0;
}

static const struct dev_pm_ops pm_ops = { RUNTIME_PM_OPS(fall_asleep, wake_up_and_count, NULL) };
static struct platform_driver platform_driver = { .driver = { .name = NAME, .pm = &pm_ops } };

static int __init meter_init(void)
{
	int error = platform_driver_register(&platform_driver);

	if (error)
		return error;
	platform = platform_device_register_simple(NAME, PLATFORM_DEVID_NONE, NULL, 0);
	error = PTR_ERR_OR_ZERO(platform);
	if (error)
		goto no_device;
	drm = drm_dev_alloc(&driver, &platform->dev);
	error = PTR_ERR_OR_ZERO(drm);
	if (error)
		goto no_drm;
	error = drm_dev_register(drm, 0);
	if (error)
		goto no_card;
	error = perf_pmu_register(&pmu, "i915_" NAME, -1);
	if (error)
		goto no_pmu;

	pm_runtime_set_autosuspend_delay(&platform->dev, 1000);
	pm_runtime_use_autosuspend(&platform->dev);
	pm_runtime_enable(&platform->dev);
	return 0;

no_pmu:
	drm_dev_unregister(drm);
no_card:
	drm_dev_put(drm);
no_drm:
	platform_device_unregister(platform);
no_device:
	platform_driver_unregister(&platform_driver);
	return error;
}

static void __exit meter_exit(void)
{
	pm_runtime_disable(&platform->dev);
	perf_pmu_unregister(&pmu);
	drm_dev_unregister(drm);
	drm_dev_put(drm);
	platform_device_unregister(platform);
	platform_driver_unregister(&platform_driver);
}

module_init(meter_init);
module_exit(meter_exit);
MODULE_DESCRIPTION("A GPU with fdinfo, runtime PM and a PMU, for flightrec's tests");
MODULE_LICENSE("GPL");
