// SPDX-License-Identifier: GPL-2.0
/* The signs of a hang. virtio-gpu detects none, so this gives them in its name, through the
 * kernel's real scheduler, devcoredump and uevent code and in other drivers' words. */
#include <drm/drm_print.h>
#include <drm/gpu_scheduler.h>
#include <linux/ctype.h>
#include <linux/devcoredump.h>
#include <linux/kernel_read_file.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "fr_test.h"

static int is_card(struct device *device, const void *unused)
{
	return str_has_prefix(dev_name(device), "card");
}

static struct device *find_card(void)
{
	return device_find_child(fr_gpu, NULL, (void *)is_card);
}

int fr_log(char *line)
{
	/* A leading digit and colon give the level. */
	if (isdigit(line[0]) && line[1] == ':')
		printk(KERN_SOH "%c%s\n", line[0], line + 2);
	else
		pr_err("%s\n", line);
	return 0;
}

int fr_uevent(char *variables)
{
	struct device *card = find_card();
	char *environment[8] = {};
	int error;

	if (!card)
		return -ENODEV;
	for (int i = 0; variables && i < ARRAY_SIZE(environment) - 1; i++)
		environment[i] = strsep(&variables, " ");
	error = kobject_uevent_env(&card->kobj, KOBJ_CHANGE, environment);
	put_device(card);
	return error;
}

/* Byte n of a dump is n modulo 251. */
void fr_fill_dump(u8 *buffer, size_t offset, size_t size)
{
	for (size_t i = 0; i < size; i++)
		buffer[i] = (offset + i) % 251;
}

static int dump(struct device *device, size_t size)
{
	u8 *data = vmalloc(size);

	if (!data)
		return -ENOMEM;
	fr_fill_dump(data, 0, size);
	dev_coredumpv(device, data, size, GFP_KERNEL);
	return 0;
}

int fr_gpu_dump(char *size)
{
	return dump(fr_gpu, simple_strtoul(size, NULL, 0));
}

int fr_other_dump(char *size)
{
	return dump(fr_other, simple_strtoul(size, NULL, 0));
}

int fr_file_dump(char *path)
{
	void *data = NULL;
	ssize_t size = kernel_read_file_from_path(path, 0, &data, INT_MAX, NULL, READING_UNKNOWN);

	if (size < 0)
		return size;
	dev_coredumpv(fr_gpu, data, size, GFP_KERNEL);
	return 0;
}

static ssize_t read_until_failure(char *buffer, loff_t offset, size_t count, void *data, size_t size)
{
	if (offset >= size)
		return -EIO;
	count = min_t(size_t, count, size - offset);
	fr_fill_dump(buffer, offset, count);
	return count;
}

void fr_free_nothing(void *data)
{
}

int fr_broken_dump(char *size)
{
	dev_coredumpm(fr_gpu, THIS_MODULE, NULL, simple_strtoul(size, NULL, 0), GFP_KERNEL,
		      read_until_failure, fr_free_nothing);
	return 0;
}

/* i915's `error` file: it keeps the first hang until anything is written to it. */

#ifdef HAS_CONST_BIN_ATTRIBUTE
#define BIN_ATTRIBUTE const struct bin_attribute
#else
#define BIN_ATTRIBUTE struct bin_attribute
#endif

static char error_state[128];
static struct device *error_card;

static ssize_t error_read(struct file *file, struct kobject *object, BIN_ATTRIBUTE *attribute,
			  char *buffer, loff_t offset, size_t count)
{
	const char *text = error_state[0] ? error_state : "No error state collected\n";

	return memory_read_from_buffer(buffer, count, &offset, text, strlen(text));
}

static ssize_t error_write(struct file *file, struct kobject *object, BIN_ATTRIBUTE *attribute,
			   char *buffer, loff_t offset, size_t count)
{
	error_state[0] = 0;
	return count;
}

static BIN_ATTR(error, 0600, error_read, error_write, 0);

int fr_error_state(char *text)
{
	if (!error_state[0])
		strscpy(error_state, text, sizeof(error_state));
	if (error_card)
		return 0;
	error_card = find_card();
	return error_card ? sysfs_create_bin_file(&error_card->kobj, &bin_attr_error) : -ENODEV;
}

/* A scheduler whose one job never finishes. */

#define DUMP_BYTES 556032

static struct {
	struct drm_gpu_scheduler scheduler;
	struct drm_sched_entity entity;
	struct drm_sched_job job;
	struct dma_fence *fence;
	struct completion freed;
	struct task_struct *submitter;
} ring;
static DEFINE_MUTEX(ring_lock);
static DEFINE_SPINLOCK(fence_lock);

