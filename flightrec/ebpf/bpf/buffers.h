/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Tracks live GEM objects, keyed by address. */
#pragma once
#include "arch.h"
#include "tables.h"

#define MOST_FENCES 8
/* The low bits of an entry in a reservation's list give its usage. This one is a move or a clear. */
#define USAGE_MASK 3
#define USAGE_KERNEL 0
/* A fence's time stamp shares a union with a list head, just before its context. */
#define TIMESTAMP_BEFORE_CONTEXT 16
#define LONGEST_CLOSE_NS 10000000000ULL

static __always_inline struct buffer *find_buffer(u64 object)
{
	void *(*const lookup)(void *, const void *) = (void *)BPF_FUNC_map_lookup_elem;

	return lookup(MAP(MAP_BUFFERS), &object);
}

/* A new buffer counts as the driver's until the thread that made it gives it a handle. */
static __always_inline void add_buffer(u64 object, u64 device, u64 size, u8 flags)
{
	long (*const update)(void *, const void *, const void *, u64) = (void *)BPF_FUNC_map_update_elem;
	struct buffer buffer = {
		.object = object,
		.created = bpf_ktime_get_ns(),
		.size = size,
		.card = card_of(device),
		.flags = flags,
		.maker_thread = flags & FLAG_OLD ? 0 : bpf_get_current_pid_tgid(),
	};

	if (update(MAP(MAP_BUFFERS), &buffer.object, &buffer, BPF_ANY))
		__sync_fetch_and_add(&TABLES->buffers_dropped, 1);
}

static __always_inline void forget_buffer(u64 object)
{
	long (*const delete)(void *, const void *) = (void *)BPF_FUNC_map_delete_elem;

	delete(MAP(MAP_BUFFERS), &object);
}

/* Adds an object that is older than the probes. It may have been freed since the daemon found it. */
static __always_inline void adopt_buffer(u64 object, u64 device)
{
	if (WORD(object, drm_gem_object, dev) == device &&
	    (s32)INT(object, drm_gem_object, refcount) > 0 && !find_buffer(object))
		add_buffer(object, device, WORD(object, drm_gem_object, size), FLAG_OLD);
}

static __always_inline struct buffer *original_of(struct buffer *buffer)
{
	return buffer && buffer->origin ? find_buffer(buffer->origin) : buffer;
}

static __always_inline void note_use(struct buffer *buffer, const struct owner *user, u8 use, u64 time)
{
	buffer->user = *user;
	buffer->use = use;
	buffer->used = time;
}

static __always_inline void note_sharer(struct buffer *buffer, const struct owner *sharer)
{
	struct owner *first = &buffer->sharers[0], *latest = &buffer->sharers[1];

	if (same_owner(sharer, &buffer->creator) || same_owner(sharer, first) ||
	    same_owner(sharer, latest))
		return;
	if (latest->pid)
		buffer->flags |= FLAG_WIDELY_SHARED;
	if (first->pid)
		*latest = *sharer;
	else
		*first = *sharer;
}

/* Returns whether the handle is for an import. */
static __always_inline bool note_handle(struct buffer *buffer, u64 object, u64 file,
					const struct owner *holder)
{
	bool is_new = buffer->maker_thread == (u32)bpf_get_current_pid_tgid();
	u64 dma_buf = WORD(object, drm_gem_object, dma_buf);

	buffer->maker_thread = 0;
	/* The console's client is in the kernel, and has no open file. */
	if (!WORD(file, drm_file, filp))
		return false;
	if (!is_new)
		return dma_buf;

	/* A GPU's dma-buf points to its GEM object. */
	u64 origin = dma_buf ? WORD(dma_buf, dma_buf, priv) : 0;

	if (origin != object && find_buffer(origin)) {
		buffer->origin = origin;
		buffer->flags |= FLAG_ALIAS;
		return true;
	}
	buffer->creator = *holder;
	if (dma_buf)
		buffer->flags |= FLAG_FOREIGN;
	return false;
}

