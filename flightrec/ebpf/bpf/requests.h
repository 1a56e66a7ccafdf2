/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What display servers ask for: the arguments of each mode set and each commit that fails.
 *
 * This runs as an ioctl returns, when its arguments and all that they name are still there. Every
 * request that works leaves its values in a table, with which one that fails is compared.
 * Framebuffers and modes may be gone a moment later, so they are copied here. Names last, and
 * requests.py looks them up.
 *
 * The loops keep their progress in volatile fields, which the verifier does not follow. */
#pragma once
#include "commits.h"

#define OBJECT_FB 0xfbfbfbfb
#define OBJECT_BLOB 0xbbbbbbbb
/* Some programs allow a mode set on every frame. Only the first few of those are kept. */
#define KEPT_OF_A_STREAK 4

/* These three are kernel ABI. */
struct mode_atomic {
	u32 flags, object_count;
	u64 objects, counts, properties, values;
};

struct mode_crtc {
	u64 connectors;
	u32 connector_count, crtc, fb, x, y, gamma_size, has_mode;
	u32 mode[8];
};

struct mode_page_flip {
	u32 crtc, fb, flags;
};

struct draft {
	struct request request;
	union {
		struct mode_atomic atomic;
		struct mode_crtc crtc;
		struct mode_page_flip flip;
	};
	volatile u64 client, total, object, left, property, is_mode_set;
	/* The IDs of these properties, on the request's card. */
	volatile u32 fb_id, mode_id, active, crtc_id;
	/* A bit for each CRTC that the request is about, and their addresses. */
	volatile u64 crtc_bits, crtcs[RUN_SLOTS];
};

_Static_assert(sizeof(struct draft) <= DRAFT_BYTES, "layout.py disagrees");

static __always_inline void read_user(struct request *request, void *to, u64 bytes, const u64 room,
				      u64 from)
{
	OPAQUE(bytes);
	if (bytes > room) {
		bytes = room;
		request->is_partial = true;
	}
	if (bpf_probe_read_user(to, bytes, (void *)from))
		request->is_partial = true;
}

static __always_inline void read_atomic(struct draft *d, u64 data)
{
	struct request *r = &d->request;

	bpf_probe_read_kernel(&d->atomic, sizeof(d->atomic), (void *)data);
	r->flags = d->atomic.flags;
	r->object_count = d->atomic.object_count;
	read_user(r, r->objects, 4ULL * r->object_count, sizeof(r->objects), d->atomic.objects);
	read_user(r, r->counts, 4ULL * r->object_count, sizeof(r->counts), d->atomic.counts);
#pragma nounroll
	for (u64 i = 0; i < MOST_OBJECTS && i < *(volatile u32 *)&r->object_count; i++)
		d->total += r->counts[i];
	read_user(r, r->properties, 4 * d->total, sizeof(r->properties), d->atomic.properties);
	read_user(r, r->values, 8 * d->total, sizeof(r->values), d->atomic.values);
}

/* The older ioctls become made-up properties of their CRTC, numbered by LEGACY_. */
static __always_inline void read_legacy(struct draft *d, u64 data, u64 call)
{
	struct request *r = &d->request;

	r->object_count = 1;
#pragma unroll
	for (int i = 0; i < LEGACY_COUNT; i++) {
		r->properties[i] = FIRST_LEGACY_PROPERTY + i;
		r->values[i] = 0;
	}
	if (call == CALL_PAGE_FLIP) {
		bpf_probe_read_kernel(&d->flip, sizeof(d->flip), (void *)data);
		r->flags = d->flip.flags;
		r->objects[0] = d->flip.crtc;
		r->values[LEGACY_FB] = d->flip.fb;
		d->total = r->counts[0] = 1;
		return;
	}
	bpf_probe_read_kernel(&d->crtc, sizeof(d->crtc), (void *)data);
	r->flags = 0;
	r->objects[0] = d->crtc.crtc;
	r->values[LEGACY_FB] = d->crtc.fb;
	r->values[LEGACY_X] = d->crtc.x;
	r->values[LEGACY_Y] = d->crtc.y;
	read_user(r, &r->values[LEGACY_CONNECTORS], 4ULL * d->crtc.connector_count, 16,
		  d->crtc.connectors);
	if (d->crtc.has_mode)
		bpf_probe_read_kernel(&r->values[LEGACY_MODE], MODE_BYTES, d->crtc.mode);
	d->total = r->counts[0] = LEGACY_COUNT;
}