static const char *fence_name(struct dma_fence *fence)
{
	return KBUILD_MODNAME;
}

static const struct dma_fence_ops fence_operations = {
	.get_driver_name = fence_name,
	.get_timeline_name = fence_name,
};

static struct dma_fence *run_job(struct drm_sched_job *job)
{
	DRM_DEV_DEBUG_DRIVER(fr_gpu, "running the job that will hang, on %s\n", job->sched->name);
	return dma_fence_get(ring.fence);
}

static enum drm_gpu_sched_stat job_timed_out(struct drm_sched_job *job)
{
	struct task_struct *task = ring.submitter;
	char wedged[64];

	drm_sched_stop(&ring.scheduler, job);
	amdgpu_err("ring %s timeout, signaled seq=411, emitted seq=413", job->sched->name);
	amdgpu_err(" Process %s pid %d thread %s pid %d", task->comm, task->tgid, task->comm, task->pid);
	dump(fr_gpu, DUMP_BYTES);
	DRM_DEV_DEBUG_DRIVER(fr_gpu, "resetting %s\n", job->sched->name);
	dma_fence_set_error(ring.fence, -ETIME);
	dma_fence_signal(ring.fence);
#ifdef HAS_PLAIN_START
	drm_sched_start(&ring.scheduler);
#elif defined(HAS_STAT_RESET)
	drm_sched_start(&ring.scheduler, 0);
#else
	drm_sched_start(&ring.scheduler, true);
#endif
	amdgpu_err("Ring %s reset succeeded", job->sched->name);
	snprintf(wedged, sizeof(wedged), "WEDGED=none PID=%d TASK=%s", task->tgid, task->comm);
	fr_uevent(wedged);
#ifdef HAS_STAT_RESET
	return DRM_GPU_SCHED_STAT_RESET;
#else
	return DRM_GPU_SCHED_STAT_NOMINAL;
#endif
}

static void free_job(struct drm_sched_job *job)
{
	drm_sched_job_cleanup(job);
	complete(&ring.freed);
}

static const struct drm_sched_backend_ops scheduler_operations = {
	.run_job = run_job,
	.timedout_job = job_timed_out,
	.free_job = free_job,
};

static int submit_and_wait(void)
{
	struct drm_gpu_scheduler *schedulers = &ring.scheduler;
	int error = drm_sched_entity_init(&ring.entity, DRM_SCHED_PRIORITY_NORMAL, &schedulers, 1, NULL);

	if (error)
		return error;
#ifdef HAS_CLIENT_ID
	error = drm_sched_job_init(&ring.job, &ring.entity, 1, NULL, 0);
#else
	error = drm_sched_job_init(&ring.job, &ring.entity, NULL);
#endif
	if (!error) {
		drm_sched_job_arm(&ring.job);
		drm_sched_entity_push_job(&ring.job);
		wait_for_completion(&ring.freed);
	}
	drm_sched_entity_destroy(&ring.entity);
	return error;
}

/* Returns when the job has timed out and the ring has recovered. */
int fr_hang(char *unused)
{
	const struct drm_sched_init_args arguments = {
		.ops = &scheduler_operations,
#ifdef HAS_NUM_RQS
		.num_rqs = DRM_SCHED_PRIORITY_COUNT,
#endif
		.credit_limit = 1,
		.timeout = HZ,
		.name = "gfx_0.0.0",
		.dev = fr_gpu,
	};
	struct dma_fence *fence = kzalloc(sizeof(*fence), GFP_KERNEL);
	int error;

	if (!fence)
		return -ENOMEM;
	dma_fence_init(fence, &fence_operations, &fence_lock, dma_fence_context_alloc(1), 1);
	mutex_lock(&ring_lock);
	memset(&ring, 0, sizeof(ring));
	ring.fence = fence;
	ring.submitter = current;
	init_completion(&ring.freed);
	error = drm_sched_init(&ring.scheduler, &arguments);
	if (!error) {
		error = submit_and_wait();
		drm_sched_fini(&ring.scheduler);
	}
	mutex_unlock(&ring_lock);
	dma_fence_put(fence);
	return error;
}

void fr_hang_exit(void)
{
	if (error_card) {
		sysfs_remove_bin_file(&error_card->kobj, &bin_attr_error);
		put_device(error_card);
	}
	rcu_barrier();
}