/* Closing a file frees its buffers, and amdgpu, for one, then queues jobs that wipe them. */
static __always_inline void follow_close(u64 file, u64 hook)
{
	u32 thread = bpf_get_current_pid_tgid();
	struct closer *closer = &TABLES->closers[thread % CLOSERS];

	/* A client in the kernel has no open file, and its end does not pass drm_release(). */
	if (hook == HOOK_CLOSING && WORD(file, drm_file, filp))
		*closer = (struct closer){ thread, bpf_ktime_get_ns() + LONGEST_CLOSE_NS };
	else if (hook == HOOK_CLOSED && closer->thread == thread)
		closer->until = 0;
}

static __always_inline void follow_buffer(void *regs, u64 hook)
{
	u64 first = ARGUMENT(regs, 0), second = ARGUMENT(regs, 1);

	if (hook == HOOK_CLOSING || hook == HOOK_CLOSED) {
		follow_close(first, hook);
		return;
	}
	if (hook == HOOK_CREATE) {
		add_buffer(second, first, ARGUMENT(regs, 2), 0);
		return;
	}
	/* Drivers free objects in ways of their own, but each ends its reservation. */
	if (hook == HOOK_FREE) {
		forget_buffer(first - AT(drm_gem_object, _resv));
		return;
	}

	u64 object = hook == HOOK_HANDLE ? second : first;
	struct owner owner = current_owner();
	struct buffer *buffer = find_buffer(object);

	if (!buffer) {
		add_buffer(object, WORD(object, drm_gem_object, dev), WORD(object, drm_gem_object, size),
			   FLAG_OLD);
		buffer = find_buffer(object);
	}
	if (!buffer || (hook == HOOK_HANDLE && !note_handle(buffer, object, first, &owner)))
		return;
	if (!(buffer = original_of(buffer)))
		return;
	note_use(buffer, &owner, hook == HOOK_HANDLE ? USE_IMPORT : USE_MAPPING, bpf_ktime_get_ns());
	if (hook != HOOK_MAP)
		note_sharer(buffer, &owner);
}

static __always_inline void note_fence(struct buffer *buffer, u64 fence)
{
	u64 context = WORD(fence, dma_fence, context);
	struct timeline *timeline = &TABLES->timelines[context % TIMELINES];
	u64 time = timeline->time;

	if (timeline->context != context)
		return;
	if (WORD(fence, dma_fence, seqno) != timeline->seqno) {
		if (timeline->is_shared)
			return;
		/* Only a context's latest job is remembered. Of an earlier one, the fence still
		 * has the time of its end. */
		if (WORD(fence, dma_fence, flags) >> OFFSET(DMA_FENCE_FLAG_TIMESTAMP_BIT) & 1)
			time = WORD(fence - TIMESTAMP_BEFORE_CONTEXT, dma_fence, context);
	}
	if (time > buffer->used)
		note_use(buffer, &timeline->owner, USE_SUBMISSION, time);
}

/* A job can use hundreds of buffers, too many for a probe on each. But it leaves its fence on
 * them, so this runs for each when the daemon reads the list. */
static __always_inline void list_buffer(void *output, struct buffer *buffer)
{
	long (*const write)(void *, const void *, u32) = (void *)BPF_FUNC_seq_write;
	u64 object = buffer->object;

	/* The object is being freed, or was freed at a moment when the kernel skipped the
	 * probe. */
	if ((s32)INT(object, drm_gem_object, refcount) <= 0) {
		forget_buffer(object);
		return;
	}

	u64 list = WORD(WORD(object, drm_gem_object, resv), dma_resv, fences);
	u32 count = list ? INT(list, dma_resv_list, num_fences) : 0;

#pragma nounroll
	for (u64 i = 0; i < MOST_FENCES && !is_past(i, count); i++) {
		u64 entry = WORD(list + 8 * i, dma_resv_list, table);

		if ((entry & USAGE_MASK) != USAGE_KERNEL)
			note_fence(buffer, entry & ~USAGE_MASK);
	}
	write(output, buffer, sizeof(*buffer));
}