static __always_inline u32 id_of_property(u64 config, u32 member)
{
	return MEMBER(u32, FETCH(u64, config + member), property_base);
}

/* Asks for a framebuffer or a blob to be copied. */
static __always_inline void want(struct request *r, u64 id)
{
	u64 count = *(volatile u32 *)&r->detail_count;

	if (id && count < MOST_DETAILS) {
		r->details[count].id = id;
		r->detail_count = count + 1;
	}
}

/* Visits the next object, or the next property of this one. Returns false at the end. */
static __always_inline bool step(struct draft *d)
{
	struct request *r = &d->request;
	u64 at = d->property, object = d->object;

	if (at >= MOST_PROPERTIES || at >= d->total)
		return false;
	if (!d->left) {
		if (object >= MOST_OBJECTS)
			return false;
		d->left = r->counts[object];
		d->object = object + 1;
		return true;
	}
	d->left--;
	d->property = at + 1;

	u64 property = r->properties[at], value = r->values[at];
	u64 key = d->client ^ ((u64)r->objects[(object - 1) % MOST_OBJECTS] << 32 | property);
	struct value *pair = COMMITS->values[(key * GOLDEN_RATIO >> 40) % VALUE_PAIRS];

	/* Two values share each place in the table. The one that is wanted moves to the front,
	 * so that the other is the next to be forgotten. */
	if (pair[0].key != key) {
		struct value other = pair[1];

		pair[1] = pair[0];
		pair[0] = other;
	}
	r->has_before[at] = pair[0].key == key;
	r->before[at] = pair[0].value;
	if (!r->error)
		pair[0] = (struct value){ key, value };
	return true;
}

/* Runs only for a request that may be kept, so that a plain frame does not pay for it. */
static __always_inline void examine(struct draft *d, u64 at)
{
	struct request *r = &d->request;
	u32 property = r->properties[at];
	u64 before = r->before[at] * r->has_before[at];

	if (property == d->fb_id || property == d->mode_id) {
		want(r, r->values[at]);
		if (r->error)
			want(r, before);
	}
	if (before != r->values[at] &&
	    (property == d->mode_id || property == d->active || property == d->crtc_id))
		d->is_mode_set = true;
}

/* Does what idr_find() does, without its lock, for IDs below 2^24. */
static __always_inline u64 find_object(u64 config, u32 id)
{
	u64 idr = config + SETTINGS->config_objects, entry = MEMBER(u64, idr, xarray_head);
	u32 index = id - MEMBER(u32, idr, idr_base);

#pragma unroll
	for (int level = 0; level < IDR_LEVELS && (entry & 3) == 2; level++) {
		u64 slot = index >> (MEMBER(u8, entry - 2, node_shift) & 31) & 63;

		entry = MEMBER(u64, entry - 2 + 8 * slot, node_slots);
	}
	return entry;
}

static __always_inline void copy_detail(struct detail *detail, u64 config)
{
	u64 object = find_object(config, detail->id), fb = object - SETTINGS->fb_base;
	struct { u32 id, type; } found;

	bpf_probe_read_kernel(&found, sizeof(found), (void *)object);
	detail->type = found.id == detail->id ? found.type : 0;
	if (found.type == OBJECT_BLOB) {
		bpf_probe_read_kernel(detail->mode, MODE_BYTES, (void *)MEMBER(u64, object, blob_data));
	} else if (found.type == OBJECT_FB) {
		detail->modifier = MEMBER(u64, fb, fb_modifier);
		detail->format = MEMBER(u32, MEMBER(u64, fb, fb_format), format_code);
		detail->width = MEMBER(u32, fb, fb_width);
		detail->height = MEMBER(u32, fb, fb_height);
		detail->pitch = MEMBER(u32, fb, fb_pitches);
	}
}

