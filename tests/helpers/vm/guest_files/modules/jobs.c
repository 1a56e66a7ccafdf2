// SPDX-License-Identifier: GPL-2.0
/* Rings on the kernel's real scheduler, which run one job at a time and never time out. */
#include <drm/gpu_scheduler.h>
#include <linux/dma-buf.h>
#include <linux/dma-resv.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "fr_test.h"

#define MOST_CLIENTS 16

struct job {
	struct drm_sched_job base;
	struct ring *ring;
	int milliseconds;
};

static struct ring {
	struct drm_gpu_scheduler scheduler;
	struct drm_sched_entity entities[MOST_CLIENTS];
	pid_t clients[MOST_CLIENTS];
	struct dma_fence *running;
	u64 context, seqno;
	atomic_t unfreed;
	bool is_ending;
} compute, graphics;
static DEFINE_MUTEX(ring_lock);
static DEFINE_SPINLOCK(fence_lock);
static DECLARE_WAIT_QUEUE_HEAD(freed);

static const char *fence_name(struct dma_fence *fence)
{
	return "work";
}

static const struct dma_fence_ops fence_operations = {
	.get_driver_name = fence_name,
	.get_timeline_name = fence_name,
};

static void finish(struct ring *ring, int error)
{
	struct dma_fence *fence = xchg(&ring->running, NULL);

	if (fence) {
		if (error)
			dma_fence_set_error(fence, error);
		dma_fence_signal(fence);
		dma_fence_put(fence);
	}
}

static void interrupt(struct timer_list *timer)
{
	finish(&compute, 0);
}

static DEFINE_TIMER(completion_timer, interrupt);

static struct dma_fence *run_job(struct drm_sched_job *base)
{
	struct job *job = container_of(base, struct job, base);
	struct ring *ring = job->ring;
	struct dma_fence *fence = kzalloc(sizeof(*fence), GFP_KERNEL | __GFP_NOFAIL);

	dma_fence_init(fence, &fence_operations, &fence_lock, ring->context, ++ring->seqno);
	ring->running = dma_fence_get(fence);
	if (!job->milliseconds || READ_ONCE(ring->is_ending))
		finish(ring, 0);
	else if (job->milliseconds > 0)
		mod_timer(&completion_timer, jiffies + msecs_to_jiffies(job->milliseconds));
	return fence;
}

static void free_job(struct drm_sched_job *base)
{
	struct ring *ring = container_of(base, struct job, base)->ring;

	drm_sched_job_cleanup(base);
	kfree(container_of(base, struct job, base));
	if (atomic_dec_and_test(&ring->unfreed))
		wake_up(&freed);
}

static const struct drm_sched_backend_ops operations = { .run_job = run_job, .free_job = free_job };

/* Entities outlive their processes, so that an exit does not cancel a job. */
static struct drm_sched_entity *own_entity(struct ring *ring)
{
	const struct drm_sched_init_args arguments = {
		.ops = &operations,
#ifdef HAS_NUM_RQS
		.num_rqs = DRM_SCHED_PRIORITY_COUNT,
#endif
		.credit_limit = 1,
		.timeout = MAX_SCHEDULE_TIMEOUT,
		.name = ring == &compute ? "comp_1.0.0" : "gfx_0.0.0",
		.dev = fr_gpu,
	};
	struct drm_gpu_scheduler *schedulers = &ring->scheduler;

	if (!ring->context) {
		if (drm_sched_init(&ring->scheduler, &arguments))
			return NULL;
		ring->context = dma_fence_context_alloc(1);
	}
	for (int i = 0; i < MOST_CLIENTS; i++) {
		struct drm_sched_entity *entity = &ring->entities[i];

		if (!ring->clients[i] &&
		    !drm_sched_entity_init(entity, DRM_SCHED_PRIORITY_NORMAL, &schedulers, 1, NULL))
			ring->clients[i] = current->tgid;
		if (ring->clients[i] == current->tgid)
			return entity;
	}
	return NULL;
}

