// SPDX-License-Identifier: GPL-2.0
/* Stands in for i915, which makes no requests without its hardware. The test gives the offsets
 * in the real module's structures, and puts i915's probes on the three functions here. */
#include <linux/dma-fence.h>
#include <linux/slab.h>

#include "fr_test.h"

#define STRUCTURE_BYTES 8192
#define STAGE(name) noinline __attribute__((noipa)) void name(void *subject) {}

STAGE(fr_request_commit)
STAGE(fr_request_submit)
STAGE(fr_node_fini)

static DEFINE_SPINLOCK(lock);

static const char *fence_name(struct dma_fence *fence)
{
	return "i915";
}

static const struct dma_fence_ops operations = {
	.get_driver_name = fence_name,
	.get_timeline_name = fence_name,
};

/* Request 1 is the driver's and request 2 the caller's. Each begins on a virtual engine. */
int fr_i915_requests(char *offsets)
{
	int engine_at, context_at, node_at, gem_context_at, name_at, i915_at, device_at;
	void *engine, *context, *i915;

	if (sscanf(offsets, "%d %d %d %d %d %d %d", &engine_at, &context_at, &node_at,
		   &gem_context_at, &name_at, &i915_at, &device_at) != 7)
		return -EINVAL;
	engine = kcalloc(3, STRUCTURE_BYTES, GFP_KERNEL);
	if (!engine)
		return -ENOMEM;
	context = engine + STRUCTURE_BYTES;
	i915 = context + STRUCTURE_BYTES;
	*(void **)(engine + i915_at) = i915;
	*(void **)(i915 + device_at) = fr_gpu;
	for (int seqno = 1; seqno <= 2; seqno++) {
		void *request = kzalloc(STRUCTURE_BYTES, GFP_KERNEL);

		if (!request)
			break;
		dma_fence_init(request, &operations, &lock, dma_fence_context_alloc(1), seqno);
		*(void **)(request + engine_at) = engine;
		*(void **)(request + context_at) = context;
		*(void **)(context + gem_context_at) = seqno == 1 ? NULL : context;
		memcpy(engine + name_at, "v1x2", 5);
		fr_request_commit(request);
		memcpy(engine + name_at, "vcs1", 5);
		fr_request_submit(request);
		dma_fence_signal(request);
		fr_node_fini(request + node_at);
		dma_fence_put(request);
	}
	kfree(engine);
	return 0;
}