static __always_inline void offer_to_keep(void *regs, struct ioctl *ioctl, struct request *r)
{
	if (ioctl->is_only_counted)
		return;
	if (r->error || r->flags & ALLOW_MODESET || r->call == CALL_SET_CRTC)
		go_to_stage(regs, STAGE_KEEP_REQUEST);
	else
		ioctl->streak = 0;
}

/* Continues leave_call(), for every ioctl but a test that worked. */
static __always_inline void request_stage(void *regs)
{
	u64 task = bpf_get_current_pid_tgid();
	struct ioctl *ioctl = ioctl_of(task);
	struct draft *d = of_this_cpu(MAP(MAP_DRAFT));

	if (!d)
		return;

	struct request *r = &d->request;

	r->error = ioctl->error;
	r->call = ioctl->call;
	r->is_partial = r->detail_count = 0;
	d->total = d->object = d->left = d->property = 0;
	d->client = (ioctl->file + (task >> 32)) * GOLDEN_RATIO;
	if (ioctl->call == CALL_IOCTL)
		read_atomic(d, ioctl->data);
	else
		read_legacy(d, ioctl->data, ioctl->call);
#pragma nounroll
	for (int i = 0; i < MOST_OBJECTS + MOST_PROPERTIES && step(d); i++)
		;
	if (ioctl->server)
		go_to_stage(regs, STAGE_COUNT_REQUEST);
	offer_to_keep(regs, ioctl, r);
}

static __always_inline void keep_request_stage(void)
{
	u64 task = bpf_get_current_pid_tgid();
	struct ioctl *ioctl = ioctl_of(task);
	struct draft *d = of_this_cpu(MAP(MAP_DRAFT));

	if (!d)
		return;

	struct request *r = &d->request;
	u64 config = ioctl->device + SETTINGS->device_config;

	d->fb_id = id_of_property(config, SETTINGS->config_fb_id);
	d->mode_id = id_of_property(config, SETTINGS->config_mode_id);
	d->active = id_of_property(config, SETTINGS->config_active);
	d->crtc_id = id_of_property(config, SETTINGS->config_crtc_id);
	if (r->call != CALL_IOCTL)
		d->fb_id = FIRST_LEGACY_PROPERTY + LEGACY_FB;
	d->is_mode_set = r->call == CALL_SET_CRTC;
#pragma nounroll
	for (u64 at = 0; at < MOST_PROPERTIES && at < d->property; at++)
		examine(d, at);
	if (!r->error && !d->is_mode_set && ioctl->streak++ >= KEPT_OF_A_STREAK)
		return;
#pragma nounroll
	for (u64 i = 0; i < MOST_DETAILS && i < *(volatile u32 *)&r->detail_count; i++)
		copy_detail(&r->details[i], config);
	r->property_count = d->property;
	r->device = ioctl->device;
	r->pid = task >> 32;
	r->time = 0;
	bpf_get_current_comm(r->name, sizeof(r->name));

	u64 shelf = !r->error ? SHELF_MODE_SETS : r->flags & TEST_ONLY ? SHELF_TESTS :
		    r->error == EBUSY ? SHELF_BUSY : SHELF_FAILURES;
	u64 at = fetch_and_add(&COMMITS->shelved[shelf], 1) % REQUEST_SLOTS;

	OPAQUE(at);
	if (at >= REQUEST_SLOTS)
		return;

	struct request *slot = &COMMITS->requests[shelf][at];

	bpf_probe_read_kernel(slot, sizeof(*slot), r);
	__sync_lock_test_and_set(&slot->time, r->error ? ioctl->failed : bpf_ktime_get_ns());
}