static void leave_fence(int descriptor, struct dma_fence *fence)
{
	struct dma_buf *buffer = dma_buf_get(descriptor);

	if (IS_ERR(buffer))
		return;
	dma_resv_lock(buffer->resv, NULL);
	if (!dma_resv_reserve_fences(buffer->resv, 1))
		dma_resv_add_fence(buffer->resv, fence, DMA_RESV_USAGE_WRITE);
	dma_resv_unlock(buffer->resv);
	dma_buf_put(buffer);
}

static int submit(struct ring *ring, int milliseconds, int buffer)
{
	struct job *job = kzalloc(sizeof(*job), GFP_KERNEL | __GFP_NOFAIL);
	struct drm_sched_entity *entity;
	int error = -ENOSPC;

	mutex_lock(&ring_lock);
	entity = own_entity(ring);
	if (entity)
#ifdef HAS_CLIENT_ID
		error = drm_sched_job_init(&job->base, entity, 1, NULL, 0);
#else
		error = drm_sched_job_init(&job->base, entity, NULL);
#endif
	if (error) {
		kfree(job);
	} else {
		job->ring = ring;
		job->milliseconds = milliseconds;
		atomic_inc(&ring->unfreed);
		drm_sched_job_arm(&job->base);
		if (buffer >= 0)
			leave_fence(buffer, &job->base.s_fence->finished);
		drm_sched_entity_push_job(&job->base);
	}
	mutex_unlock(&ring_lock);
	return error;
}

/* Takes the job's length, or -1 for ever, and perhaps a dma-buf that it writes. Does not wait. */
int fr_job(char *arguments)
{
	int milliseconds = 0, buffer = -1;

	sscanf(arguments, "%d %d", &milliseconds, &buffer);
	return submit(&compute, milliseconds, buffer);
}
EXPORT_SYMBOL_GPL(fr_job);

/* The mean also pays for interrupts, and for whatever else runs meanwhile. */
int fr_time_jobs(char *text)
{
	u64 count = simple_strtoul(text, NULL, 0), least = U64_MAX, first = ktime_get_ns();

	for (u64 i = 0; i < count; i++) {
		u64 start = ktime_get_ns();
		int error = submit(&compute, 0, -1);

		if (error)
			return error;
		wait_event(freed, !atomic_read(&compute.unfreed));
		least = min(least, ktime_get_ns() - start);
	}
	pr_info("a job takes %llu ns, mean %llu\n", least, (ktime_get_ns() - first) / max(count, 1ULL));
	return 0;
}

/* Fails the running job, as a reset would, lets the others through, and takes the ring away. */
static void end_ring(struct ring *ring)
{
	mutex_lock(&ring_lock);
	WRITE_ONCE(ring->is_ending, true);
	while (!wait_event_timeout(freed, !atomic_read(&ring->unfreed), 1))
		finish(ring, -ETIME);
	for (int i = 0; i < MOST_CLIENTS && ring->clients[i]; i++)
		drm_sched_entity_destroy(&ring->entities[i]);
	if (ring->context)
		drm_sched_fini(&ring->scheduler);
	timer_delete_sync(&completion_timer);
	memset(ring, 0, sizeof(*ring));
	mutex_unlock(&ring_lock);
}

int fr_end_jobs(char *unused)
{
	end_ring(&compute);
	end_ring(&graphics);
	return 0;
}

/* Runs that many on the other ring, as a game does. */
int fr_game_jobs(char *count)
{
	int error = 0;

	for (u64 left = simple_strtoul(count, NULL, 0); left && !error; left--) {
		error = submit(&graphics, 0, -1);
		wait_event(freed, !atomic_read(&graphics.unfreed));
	}
	return error;
}

/* MODULE_IMPORT_NS() has taken both a name and a string. */
MODULE_INFO(import_ns, "DMA_BUF");
